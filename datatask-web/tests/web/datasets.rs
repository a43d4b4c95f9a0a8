//! Datasets and their lineage, and the triggers that follow them.

use datatask_core::{Attempt, Context, from_fn};
use serde_json::json;

use crate::fixture::{Fixture, each, eventually};
use crate::openapi::assert_documented;

/// `b/load` updates `raw.orders`, which triggers `b/build`. That reports two tables, a part for
/// each, and an exposure.
pub async fn two_pipelines(exposure: &'static str) -> Fixture {
    let build = move |_: Attempt, context: Context| async move {
        for report in [
            json!({"part": "orders", "kind": "model", "state": "succeeded", "metrics": {"rows": 99}}),
            json!({"part": "users", "state": "warned", "after": ["orders", "users", "unknown"]}),
            json!({"dataset": "main.orders", "from": ["raw.orders", "main.orders"], "metrics": {"rows": 99}}),
            json!({"dataset": "main.users", "from": ["crm.users"]}),
            json!({"exposure": exposure, "from": ["main.orders", "main.users"]}),
        ] {
            context.report(report).await;
        }
    };
    let fixture = Fixture::with(|engine| {
        engine
            .executor("models", from_fn(build))
            .fire_schedules(true)
    })
    .await;
    let produces = json!([{"name": "raw.orders", "max-age": "1d"}]);
    fixture.write("b/load", json!({"name": "load", "produces": produces}));
    let triggers = json!([{"dataset": "raw.orders"}]);
    fixture.write(
        "b/build",
        json!({"name": "build", "executor": "models", "triggers": triggers, "produces": ["main.*"]}),
    );
    fixture.engine.schedules().sync().await.unwrap();
    fixture
}

/// Runs `b/load`, waits for what it triggers, and gives the ids of both.
pub async fn load_and_build(fixture: &Fixture) -> (String, String) {
    let cause = fixture.ran("b/load").await;
    let run = fixture.engine.find_run(&cause).await.unwrap();
    eventually(async || !run.effects().await.unwrap().is_empty()).await;
    let effect = run.effects().await.unwrap()[0].id().to_string();
    fixture.ended(&json!(effect)).await;
    (cause, effect)
}

#[tokio::test]
async fn lineage_goes_up_and_down_but_not_sideways() {
    let fixture = two_pipelines("main.orders").await;
    load_and_build(&fixture).await;
    let client = fixture.client();
    let nodes = async |query| {
        let lineage = client.get(&format!("/api/lineage?{query}")).await.json();
        let nodes = lineage["nodes"].as_array().unwrap().iter();
        let text = |it: &serde_json::Value| it.as_str().unwrap().to_owned();
        Vec::from_iter(nodes.map(|node| text(&node["kind"]) + " " + &text(&node["name"])))
    };
    let orders = [
        "exposure main.orders",
        "dataset main.orders",
        "dataset raw.orders",
    ];
    assert_eq!(nodes("name=raw.orders").await, orders);
    assert_eq!(nodes("name=main.orders").await, orders);
    assert_eq!(
        nodes("name=crm.users").await,
        [
            "exposure main.orders",
            "source crm.users",
            "dataset main.users"
        ]
    );
    assert_eq!(nodes("").await.len(), 5);
    assert_eq!(nodes("name=new").await, ["source new"]);

    assert_eq!(
        client
            .get("/api/datasets/history?name=crm.users")
            .await
            .json(),
        json!([])
    );
    client
        .get("/api/datasets?name=crm.users")
        .await
        .assert_error(404, "not-found", "crm.users");
    let remove = async || {
        client
            .post("/api/datasets/remove", json!({"name": "main.users"}))
            .await
            .status
    };
    assert_eq!([remove().await, remove().await], [200, 404]);
    assert_eq!(
        client.get("/api/datasets").await.each("name"),
        json!(["main.orders", "raw.orders"])
    );
}

#[tokio::test]
async fn cause_and_effect_name_each_other_and_parts_are_drawn_despite_a_cycle() {
    let fixture = two_pipelines("board").await;
    let (cause, effect) = load_and_build(&fixture).await;
    let client = fixture.client();
    let effects = client.get(&format!("/api/runs/{cause}/effects")).await;
    assert_eq!(effects.each("id"), json!([effect]));
    assert_eq!(each(&effects.each("triggered-by"), "run"), json!([cause]));
    let url = format!("/api/runs/{effect}");
    assert_documented("GET /api/runs/{id}", &client.get(&url).await);
    assert_documented(
        "GET /api/runs/{id}/events",
        &client.get(&format!("{url}/events")).await,
    );
    assert_documented(
        "GET /api/plan",
        &client.get("/api/plan?target=b/build").await,
    );

    let parts = client.get(&format!("{url}/parts?step=build")).await;
    assert_eq!(parts.each("state"), json!(["succeeded", "warned"]));
    let graph = client
        .get(&format!("{url}/parts/graph?step=build&around=gone"))
        .await
        .json();
    assert_eq!(
        (each(&graph["edges"], "from"), each(&graph["edges"], "to")),
        (json!([0]), json!([1]))
    );
    let missing = client
        .get(&format!("{url}/parts?step=build&attempt=2"))
        .await;
    assert_eq!(missing.status, 404);
}
