//! The gauges that come from the store.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use datatask_core::{Schedule, ScheduleRequest, Shutdown};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, SharedString, Unit};
use serde_json::json;

use super::*;
use crate::support::catalog;

#[derive(Default)]
struct Recorder(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl metrics::Recorder for Recorder {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        let labels = String::from_iter(key.labels().map(|it| format!(" {}", it.value())));
        let name = key.name().trim_start_matches("datatask_").to_owned() + &labels;
        Gauge::from_arc(self.0.lock().unwrap().entry(name).or_default().clone())
    }
}

impl Recorder {
    fn get(&self, name: &str) -> f64 {
        f64::from_bits(self.0.lock().unwrap()[name].load(Ordering::Relaxed))
    }
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_ran_nothing_shows_each_targets_last_result_after_pruning() {
    let recorder = Recorder::default();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let world = World::new();
    let catalog = catalog(json!({
        "good": {"schedule": "@hourly", "deadline": "10m", "tasks": [
            {"name": "a", "do": "ok", "produces": [{"name": "orders", "max-age": "20m"}]},
        ]},
        "bad": {"schedule": "@hourly", "deadline": "10m", "tasks": [{"name": "a", "do": "fail"}]},
        "after": {"triggers": [{"run": "good"}], "tasks": [{"name": "a", "do": "ok"}]},
    }));
    let builder = simulated(&world, "2027-01-10T00:30:00Z").catalog(catalog);
    let first = builder.fire_schedules(true).start().await.unwrap();
    first.pools().set("warehouse", 2).await.unwrap();
    minutes(119).await;
    let earlier: chrono::DateTime<chrono::Utc> = "2027-01-01T00:00:00Z".parse().unwrap();
    run(
        &first,
        RunRequest::new(task("good", "fail")).scheduled_time(earlier),
    )
    .await;
    let holder = Manifest::builder("holder")
        .pool("warehouse")
        .env("DO", "hang");
    first.run(holder.build().unwrap()).await.unwrap();
    minutes(10).await;
    assert_eq!(first.prune(Duration::ZERO).await.unwrap(), 7);
    first.shutdown(Shutdown::Detach).await;

    let other = simulated(&world, "2027-01-10T02:40:00Z")
        .start()
        .await
        .unwrap();
    other.update_metrics().await.unwrap();
    let two_o_clock = "2027-01-10T02:00:00Z".parse::<chrono::DateTime<chrono::Utc>>();
    let two_o_clock = two_o_clock.unwrap().timestamp() as f64;
    for (name, value) in [
        ("target_last_success_timestamp_seconds good", two_o_clock),
        ("target_last_success_timestamp_seconds after", two_o_clock),
        ("target_last_success_timestamp_seconds bad", 0.0),
        ("target_failing good", 0.0),
        ("target_failing bad", 1.0),
        ("target_late good", 0.0),
        ("target_late bad", 1.0),
        ("dataset_stale orders", 1.0),
        ("pool_slots warehouse", 2.0),
        ("pool_used_slots warehouse", 1.0),
        ("stranded_runs", 1.0),
        ("commits_failing", 0.0),
    ] {
        assert_eq!(recorder.get(name), value, "{name}");
    }

    other.schedules().remove("bad").await.unwrap();
    seconds(6).await;
    other.update_metrics().await.unwrap();
    assert_eq!(recorder.get("target_failing bad"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn labels_are_bounded_and_the_totals_are_not() {
    let recorder = Recorder::default();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let engine = simulated(&World::new(), "2027-01-10T00:30:00Z")
        .start()
        .await
        .unwrap();
    for index in 0..1010 {
        let (id, daily) = (format!("job-{index}"), Schedule::new("@daily").unwrap());
        let request = ScheduleRequest::new(&id, task(&id, "fail"), daily);
        engine.schedules().put(request).await.unwrap();
        engine.run(task(&id, "fail")).await.unwrap();
    }
    minutes(1).await;
    engine.update_metrics().await.unwrap();
    assert_eq!(recorder.get("failing_schedules"), 1010.0);
    let series = recorder.0.lock().unwrap();
    assert_eq!(
        series
            .keys()
            .filter(|it| it.starts_with("target_failing "))
            .count(),
        1000
    );
}

#[tokio::test(start_paused = true)]
async fn failing_commits_show_though_the_store_cannot_be_read() {
    let recorder = Recorder::default();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let (builder, store) = World::new().host();
    let engine = builder.start().await.unwrap();
    engine.run(task("load", "2s")).await.unwrap();
    seconds(1).await;
    store.set_away(true);
    seconds(3).await;
    assert!(engine.update_metrics().await.is_err());
    assert_eq!(recorder.get("commits_failing"), 1.0);
    assert_eq!(recorder.get("store_read_timestamp_seconds"), 0.0);
}
