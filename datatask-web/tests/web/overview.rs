//! What the first page lists.

use datatask_core::{MemoryStore, RunRequest};
use datatask_web::{Role, TokenHash, User};
use serde_json::{Value, json};

use crate::fixture::{Client, Fixture, each, eventually};
use crate::surveys::day;

fn say(number: u32, exit: &str) -> RunRequest {
    RunRequest::new("a/say")
        .scheduled_time(day(number))
        .param("exit", exit)
}

async fn failures(client: &Client) -> Value {
    each(&client.get("/api/overview").await.json()["failures"], "id")
}

#[tokio::test]
async fn a_failure_is_mended_only_by_a_success_for_its_time_or_a_later_one() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let failed = fixture.ran(say(5, "1")).await;
    fixture.ran(say(4, "0")).await;
    fixture.ran(say(6, "0").only("say")).await;
    assert_eq!(failures(&client).await, json!([failed]));
    fixture.ran(say(5, "0")).await;
    fixture.ran(say(3, "1")).await;
    assert_eq!(failures(&client).await, json!([]));

    let child = json!([{"name": "all", "pipeline": "a/sessions"}]);
    fixture.write("b/parent", json!({"name": "parent", "tasks": child}));
    let parent = fixture.ran("b/parent").await;
    assert_eq!(failures(&client).await, json!([parent]));
    std::fs::remove_dir_all(fixture.workspace.path().join("b")).unwrap();
    assert_eq!(failures(&client).await, json!([]));
}

#[tokio::test]
async fn a_thousand_failures_of_one_job_hide_no_other() {
    let store = MemoryStore::new().max_closed_runs(2000);
    let fixture = Fixture::with(|engine| engine.store(store)).await;
    fixture.ran(say(5, "1")).await;
    let runs = (0..1001).map(|_| fixture.ran("a/check"));
    futures_util::future::join_all(runs).await;
    let overview = fixture.client().get("/api/overview").await.json();
    assert_eq!(
        each(&overview["failures"], "target"),
        json!(["a/check", "a/say"])
    );
    assert_eq!(overview["complete"], true);
}

#[tokio::test]
async fn approvals_are_listed_with_whether_the_caller_may_decide_them() {
    let fixture = Fixture::new().await;
    let steps = json!([
        {"name": "anyone", "approval": {"message": "Pay ${{ run.scheduled-date }}?"}},
        {"name": "finance", "approval": {"groups": ["finance"]}},
        {"name": "later", "wait": {"for": "1h"}},
    ]);
    fixture.write("b/pay", json!({"name": "pay", "tasks": steps}));
    let request = RunRequest::new("b/pay").scheduled_time(day(1));
    fixture.engine.run(request).await.unwrap();
    let dashboard = fixture
        .dashboard()
        .user(User::new("ada", Role::Operator), TokenHash::of("t"));
    let client = Client(dashboard.into_router());
    let approvals = async || {
        let reply = client
            .send("GET /api/overview", &[("authorization", "Bearer t")], "")
            .await;
        reply.json()["approvals"].clone()
    };
    eventually(async || each(&approvals().await, "step") == json!(["anyone", "finance"])).await;
    assert_eq!(
        each(&approvals().await, "message"),
        json!(["Pay 2020-03-01?", null])
    );
    assert_eq!(each(&approvals().await, "may-decide"), json!([true, false]));
}
