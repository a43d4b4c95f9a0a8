//! Who goes first for a slot.

use datatask_core::{BackfillRequest, Engine, Pipeline, RunRequest, Schedule};
use serde_json::json;

use super::pools::all_succeed;
use crate::support::{World, pipeline, seconds};

fn one(name: &str, pool: &str, priority: Option<i8>) -> Pipeline {
    let mut json = json!({"tasks": [{"name": name, "do": "10s", "pool": pool}]});
    if let Some(priority) = priority {
        json["priority"] = json!(priority);
    }
    pipeline(json)
}

/// Each run is started by the next of `engines`, while the first holds the only slot.
async fn order_of_starts(world: &World, engines: &[Engine], pool: &str) -> Vec<String> {
    let requests = [
        RunRequest::new(one("first", pool, None)),
        RunRequest::new(one("low", pool, Some(-5))),
        RunRequest::new(one("plain", pool, None)),
        RunRequest::new(one("high", pool, Some(5))),
        RunRequest::new(one("asked", pool, Some(-9))).priority(9),
        RunRequest::new(one("later", pool, None)),
    ];
    let mut runs = Vec::new();
    for (request, engine) in requests.into_iter().zip(engines.iter().cycle()) {
        runs.push(engine.run(request).await.unwrap());
        seconds(1).await;
    }
    all_succeed(&runs).await;
    world.backend.started()
}

const ORDER: [&str; 6] = ["first", "asked", "high", "plain", "later", "low"];

#[tokio::test(start_paused = true)]
async fn higher_goes_first_for_the_engines_slots() {
    let world = World::new();
    let engine = world.host().0.max_parallel(1).start().await.unwrap();
    assert_eq!(order_of_starts(&world, &[engine], "").await, ORDER);
}

#[tokio::test(start_paused = true)]
async fn higher_goes_first_in_a_local_pool() {
    let world = World::new();
    let engine = world.host().0.pool("p", 1).start().await.unwrap();
    assert_eq!(order_of_starts(&world, &[engine], "p").await, ORDER);
}

#[tokio::test(start_paused = true)]
async fn higher_goes_first_in_a_shared_pool_whichever_engine_it_is_on() {
    for count in 1..=3 {
        let world = World::new();
        let mut engines = Vec::new();
        for _ in 0..count {
            engines.push(world.host().0.shared_pool("p", 1).start().await.unwrap());
        }
        assert_eq!(order_of_starts(&world, &engines, "p").await, ORDER);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_gives_way() {
    let world = World::new();
    let engine = world.host().0.max_parallel(1).start().await.unwrap();
    let first = Pipeline::from_json(
        one("first", "", None)
            .to_json()
            .replace("\"test\"", "\"x\""),
    );
    let first = first.unwrap();
    engine.run(first.clone()).await.unwrap();
    let day = "2026-12-01T00:00:00Z".parse().unwrap().."2026-12-02T00:00:00Z".parse().unwrap();
    let request = BackfillRequest::new(one("backfill", "", None), day);
    let daily = Schedule::new("0 3 * * *").unwrap();
    let mut backfill = engine.backfill(request.schedule(daily)).await.unwrap();
    let old = backfill.next().await.unwrap().unwrap();
    seconds(1).await;
    all_succeed(&[old, engine.run(first).await.unwrap()]).await;
    assert_eq!(world.backend.started(), ["first", "first", "backfill"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_out_of_range_is_refused() {
    let engine = World::new().engine().await;
    let request = RunRequest::new(one("a", "", None)).priority(101);
    let error = engine.run(request).await.unwrap_err().to_string();
    assert!(
        error.contains("priority") && error.contains("-100 to 100"),
        "{error}"
    );
}

#[test]
fn a_request_deserialises_without_what_only_a_host_may_choose() {
    let read = |json| serde_json::from_value::<RunRequest>(json).map(|it| format!("{it:?}"));
    let built = RunRequest::new("a/b")
        .param("day", "1")
        .priority(3)
        .key("k");
    let json = json!({"target": "a/b", "params": {"day": "1"}, "priority": 3, "key": "k"});
    assert_eq!(read(json).unwrap(), format!("{built:?}"));
    assert!(read(json!({"target": "a", "secret-aliases": {"a": "b"}})).is_err());
    assert!(read(json!({"target": "a", "pool": "tenant/other"})).is_err());
    assert!(read(json!({"target": {"name": "inline"}})).is_err());
}
