use std::time::Duration;

use async_trait::async_trait;
use datatask_core::{
    Attempt, AttemptId, Context, Engine, Executor, ExecutorError, Manifest, Outcome, Reason,
    RunState,
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{World, pipeline, seconds, states};

#[tokio::test(start_paused = true)]
async fn a_step_that_cannot_start_says_why_and_fails_with_that_at_its_deadline() {
    let world = World::new();
    let steps =
        json!({"tasks": [{"name": "a", "do": "stuck", "start-timeout": "1m", "timeout": "1s"}]});
    let run = world.engine().await.run(pipeline(steps)).await.unwrap();
    seconds(59).await;
    assert_eq!(
        run.status().await.unwrap().steps()[0].waiting(),
        Some("quota exceeded")
    );
    let status = run.wait().await.unwrap();
    let attempt = &status.steps()[0].attempts()[0];
    assert_eq!(attempt.reason(), Some(Reason::CannotStart));
    assert_eq!(
        attempt.message(),
        Some("did not start within 1m: quota exceeded")
    );
    assert!(world.backend.is_clean());
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fails_one_attempt_and_the_next_gets_its_own() {
    let status = World::new()
        .run(pipeline(
            json!({"tasks": [{"name": "a", "do": "hang|4s", "timeout": 5, "retries": 1}]}),
        ))
        .await;
    let reasons: Vec<_> = status.steps()[0]
        .attempts()
        .iter()
        .map(|attempt| attempt.reason())
        .collect();
    assert_eq!(reasons, [Some(Reason::Timeout), None]);
    assert_eq!(
        status.steps()[0].attempts()[0].message(),
        Some("timed out after 5s")
    );
}

#[tokio::test(start_paused = true)]
async fn retry_delays_double_up_to_their_maximum_and_never_overflow() {
    let world = World::new();
    let step = json!({"name": "a", "do": "0s fail", "retries": 80, "retry-delay": "10s", "retry-max-delay": "1m"});
    world.run(pipeline(json!({"tasks": [step]}))).await;
    let starts = world.backend.starts();
    let gaps: Vec<_> = starts
        .windows(2)
        .map(|pair| (pair[1].1 - pair[0].1).as_secs())
        .collect();
    assert!(matches!(gaps[..3], [10..=12, 20..=25, 40..=50]), "{gaps:?}");
    assert_eq!(gaps[3..], [60; 77]);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_is_away_fails_no_running_job() {
    let world = World::new();
    let steps = json!({"tasks": [{"name": "a", "do": "10s lines:9", "start-timeout": "5s"}]});
    let run = world.engine().await.run(pipeline(steps)).await.unwrap();
    seconds(2).await;
    world.backend.state().is_away = true;
    seconds(3600).await;
    assert_eq!(
        run.status().await.unwrap().steps()[0].waiting(),
        Some("the backend is away")
    );
    world.backend.state().is_away = false;
    assert!(run.wait().await.unwrap().is_success());
    assert_eq!(run.log_page("a", 1, 0, 100).await.unwrap().total(), 9);
    assert_eq!(world.backend.started(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_until_the_last_attempt_is_gone_and_clean_up_goes_on_after_the_end() {
    let world = World::new();
    world.backend.state().is_away = true;
    let engine = world.engine().await;
    let step = |retries| json!({"tasks": [{"name": "a", "do": "ok", "start-timeout": 5, "retries": retries, "retry-delay": 1}]});
    let retried = engine.run(pipeline(step(1))).await.unwrap();
    let given_up = engine
        .run(pipeline(step(0)))
        .await
        .unwrap()
        .wait()
        .await
        .unwrap();
    assert_eq!(
        given_up.steps()[0].attempts()[0].message(),
        Some("did not start within 5s: the backend is away")
    );
    seconds(100).await;
    assert!(
        retried.status().await.unwrap().steps()[0]
            .waiting()
            .unwrap()
            .ends_with("once the last attempt is removed")
    );
    world.backend.state().is_away = false;
    assert_eq!(states(&retried.wait().await.unwrap()), "a=succeeded");
    seconds(5).await;
    assert_eq!(
        engine
            .runs(&datatask_core::RunQuery::new().open())
            .await
            .unwrap(),
        []
    );
}

struct Deaf;

#[async_trait]
impl Executor for Deaf {
    async fn run(&self, _: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        context.started();
        std::future::pending().await
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Err(ExecutorError::permanent("forbidden"))
    }
}

#[tokio::test(start_paused = true)]
async fn an_executor_that_ignores_a_stop_is_given_up_and_what_it_cannot_remove_is_not_retried() {
    let engine = Engine::builder(Deaf).start().await.unwrap();
    let task = Manifest::builder("a")
        .timeout(Duration::from_secs(5))
        .retries(3)
        .build()
        .unwrap();
    let began = Instant::now();
    let status = engine.run(task).await.unwrap().wait().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 5 + 30 + 60);
    assert_eq!(
        (status.state(), status.steps()[0].attempts().len()),
        (RunState::Failed, 1)
    );
    assert_eq!(
        status.warnings(),
        ["could not clean up after the step `a`: forbidden"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_outlasts_the_timeout_hides_no_success_but_a_forced_cancel_does_not_wait() {
    let world = World::new();
    let engine = world.engine().await;
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "10s", "timeout": 20}]}));
    let (patient, forced) = (
        engine.run(steps.clone()).await.unwrap(),
        engine.run(steps).await.unwrap(),
    );
    seconds(2).await;
    world.backend.state().is_away = true;
    seconds(600).await;
    forced.force_cancel().await.unwrap();
    assert_eq!(forced.wait().await.unwrap().state(), RunState::Cancelled);
    world.backend.state().is_away = false;
    assert!(patient.wait().await.unwrap().is_success());
}

struct NeverDone;

#[async_trait]
impl Executor for NeverDone {
    async fn run(&self, _: Attempt, _: Context) -> Result<Outcome, ExecutorError> {
        Ok(Outcome::success())
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_hangs_delays_the_result_by_a_minute_at_most() {
    let engine = Engine::builder(NeverDone).start().await.unwrap();
    let run = engine
        .run(Manifest::builder("a").build().unwrap())
        .await
        .unwrap();
    let status = tokio::time::timeout(Duration::from_secs(61), run.wait()).await;
    assert!(status.unwrap().unwrap().is_success());
}
