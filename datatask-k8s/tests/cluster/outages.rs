//! The cluster's own failures.

use std::time::Duration;

use datatask_core::{Executor, Reason};
use kube::ResourceExt;
use tokio::time::sleep;

use crate::sandbox::*;

fn counting(to: u32) -> datatask_core::Attempt {
    let count = format!("for i in $(seq {to}); do echo $i; usleep 100000; done");
    attempt(script(&format!("{count}; exit 7")))
}

async fn until_reachable(sandbox: &Sandbox) {
    let is_up = async || sandbox.pod_api().list(&Default::default()).await.is_ok();
    eventually("the API server", is_up).await;
}

#[tokio::test]
#[ignore = "needs the testbed, and stops its API proxy"]
async fn jobs_go_on_while_the_api_is_unreachable_for_30_seconds() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let (outlasting, ending, late) = (counting(380), counting(150), counting(1));
    let deleted = attempt(script(&format!("trap exit TERM; {IDLE}")));
    let trials = [&outlasting, &ending, &deleted].map(|a| trial(&executor, a).run());
    for (trial, line) in trials.iter().zip(["5", "5", "ready"]) {
        trial.wait_for_line(line).await;
    }
    let doomed = sandbox.pod_of(&deleted).await.name_any();

    let outage = Stopped::daemon("api-proxy").await;
    assert!(executor.probe().await.unwrap_err().is_transient());
    let launched_meanwhile = trial(&executor, &late).run();
    let config = std::env::var("KUBECONFIG").unwrap() + ".inside";
    let kubectl = ["inside", "kubectl", "--kubeconfig", &config];
    let delete = ["-n", &sandbox.namespace, "delete", "pod", &doomed];
    let delete = [&kubectl[..], &delete].concat();
    tokio::join!(testbed(&delete), sleep(Duration::from_secs(30)));
    drop(outage);

    let [outlasting_trial, ending_trial, deleted_trial] = trials;
    for (trial, lines) in [
        (outlasting_trial, 380),
        (ending_trial, 150),
        (launched_meanwhile, 1),
    ] {
        let record = trial.finish().await;
        assert_eq!(record.outcome().exit_code(), Some(7), "{record:#?}");
        assert_log(&record, 1..=lines);
        assert!(record.transient_errors()[0].contains(&sandbox.namespace));
    }
    assert_failed(
        &deleted_trial.finish().await,
        Reason::Interrupted,
        "deleted",
    );
    assert_eq!(sandbox.pods_created().await, 4);
    let attempts = [&outlasting, &ending, &late, &deleted];
    sandbox.release_all(&executor, &attempts).await;
}

#[tokio::test]
#[ignore = "needs the testbed, and restarts its API server"]
async fn a_job_goes_on_through_a_restart_of_the_api_server() {
    let sandbox = Sandbox::new().await;
    let (executor, attempt) = (sandbox.executor().await, counting(150));
    let trial = trial(&executor, &attempt).run();
    trial.wait_for_line("5").await;
    let outage = Stopped::daemon("apiserver").await;
    sleep(Duration::from_secs(1)).await;
    drop(outage);

    let record = trial.finish().await;
    until_reachable(&sandbox).await;
    assert_eq!(record.outcome().exit_code(), Some(7), "{record:#?}");
    assert_log(&record, 1..=150);
    // The same watch serves a later job.
    let later = counting(1);
    assert_log(
        &crate::sandbox::trial(&executor, &later)
            .run()
            .finish()
            .await,
        [1],
    );
    sandbox.release_all(&executor, &[&attempt, &later]).await;
}
