//! Steps that wait for another pipeline's run, for the right day.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use datatask_core::{
    BackfillRequest, Engine, Outcome, Plan, RunState, RunSummary, StepState, Trigger, from_fn,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::{World, at, catalog, finish, seconds};

fn pipelines(producer_schedule: Option<&str>, wait: Value) -> Value {
    json!({
        "ingest": {
            "schedule": producer_schedule,
            "params": {"do": "1s"},
            "tasks": [{"name": "a", "do": "${{ params.do }}"}],
        },
        "wrapper": {"tasks": [{"name": "sub", "pipeline": "ingest"}]},
        "build": {"schedule": "0 5 * * *", "tasks": [{"name": "sales", "wait": wait}]},
    })
}

async fn engine(world: &World, pipelines: Value) -> Engine {
    world
        .host()
        .0
        .catalog(catalog(pipelines))
        .start()
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_run_in_the_window_ends_the_wait() {
    let (daily, wait) = (Some("0 3 * * *"), json!({"run": "ingest"}));
    let day_before = json!({"run": "ingest", "offset": "-1d"});
    for (schedule, wait, outside, inside) in [
        (
            daily,
            &wait,
            ["2026-06-10T02:59:59Z", "2026-06-11T03:00:00Z"],
            "2026-06-10T03:00:00Z",
        ),
        (
            daily,
            &wait,
            ["2026-06-09T03:00:00Z", "2026-06-12T03:00:00Z"],
            "2026-06-11T02:59:59Z",
        ),
        (
            daily,
            &day_before,
            ["2026-06-08T03:00:00Z", "2026-06-10T03:00:00Z"],
            "2026-06-09T03:00:00Z",
        ),
        (
            None,
            &wait,
            ["2026-06-09T05:00:00Z", "2026-06-10T05:00:01Z"],
            "2026-06-10T05:00:00Z",
        ),
    ] {
        let engine = engine(&World::new(), pipelines(schedule, wait.clone())).await;
        let run = engine
            .run(at("build", "2026-06-10T05:00:00Z"))
            .await
            .unwrap();
        for time in outside {
            finish(&engine, at("ingest", time)).await;
        }
        finish(&engine, at("ingest", inside).only("a")).await;
        finish(&engine, at("wrapper", inside)).await;
        assert_eq!(
            run.summary().await.unwrap().state(),
            RunState::Running,
            "{inside}"
        );
        finish(&engine, at("ingest", inside)).await;
        assert_eq!(
            run.summary().await.unwrap().state(),
            RunState::Succeeded,
            "{inside}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_newest_run_decides_and_mending_it_on_another_engine_releases_the_consumer() {
    let world = World::new();
    let pipelines = pipelines(Some("0 3 * * *"), json!({"run": "ingest"}));
    let (consumer, producer) = (
        engine(&world, pipelines.clone()).await,
        engine(&world, pipelines).await,
    );
    finish(&producer, at("ingest", "2026-06-10T03:00:00Z")).await;
    let failed = finish(
        &producer,
        at("ingest", "2026-06-10T04:00:00Z").param("do", "fail"),
    )
    .await;
    let run = consumer
        .run(at("build", "2026-06-10T05:00:00Z"))
        .await
        .unwrap();
    seconds(1).await;
    let expected = format!(
        "waiting for a run of ingest scheduled between 2026-06-10T03:00:00Z and 2026-06-11T03:00:00Z; run {} failed",
        failed.id()
    );
    assert_eq!(run.step("sales").await.unwrap().waiting(), Some(&*expected));

    let mend = datatask_core::RetryRequest::new().param("do", "1s");
    failed.retry_with(mend).await.unwrap().wait().await.unwrap();
    let ended = Instant::now();
    assert!(run.wait().await.unwrap().is_success());
    assert!(ended.elapsed() < Duration::from_millis(300));
}

#[tokio::test(start_paused = true)]
async fn a_periods_result_outlives_pruning_and_a_run_that_never_comes_times_out() {
    let world = World::new();
    let engine = engine(
        &world,
        pipelines(Some("0 3 * * *"), json!({"run": "ingest"})),
    )
    .await;
    finish(&engine, at("ingest", "2026-06-10T03:00:00Z")).await;
    finish(&engine, at("ingest", "2026-06-11T03:00:00Z")).await;
    finish(
        &engine,
        at("ingest", "2026-06-11T03:00:00Z").param("do", "fail"),
    )
    .await;
    finish(&engine, at("build", "2026-06-10T05:00:00Z")).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 4);

    let again = finish(&engine, at("build", "2026-06-10T05:00:00Z")).await;
    assert!(again.status().await.unwrap().is_success());
    let after_failure = engine
        .run(at("build", "2026-06-11T05:00:00Z"))
        .await
        .unwrap();
    seconds(60).await;
    assert_eq!(
        after_failure.step("sales").await.unwrap().state(),
        StepState::Running
    );
    world.clock.set("2027-01-02T01:00:00Z");
    let status = after_failure.wait().await.unwrap();
    assert!(
        status.steps()[0]
            .explanation()
            .unwrap()
            .starts_with("timed out")
    );
}

#[tokio::test]
async fn a_missing_producer_or_a_wait_for_itself_is_refused_and_daylight_saving_is_warned_of() {
    let waits = |producer: &str, crontab: &str| json!({"schedule": crontab, "timezone": "Europe/Paris", "tasks": [{"name": "w", "wait": {"run": producer}}]});
    let catalog = catalog(json!({
        "utc": {"schedule": "30 3 * * *", "tasks": [{"name": "a", "do": ""}]},
        "close": waits("utc", "0 5 * * *"),
        "clear": waits("utc", "0 9 * * *"),
        "itself": waits("itself", "0 5 * * *"),
        "orphan": waits("nowhere", "0 5 * * *"),
    }));
    let load = async |target| {
        Plan::load(&catalog, target)
            .await
            .map_err(|it| it.to_string())
    };
    assert!(
        load("itself")
            .await
            .unwrap_err()
            .contains("would wait for itself")
    );
    assert!(
        load("orphan")
            .await
            .unwrap_err()
            .contains("tasks[0].wait.run")
    );
    assert!(
        load("close").await.unwrap().warnings()[0]
            .to_string()
            .contains("daylight saving")
    );
    assert_eq!(load("clear").await.unwrap().warnings(), []);
}

/// Each producer fails now and then, and is retried hours later.
#[tokio::test(start_paused = true)]
async fn for_a_year_a_consumer_never_starts_on_the_wrong_days_data() {
    let produces = |crontab: &str, zone: &str| json!({"schedule": crontab, "timezone": zone, "tasks": [{"name": "load", "do": ""}]});
    let pipelines = catalog(json!({
        "tokyo": produces("0 9 * * *", "Asia/Tokyo"),
        "york": produces("30 2 * * *", "America/New_York"),
        "build": {"schedule": "0 12 * * *", "timezone": "Europe/Paris", "tasks": [
            {"name": "east", "wait": {"run": "tokyo"}},
            {"name": "west", "wait": {"run": "york"}},
            {"name": "build", "do": "", "after": ["east", "west"]},
        ]},
    }));
    let (loaded, built) = (
        Arc::new(Mutex::new(HashSet::new())),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (data, results) = (loaded.clone(), built.clone());
    let random = Mutex::new(fastrand::Rng::with_seed(1));
    let executor = from_fn(move |attempt: datatask_core::Attempt, _| {
        let (data, results) = (data.clone(), results.clone());
        let fails = random.lock().unwrap().u8(..5) == 0;
        async move {
            let (target, day) = (
                attempt.target().to_owned(),
                attempt.scheduled_time().date_naive(),
            );
            if target == "build" {
                let has =
                    |producer: &str| data.lock().unwrap().contains(&(producer.to_owned(), day));
                results
                    .lock()
                    .unwrap()
                    .push((day, has("tokyo") && has("york")));
                return Outcome::success();
            }
            seconds(1800).await;
            if !fails {
                data.lock().unwrap().insert((target, day));
            }
            Outcome::exited(fails.into())
        }
    });
    let start: DateTime<Utc> = "2026-12-31T23:00:00Z".parse().unwrap();
    let host = Engine::builder(executor)
        .catalog(pipelines)
        .simulated_clock(start);
    let engine = host
        .retention(Duration::from_hours(24 * 7))
        .fire_schedules(true)
        .start()
        .await
        .unwrap();
    let operator = engine.clone();
    let retry_failures = move |run: RunSummary| {
        let engine = operator.clone();
        if run.state() == RunState::Failed {
            assert_ne!(run.target(), "build");
            let delay = if run.trigger() == Trigger::Retry {
                600
            } else {
                5 * 3600
            };
            tokio::spawn(async move {
                seconds(delay).await;
                engine
                    .get_run(run.id())
                    .await
                    .unwrap()
                    .retry()
                    .await
                    .unwrap();
            });
        }
        async { Ok(()) }
    };
    engine
        .subscriptions()
        .on_run_end("operator", retry_failures)
        .await
        .unwrap();
    sleep(Duration::from_hours(365 * 24)).await;
    assert_eq!(built.lock().unwrap().len(), 365);

    let march = start + TimeDelta::days(65)..start + TimeDelta::days(95);
    let mut backfill = engine
        .backfill(BackfillRequest::new("build", march))
        .await
        .unwrap();
    while let Some(run) = backfill.next().await {
        assert!(run.unwrap().wait().await.unwrap().is_success());
    }
    let built = built.lock().unwrap();
    assert_eq!(built.len(), 395);
    assert_eq!(built.iter().find(|(_, had_its_data)| !had_its_data), None);
}

#[tokio::test(start_paused = true)]
async fn another_environments_run_does_not_count_even_once_it_is_pruned() {
    let world = World::new();
    let start = async |name| {
        let pipelines = catalog(pipelines(Some("0 3 * * *"), json!({"run": "ingest"})));
        world
            .host()
            .0
            .catalog(pipelines)
            .environment(name)
            .start()
            .await
            .unwrap()
    };
    let (prod, dev) = (start("prod").await, start("dev").await);
    let first = prod.run(at("build", "2026-06-10T05:00:00Z")).await.unwrap();
    finish(&dev, at("ingest", "2026-06-10T03:00:00Z")).await;
    assert_eq!(prod.prune(Duration::ZERO).await.unwrap(), 1);
    let second = prod.run(at("build", "2026-06-10T05:00:00Z")).await.unwrap();
    let own = finish(&dev, at("build", "2026-06-10T05:00:00Z")).await;
    assert!(own.status().await.unwrap().is_success());
    for run in [first, second] {
        assert_eq!(run.summary().await.unwrap().state(), RunState::Running);
    }
}

#[tokio::test(start_paused = true)]
async fn a_month_back_from_a_long_months_end_is_the_short_months_last_day() {
    let engine = engine(
        &World::new(),
        pipelines(None, json!({"run": "ingest", "offset": "-1mo"})),
    )
    .await;
    finish(&engine, at("ingest", "2026-02-28T04:00:00Z")).await;
    let run = finish(&engine, at("build", "2026-03-31T05:00:00Z")).await;
    assert!(run.status().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn a_success_while_the_consumer_had_no_engine_counts_past_its_deadline() {
    let world = World::new();
    let pipelines = pipelines(Some("0 3 * * *"), json!({"run": "ingest"}));
    let first = engine(&world, pipelines.clone()).await;
    first
        .run(at("build", "2026-06-10T05:00:00Z"))
        .await
        .unwrap();
    first.shutdown(datatask_core::Shutdown::Detach).await;
    let next = engine(&world, pipelines).await;
    finish(&next, at("ingest", "2026-06-10T03:00:00Z")).await;
    world.clock.set("2027-01-05T00:00:00Z");
    assert!(
        next.resume().await.unwrap()[0]
            .wait()
            .await
            .unwrap()
            .is_success()
    );
}
