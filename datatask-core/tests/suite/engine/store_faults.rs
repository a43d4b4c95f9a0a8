//! A store that refuses, cannot be reached by one engine, or is not the one that a cursor came from.

use std::sync::Arc;
use std::time::Duration;

use datatask_core::store::StoreErrorKind;
use datatask_core::{
    Engine, Error, EventCursor, EventKind, Manifest, Pipeline, RunRequest, RunState, Shutdown,
    from_fn,
};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::support::{
    Fault, FaultyStore, Life, World, faults, mentions, pipeline, seconds, states,
};

fn poisoned() -> Pipeline {
    pipeline(json!({"tasks": [
        {"name": "slow", "do": "hang"},
        {"name": "list", "do": "items=[\"poison\"]"},
        {"name": "each", "do": "ok", "dependance": ["list"], "for-each": "${{ steps.list.outputs.items }}"},
        {"name": "tidy", "do": "ok", "dependance": ["slow", "each"], "run-if": "always"}]}))
}

fn one_step(script: &str) -> Pipeline {
    pipeline(json!({"tasks": [{"name": "other", "do": script}]}))
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_for_good_fails_its_run_while_the_others_go_on() {
    use StoreErrorKind::*;
    for kind in [Refused, Corrupt, Unavailable] {
        let world = World::new();
        let (engine, store) = world.host();
        store.refuse(kind, |write| mentions(write, "expanded"));
        let engine = engine.start().await.unwrap();
        let run = engine.run(poisoned()).await.unwrap();
        let began = Instant::now();
        for _ in 0..3 {
            let other = engine.run(one_step("1s")).await.unwrap();
            assert!(other.wait().await.unwrap().is_success());
        }
        assert!(began.elapsed() < Duration::from_secs(5), "{kind:?}");
        if kind == Unavailable {
            seconds(20).await;
            assert_eq!(faults(&engine).await, [format!("failing-run {}", run.id())]);
        }
        let status = run.wait().await.unwrap();
        assert_eq!(status.state(), RunState::Failed);
        assert_eq!(
            status.message(),
            Some("the store refused to record it: no, never")
        );
        assert_eq!(
            states(&status),
            "slow=cancelled list=succeeded each=cancelled tidy=succeeded"
        );
        assert_eq!(faults(&engine).await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_of_which_nothing_can_be_stored_is_given_up_and_shows_in_health() {
    let world = World::new();
    let (engine, store) = world.host();
    let engine = engine.recover(true).start().await.unwrap();
    let run = engine.run(one_step("5s")).await.unwrap();
    let id = run.id().clone();
    store.refuse(StoreErrorKind::Refused, move |write| write.lease.run == id);
    seconds(30).await;
    let commits = store.commits();
    seconds(300).await;
    assert_eq!(store.commits(), commits);
    let health = engine.health().await;
    assert!(
        health.faults()[0].message().contains("the store refused"),
        "{health:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_cannot_commit_says_so_and_lets_a_replica_have_its_runs() {
    let world = World::new();
    let (first, store) = world.host();
    let first = first.recover(true).start().await.unwrap();
    let run = first.run(one_step("5s")).await.unwrap();
    seconds(1).await;
    assert!(first.check_store().await.is_ok());
    store.refuse(StoreErrorKind::Misconfigured, |_| true);
    seconds(10).await;
    assert!(
        first
            .check_store()
            .await
            .unwrap_err()
            .to_string()
            .contains("no, never")
    );
    assert_eq!(faults(&first).await, ["store database"]);

    let second = world.host().0.recover(true).start().await.unwrap();
    let began = Instant::now();
    let status = second.get_run(run.id()).await.unwrap().wait().await;
    assert!(status.unwrap().is_success());
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_is_cut_off_stops_its_function_before_another_retries_it() {
    let world = World::new();
    let only_one = Arc::new(Semaphore::new(1));
    let host = || {
        let only_one = only_one.clone();
        let store = FaultyStore::new(world.store.clone(), Life::new());
        let builder = Engine::builder(from_fn(move |_, _| {
            let alone = only_one.clone().try_acquire_owned();
            async move {
                let _alone = alone?;
                seconds(100).await;
                Ok::<_, tokio::sync::TryAcquireError>(())
            }
        }));
        (builder.store(store.clone()).recover(true), store)
    };
    let (first, store) = host();
    let task = Manifest::builder("a")
        .interruption_retries(1)
        .retry_delay(Duration::ZERO);
    let run = first
        .start()
        .await
        .unwrap()
        .run(task.build().unwrap())
        .await
        .unwrap();
    let second = host().0.start().await.unwrap();
    seconds(7).await;
    store.set_away(true);
    let status = second
        .get_run(run.id())
        .await
        .unwrap()
        .wait()
        .await
        .unwrap();
    assert!(status.is_success(), "{status:?}");
    assert_eq!(status.steps()[0].attempts().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn items_that_would_be_too_large_are_refused_as_bad_input() {
    let items = vec!["${{ params.config }}"; 10_000];
    let steps = json!({"params": {"config": ""}, "tasks": [{"name": "fan", "do": "ok", "for-each": items}]});
    let request = RunRequest::new(pipeline(steps)).param("config", "x".repeat(101_000));
    let run = World::new().engine().await.run(request).await.unwrap();
    let status = run.wait().await.unwrap();
    assert_eq!(states(&status), "fan=failed");
    assert!(status.steps()[0].explanation().unwrap().contains("32 MiB"));
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_is_ahead_of_the_store_is_an_error() {
    let engine = World::new().engine().await;
    engine
        .run(one_step("ok"))
        .await
        .unwrap()
        .wait()
        .await
        .unwrap();
    let mut events = engine.events_after("19-0".parse().unwrap());
    let error = events.next().await.unwrap().unwrap_err();
    assert!(matches!(&error, Error::Conflict(text) if text.contains("ahead of the store")));
    assert!(events.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_event_that_cannot_be_read_is_an_error_that_says_how_to_pass_it() {
    let world = World::new();
    let first = world.engine().await;
    let run = first.run(one_step("hang")).await.unwrap();
    first.shutdown(Shutdown::Detach).await;
    world.damage(run.id()).await;
    let engine = world.engine().await;
    let later = engine.run(one_step("ok")).await.unwrap();

    let mut events = engine.events_after(EventCursor::START);
    let error = loop {
        match events.next().await.unwrap() {
            Ok(event) => assert_eq!(event.run(), run.id()),
            Err(error) => break error.to_string(),
        }
    };
    assert!(error.contains(run.id().as_str()), "{error}");
    let cursor = error
        .split("cursor ")
        .nth(1)
        .unwrap()
        .split(')')
        .next()
        .unwrap();
    let mut events = engine.events_after(cursor.parse().unwrap());
    let next = events.next().await.unwrap().unwrap();
    assert!(next.run() == later.id() && matches!(next.kind(), EventKind::RunCreated { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_wide_run_of_which_no_write_goes_through_leaves_the_slots_to_others() {
    let world = World::new();
    let (engine, store) = world.host();
    let engine = engine.max_parallel(4).start().await.unwrap();
    let wide = pipeline(json!({"tasks": [
        {"name": "a", "do": "1s"},
        {"name": "b", "do": "3s"},
        {"name": "each", "do": "ok", "after": ["b"], "for-each": [1, 2, 3, 4, 5, 6]}]}));
    let wide = engine.run(wide).await.unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    let id = wide.id().clone();
    store.refuse(StoreErrorKind::Unavailable, move |write| {
        write.lease.run == id
    });
    seconds(60).await;
    let other = engine.run(one_step("60s")).await.unwrap();
    assert!(other.wait().await.unwrap().is_success());
    assert_eq!(
        faults(&engine).await,
        [format!("failing-run {}", wide.id())]
    );
    store.refuse(StoreErrorKind::Unavailable, |_| false);
    assert!(wide.wait().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_on_a_commit_whose_answer_came_after_another_engine_took_the_run() {
    let world = World::new();
    let (first, store) = world.host();
    store.fail_at(1, Fault::LateReply);
    let run = first
        .start()
        .await
        .unwrap()
        .run(one_step("ok"))
        .await
        .unwrap();
    let _second = world.host().0.recover(true).start().await.unwrap();
    seconds(300).await;
    assert!(run.wait().await.unwrap().is_success());
    assert_eq!(world.backend.state().asked, []);
    assert_eq!(world.backend.started(), ["other"]);
}
