//! Many alerts become few messages, and none is dropped.

use std::collections::BTreeSet;

use datatask_core::alert::AlertKind;
use datatask_core::{BackfillRequest, RunQuery, Schedule, ScheduleRequest};
use futures_util::future::join_all;

use super::*;

const START: &str = "2027-01-10T00:00:30Z";

/// Asserts that each stored run is in exactly one of `alerts`.
async fn assert_all_told(engine: &Engine, alerts: &[Alert]) {
    let runs = engine.runs(&RunQuery::new().limit(10_000)).await.unwrap();
    let told = Vec::from_iter(unfolded(alerts).into_iter().flat_map(Alert::runs));
    assert_eq!(told.len(), runs.len());
    assert_eq!(alerts.iter().map(Alert::count).sum::<usize>(), runs.len());
    assert_eq!(
        BTreeSet::from_iter(told),
        runs.iter().map(|it| it.id()).collect()
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_that_fails_every_minute_is_told_of_at_once_and_then_hourly() {
    let builder = simulated(&World::new(), START).fire_schedules(true);
    let engine = builder.start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    let request = ScheduleRequest::new(
        "sync",
        task("sync", "fail"),
        Schedule::new("* * * * *").unwrap(),
    );
    engine.schedules().put(request).await.unwrap();
    minutes(4 * 60).await;
    engine.schedules().pause("sync").await.unwrap();
    minutes(61).await;

    let alerts = inbox.take();
    assert_eq!((alerts.len(), alerts[0].count()), (7, 1));
    assert!(
        alerts[1].details()[0].starts_with("This is the latest of 1"),
        "{alerts:?}"
    );
    assert_all_told(&engine, &alerts).await;
}

#[tokio::test(start_paused = true)]
async fn a_thousand_failures_at_once_are_a_few_messages() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    join_all((0..1000).map(|index| run(&engine, task(&format!("job-{index}"), "fail")))).await;
    minutes(2).await;

    let alerts = inbox.take();
    assert!(alerts.len() <= 15, "{} messages", alerts.len());
    let folded = alerts.iter().find(|it| it.count() > 100).unwrap();
    assert_eq!(folded.kind(), AlertKind::Folded);
    assert_eq!(
        folded.title(),
        format!("{0} alerts: {0} failed", folded.count())
    );
    assert!(folded.message().chars().count() < 2000);
    assert_all_told(&engine, &alerts).await;
}

#[tokio::test(start_paused = true)]
async fn a_backfill_is_folded_apart_and_hides_no_failure_of_the_present() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    let hourly = Manifest::builder("load")
        .schedule("@hourly")
        .env("DO", "fail")
        .build()
        .unwrap();
    let day = |day| format!("2027-01-0{day}T00:00:00Z").parse().unwrap();
    let request = BackfillRequest::new(hourly.clone(), day(1)..day(3));
    let mut backfill = engine.backfill(request).await.unwrap();
    while let Some(run) = backfill.next().await {
        run.unwrap().wait().await.unwrap();
    }
    let mut alerts = inbox.take();
    assert_eq!(
        alerts[0].title(),
        "load (backfill) failed for 2027-01-01 00:00 UTC"
    );

    let present = run(&engine, hourly).await;
    alerts.extend(inbox.take());
    assert_eq!(alerts.last().unwrap().runs(), [present]);
    minutes(120).await;
    alerts.extend(inbox.take());
    assert_eq!(alerts.len(), 3);
    assert_all_told(&engine, &alerts).await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_flaps_is_folded_and_the_last_word_is_its_present_state() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    for script in ["fail", "ok"].repeat(20) {
        run(&engine, task("flaky", script)).await;
    }
    minutes(120).await;

    let alerts = inbox.take();
    assert_eq!((alerts.len(), alerts[4].kind()), (5, AlertKind::Recovered));
    assert_all_told(&engine, &alerts).await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_told_at_once_after_a_recovery_that_was_held_back() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    for script in ["fail", "ok", "fail", "fail", "ok"] {
        run(&engine, task("flaky", script)).await;
    }
    minutes(20).await;
    assert_eq!(inbox.take().last().unwrap().kind(), AlertKind::Recovered);
    run(&engine, task("flaky", "fail")).await;
    assert_eq!(inbox.one().kind(), AlertKind::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_folded_message_names_no_recovery_that_a_failure_has_undone() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    for index in 0..10 {
        run(&engine, task(&format!("other{index}"), "fail")).await;
    }
    for script in ["fail", "ok", "fail"] {
        run(&engine, task("flaky", script)).await;
    }
    minutes(5).await;
    let folded = inbox.take().pop().unwrap();
    assert_eq!(folded.title(), "3 alerts: 2 failed, 1 recovered");
    assert_eq!(folded.details().len(), 2);
    assert!(
        folded
            .details()
            .iter()
            .all(|it| it.starts_with("flaky failed"))
    );
}
