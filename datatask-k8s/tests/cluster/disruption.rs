//! Pods that others take away, or share with other containers.

use std::time::Duration;

use datatask_core::{Attempt, Executor, Reason};
use datatask_k8s::Restrictions;
use futures_util::future::join_all;
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::json;

use crate::sandbox::*;

const SUSPEND: &str = r#"--type=merge -p {"spec":{"suspend":true}}"#;
const RESUME: &str = r#"--type=merge -p {"spec":{"suspend":false}}"#;

fn obliging() -> Attempt {
    attempt(script(&format!("trap 'echo bye; exit 0' TERM; {IDLE}")))
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pod_that_is_taken_away_is_interrupted_even_if_it_exits_0_and_is_not_replaced() {
    let sandbox = Sandbox::new().await;
    let (executor, pods) = (sandbox.executor().await, sandbox.pod_api());
    let ways = ["delete", "evict", "force", "delete job", "suspend"];
    let attempts = ways.map(|_| obliging());
    let checks = ways.iter().zip(&attempts).map(async |(way, attempt)| {
        let trial = trial(&executor, attempt).run();
        trial.wait_for_line("ready").await;
        let job = attempt.id().workload_name();
        let pod = sandbox.pod_of(attempt).await.name_any();
        let at_once = DeleteParams::default().grace_period(0);
        match *way {
            "delete" => drop(pods.delete(&pod, &Default::default()).await.unwrap()),
            "evict" => drop(pods.evict(&pod, &Default::default()).await.unwrap()),
            "force" => drop(pods.delete(&pod, &at_once).await.unwrap()),
            "delete job" => drop(sandbox.kubectl(&format!("delete job {job}")).await),
            _ => drop(sandbox.kubectl(&format!("patch job {job} {SUSPEND}")).await),
        }
        let record = trial.finish().await;
        let words = match *way {
            "evict" => "Eviction",
            "suspend" => "suspended the Job. Queues that do so, such as Kueue",
            _ => "deleted",
        };
        assert_failed(&record, Reason::Interrupted, words);
        if *way != "force" {
            assert_eq!(record.outcome().exit_code(), Some(0), "{way}");
            // The node may remove the log before its end is confirmed, which adds a note.
            assert_eq!(record.stdout(), ["ready", "bye"], "{way}");
        }
    });
    join_all(checks).await;
    // Jobs are given the time to replace their pods, which they show by failing.
    for attempt in &attempts[..3] {
        let job = attempt.id().workload_name();
        let wait = format!("wait job/{job} --for=condition=Failed --timeout=120s");
        sandbox.kubectl(&wait).await;
    }
    assert_eq!(sandbox.pods_created().await, ways.len());
    sandbox.release_all(&executor, &attempts.each_ref()).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_job_that_was_suspended_while_the_host_was_down_is_never_followed_into_a_second_pod() {
    let sandbox = Sandbox::new().await;
    let (executor, attempt) = (sandbox.executor().await, obliging());
    let first = trial(&executor, &attempt).run();
    first.wait_for_line("ready").await;
    let stored = first.detach().await;
    let job = attempt.id().workload_name();
    sandbox.kubectl(&format!("patch job {job} {SUSPEND}")).await;
    eventually("the pod to go", async || sandbox.pods().await.is_empty()).await;

    // Even a host that stored nothing does not resume it.
    for stored in [&stored, &Default::default()] {
        let record = trial(&executor, &attempt).attach(stored).finish().await;
        assert_failed(&record, Reason::Interrupted, "suspended");
    }
    assert_eq!(sandbox.pods_created().await, 1);

    sandbox.kubectl(&format!("patch job {job} {RESUME}")).await;
    eventually("a second pod", async || !sandbox.pods().await.is_empty()).await;
    let record = trial(&executor, &attempt).attach(&stored).finish().await;
    assert_failed(&record, Reason::Interrupted, "suspended");
    assert_log(&record, ["ready"]);
    sandbox.release_all(&executor, &[&attempt]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_second_container_that_never_exits_does_not_hold_the_step_open() {
    let sandbox = Sandbox::new().await;
    let restrictions = Restrictions::new().any_pod_patch();
    let builder = sandbox.builder().restrictions(restrictions);
    let executor = builder.connect().await.unwrap();
    let sidecar = json!({"name": "a-proxy", "image": IMAGE, "command": ["sh", "-c", IDLE]});
    let job = script("echo ours; echo k=v >>$DATATASK_OUTPUT");
    let attempt = attempt(job.kubernetes(json!({"containers": [sidecar]})));
    let record = trial(&executor, &attempt).run().finish().await;
    assert_succeeded(&record);
    assert_log(&record, ["ours"]);
    assert_eq!(record.outcome().outputs().get("k"), Some("v"));
    let phase = sandbox.pod_of(&attempt).await.status.unwrap().phase;
    assert_eq!(phase.as_deref(), Some("Running"));
    sandbox.release_all(&executor, &[&attempt]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_native_sidecar_that_ignores_sigterm_does_not_hold_up_the_release() {
    let sandbox = Sandbox::new().await;
    let builder = sandbox
        .builder()
        .restrictions(Restrictions::new().any_pod_patch());
    let executor = builder.connect().await.unwrap();
    let sidecar = json!({
        "name": "a-proxy", "image": IMAGE, "command": ["sh", "-c", IDLE], "restartPolicy": "Always",
    });
    let job = script("exit 3").stop_grace(Duration::from_secs(90));
    let attempt = attempt(job.kubernetes(json!({"initContainers": [sidecar]})));
    let record = trial(&executor, &attempt).run().finish().await;
    assert_eq!(record.outcome().exit_code(), Some(3));

    // The grace is longer than a release waits before it fails.
    executor.release(attempt.id()).await.unwrap();
    assert_eq!(sandbox.kubectl("get jobs -o name").await, "");
    let pods = sandbox.pods().await;
    assert!(
        pods.iter()
            .all(|pod| pod.metadata.deletion_timestamp.is_some())
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn autoscalers_are_told_to_leave_a_job_alone_unless_the_host_says_otherwise() {
    let sandbox = Sandbox::new().await;
    let keys = [
        "cluster-autoscaler.kubernetes.io/safe-to-evict",
        "karpenter.sh/do-not-disrupt",
    ];
    let evictable = sandbox.builder().annotation(keys[0], "true");
    let cases = [
        (sandbox.builder(), ["false", "true"]),
        (evictable.annotation(keys[1], "false"), ["true", "false"]),
    ];
    let checks = cases.map(async |(builder, values)| {
        let (executor, attempt) = (builder.connect().await.unwrap(), attempt(script("true")));
        assert_succeeded(&trial(&executor, &attempt).run().finish().await);
        let pod = sandbox.pod_of(&attempt).await;
        assert_eq!(keys.map(|key| &*pod.annotations()[key]), values);
    });
    join_all(checks).await;
}
