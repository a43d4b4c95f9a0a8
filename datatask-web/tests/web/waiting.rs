//! The steps that run no job.

use datatask_core::{EventKind, RunHandle};
use serde_json::json;

use crate::fixture::Fixture;
use crate::openapi::assert_documented;

/// Starts a run whose step `sign-off` waits. Its step `load` then runs a child that fails.
pub async fn ask(fixture: &Fixture, message: &str) -> RunHandle {
    let steps = json!([
        {"name": "sign-off", "approval": {"message": message}},
        {"name": "load", "pipeline": "a/sessions", "after": ["sign-off"]},
        {"name": "settle", "wait": {"run": "a/nightly"}, "after": ["load"]},
    ]);
    fixture.write("b/export", json!({"name": "export", "tasks": steps}));
    let run = fixture.engine.run("b/export").await.unwrap();
    let mut events = run.events();
    loop {
        let event = events.next().await.unwrap().unwrap();
        if matches!(event.kind(), EventKind::AttemptWaiting { .. }) {
            return run;
        }
    }
}

#[tokio::test]
async fn the_first_decision_wins_and_a_child_links_to_its_parent() {
    let fixture = Fixture::new().await;
    let (client, run) = (fixture.client(), ask(&fixture, "Go?").await);
    let url = format!("/api/runs/{}", run.id());
    let decide = format!("{url}/decide");
    let waiting = client.get(&url).await;
    assert_documented("GET /api/runs/{id}", &waiting);
    assert_eq!(waiting.json()["steps"][0]["decidable"], true);

    let named = json!({"step": "sign-off", "decision": "approve", "by": "ada"});
    client
        .post(&decide, named)
        .await
        .assert_error(400, "bad-request", "by");
    let unknown = json!({"step": "other", "decision": "approve"});
    client
        .post(&decide, unknown)
        .await
        .assert_error(404, "not-found", "other");
    let approve = json!({"step": "sign-off", "decision": "approve", "comment": "fine"});
    assert_eq!(client.post(&decide, approve).await.status, 202);
    let late = json!({"step": "sign-off", "decision": "reject"});
    client
        .post(&decide, late)
        .await
        .assert_error(409, "conflict", "too late");

    run.wait().await.unwrap();
    let ended = client.get(&url).await;
    assert_documented("GET /api/runs/{id}", &ended);
    let steps = &ended.json()["steps"];
    assert_eq!(steps[0]["outputs"], json!({"by": "api", "comment": "fine"}));
    let child = format!("/api/runs/{}", steps[1]["child"].as_str().unwrap());
    let status = client.get(&child).await;
    assert_documented("GET /api/runs/{id}", &status);
    assert_eq!(status.json()["parent"], run.id().as_str());
    assert_eq!(status.json()["parent-step"], "load");
    let retry = client.post(&format!("{child}/retry"), json!({})).await;
    assert_eq!(retry.status, 409);
}

#[tokio::test]
async fn a_plan_says_what_each_step_does_in_place_of_a_job() {
    let fixture = Fixture::new().await;
    ask(&fixture, "Go?").await;
    let reply = fixture.client().get("/api/plan?target=b/export").await;
    assert_documented("GET /api/plan", &reply);
    let plan = reply.json();
    assert_eq!(plan["tasks"], json!({}));
    assert_eq!(plan["steps"][0]["approval"]["message"], "Go?");
    assert_eq!(plan["steps"][1]["pipeline"], "a/sessions");
    assert_eq!(plan["steps"][2]["wait"]["run"], "a/nightly");
}
