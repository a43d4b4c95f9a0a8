//! Steps that wait for a person.

use std::time::Duration;

use datatask_core::{Decision, Error, Pipeline, Reason, RunRequest, Shutdown, StepState, Store};
use serde_json::json;

use crate::support::{World, pipeline, seconds, states};

fn export(script: &str) -> Pipeline {
    pipeline(json!({"tasks": [
        {"name": "load", "do": "1s"},
        {"name": "ok", "approval": {"message": "Export ${{ run.scheduled-date }}?"}, "after": ["load"]},
        {"name": "export", "do": script, "after": ["ok"]},
        {"name": "aside", "do": "${{ params.aside }}"},
    ], "params": {"aside": "ok"}}))
}

#[tokio::test(start_paused = true)]
async fn any_engine_can_decide_and_a_later_decision_is_told_what_came_first() {
    let world = World::new();
    let run = world.engine().await.run(export("1s")).await.unwrap();
    let elsewhere = world.engine().await.get_run(run.id()).await.unwrap();
    let early = elsewhere.decide("ok", Decision::approve("ada")).await;
    assert!(
        early
            .unwrap_err()
            .to_string()
            .contains("waits for no decision")
    );
    seconds(2).await;
    let step = run.step("ok").await.unwrap();
    assert_eq!(
        (step.waiting(), step.decidable()),
        (Some("waiting for approval: Export 2027-01-01?"), true)
    );

    elsewhere
        .decide("ok", Decision::approve("ada").comment("fine"))
        .await
        .unwrap();
    let second = elsewhere.decide("ok", Decision::reject("grace")).await;
    assert!(second.unwrap_err().to_string().contains("ada"));
    let status = run.wait().await.unwrap();
    assert!(status.is_success());
    assert_eq!(
        Vec::from_iter(status.steps()[1].outputs().iter()),
        [("by", "ada"), ("comment", "fine")]
    );
    let late = elsewhere.decide("ok", Decision::reject("grace")).await;
    assert!(late.unwrap_err().to_string().contains("as ada decided"));
    assert_eq!(
        world.store.values_with_prefix("decision:").await.unwrap(),
        []
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejection_blocks_what_follows_and_silence_fails_after_a_day() {
    let world = World::new();
    let engine = world.engine().await;
    let rejected = engine.run(export("1s")).await.unwrap();
    let ignored = engine.run(export("1s")).await.unwrap();
    seconds(2).await;
    rejected
        .decide("ok", Decision::reject("ada").comment("wrong totals"))
        .await
        .unwrap();
    let status = rejected.wait().await.unwrap();
    assert_eq!(
        states(&status),
        "load=succeeded ok=failed export=blocked aside=succeeded"
    );
    assert_eq!(
        status.steps()[1].explanation(),
        Some("rejected by ada: wrong totals")
    );

    world.clock.set("2027-01-02T00:00:00Z");
    seconds(5).await;
    assert_eq!(
        ignored.step("ok").await.unwrap().state(),
        StepState::Running
    );
    let status = ignored.wait().await.unwrap();
    assert_eq!(
        status.steps()[1].attempts()[0].reason(),
        Some(Reason::Timeout)
    );
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_races_the_timeout_is_accepted_only_if_it_counts() {
    let mut accepted = Vec::new();
    for millis in (9900..10_050).step_by(5) {
        let world = World::new();
        let tasks = json!([{"name": "ok", "approval": {}, "timeout": "10s"}]);
        let run = world
            .engine()
            .await
            .run(pipeline(json!({"tasks": tasks})))
            .await
            .unwrap();
        let (host, store) = world.host();
        store.set_slow(true);
        let elsewhere = host.start().await.unwrap().get_run(run.id()).await.unwrap();
        tokio::time::sleep(Duration::from_millis(millis)).await;
        let answer = elsewhere.decide("ok", Decision::approve("ada")).await;
        assert_eq!(
            answer.is_ok(),
            run.wait().await.unwrap().is_success(),
            "{millis}"
        );
        assert!(matches!(answer, Ok(()) | Err(Error::Conflict(_))));
        seconds(1).await;
        assert_eq!(
            world.store.values_with_prefix("decision:").await.unwrap(),
            []
        );
        accepted.push(answer.is_ok());
    }
    assert!(accepted.contains(&true) && accepted.contains(&false));
}

#[tokio::test(start_paused = true)]
async fn a_decision_made_while_no_engine_runs_is_kept_past_the_deadline() {
    let world = World::new();
    let first = world.engine().await;
    let run = first.run(export("1s")).await.unwrap();
    seconds(2).await;
    first.shutdown(Shutdown::Detach).await;
    run.decide("ok", Decision::approve("ada")).await.unwrap();
    world.clock.set("2027-01-05T00:00:00Z");
    let late = run.decide("ok", Decision::reject("grace")).await;
    assert!(
        late.unwrap_err()
            .to_string()
            .ends_with("ada has approved it")
    );
    let resumed = world.engine().await.resume().await.unwrap();
    assert!(resumed[0].wait().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn a_wait_can_be_ended_by_hand() {
    let tasks =
        json!([{"name": "w", "wait": {"for": "9h"}, "for-each": [1, 2], "max-parallel": 1}]);
    let run = World::new()
        .engine()
        .await
        .run(pipeline(json!({"tasks": tasks})))
        .await
        .unwrap();
    assert_eq!(
        states(&run.status().await.unwrap()),
        "w=running w[0]=running w[1]=pending"
    );
    run.decide("w[0]", Decision::approve("ada")).await.unwrap();
    seconds(1).await;
    run.decide("w[1]", Decision::reject("ada")).await.unwrap();
    assert_eq!(
        states(&run.wait().await.unwrap()),
        "w=failed w[0]=succeeded w[1]=failed"
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_asks_again_only_if_something_after_the_approval_will_run() {
    for (script, aside, expected) in [
        ("fail", "ok", StepState::Running),
        ("1s", "fail", StepState::Succeeded),
    ] {
        let engine = World::new().engine().await;
        let run = engine
            .run(RunRequest::new(export(script)).param("aside", aside))
            .await
            .unwrap();
        seconds(2).await;
        run.decide("ok", Decision::approve("ada")).await.unwrap();
        assert!(!run.wait().await.unwrap().is_success());
        let retry = run.retry().await.unwrap();
        assert!(retry.step("load").await.unwrap().kept());
        assert_eq!(retry.step("ok").await.unwrap().state(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_after_an_approval_cannot_run_alone() {
    let engine = World::new().engine().await;
    let only = |step| engine.check(RunRequest::new(export("1s")).only(step));
    assert!(only("load").await.is_ok());
    assert!(
        only("export")
            .await
            .unwrap_err()
            .to_string()
            .contains("after the approval `ok`")
    );
}

#[tokio::test(start_paused = true)]
async fn a_store_that_keeps_no_values_refuses_it_up_front() {
    let (host, store) = World::new().host();
    store.predate_values();
    let refusal = host
        .start()
        .await
        .unwrap()
        .run(export("1s"))
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("the store keeps no values"));
}
