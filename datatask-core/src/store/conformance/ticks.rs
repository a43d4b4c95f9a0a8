//! Firing schedules.

use super::case::*;
use super::{Checked, checks};
use crate::RunState;
use crate::store::CancelRequest::{Cancel, Force, Supersede};
use crate::store::{RunQuery, StoreError, Tick};

checks![
    a_tick_stores_progress_requests_and_runs,
    a_tick_creates_each_run_as_create_run_would,
    a_tick_of_a_stale_version_changes_nothing,
    a_tick_needs_exactly_the_active_runs_of_its_target,
    many_ticks_are_stored_whole_or_not_at_all,
    one_stale_tick_among_many_keeps_all_from_being_stored,
];

/// Offers the tick, with changes of every kind, and checks that none is made.
async fn is_refused(store: &Case, mut tick: Tick) -> Checked {
    let (schedules, feed) = (store.schedules().await?, store.feed(0, 100).await?);
    tick.progress = "refused".into();
    tick.cancels = vec![(id("a"), Force)];
    tick.runs = vec![new_run("refused")];
    assert!(!store.commit_tick(&tick, LONG).await?, "fired {tick:?}");
    assert_eq!(store.schedules().await?, schedules);
    assert_eq!(store.feed(0, 100).await?, feed);
    assert_eq!(store.cancel_requests().await?, []);
    assert_eq!(store.run(&id("refused")).await?, None);
    Ok(())
}

async fn a_tick_stores_progress_requests_and_runs(store: &Case) -> Checked {
    let mut schedule = store.add_schedule("s").await?;
    schedule.spec = "spec".into();
    store.put_schedule(&schedule).await?;
    let other = store.add_schedule("t").await?;
    store.create(&["a", "b", "ended"]).await?;
    store.apply(end("ended", 1, 0, true)).await?;
    store.request_cancel(&id("b"), Force).await?;

    let mut tick = store.tick("s").await?;
    let cancels = [
        ("a", Cancel),
        ("a", Supersede),
        ("b", Cancel),
        ("ended", Force),
        ("z", Force),
    ];
    tick.cancels = cancels.map(|(run, request)| (id(run), request)).into();
    tick.runs = vec![new_run("z"), new_run("y")];
    assert!(store.commit_tick(&tick, LONG).await?);

    let fired = found(store.schedule("s").await?);
    assert_ne!(fired.version, tick.version);
    (schedule.version, schedule.progress) = (fired.version, tick.progress);
    assert_eq!(store.schedules().await?, [schedule, other]);
    let mut requests = store.cancel_requests().await?;
    requests.sort();
    assert_eq!(requests, [(id("a"), Cancel), (id("b"), Force)]);
    assert_eq!(store.list(RunQuery::new().limit(2)).await?, ["y", "z"]);
    assert_eq!(store.orphans().await?, []);
    store.apply(append("y", 1, "x")).await
}

async fn a_tick_creates_each_run_as_create_run_would(store: &Case) -> Checked {
    store.add_schedule("s").await?;
    store.create_run(&keyed("a", "taken"), LONG).await?;
    let mut tick = store.tick("s").await?;
    let runs = [
        ("a", "1"),
        ("b", "taken"),
        ("c", "2"),
        ("d", "2"),
        ("c", "3"),
        ("b", "3"),
    ];
    for (run, key) in runs {
        let mut new = keyed(run, key);
        new.record.labels.insert("key".into(), key.into());
        (new.record.header, new.plan) = (run.into(), key.into());
        tick.runs.push(new);
    }
    assert!(store.commit_tick(&tick, ZERO).await?);

    assert_eq!(ids(&store.orphans().await?), ["c", "b"]);
    for (run, new) in [("c", &tick.runs[2]), ("b", &tick.runs[5])] {
        assert_eq!(store.get(run).await?.record, new.record);
        assert_eq!(found(store.plan(&id(run)).await?), new.plan);
        assert_eq!(store.entries(run).await?, [run]);
    }
    assert_eq!(store.list(RunQuery::new().label("key", "3")).await?, ["b"]);
    let feed = store.feed(0, 10).await?.entries;
    let order: Vec<_> = feed.iter().map(|entry| entry.run.as_str()).collect();
    assert_eq!(order, ["a", "c", "b"]);
    store.create(&["e"]).await
}

async fn a_tick_of_a_stale_version_changes_nothing(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    is_refused(store, Tick::new("s", 0, Vec::new())).await?;

    let schedule = store.add_schedule("s").await?;
    let before_edit = store.tick("s").await?;
    store.put_schedule(&schedule).await?;
    is_refused(store, before_edit).await?;

    let fired = store.tick("s").await?;
    assert!(store.commit_tick(&fired, LONG).await?);
    is_refused(store, fired).await?;

    let before_removal = store.tick("s").await?;
    store.remove_schedule("s").await?;
    is_refused(store, before_removal).await
}

async fn a_tick_needs_exactly_the_active_runs_of_its_target(store: &Case) -> Checked {
    store.add_schedule("s").await?;
    let tick_with = async |active: &[&str]| {
        let mut tick = store.tick("s").await?;
        tick.active = Some(active.iter().map(|run| id(run)).collect());
        Ok(tick)
    };
    let mut other = new_run("other");
    other.record.target = "job2".into();
    store.create_run(&other, LONG).await?;
    assert!(store.commit_tick(&tick_with(&[]).await?, LONG).await?);

    let mut queued = new_run("q");
    queued.progress.state = RunState::Queued;
    store.create_run(&queued, LONG).await?;
    store.create(&["a", "ended"]).await?;
    store.apply(end("ended", 1, 0, true)).await?;
    for wrong in [&[][..], &["a"], &["a", "other"], &["a", "q", "ended"]] {
        is_refused(store, tick_with(wrong).await?).await?;
    }
    for right in [["a", "q"], ["q", "a"]] {
        assert!(store.commit_tick(&tick_with(&right).await?, LONG).await?);
    }
    Ok(())
}

/// Ticks of `s` and `t`, each with a run, that know of the runs `a` and `ended`.
async fn two_ticks(store: &Case) -> Result<[Tick; 2], StoreError> {
    let mut ticks = [store.tick("s").await?, store.tick("t\0'").await?];
    for (tick, run) in ticks.iter_mut().zip(["x", "y"]) {
        tick.progress = run.into();
        tick.active = Some(vec![id("a"), id("ended")]);
        tick.runs = vec![keyed(run, run)];
    }
    Ok(ticks)
}

async fn prepare_for_two_ticks(store: &Case) -> Checked {
    for schedule in ["s", "t\0'", "u"] {
        store.add_schedule(schedule).await?;
    }
    store.create_run(&keyed("ended", "taken"), LONG).await?;
    store.apply(end("ended", 1, 0, true)).await?;
    store.create(&["a"]).await
}

async fn many_ticks_are_stored_whole_or_not_at_all(store: &Case) -> Checked {
    prepare_for_two_ticks(store).await?;
    let (before, ticks) = (store.schedules().await?, two_ticks(store).await?);
    let takes_many = store.commit_ticks(&[], LONG).await?;
    if !store.commit_ticks(&ticks, LONG).await? {
        assert_eq!(store.schedules().await?, before);
        assert_eq!(store.list(RunQuery::new()).await?, ["a", "ended"]);
        return Ok(());
    }
    assert!(takes_many, "it takes two ticks, but declines none");
    let after = store.schedules().await?;
    for (schedule, tick) in after.iter().zip(&ticks) {
        assert_eq!(schedule.progress, tick.progress);
        assert_ne!(schedule.version, tick.version);
    }
    assert_eq!(after[2], before[2]);
    assert_eq!(store.list(RunQuery::new().limit(2)).await?, ["y", "x"]);
    assert_eq!(store.orphans().await?, []);
    store.apply(append("y", 1, "x")).await
}

async fn one_stale_tick_among_many_keeps_all_from_being_stored(store: &Case) -> Checked {
    prepare_for_two_ticks(store).await?;
    let (schedules, feed) = (store.schedules().await?, store.feed(0, 100).await?);
    let flaws: [fn(&mut Tick); 4] = [
        |tick| tick.version += 1,
        |tick| tick.schedule = "unknown".into(),
        |tick| tick.active = Some(vec![id("ended")]),
        |tick| tick.runs = vec![keyed("y", "taken")],
    ];
    for flaw in flaws {
        let mut ticks = two_ticks(store).await?;
        ticks[0].active = None;
        flaw(&mut ticks[1]);
        assert!(!store.commit_ticks(&ticks, LONG).await?, "fired {ticks:?}");
        assert_eq!(store.schedules().await?, schedules);
        assert_eq!(store.feed(0, 100).await?, feed);
    }
    Ok(())
}
