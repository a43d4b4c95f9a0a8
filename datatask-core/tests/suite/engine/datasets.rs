//! What `produces` records, and the steps that wait for it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use datatask_core::{Engine, Error, RunRequest, RunState};
use serde_json::{Value, json};

use crate::support::{World, at, catalog, finish, pipeline, seconds};

fn pipelines(schedule: Option<&str>) -> Value {
    json!({
        "ingest": {"schedule": schedule, "params": {"do": "1s"}, "tasks": [{
            "name": "a", "do": "${{ params.do }}", "consumes": ["ftp.orders"],
            "produces": [{"name": "raw.orders", "max-age": "26h"}],
        }]},
        "wrapper": {"schedule": "0 */6 * * *", "tasks": [{"name": "sub", "pipeline": "ingest", "produces": ["raw.all"]}]},
        "build": {"schedule": "0 5 * * *", "tasks": [{"name": "orders", "wait": {"dataset": "raw.orders"}}]},
        "export": {"tasks": [{"name": "a", "do": "", "for-each": [1, 2], "consumes": ["raw.orders"]}]},
    })
}

async fn engine(world: &World, schedule: Option<&str>) -> Engine {
    world
        .host()
        .0
        .catalog(catalog(pipelines(schedule)))
        .start()
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn freshness_goes_by_scheduled_time_and_outlives_pruning() {
    let world = World::new();
    let engine = engine(&world, None).await;
    let datasets = engine.datasets();
    finish(
        &engine,
        at("ingest", "2027-01-01T00:00:00Z").param("do", "fail"),
    )
    .await;
    assert!(matches!(
        datasets.get("raw.orders").await,
        Err(Error::NotFound(_))
    ));

    let fresh = finish(&engine, at("ingest", "2026-12-31T03:00:00Z")).await;
    finish(&engine, at("ingest", "2026-10-05T03:00:00Z")).await;
    finish(&engine, at("ingest", "2026-12-30T03:00:00Z")).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 4);
    let mut listed = json!(datasets.list().await.unwrap());
    assert!(listed[0]["updated-at"].take().is_string());
    assert_eq!(
        listed,
        json!([{
            "name": "raw.orders", "environment": null, "updated-at": null, "scheduled-time": "2026-12-31T03:00:00Z",
            "run": fresh.id(), "target": "ingest", "step": "a", "metrics": {}, "from": ["ftp.orders"],
            "stale": false, "stale-at": "2027-01-01T05:00:00Z",
        }])
    );
    let days = async |limit| {
        let history = datasets.history("raw.orders", limit).await.unwrap();
        Vec::from_iter(
            history
                .iter()
                .map(|it| it.scheduled_time.format("%m-%d").to_string()),
        )
    };
    assert_eq!(days(10).await, ["12-31", "12-30", "10-05"]);
    assert_eq!(days(1).await, ["12-31"]);

    world.clock.set("2027-01-01T05:00:00Z");
    finish(&engine, at("ingest", "2026-12-29T03:00:00Z")).await;
    assert!(datasets.get("raw.orders").await.unwrap().stale);
}

#[tokio::test(start_paused = true)]
async fn a_run_for_a_time_to_come_is_only_as_fresh_as_it_is_new() {
    let world = World::new();
    let engine = engine(&world, None).await;
    finish(&engine, at("ingest", "2030-01-01T00:00:00Z")).await;
    world.clock.set("2027-01-03T00:00:00Z");
    assert!(engine.datasets().get("raw.orders").await.unwrap().stale);
    let next = finish(&engine, RunRequest::new("ingest")).await;
    let orders = engine.datasets().get("raw.orders").await.unwrap();
    assert_eq!((&orders.latest.run, orders.stale), (next.id(), false));
}

#[tokio::test(start_paused = true)]
async fn only_an_update_in_its_producers_window_ends_a_wait() {
    for (schedule, producer, outside, inside) in [
        (
            Some("0 3 * * *"),
            "ingest",
            ["10T02:59:59", "11T03:00:00"],
            "11T02:59:59",
        ),
        (
            None,
            "ingest",
            ["09T05:00:00", "10T05:00:01"],
            "09T05:00:01",
        ),
        // A child's updates are for its parent's ticks.
        (
            Some("0 3 * * *"),
            "wrapper",
            ["09T18:00:00", "10T06:00:00"],
            "10T00:00:00",
        ),
    ] {
        let world = World::new();
        let (consumer, other) = (
            engine(&world, schedule).await,
            engine(&world, schedule).await,
        );
        let run = consumer
            .run(at("build", "2026-06-10T05:00:00Z"))
            .await
            .unwrap();
        seconds(1).await;
        let waiting = async || {
            run.step("orders")
                .await
                .unwrap()
                .waiting()
                .unwrap()
                .to_owned()
        };
        assert_eq!(
            waiting().await,
            "waiting for the dataset raw.orders for 2026-06-10T05:00:00Z; no run has updated it yet"
        );
        let update = |time| at(producer, &format!("2026-06-{time}Z"));
        for time in outside {
            finish(&other, update(time)).await;
        }
        assert!(
            waiting()
                .await
                .ends_with(&format!("its latest update is for 2026-06-{}Z", outside[1]))
        );
        finish(&other, update(inside)).await;
        assert_eq!(run.summary().await.unwrap().state(), RunState::Succeeded);

        consumer.prune(Duration::ZERO).await.unwrap();
        let again = finish(&consumer, at("build", "2026-06-10T05:00:00Z")).await;
        assert_eq!(again.summary().await.unwrap().state(), RunState::Succeeded);
    }
}

#[tokio::test(start_paused = true)]
async fn each_environment_has_its_own_datasets() {
    let world = World::new();
    let start = async |name| {
        let host = world.host().0.catalog(catalog(pipelines(None)));
        host.environment(name).start().await.unwrap()
    };
    let (prod, dev) = (start("prod").await, start("dev").await);
    let run = prod.run("build").await.unwrap();
    finish(&dev, at("ingest", "2027-01-01T00:00:00Z")).await;
    assert_eq!(run.summary().await.unwrap().state(), RunState::Running);
    assert!(prod.datasets().get("raw.orders").await.is_err());

    finish(&prod, at("ingest", "2027-01-01T00:00:00Z")).await;
    assert_eq!(run.summary().await.unwrap().state(), RunState::Succeeded);
    assert!(dev.datasets().remove("raw.orders").await.unwrap());
    let left = dev.datasets().list().await.unwrap();
    assert_eq!(
        Vec::from_iter(left.iter().map(|it| it.environment.as_deref())),
        [Some("prod")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_that_only_reads_is_a_consumer_and_a_child_step_can_produce() {
    let engine = engine(&World::new(), None).await;
    finish(&engine, RunRequest::new("export")).await;
    finish(&engine, RunRequest::new("wrapper")).await;
    let datasets = engine.datasets();
    let expected =
        json!([{"name": "export", "exposure": false, "environment": null, "from": ["raw.orders"]}]);
    assert_eq!(json!(datasets.consumers().await.unwrap()), expected);
    assert_eq!(datasets.get("raw.all").await.unwrap().latest.step, "sub");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_keeps_no_values_refuses_a_run_with_datasets() {
    let (host, store) = World::new().host();
    store.predate_values();
    let engine = host
        .catalog(catalog(pipelines(None)))
        .start()
        .await
        .unwrap();
    let refusal = engine.run("ingest").await.unwrap_err();
    assert!(matches!(refusal, Error::Invalid(_)) && refusal.to_string().contains("values"));
    assert_eq!(engine.datasets().list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_repair_with_no_items_and_no_max_age_updates_a_dataset_and_leaves_it_stale() {
    let engine = engine(&World::new(), None).await;
    finish(&engine, at("ingest", "2026-12-01T03:00:00Z")).await;
    let step = json!({"name": "a", "do": "1s", "for-each": [], "produces": ["raw.orders"]});
    let repair = RunRequest::new(pipeline(json!({"tasks": [step]})));
    let time: DateTime<Utc> = "2026-12-02T03:00:00Z".parse().unwrap();
    let repair = finish(&engine, repair.scheduled_time(time)).await;
    let dataset = engine.datasets().get("raw.orders").await.unwrap();
    assert_eq!((&dataset.latest.run, dataset.stale), (repair.id(), true));
}
