//! `deadline`, and the alert `late`.

use datatask_core::alert::AlertKind;
use datatask_core::{MemoryCatalog, Shutdown};
use serde_json::{Value, json};

use super::*;
use crate::support::catalog;

fn daily(script: &str, more: Value) -> MemoryCatalog {
    let mut json = json!({"schedule": "0 5 * * *", "deadline": "1h", "tasks": [{"name": "load", "do": script}]});
    json.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    catalog(json!({ "daily": json }))
}

async fn serve(world: &World, start: &str, catalog: MemoryCatalog) -> (Engine, Inbox) {
    let builder = simulated(world, start)
        .catalog(catalog)
        .fire_schedules(true);
    let engine = builder.start().await.unwrap();
    let filter = Filter::new().kind(AlertKind::Late);
    let inbox = Inbox::default().subscribe(&engine, "inbox", filter).await;
    (engine, inbox)
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_not_done_by_its_deadline_is_late_once() {
    let catalog = daily("3h", json!({"labels": {"team": "sales"}}));
    let (engine, inbox) = serve(&World::new(), "2027-01-10T04:00:00Z", catalog).await;
    seconds(2 * 3600 - 1).await;
    assert_eq!(inbox.titles(), NONE);
    seconds(3).await;
    let alert = inbox.one();
    assert_eq!(
        alert.message(),
        "daily is late for 2027-01-10 05:00 UTC\nIt should have succeeded by 2027-01-10 06:00 UTC.\n\
         Its latest run is running.\nstep load: running"
    );
    assert_eq!(alert.labels()["team"], "sales");
    assert!(engine.standings().await.unwrap()[0].late().is_some());

    minutes(12 * 60).await;
    assert_eq!(inbox.titles(), NONE);
    assert_eq!(engine.standings().await.unwrap()[0].late(), None);
}

#[tokio::test(start_paused = true)]
async fn a_success_in_time_is_never_late_even_once_it_is_pruned() {
    let (engine, inbox) = serve(
        &World::new(),
        "2027-01-10T04:00:00Z",
        daily("1m", json!({})),
    )
    .await;
    minutes(70).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 1);
    minutes(3 * 24 * 60).await;
    assert_eq!(inbox.titles(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_tick_that_no_engine_fired_is_late_with_no_run() {
    let world = World::new();
    let (first, _) = serve(&world, "2027-01-10T04:00:00Z", daily("ok", json!({}))).await;
    first.shutdown(Shutdown::Detach).await;
    let watcher = simulated(&world, "2027-01-12T07:00:00Z")
        .start()
        .await
        .unwrap();
    let inbox = Inbox::of(&watcher).await;
    minutes(60).await;

    let alert = inbox.one();
    assert_eq!(alert.title(), "daily is late for 2027-01-12 05:00 UTC");
    assert_eq!(
        (alert.run(), &*alert.details()[1]),
        (None, "No run was started for it.")
    );
}

#[tokio::test(start_paused = true)]
async fn the_ticks_of_a_pause_are_never_late() {
    let (engine, inbox) = serve(
        &World::new(),
        "2027-01-10T04:00:00Z",
        daily("fail", json!({})),
    )
    .await;
    engine.schedules().pause("daily").await.unwrap();
    minutes(25 * 60 + 30).await;
    engine.schedules().resume("daily").await.unwrap();
    minutes(23 * 60).await;
    assert_eq!(inbox.titles(), NONE);
    minutes(2 * 60).await;
    assert_eq!(inbox.titles(), ["daily is late for 2027-01-12 05:00 UTC"]);
}

/// Each tick that was late in three days, with when that was found.
async fn late_in_paris(start: &str, crontab: &str) -> Vec<String> {
    let keys = json!({"schedule": crontab, "timezone": "Europe/Paris", "deadline": "2h"});
    let (_engine, inbox) = serve(&World::new(), start, daily("fail", keys)).await;
    minutes(3 * 24 * 60).await;
    let describe = |alert: &Alert| {
        let tick = alert.scheduled_time().unwrap().format("%d %H:%M%:z");
        format!("{tick} at {}", alert.time().format("%H:%MZ"))
    };
    inbox.take().iter().map(describe).collect()
}

#[tokio::test(start_paused = true)]
async fn a_deadline_is_elapsed_time_through_daylight_saving() {
    assert_eq!(
        late_in_paris("2027-03-26T12:00:00Z", "30 1 * * *").await,
        [
            "27 01:30+01:00 at 02:30Z",
            "28 01:30+01:00 at 02:30Z",
            "29 01:30+02:00 at 01:30Z"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_tick_in_the_missing_or_the_repeated_hour_is_late_once() {
    assert_eq!(
        late_in_paris("2027-03-26T12:00:00Z", "30 2 * * *").await,
        [
            "27 02:30+01:00 at 03:30Z",
            "28 03:00+02:00 at 03:00Z",
            "29 02:30+02:00 at 02:30Z"
        ]
    );
    assert_eq!(
        late_in_paris("2027-10-29T12:00:00Z", "30 2 * * *").await,
        [
            "30 02:30+02:00 at 02:30Z",
            "31 02:30+02:00 at 02:30Z",
            "01 02:30+01:00 at 03:30Z"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_success_for_a_later_time_covers_a_tick_and_one_for_an_earlier_time_does_not() {
    let keys = json!({"params": {"do": "fail"}});
    let catalog = daily("${{ params.do }}", keys);
    let (engine, inbox) = serve(&World::new(), "2027-01-10T04:00:00Z", catalog).await;
    let mend = || RunRequest::new("daily").param("do", "ok");
    minutes(70).await;
    run(&engine, mend()).await;
    minutes(24 * 60).await;
    let earlier: chrono::DateTime<chrono::Utc> = "2027-01-09T05:00:00Z".parse().unwrap();
    run(&engine, mend().scheduled_time(earlier)).await;
    minutes(60).await;
    assert_eq!(inbox.titles(), ["daily is late for 2027-01-11 05:00 UTC"]);
}

#[tokio::test(start_paused = true)]
async fn an_environment_that_fires_no_schedule_counts_the_runs_of_the_one_that_does() {
    let world = World::new();
    let host = |name| simulated(&world, "2027-01-10T04:00:00Z").environment(name);
    let prod = host("prod")
        .catalog(daily("ok", json!({})))
        .fire_schedules(true);
    let (prod, dev) = (
        prod.start().await.unwrap(),
        host("dev").start().await.unwrap(),
    );
    let inbox = Inbox::of(&dev).await;
    minutes(4 * 60).await;
    assert_eq!(inbox.titles(), NONE);

    run(&dev, task("daily", "fail")).await;
    assert!(!prod.standings().await.unwrap()[0].is_failing());
}
