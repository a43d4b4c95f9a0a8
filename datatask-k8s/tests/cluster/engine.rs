//! The executor under an engine, which owns deadlines and retries.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use datatask_core::definition::ManifestBuilder;
use datatask_core::{AttemptStatus, Engine, LogQuery, Pipeline, Reason, RunHandle, RunState, Step};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use kube::ResourceExt;
use kube::client::ClientBuilder;
use tower::util::MapRequestLayer;

use crate::sandbox::*;
use crate::starting::set_full_quota;

async fn engine(sandbox: &Sandbox) -> Engine {
    Engine::builder(sandbox.executor().await)
        .start()
        .await
        .unwrap()
}

async fn start(engine: &Engine, job: ManifestBuilder) -> RunHandle {
    engine.run(job.build().unwrap()).await.unwrap()
}

async fn log(run: &RunHandle) -> Vec<String> {
    let lines = run.logs(LogQuery::new());
    let texts = lines.map_ok(|(_, line)| line.text().into_owned());
    texts.try_collect().await.unwrap()
}

async fn until_ready(run: &RunHandle) {
    eventually("the job's first line", async || !log(run).await.is_empty()).await;
}

async fn attempts(run: &RunHandle) -> Vec<AttemptStatus> {
    run.wait().await.unwrap().steps()[0].attempts().to_vec()
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_step_with_no_room_says_why_then_fails_at_its_start_timeout_and_cannot_run_later() {
    let job = || script("echo ran").start_timeout(Duration::from_secs(10));
    let cases = [
        (Some("pods"), job(), "exceeded quota"),
        (None, job().cpu_request("4000"), "Insufficient cpu"),
    ];
    join_all(cases.map(async |(quota, job, words)| {
        let sandbox = Sandbox::new().await;
        if let Some(resource) = quota {
            set_full_quota(&sandbox, resource).await;
        }
        let engine = engine(&sandbox).await;
        let run = start(&engine, job).await;
        let says_why = async || {
            let status = run.status().await.unwrap();
            (status.steps()[0].waiting()).is_some_and(|why| why.contains(words))
        };
        eventually("a reason to wait", says_why).await;

        let attempts = attempts(&run).await;
        assert_eq!(attempts[0].reason(), Some(Reason::CannotStart));
        assert!(attempts[0].message().unwrap().contains(words));
        sandbox.assert_empty().await;
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_timeout_and_a_cancel_keep_the_log_and_exit_code_and_leave_nothing() {
    let sandbox = Sandbox::new().await;
    let engine = engine(&sandbox).await;
    let job = script(&format!("trap 'echo bye; exit 9' TERM; {IDLE}"));
    let timed_out = start(&engine, job.clone().timeout(Duration::from_secs(2))).await;
    let (cancelled, forced) = (start(&engine, job.clone()).await, start(&engine, job).await);
    until_ready(&cancelled).await;
    cancelled.cancel().await.unwrap();
    until_ready(&forced).await;
    forced.force_cancel().await.unwrap();

    for (run, reason) in [
        (&timed_out, Reason::Timeout),
        (&cancelled, Reason::Cancelled),
    ] {
        let attempt = attempts(run).await.remove(0);
        assert_eq!(
            (attempt.reason(), attempt.exit_code()),
            (Some(reason), Some(9))
        );
        assert_eq!(log(run).await, ["ready", "bye"]);
    }
    assert_eq!(forced.wait().await.unwrap().state(), RunState::Cancelled);
    assert_eq!(log(&forced).await[0], "ready");
    sandbox.assert_empty().await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_evicted_pod_is_followed_by_a_second_only_if_the_manifest_allows_it() {
    join_all([0, 1].map(async |retries| {
        let sandbox = Sandbox::new().await;
        let engine = engine(&sandbox).await;
        let job = format!("test $DATATASK_ATTEMPT = 2 && exit; trap 'exit 0' TERM; {IDLE}");
        let job = script(&job).interruption_retries(retries);
        let run = start(&engine, job.retry_delay(Duration::from_millis(1))).await;
        until_ready(&run).await;
        let (pods, pod) = (sandbox.pod_api(), sandbox.pods().await[0].name_any());
        pods.evict(&pod, &Default::default()).await.unwrap();

        let reasons = Vec::from_iter(attempts(&run).await.iter().map(AttemptStatus::reason));
        assert_eq!(
            reasons,
            [Some(Reason::Interrupted), None][..=retries as usize]
        );
        sandbox.assert_empty().await;
        assert_eq!(sandbox.pods_created().await, reasons.len());
    }))
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn a_fan_out_of_100_pods_shares_one_watch_and_leaves_nothing() {
    let sandbox = Sandbox::new().await;
    let (began, watches) = (Instant::now(), Arc::new(AtomicUsize::new(0)));
    let counter = watches.clone();
    let count_watches = MapRequestLayer::new(move |request: http::Request<_>| {
        if request
            .uri()
            .query()
            .is_some_and(|q| q.contains("watch=true"))
        {
            counter.fetch_add(1, Ordering::Relaxed);
        }
        request
    });
    let client = ClientBuilder::try_from(sandbox.config.clone()).unwrap();
    let client = client.with_layer(&count_watches).build();
    let executor = sandbox.builder().client(client).connect().await.unwrap();
    let engine = Engine::builder(executor).start().await.unwrap();

    let job = script("echo $DATATASK_STEP").build().unwrap();
    let names = Vec::from_iter((100..200).map(|n| format!("step-{n}")));
    let steps = names.iter().map(|name| Step::new(&**name, job.clone()));
    let pipeline = Pipeline::builder("fan-out").steps(steps).build().unwrap();
    let run = engine.run(pipeline).await.unwrap();
    let status = run.wait().await.unwrap();
    let failed = status.steps().iter().flat_map(|step| step.attempts());
    let failed = Vec::from_iter(failed.filter(|attempt| attempt.reason().is_some()));
    assert!(status.is_success(), "{failed:#?}");
    let mut lines = log(&run).await;
    lines.sort();
    assert_eq!(lines, names);

    sandbox.assert_empty().await;
    // The one watch is renewed about once a minute.
    let renewals = began.elapsed().as_secs() as usize / 50;
    let watches = watches.load(Ordering::Relaxed);
    assert!((1..=2 + renewals).contains(&watches), "{watches} watches");
}
