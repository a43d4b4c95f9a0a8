//! Subscribers that are down, replicas and crashes.

use std::collections::{BTreeMap, BTreeSet};

use datatask_core::alert::{AlertKind, DeliveryState};
use datatask_core::{Error, Shutdown};

use super::*;
use crate::support::{Fault, faults};

const START: &str = "2027-01-10T00:00:00Z";

/// Those of the subscriber `name`, oldest first.
async fn deliveries(engine: &Engine, name: &str) -> Vec<DeliveryState> {
    let listed = engine.alerts().list(None, 1000).await.unwrap();
    let all = listed.iter().rev().flat_map(|it| it.deliveries());
    all.filter(|it| it.subscriber() == name)
        .map(|it| it.state())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_is_down_for_a_day_delays_no_other_and_then_gets_everything() {
    use DeliveryState::*;
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let up = Inbox::of(&engine).await;
    let down = Inbox::default()
        .subscribe(&engine, "down", Filter::new())
        .await;
    down.set_down(true);
    let mut ids = Vec::new();
    for hour in 0..24 {
        run(&engine, task(&format!("job-{hour}"), "fail")).await;
        ids.push(up.one().id().to_owned());
        minutes(60).await;
        engine.prune(Duration::ZERO).await.unwrap();
    }
    assert_eq!(deliveries(&engine, "down").await[..2], [Failing, Pending]);
    assert_eq!(deliveries(&engine, "inbox").await, [Delivered; 24]);
    assert_eq!(faults(&engine).await, ["subscription alerts/down"]);

    down.set_down(false);
    minutes(2).await;
    let alerts = down.take();
    assert_eq!(alerts.len(), 2);
    assert_eq!(
        Vec::from_iter(unfolded(&alerts).iter().map(|it| it.id())),
        ids
    );
    assert_eq!(deliveries(&engine, "down").await, [Delivered; 24]);
    assert_eq!(faults(&engine).await, NONE);
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_is_never_taken_can_be_skipped() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    inbox.set_down(true);
    run(&engine, task("first", "fail")).await;
    run(&engine, task("second", "fail")).await;
    engine.subscriptions().skip("alerts/inbox").await.unwrap();
    inbox.set_down(false);
    minutes(2).await;

    assert_eq!(inbox.one().target(), Some("second"));
    let expected = [DeliveryState::Skipped, DeliveryState::Delivered];
    assert_eq!(deliveries(&engine, "inbox").await, expected);
}

#[tokio::test(start_paused = true)]
async fn what_fails_while_no_subscriber_runs_is_told_by_the_next_and_a_shutdown_tells_the_last() {
    let world = World::new();
    let first = world.engine().await;
    let inbox = Inbox::of(&first).await;
    let last = first.run(task("last", "fail")).await.unwrap();
    last.wait().await.unwrap();
    first.shutdown(Shutdown::Detach).await;
    assert_eq!(inbox.one().target(), Some("last"));

    run(&world.engine().await, task("meanwhile", "fail")).await;
    let next = world.engine().await;
    let inbox = Inbox::of(&next).await;
    seconds(2).await;
    assert_eq!(inbox.one().target(), Some("meanwhile"));
}

#[tokio::test(start_paused = true)]
async fn whichever_write_an_engine_dies_at_each_alert_comes_under_one_id() {
    const RUNS: usize = 14;
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LostReply] {
        for write in 1..=30 {
            let world = World::new();
            let runner = world.engine().await;
            let (builder, store) = world.host();
            let doomed = builder.start().await.unwrap();
            let inbox = Inbox::of(&doomed).await;
            seconds(1).await;
            store.fail_at(store.commits() + write, fault);
            let heir = world.engine().await;
            inbox.clone().subscribe(&heir, "inbox", Filter::new()).await;
            // The first few come by themselves, and the rest are folded.
            for index in 0..RUNS {
                let script = format!("fail {}s", index.min(2) + 1);
                runner
                    .run(task(&format!("job-{index}"), &script))
                    .await
                    .unwrap();
            }
            seconds(60).await;

            let mut ids: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
            let messages = inbox.take();
            for message in &messages {
                for alert in unfolded(std::slice::from_ref(message)) {
                    ids.entry(alert.run())
                        .or_default()
                        .insert((message.id(), alert.id()));
                }
            }
            let counts = Vec::from_iter(ids.values().map(BTreeSet::len));
            assert_eq!(counts, [1; RUNS], "{fault:?} at write {write}");
            for engine in [runner, heir] {
                engine.shutdown(Shutdown::Detach).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_test_passes_every_filter_and_needs_a_subscriber() {
    let world = World::new();
    let (engine, other) = (world.engine().await, world.engine().await);
    assert!(matches!(
        other.alerts().raise_test().await,
        Err(Error::Conflict(_))
    ));
    let filter = Filter::new().kind(AlertKind::Late).target("nothing");
    let inbox = Inbox::default().subscribe(&engine, "picky", filter).await;
    let alert = other.alerts().raise_test().await.unwrap();
    seconds(1).await;
    assert_eq!(inbox.one(), alert);
}

#[tokio::test(start_paused = true)]
async fn the_list_has_pages_and_forgets_what_was_delivered_a_week_ago() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let _inbox = Inbox::of(&engine).await;
    for _ in 0..3 {
        engine.alerts().raise_test().await.unwrap();
        minutes(24 * 60).await;
    }
    let positions = async |before, limit| {
        let listed = engine.alerts().list(before, limit).await.unwrap();
        Vec::from_iter(listed.iter().map(|it| it.position()))
    };
    assert_eq!(positions(None, 2).await, [3, 2]);
    assert_eq!(positions(Some(2), 2).await, [1]);
    minutes(5 * 24 * 60 + 60).await;
    assert_eq!(positions(None, 10).await, [3]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_raised_once_the_last_subscriber_is_removed() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    assert!(engine.subscriptions().remove("alerts/inbox").await.unwrap());
    run(&engine, task("load", "fail")).await;
    assert_eq!(inbox.titles(), NONE);
    assert_eq!(engine.subscriptions().list().await.unwrap(), []);
    assert_eq!(engine.alerts().list(None, 10).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_keeps_no_values_is_refused_up_front() {
    let (builder, store) = World::new().host();
    store.predate_values();
    let alerts = builder.start().await.unwrap().alerts();
    let refusal = alerts
        .subscribe("a", Filter::new(), |_| async { Ok(()) })
        .await;
    assert!(matches!(refusal, Err(Error::Invalid(_))));
    assert_eq!(alerts.list(None, 10).await.unwrap(), []);
}
