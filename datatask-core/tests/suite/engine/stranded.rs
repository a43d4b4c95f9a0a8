//! Runs whose engine has gone, with the executor, scope or pool that they used.

use std::time::Duration;

use datatask_core::{
    Engine, EngineBuilder, Error, Manifest, Pipeline, Reason, RunHandle, RunQuery, RunState,
    Schedule, ScheduleRequest, Shutdown, Step, from_fn,
};
use serde_json::{Value, json};

use super::schedules::ticks;
use crate::support::{World, faults, pipeline, seconds, states};

/// Leaves a run with no owner after five seconds, and moves the world to another scope.
async fn strand(world: &mut World, steps: Value) -> RunHandle {
    let first = world.host().0.pool("wh", 1).start().await.unwrap();
    let run = first.run(pipeline(json!({"tasks": steps}))).await.unwrap();
    seconds(5).await;
    first.shutdown(Shutdown::Detach).await;
    world.backend.scope = "elsewhere";
    run
}

async fn with_no_executor(world: &World, run: &RunHandle) -> RunHandle {
    let engine = EngineBuilder::new().store(world.store.clone());
    engine
        .start()
        .await
        .unwrap()
        .get_run(run.id())
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_run_needs_only_the_executors_and_pools_that_still_have_work() {
    let world = World::new();
    let first = world.host().0.executor("old", from_fn(|_, _| async {}));
    let first = first.pool("wh", 1).start().await.unwrap();
    let done = Manifest::builder("a")
        .executor("old")
        .pool("wh")
        .build()
        .unwrap();
    let left = Manifest::builder("b").env("DO", "60s").build().unwrap();
    let steps = [Step::new("a", &done), Step::new("b", &left).after(["a"])];
    let run = first.run(Pipeline::builder("p").steps(steps).build().unwrap());
    run.await.unwrap();
    seconds(5).await;
    first.shutdown(Shutdown::Detach).await;

    let resumed = world.engine().await.resume().await.unwrap();
    assert!(resumed[0].wait().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn any_engine_cancels_a_run_of_which_nothing_is_live() {
    let mut world = World::new();
    let steps =
        json!([{"name": "a", "do": "fail", "pool": "wh", "retries": 1, "retry-delay": "1h"}]);
    let run = strand(&mut world, steps).await;
    with_no_executor(&world, &run).await.cancel().await.unwrap();
    assert_eq!(run.status().await.unwrap().state(), RunState::Cancelled);
    assert_eq!(faults(&world.engine().await).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_step_that_no_engine_can_run_fails_and_does_not_hold_a_cancel_up() {
    let mut world = World::new();
    let steps = json!([
        {"name": "a", "do": "fail", "retries": 1, "retry-delay": "1h"},
        {"name": "tidy", "do": "ok", "dependance": ["a"], "run-if": "always"}]);
    let run = strand(&mut world, steps).await;
    let engine = world.host().0.recover(true).start().await.unwrap();
    let run = engine.get_run(run.id()).await.unwrap();
    run.cancel().await.unwrap();
    let status = run.wait().await.unwrap();
    assert_eq!(states(&status), "a=cancelled tidy=failed");
    assert!(
        status.steps()[1]
            .explanation()
            .unwrap()
            .contains("lacks the executor `default` (here)")
    );
    assert_eq!(world.backend.started(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_with_a_live_workload_waits_until_it_is_abandoned_with_a_warning() {
    let mut world = World::new();
    let steps = json!([{"name": "a", "do": "hang"}, {"name": "b", "do": "ok", "dependance": ["a"], "run-if": "always"}]);
    let run = strand(&mut world, steps).await;
    let engine = world.host().0.recover(true).start().await.unwrap();
    let run = engine.get_run(run.id()).await.unwrap();
    run.force_cancel().await.unwrap();
    seconds(600).await;
    assert_eq!(
        faults(&engine).await,
        [format!("stranded-run {}", run.id())]
    );

    let warnings = with_no_executor(&world, &run)
        .await
        .abandon()
        .await
        .unwrap();
    let workload = world.backend.starts()[0].0.workload_name();
    assert!(
        warnings.len() == 1 && warnings[0].contains(&workload),
        "{warnings:?}"
    );
    let status = run.wait().await.unwrap();
    assert_eq!(status.state(), RunState::Cancelled);
    assert_eq!(states(&status), "a=cancelled b=cancelled");
    assert_eq!(faults(&engine).await, [""; 0]);
    assert!(
        engine
            .runs(&RunQuery::new().open())
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn abandoning_removes_what_it_can_reach_and_is_refused_while_an_engine_lives() {
    let world = World::new();
    let first = world.engine().await;
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "hang"}]}));
    let owned = first.run(steps).await.unwrap();
    let run = world.engine().await.get_run(owned.id()).await.unwrap();
    assert!(matches!(owned.abandon().await, Err(Error::Conflict(_))));
    assert!(matches!(run.abandon().await, Err(Error::Conflict(_))));
    first.shutdown(Shutdown::Detach).await;
    assert_eq!(run.abandon().await.unwrap(), [""; 0]);
    assert!(world.backend.is_clean());
}

#[tokio::test(start_paused = true)]
async fn a_damaged_run_shows_in_health_and_can_be_abandoned_and_pruned() {
    let mut world = World::new();
    let run = strand(&mut world, json!([{"name": "a", "do": "hang"}])).await;
    world.backend.scope = "here";
    world.damage(run.id()).await;
    let engine = world.host().0.recover(true).start().await.unwrap();
    seconds(30).await;
    let health = engine.health().await;
    assert!(
        health.faults()[0]
            .message()
            .contains("cannot read a run's journal")
    );

    let run = engine.get_run(run.id()).await.unwrap();
    assert!(run.abandon().await.unwrap()[0].contains("may remain"));
    assert_eq!(run.summary().await.unwrap().state(), RunState::Cancelled);
    seconds(1).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn abandon_after_fails_a_stranded_run_and_frees_its_schedule() {
    let mut world = World::new();
    let run = strand(&mut world, json!([{"name": "a", "do": "hang"}])).await;
    let engine = world.host().0.fire_schedules(true);
    let engine = engine
        .abandon_after(Duration::from_secs(60))
        .start()
        .await
        .unwrap();
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "ok"}]}));
    let request = ScheduleRequest::new("s", steps, Schedule::new("* * * * *").unwrap());
    engine.schedules().put(request).await.unwrap();
    seconds(40).await;
    let expected = [
        format!("stranded-run {}", run.id()),
        "blocked-schedule s".to_owned(),
    ];
    assert_eq!(faults(&engine).await, expected);
    seconds(30).await;
    assert_eq!(ticks(&engine).await, ["00:00=failed", "00:01=succeeded"]);
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_function_that_a_detach_ends_leaves_nothing_for_its_executor_to_do() {
    let world = World::new();
    let first = Engine::builder(from_fn(|_, _| std::future::pending::<()>()));
    let first = first.store(world.store.clone()).start().await.unwrap();
    first
        .run(Manifest::builder("a").build().unwrap())
        .await
        .unwrap();
    seconds(1).await;
    first.shutdown(Shutdown::Detach).await;

    let status = world.engine().await.resume().await.unwrap()[0]
        .wait()
        .await
        .unwrap();
    let attempt = &status.steps()[0].attempts()[0];
    assert_eq!(attempt.reason(), Some(Reason::Interrupted));
    assert_eq!(attempt.message(), Some("its engine was shut down"));
}
