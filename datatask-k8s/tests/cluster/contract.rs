//! The executor contract, at every moment of a launch and at scale.

use std::time::Duration;

use datatask_core::executor::conformance::{FixedSecret, Record, Suite};
use datatask_core::{Executor, Reason, Stop};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::sandbox::*;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn it_passes_the_conformance_suite() {
    let sandbox = Sandbox::new().await;
    let secret = FixedSecret::secret();
    let values = secret
        .iter()
        .map(|(key, value)| (key.to_owned(), json!(str::from_utf8(value).ok())));
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": FixedSecret::NAME},
        "stringData": serde_json::Map::from_iter(values),
    });
    sandbox.create(secret).await;
    let builder = sandbox.builder().fault_grace(Duration::from_secs(2));
    let suite = Suite::new(builder.connect().await.unwrap())
        .image(IMAGE)
        .separates_streams(false)
        .honours_stop_signal(false)
        .masks_secrets(false)
        .cuts_grace_short(false);
    suite.run_all().await;
    sandbox.assert_empty().await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_kill_during_the_grace_ends_the_attempt_and_release_waits_for_the_container() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let job = script(&format!("trap 'echo ignoring' TERM; {IDLE}"));
    let attempt = attempt(job.stop_grace(Duration::from_secs(15)));
    let trial = trial(&executor, &attempt).run();
    trial.wait_for_line("ready").await;
    trial.stop(Stop::Graceful);
    trial.wait_for_line("ignoring").await;
    trial.stop(Stop::Kill);
    let record = trial.finish().await;
    assert_failed(&record, Reason::Cancelled, "stopped");
    assert_eq!(record.outcome().exit_code(), None, "it sat out the grace");
    sandbox.release_all(&executor, &[&attempt]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_host_that_dies_again_and_again_gets_one_start_and_the_whole_log() {
    let sandbox = Sandbox::new().await;
    let counting = "for i in $(seq 300); do echo $i; usleep 10000; done; exit 4";
    let lives = (0..6).map(async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (attempt, mut stored) = (attempt(script(counting)), Record::default());
        // Lives grow longer, so that deaths fall in the launch, the start and the run.
        for life in 0..12 {
            let trial = trial(&sandbox.executor().await, &attempt).attach(&stored);
            sleep(Duration::from_millis(random.u64(..5 + 10 * life * life))).await;
            stored = trial.detach().await;
        }
        let executor = sandbox.executor().await;
        let record = trial(&executor, &attempt).attach(&stored).finish().await;
        assert_eq!(record.outcome().exit_code(), Some(4), "{record:#?}");
        assert_log(&record, 1..=300);
        executor.release(attempt.id()).await.unwrap();
    });
    join_all(lives).await;
    assert_eq!(sandbox.pods_created().await, 6);
    sandbox.assert_empty().await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_cancel_at_any_moment_of_the_launch_leaves_nothing() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let moments = [0, 3, 10, 20, 40, 80, 200, 500, 1000, 2000];
    let cancels = moments.iter().enumerate().map(async |(index, millis)| {
        let attempt = attempt(script(IDLE).stop_grace(Duration::from_secs(1)));
        let trial = trial(&executor, &attempt).run();
        sleep(Duration::from_millis(*millis)).await;
        trial.stop([Stop::Graceful, Stop::Kill][index % 2]);
        assert_failed(&trial.finish().await, Reason::Cancelled, "stopped");
        executor.release(attempt.id()).await.unwrap();
    });
    join_all(cancels).await;
    sandbox.assert_empty().await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_stop_is_remembered_by_the_pod_when_the_host_is_not_there_to_see_the_end() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let tidy = "trap 'echo tidying; sleep 2; echo tidied; exit 0' TERM";
    let attempt = attempt(script(&format!("{tidy}; {IDLE}")));
    let first = trial(&executor, &attempt).run();
    first.wait_for_line("ready").await;
    first.stop(Stop::Graceful);
    first.wait_for_line("tidying").await;
    let stored = first.detach().await;
    sandbox
        .kubectl("wait pod --all --timeout=120s --for=jsonpath={.status.phase}=Failed")
        .await;

    let record = trial(&executor, &attempt).attach(&stored).finish().await;
    assert_failed(&record, Reason::Cancelled, "stopped");
    assert_eq!(record.outcome().exit_code(), Some(0));
    assert_log(&record, ["ready", "tidying", "tidied"]);
    sandbox.release_all(&executor, &[&attempt]).await;
}
