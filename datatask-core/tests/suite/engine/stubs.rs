//! The executor that hosts test with.

use std::time::Duration;

use datatask_core::testing::Stubs;
use datatask_core::{Engine, Reason, RunHandle, RunState, RunStatus};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::{pipeline, seconds, states};

const HOUR: Duration = Duration::from_secs(3600);

async fn start(stubs: &Stubs, steps: Value) -> (Engine, RunHandle) {
    let builder = Engine::builder(stubs.clone()).executor("docker", stubs.clone());
    let engine = builder.start().await.unwrap();
    let run = engine.run(pipeline(json!({"tasks": steps}))).await.unwrap();
    (engine, run)
}

async fn run(stubs: &Stubs, steps: Value) -> RunStatus {
    let (_engine, run) = start(stubs, steps).await;
    run.wait().await.unwrap()
}

fn launched(stubs: &Stubs) -> Vec<String> {
    let attempts = stubs.attempts();
    let ids = attempts.iter().map(|attempt| attempt.id());
    ids.map(|id| format!("{}/{}", id.step(), id.number()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_container_task_succeeds_with_no_warning_under_any_name() {
    let task = json!({"name": "job", "image": "i:${{ params.tag }}", "params": {"tag": null}});
    let container = json!({"name": "job", "executor": "docker", "image": "i", "script": "exit 1",
        "user": 1000, "init": true, "svc-account-secret": "absent"});
    let stubs = Stubs::new().outputs("a", "tag", "7");
    let steps = json!([
        {"name": "b", "manifest": task, "after": ["a"], "params": {"tag": "${{ steps.a.outputs.tag }}"}},
        {"name": "a", "manifest": container},
    ]);
    let status = run(&stubs, steps).await;
    assert!(status.is_success() && status.warnings().is_empty());
    assert_eq!(launched(&stubs), ["a/1", "b/1"]);
    assert_eq!(stubs.attempts()[1].image(), Some("i:7"));
}

#[tokio::test(start_paused = true)]
async fn a_step_fails_always_or_at_first() {
    let stubs = Stubs::new().fails_first("a", 2).fails("b");
    let stubs = stubs.outputs("b", "id", "1");
    let steps = json!([
        {"name": "a", "do": "", "retries": 5},
        {"name": "b", "do": "", "retries": 1, "after": ["a"]},
    ]);
    let status = run(&stubs, steps).await;
    assert_eq!(states(&status), "a=succeeded b=failed");
    assert_eq!(launched(&stubs), ["a/1", "a/2", "a/3", "b/1", "b/2"]);
    let failed = status.step("b").unwrap();
    assert_eq!(failed.attempts()[1].exit_code(), Some(1));
    assert_eq!(failed.outputs().get("id"), Some("1"));
}

#[tokio::test(start_paused = true)]
async fn an_instance_falls_back_to_its_step_for_each_setting() {
    let stubs = Stubs::new()
        .fails_first("load[1]", 0)
        .outputs("load[1]", "rows", "9")
        .fails("load")
        .takes("load", HOUR)
        .outputs("load", "rows", "1")
        .outputs("load", "table", "t");
    let began = Instant::now();
    let steps = json!([{"name": "load", "do": "", "for-each": [1, 2], "max-parallel": 1}]);
    let status = run(&stubs, steps).await;
    assert_eq!(began.elapsed().as_secs() / 60, 120);
    assert_eq!(
        states(&status),
        "load=failed load[0]=failed load[1]=succeeded"
    );
    let outputs = |name| Vec::from_iter(status.step(name).unwrap().outputs().iter());
    assert_eq!(outputs("load[0]"), [("rows", "1"), ("table", "t")]);
    assert_eq!(outputs("load[1]"), [("rows", "9"), ("table", "t")]);
    assert_eq!(stubs.unused(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_or_a_cancel_stops_it_at_once() {
    let stubs = Stubs::new().takes("a", HOUR).takes("b", Duration::MAX);
    let began = Instant::now();
    let steps = json!([{"name": "a", "do": "", "timeout": "20m"}, {"name": "b", "do": ""}]);
    let (_engine, run) = start(&stubs, steps).await;
    seconds(1205).await;
    run.cancel().await.unwrap();
    let status = run.wait().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 1205);
    assert_eq!(status.state(), RunState::Cancelled);
    let reasons = status.steps().iter().map(|it| it.attempts()[0].reason());
    assert!(reasons.eq([Some(Reason::Timeout), Some(Reason::Cancelled)]));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_no_attempt_had_is_reported_by_every_clone() {
    let kept = Stubs::new().fails("a");
    let given = kept.clone().fails("laod").takes("load", HOUR);
    let steps = json!([{"name": "a", "do": ""}, {"name": "load", "do": "", "after": ["a"]}]);
    assert_eq!(states(&run(&given, steps).await), "a=failed load=blocked");
    assert_eq!(kept.unused(), ["laod", "load"]);
}
