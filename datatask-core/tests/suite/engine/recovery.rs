use datatask_core::store::{NewRun, RunProgress, RunRecord};
use datatask_core::{
    Error, LogQuery, Pipeline, RunId, RunQuery, RunRequest, RunState, Shutdown, Store,
};
use serde_json::json;
use tokio::time::{Duration, Instant, timeout};

use crate::support::{Fault, World, log_text, pipeline, seconds, states};

fn two_steps() -> Pipeline {
    pipeline(
        json!({"tasks": [{"name": "a", "do": "10s lines:9"}, {"name": "b", "do": "ok", "dependance": ["a"]}]}),
    )
}

#[tokio::test(start_paused = true)]
async fn a_dead_engines_run_is_taken_over_within_twenty_seconds() {
    let world = World::new();
    let (first, store) = world.host();
    let id = first
        .start()
        .await
        .unwrap()
        .run(two_steps())
        .await
        .unwrap()
        .id()
        .clone();
    let second = world.host().0.recover(true).start().await.unwrap();
    seconds(6).await;
    store.life.freeze();
    let died = Instant::now();
    assert!(
        second
            .find_run(&id)
            .await
            .unwrap()
            .wait()
            .await
            .unwrap()
            .is_success()
    );
    assert!(world.backend.starts()[1].1 - died < Duration::from_secs(20));
}

#[tokio::test(start_paused = true)]
async fn a_detached_run_goes_on_and_is_resumed_at_once() {
    let world = World::new();
    let first = world.engine().await;
    let run = first.run(two_steps()).await.unwrap();
    seconds(4).await;
    first.shutdown(Shutdown::Detach).await;
    assert!(matches!(run.wait().await, Err(Error::ShutDown)));
    let waiting = run.summary().await.unwrap().waiting().map(str::to_owned);
    assert_eq!(
        waiting.unwrap(),
        "its engine is gone; it waits for one with the executor `default` (here) to resume it"
    );

    let began = Instant::now();
    let resumed = world.engine().await.resume().await.unwrap();
    assert!(resumed[0].wait().await.unwrap().is_success());
    assert!(began.elapsed() < Duration::from_secs(8));
    assert_eq!(log_text(&resumed[0], LogQuery::new()).await.len(), 9);
    assert_eq!(world.backend.started(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn resume_waits_out_a_dead_engines_lease_and_leaves_a_live_ones_run() {
    let world = World::new();
    let (dying, store) = world.host();
    let orphan = dying.start().await.unwrap().run(two_steps()).await.unwrap();
    let _held = world
        .engine()
        .await
        .run(pipeline(json!({"tasks": [{"name": "x", "do": "hang"}]})))
        .await
        .unwrap();
    seconds(1).await;
    store.life.freeze();
    let resumed = world.engine().await.resume().await.unwrap();
    assert_eq!(
        resumed.iter().map(|run| run.id()).collect::<Vec<_>>(),
        [orphan.id()]
    );
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_thaws_after_losing_its_run_changes_nothing_and_follows_it() {
    let world = World::new();
    let (first, store) = world.host();
    let run = first.start().await.unwrap().run(two_steps()).await.unwrap();
    let second = world.host().0.recover(true).start().await.unwrap();
    seconds(2).await;
    store.life.freeze();
    let status = second
        .find_run(run.id())
        .await
        .unwrap()
        .wait()
        .await
        .unwrap();
    store.life.thaw();
    assert_eq!(run.wait().await.unwrap(), status);
    assert_eq!(world.backend.started(), ["a", "b"]);
    assert_eq!(log_text(&run, LogQuery::new()).await.len(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_away_pauses_launches_and_loses_nothing() {
    let world = World::new();
    let (engine, store) = world.host();
    let engine = engine.recover(true).start().await.unwrap();
    let run = engine.run(two_steps()).await.unwrap();
    let followed = tokio::spawn({
        let run = run.clone();
        async move { log_text(&run, LogQuery::new().follow(true)).await }
    });
    seconds(2).await;
    store.set_away(true);
    assert!(matches!(
        engine.run(two_steps()).await,
        Err(Error::Store(_))
    ));
    seconds(600).await;
    assert_eq!(world.backend.started(), ["a"]);
    store.set_away(false);
    assert!(run.wait().await.unwrap().is_success());
    assert_eq!(followed.await.unwrap().len(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_ended_in_time_while_no_engine_ran_has_not_timed_out() {
    let world = World::new();
    let first = world.engine().await;
    for script in ["10s", "hang"] {
        first
            .run(pipeline(
                json!({"timeout": 20, "tasks": [{"name": "a", "do": script}]}),
            ))
            .await
            .unwrap();
    }
    seconds(1).await;
    first.shutdown(Shutdown::Detach).await;
    seconds(3600).await;
    let resumed = world.engine().await.resume().await.unwrap();
    assert_eq!(
        resumed[0].wait().await.unwrap().state(),
        RunState::Succeeded
    );
    assert_eq!(
        resumed[1].wait().await.unwrap().message(),
        Some("the run timed out after 20s")
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_left_while_no_engine_ran_comes_before_any_launch() {
    let world = World::new();
    let first = world.engine().await;
    let run = first.run(two_steps()).await.unwrap();
    seconds(1).await;
    first.shutdown(Shutdown::Detach).await;
    run.cancel().await.unwrap();
    seconds(60).await;
    let resumed = world.engine().await.resume().await.unwrap();
    assert_eq!(
        states(&resumed[0].wait().await.unwrap()),
        "a=succeeded b=cancelled"
    );
}

#[tokio::test(start_paused = true)]
async fn runs_of_another_scope_or_a_newer_format_are_left_alone_and_say_why() {
    let mut world = World::new();
    let first = world.engine().await;
    first.run(two_steps()).await.unwrap();
    first.shutdown(Shutdown::Detach).await;
    let mut record = RunRecord::new(RunId::random(), "future", world.clock.now());
    record.header = br#"{"format": 99, "unknown": true}"#.to_vec();
    world
        .store
        .create_run(
            &NewRun::new(record, RunProgress::new(RunState::Running)),
            Duration::ZERO,
        )
        .await
        .unwrap();

    world.backend.scope = "elsewhere";
    let second = world.engine().await;
    assert!(second.resume().await.unwrap().is_empty());
    let runs = second.runs(&RunQuery::new()).await.unwrap();
    assert!(runs[0].waiting().unwrap().contains("newer release"));
    assert!(runs[1].waiting().unwrap().contains("(here)"));
}

#[tokio::test(start_paused = true)]
async fn a_repeated_key_returns_the_same_run_from_any_engine() {
    let world = World::new();
    let request = RunRequest::new(two_steps()).key("order-7");
    let (first, second) = (world.engine().await, world.engine().await);
    let (one, other) = tokio::join!(first.run(request.clone()), second.run(request.clone()));
    let status = other.unwrap().wait().await.unwrap();
    assert_eq!(one.unwrap().id(), status.id());
    assert_eq!(first.run(request).await.unwrap().id(), status.id());
    assert_eq!(world.backend.started(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stored_during_a_shutdown_leaves_nobody_waiting() {
    let world = World::new();
    let (engine, store) = world.host();
    let engine = engine.start().await.unwrap();
    store.life.freeze();
    let (run, ()) = tokio::join!(engine.run(two_steps()), async {
        seconds(1).await;
        engine.shutdown(Shutdown::Detach).await;
        store.life.thaw();
    });
    let waited = timeout(Duration::from_secs(60), run.unwrap().wait()).await;
    assert!(matches!(waited, Ok(Err(Error::ShutDown))), "{waited:?}");
    let resumed = world.engine().await.resume().await.unwrap();
    assert!(resumed[0].wait().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn a_cancelling_shutdown_cancels_a_run_that_was_being_stored() {
    for how in [Shutdown::Cancel, Shutdown::ForceCancel] {
        let world = World::new();
        let (engine, store) = world.host();
        let engine = engine.start().await.unwrap();
        store.life.freeze();
        let shut_down = async {
            seconds(1).await;
            engine.shutdown(how).await;
        };
        let thaw = async {
            seconds(2).await;
            store.life.thaw();
        };
        let (run, (), ()) = tokio::join!(engine.run(two_steps()), shut_down, thaw);
        let status = run.unwrap().wait().await.unwrap();
        assert_eq!(status.state(), RunState::Cancelled, "{how:?}");
        assert!(world.engine().await.resume().await.unwrap().is_empty());
        assert!(world.backend.started().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_comes_back_leaves_runs_with_their_live_engine() {
    let world = World::new();
    let (owner, owners_store) = world.host();
    let (replica, replicas_store) = world.host();
    let _replica = replica.recover(true).start().await.unwrap();
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "hang"}]}));
    let _run = owner.start().await.unwrap().run(steps).await.unwrap();
    seconds(1).await;
    owners_store.set_away(true);
    replicas_store.set_away(true);
    seconds(60).await;
    replicas_store.set_away(false);
    seconds(2).await;
    owners_store.set_away(false);
    seconds(60).await;
    assert_eq!(replicas_store.commits(), 0, "the replica took the run");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_store_uses_no_start_timeout() {
    let world = World::new();
    let (engine, store) = world.host();
    let run = engine
        .start()
        .await
        .unwrap()
        .run(two_steps())
        .await
        .unwrap();
    while world.backend.state().history.is_empty() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    store.set_away(true);
    seconds(3600).await;
    assert!(world.backend.started().is_empty());
    store.set_away(false);
    assert_eq!(
        states(&run.wait().await.unwrap()),
        "a=succeeded b=succeeded"
    );
}

#[tokio::test(start_paused = true)]
async fn a_former_owners_reason_to_wait_is_not_shown_for_ever() {
    let world = World::new();
    let first = world.engine().await;
    let steps = json!({"tasks": [{"name": "a", "do": "1000s lines:999"}]});
    let run = first.run(pipeline(steps)).await.unwrap();
    seconds(2).await;
    world.backend.state().is_away = true;
    seconds(5).await;
    first.shutdown(Shutdown::Detach).await;
    assert!(run.status().await.unwrap().steps()[0].waiting().is_some());
    world.backend.state().is_away = false;
    let resumed = world.engine().await.resume().await.unwrap();
    seconds(5).await;
    let status = resumed[0].status().await.unwrap();
    assert_eq!(status.steps()[0].waiting(), None);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_was_stored_but_never_sent_is_sent_by_the_next_owner() {
    let world = World::new();
    let (first, store) = world.host();
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "hang"}]}));
    let run = first.start().await.unwrap().run(steps).await.unwrap();
    seconds(1).await;
    store.fail_at(store.commits() + 1, Fault::CrashAfter);
    run.cancel().await.unwrap();
    store.life.frozen().await;
    let resumed = world.engine().await.resume().await.unwrap();
    assert_eq!(states(&resumed[0].wait().await.unwrap()), "a=cancelled");
}
