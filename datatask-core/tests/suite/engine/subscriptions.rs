//! Stored cursors, and the handlers that engines run on them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::store::{FeedEntry, ValueWrite};
use datatask_core::{
    Engine, Error, EventCursor, MemoryStore, RunId, RunQuery, RunSummary, Shutdown, Store,
};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::Instant;

use crate::support::{World, faults, pipeline, seconds};

type Seen = Arc<Mutex<Vec<RunId>>>;

async fn run(engine: &Engine) -> RunId {
    let pipeline = pipeline(json!({"tasks": [{"name": "a", "do": "1s"}]}));
    let run = engine.run(pipeline).await.unwrap();
    run.wait().await.unwrap().id().clone()
}

async fn note_ends(engine: &Engine, name: &str) -> Seen {
    let seen = Seen::default();
    let notes = seen.clone();
    let note = move |run: RunSummary| {
        assert!(run.state().is_final());
        notes.lock().unwrap().push(run.id().clone());
        async { Ok(()) }
    };
    engine.subscriptions().on_run_end(name, note).await.unwrap();
    seen
}

fn taken(seen: &Seen) -> Vec<RunId> {
    std::mem::take(&mut seen.lock().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_handler_gets_each_event_from_now_on_in_order() {
    let world = World::new();
    let (engine, other) = (world.engine().await, world.engine().await);
    let before = run(&engine).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let notes = seen.clone();
    let note = move |event| {
        notes.lock().unwrap().push(event);
        async { Ok(()) }
    };
    engine.subscriptions().on_event("all", note).await.unwrap();
    tokio::join!(run(&engine), run(&other));
    seconds(1).await;

    engine.shutdown(Shutdown::Detach).await;
    let (mut stream, mut stored) = (engine.events_after(EventCursor::START), Vec::new());
    while let Some(Ok(event)) = stream.next().await {
        stored.push(event);
    }
    stored.retain(|event| *event.run() != before);
    assert_eq!(stored.len(), 14);
    assert_eq!(*seen.lock().unwrap(), stored);
}

#[tokio::test(start_paused = true)]
async fn one_replica_handles_it_and_another_goes_on_after_a_shutdown_or_a_crash() {
    let world = World::new();
    let runner = world.engine().await;
    let first = world.engine().await;
    let by_first = note_ends(&first, "ends").await;
    seconds(1).await;
    let (second, store) = world.host();
    let second = second.start().await.unwrap();
    let by_second = note_ends(&second, "ends").await;
    seconds(100).await;
    let one = run(&runner).await;
    first.shutdown(Shutdown::Detach).await;
    let two = run(&runner).await;
    seconds(2).await;
    assert_eq!(
        (taken(&by_first), taken(&by_second)),
        (vec![one], vec![two])
    );

    let third = world.engine().await;
    let by_third = note_ends(&third, "ends").await;
    store.life.freeze();
    let three = run(&runner).await;
    seconds(17).await;
    store.life.thaw();
    seconds(17).await;
    assert_eq!(taken(&by_third), [three]);
    taken(&by_second);
    let four = run(&runner).await;
    seconds(1).await;
    assert_eq!((taken(&by_second), taken(&by_third)), (vec![], vec![four]));
}

#[tokio::test(start_paused = true)]
async fn a_failing_handler_backs_off_shows_everywhere_and_delays_no_other() {
    let world = World::new();
    let (engine, admin) = (world.engine().await, world.engine().await);
    let tries = Arc::new(Mutex::new(Vec::new()));
    let notes = tries.clone();
    let fail_on_first = move |run: RunSummary| {
        notes.lock().unwrap().push((run.position(), Instant::now()));
        async move {
            if run.position() == 1 {
                return Err("the ledger is closed".into());
            }
            Ok(())
        }
    };
    engine
        .subscriptions()
        .on_run_end("stuck", fail_on_first)
        .await
        .unwrap();
    let seen = note_ends(&engine, "well").await;
    let runs = [run(&engine).await, run(&engine).await];
    seconds(200).await;
    assert_eq!(taken(&seen), runs);
    assert_eq!(faults(&admin).await, ["subscription stuck"]);
    let listed = admin.subscriptions().list().await.unwrap();
    assert!(
        listed[0]
            .problem()
            .unwrap()
            .ends_with("the ledger is closed")
    );
    let times: Vec<_> = tries
        .lock()
        .unwrap()
        .iter()
        .map(|(_, time)| *time)
        .collect();
    let pauses = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs());
    assert_eq!(pauses.collect::<Vec<_>>(), [1, 2, 4, 8, 16, 32, 60, 60]);

    let well = admin.subscriptions().skip("well").await;
    assert!(matches!(well, Err(Error::Conflict(_))));
    admin.subscriptions().skip("stuck").await.unwrap();
    seconds(6).await;
    assert_eq!(tries.lock().unwrap().last().unwrap().0, 2);
    assert_eq!(faults(&admin).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn one_that_hangs_or_panics_shows_in_health_and_holds_up_no_shutdown() {
    let engine = World::new().engine().await;
    let subscriptions = engine.subscriptions();
    subscriptions
        .on_event("hangs", |_| std::future::pending())
        .await
        .unwrap();
    subscriptions
        .on_event("panics", |_| async { panic!("oh") })
        .await
        .unwrap();
    run(&engine).await;
    seconds(70).await;
    assert_eq!(
        faults(&engine).await,
        ["subscription hangs", "subscription panics"]
    );
    let began = Instant::now();
    engine.shutdown(Shutdown::Detach).await;
    assert_eq!(began.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn the_ends_of_runs_that_a_drain_waited_for_are_handled_before_it_returns() {
    let engine = World::new().engine().await;
    let seen = note_ends(&engine, "ends").await;
    let (id, ()) = tokio::join!(run(&engine), async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        engine.drain(Duration::from_secs(5)).await;
    });
    assert_eq!(taken(&seen), [id]);
}

#[tokio::test(start_paused = true)]
async fn one_that_nobody_handles_shows_and_keeps_its_runs_from_pruning_for_a_week() {
    let world = World::new();
    let gone = world.engine().await;
    note_ends(&gone, "ends").await;
    gone.shutdown(Shutdown::Detach).await;
    let engine = world.engine().await;
    let id = run(&engine).await;
    world.clock.set("2027-01-08T00:00:00Z");
    assert_eq!(engine.prune(Duration::from_hours(1)).await.unwrap(), 0);
    assert_eq!(faults(&engine).await, ["subscription ends"]);

    let seen = note_ends(&engine, "ends").await;
    seconds(1).await;
    assert_eq!(taken(&seen), [id]);
    assert_eq!(engine.prune(Duration::from_hours(1)).await.unwrap(), 1);
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn events_that_were_lost_show_in_health_and_the_rest_are_handled() {
    let mut world = World::new();
    world.store = MemoryStore::new().max_closed_runs(1);
    let gone = world.engine().await;
    note_ends(&gone, "from the start").await;
    gone.shutdown(Shutdown::Detach).await;
    let gone = world.engine().await;
    run(&gone).await;
    note_ends(&gone, "ends").await;
    gone.shutdown(Shutdown::Detach).await;
    let engine = world.engine().await;
    run(&engine).await;
    let kept = run(&engine).await;
    assert_eq!(engine.runs(&RunQuery::new()).await.unwrap().len(), 1);

    let seen = note_ends(&engine, "ends").await;
    note_ends(&engine, "from the start").await;
    seconds(1).await;
    assert_eq!(taken(&seen), [kept]);
    assert_eq!(
        faults(&engine).await,
        ["subscription ends", "subscription from the start"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_event_is_never_passed_over_until_someone_says_so() {
    let world = World::new();
    let engine = world.engine().await;
    let count = Arc::new(Mutex::new(0));
    let counted = count.clone();
    let note = move |_| {
        *counted.lock().unwrap() += 1;
        async { Ok(()) }
    };
    engine.subscriptions().on_event("all", note).await.unwrap();
    let owner = world.engine().await;
    let hangs = pipeline(json!({"tasks": [{"name": "a", "do": "hang"}]}));
    let damaged = owner.run(hangs).await.unwrap();
    seconds(1).await;
    owner.shutdown(Shutdown::Detach).await;
    world.damage(damaged.id()).await;
    run(&engine).await;
    seconds(200).await;
    assert_eq!(*count.lock().unwrap(), 4);
    engine.subscriptions().skip("all").await.unwrap();
    seconds(1).await;
    assert_eq!(*count.lock().unwrap(), 11);
}

#[tokio::test(start_paused = true)]
async fn a_name_has_one_handler_in_an_engine_until_it_is_removed() {
    let engine = World::new().engine().await;
    let seen = note_ends(&engine, "ends").await;
    let again = engine
        .subscriptions()
        .on_event("ends", |_| async { Ok(()) })
        .await;
    assert!(matches!(again, Err(Error::Conflict(_))));
    assert!(engine.subscriptions().remove("ends").await.unwrap());
    run(&engine).await;
    let anew = note_ends(&engine, "ends").await;
    let id = run(&engine).await;
    seconds(30).await;
    assert_eq!((taken(&seen), taken(&anew)), (vec![], vec![id]));
}

#[tokio::test(start_paused = true)]
async fn pruning_spares_an_unhandled_end_behind_many_entries_with_no_event() {
    let world = World::new();
    let gone = world.engine().await;
    let steps = json!([{"name": "a", "do": "1s"}]);
    let runs = (0..40).map(|_| gone.run(pipeline(json!({"tasks": steps}))));
    for run in join_all(runs).await {
        run.unwrap().wait().await.unwrap();
    }
    seconds(1).await;
    note_ends(&gone, "ends").await;
    gone.shutdown(Shutdown::Detach).await;
    // As if it had stopped between the ends of those runs and the entries of their clean-up.
    let entries = world.store.feed(0, 1000).await.unwrap().entries;
    let is_end = |entry: &&FeedEntry| String::from_utf8_lossy(&entry.entry).contains("finished");
    let last_end = entries.iter().rfind(is_end).unwrap().position;
    assert!(entries.last().unwrap().position - last_end > 16);
    let keys = ["subscription:ends".to_owned()];
    let stored = world.store.values(&keys).await.unwrap().remove(0);
    let mut progress: serde_json::Value = serde_json::from_slice(&stored.data).unwrap();
    progress["cursor"] = json!(format!("{last_end}-0"));
    let write = ValueWrite::new(
        stored.key,
        stored.version,
        Some(progress.to_string().into()),
    );
    world.store.write_values(&[write]).await.unwrap().unwrap();

    let engine = world.engine().await;
    let unhandled = run(&engine).await;
    world.clock.set("2027-01-08T00:00:00Z");
    engine.prune(Duration::from_hours(1)).await.unwrap();
    assert!(engine.get_run(&unhandled).await.is_ok());
}
