//! The reads that look at many runs: the grid and the pools' queues.

use chrono::{DateTime, Utc};
use datatask_core::RunRequest;
use serde_json::{Value, json};

use crate::fixture::{Fixture, each, env, eventually};

pub fn day(number: u32) -> DateTime<Utc> {
    format!("2020-03-{number:02}T00:00:00Z").parse().unwrap()
}

#[tokio::test]
async fn the_grid_has_a_column_for_each_time_and_a_row_for_each_step_that_ever_was() {
    let fixture = Fixture::new().await;
    let run = async |number, steps: Value| {
        fixture.write("b/daily", json!({"name": "daily", "tasks": steps}));
        fixture
            .ran(RunRequest::new("b/daily").scheduled_time(day(number)))
            .await
    };
    let load = json!({"name": "load", "task": "a/say", "for-each": ["x", "y"]});
    run(2, json!([load, {"name": "check", "task": "a/check"}])).await;
    let mended = run(2, json!([load, {"name": "check", "task": "a/say"}])).await;
    let earlier = run(1, json!([{"name": "old", "task": "a/check"}, load])).await;

    let grid = fixture
        .client()
        .get("/api/grid?target=b/daily")
        .await
        .json();
    assert_eq!(grid["steps"], json!(["load", "check", "old"]));
    assert_eq!(
        each(&each(&grid["runs"], "run"), "id"),
        json!([earlier, mended])
    );
    let states = |column: usize| each(&grid["runs"][column]["cells"], "state");
    assert_eq!(states(0), json!(["succeeded", null, "failed"]));
    assert_eq!(states(1), json!(["succeeded", "succeeded", null]));
    assert!(grid["runs"][1]["cells"][0]["seconds"].is_number());
}

#[tokio::test]
async fn a_step_queues_only_for_the_pool_that_is_full() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    for (name, slots) in [("db", 1), ("tenant", 9)] {
        fixture.engine.pools().set(name, slots).await.unwrap();
    }
    let task = json!({"name": "query", "pool": "db", "env": env(&[("HANG", "1")])});
    let steps = json!([{"name": "load", "manifest": task, "for-each": [1, 2, 3]}]);
    fixture.write("b/load", json!({"name": "load", "tasks": steps}));
    fixture
        .engine
        .run(RunRequest::new("b/load").pool("tenant"))
        .await
        .unwrap();
    let pools = async || client.get("/api/pools/usage").await.json()["pools"].clone();
    eventually(async || pools().await[0]["queue"][0]["count"] == 2).await;
    let pools = pools().await;
    assert_eq!(pools[0]["queue"][0]["steps"], json!(["load[1]", "load[2]"]));
    assert_eq!(each(&pools[0]["holders"], "slots"), json!([1]));
    assert_eq!(pools[1]["queue"], json!([]));
}
