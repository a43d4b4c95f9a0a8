use std::time::Duration;

use datatask_core::{RunHandle, RunRequest, RunState, Shutdown, from_fn};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::fixture::{DEADLINE, Fixture, each};

#[tokio::test]
async fn a_failed_run_shows_its_steps_and_a_retry_runs_the_mended_file() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let started = client
        .post("/api/runs", json!({"target": "a/sessions"}))
        .await;
    let id = fixture.ended(&started.json()["id"]).await.id().to_string();
    assert_eq!(
        (started.status, started.header("location")),
        (201, &*format!("runs/{id}"))
    );

    let run = client.get(&format!("/api/runs/{}", &id[..8])).await.json();
    assert_eq!(
        (&run["target"], &run["state"]),
        (&json!("a/sessions"), &json!("failed"))
    );
    assert_eq!(
        each(&run["steps"], "name"),
        json!(["load", "load[0]", "load[1]", "test", "build"])
    );
    let attempt = &run["steps"][3]["attempts"][0];
    assert_eq!(
        (&attempt["reason"], &attempt["exit-code"]),
        (&json!("exit-code"), &json!(1))
    );
    assert_eq!(
        (&run["steps"][4]["state"], &run["steps"][4]["attempts"]),
        (&json!("blocked"), &json!([]))
    );

    fixture.write("a/check", json!({"name": "mended"}));
    let retried = client
        .send(&format!("POST /api/runs/{id}/retry"), &[], "")
        .await;
    let status = fixture.ended(&retried.json()["id"]).await;
    assert_eq!(retried.header("location"), format!("../{}", status.id()));
    assert!(status.is_success() && status.step("load[0]").unwrap().kept());

    let first_plan = client.get(&format!("/api/runs/{id}/plan")).await.json();
    assert_eq!(first_plan["tasks"]["a/check"]["name"], "check");

    let again = client
        .post(
            &format!("/api/runs/{}/retry", status.id()),
            json!({"from": "test"}),
        )
        .await;
    assert!(
        !fixture
            .ended(&again.json()["id"])
            .await
            .step("test")
            .unwrap()
            .kept()
    );
}

#[tokio::test]
async fn a_request_may_choose_its_priority_but_not_its_pool() {
    let fixture = Fixture::with(|builder| builder.max_parallel(1)).await;
    let client = fixture.client();
    let start = async |body| client.post("/api/runs", body).await;
    let started = async |body| {
        let id = start(body).await.json()["id"].clone();
        fixture.engine.find_run(id.as_str().unwrap()).await.unwrap()
    };
    let is_launched =
        async |run: &RunHandle| !run.status().await.unwrap().steps()[0].attempts().is_empty();
    let until_launched = async |run: &RunHandle| {
        while !is_launched(run).await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let holder = started(json!({"target": "a/hang"})).await;
    timeout(DEADLINE, until_launched(&holder)).await.unwrap();
    let low = started(json!({"target": "a/say", "priority": -5})).await;
    let plain = started(json!({"target": "a/hang", "priority": null})).await;
    holder.force_cancel().await.unwrap();
    timeout(DEADLINE, until_launched(&plain)).await.unwrap();
    assert!(!is_launched(&low).await);

    for (body, status) in [
        (json!({"target": "a/say", "priority": 101}), 422),
        (json!({"target": "a/say", "priority": 1000}), 400),
        (json!({"target": "a/say", "pool": "tenant"}), 400),
    ] {
        assert_eq!(start(body).await.status, status);
    }
}

#[tokio::test]
async fn a_request_carries_params_labels_and_a_time_as_they_were_written() {
    let fixture = Fixture::new().await;
    let body = "\u{feff}{\"target\": \"a/say\", \"params\": {\"say\": 1.10, \"exit\": 0},\r\n\
        \"labels\": {\"team\": \"é\", \"urgent\": true}, \"scheduled-time\": \"2027-01-31T01:00:00+01:00\"}";
    let run = fixture
        .client()
        .send("POST /api/runs", &[], body)
        .await
        .json();
    assert_eq!(
        run["params"],
        json!({"say": "1.10", "exit": "0", "lines": "0"})
    );
    assert_eq!(run["labels"], json!({"team": "é", "urgent": "true"}));
    assert_eq!(run["scheduled-time"], "2027-01-31T00:00:00Z");
}

#[tokio::test]
async fn a_repeated_idempotency_key_starts_nothing() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let start = async |key| {
        client
            .send(
                "POST /api/runs",
                &[("idempotency-key", key)],
                r#"{"target": "a/check"}"#,
            )
            .await
            .json()["id"]
            .clone()
    };
    let first = start("one").await;
    assert_eq!(start("one").await, first);
    assert_ne!(start("two").await, first);

    let line = format!("POST /api/runs/{}/retry", fixture.ended(&first).await.id());
    let retry = async || {
        client
            .send(&line, &[("idempotency-key", "three")], "")
            .await
            .json()["id"]
            .clone()
    };
    assert_eq!(retry().await, retry().await);
    assert_eq!(fixture.run_count().await, 3);
}

#[tokio::test]
async fn a_running_run_can_be_cancelled_but_not_retried() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let run = fixture.engine.run("a/hang").await.unwrap();
    let path = format!("/api/runs/{}", run.id());
    client
        .post(&format!("{path}/retry"), json!({}))
        .await
        .assert_error(409, "conflict", "still running");
    assert_eq!(
        client
            .post(&format!("{path}/cancel"), json!({"force": true}))
            .await
            .status,
        202
    );
    assert_eq!(run.wait().await.unwrap().state(), RunState::Cancelled);
}

#[tokio::test]
async fn runs_are_filtered_and_their_pages_are_linked() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let mut said = Vec::new();
    for _ in 0..4 {
        said.insert(
            0,
            fixture
                .ran(RunRequest::new("a/say").label("for", "a=b&c"))
                .await,
        );
    }
    let failed = fixture.ran("a/check").await;

    assert_eq!(
        client
            .get("/api/runs?state=failed,cancelled")
            .await
            .each("id"),
        json!([failed])
    );
    assert_eq!(
        client.get("/api/runs?target=a/say").await.each("id"),
        json!(said)
    );
    assert_eq!(
        client
            .get(&format!("/api/runs?id-prefix={}", &failed[..9]))
            .await
            .each("id"),
        json!([failed])
    );
    for (filter, runs) in [
        ("created-from", 5),
        ("created-before", 0),
        ("scheduled-from", 5),
        ("scheduled-before", 0),
    ] {
        let found = client
            .get(&format!("/api/runs?{filter}=2001-01-01T00:00:00Z"))
            .await
            .json();
        assert_eq!(found.as_array().unwrap().len(), runs, "{filter}");
    }

    let first = client.get("/api/runs?label=for%3Da%3Db%26c&limit=2").await;
    assert_eq!(first.each("id"), json!(said[..2]));
    assert_eq!(first.json()[0].get("steps"), None);
    let link = first
        .header("link")
        .strip_suffix(">; rel=\"next\"")
        .unwrap();
    let second = client.get(&link.replace('<', "/api/")).await;
    assert_eq!(second.each("id"), json!(said[2..]));
    assert!(!second.headers.contains_key("link"));
}

#[tokio::test]
async fn bad_requests_name_their_cause_and_start_nothing() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    for (line, body, status, cause, words) in [
        (
            "POST /api/runs",
            "",
            400,
            "bad-request",
            "missing field `target`",
        ),
        (
            "POST /api/runs",
            r#"["a/say"]"#,
            400,
            "bad-request",
            "object",
        ),
        (
            "POST /api/runs",
            r#"{"target": "a/say"} x"#,
            400,
            "bad-request",
            "trailing",
        ),
        (
            "POST /api/runs",
            r#"{"target": "a/say", "param": {}}"#,
            400,
            "bad-request",
            "`params`",
        ),
        (
            "POST /api/runs",
            r#"{"target": "a/say", "params": {"say": []}}"#,
            400,
            "bad-request",
            "params.say",
        ),
        (
            "POST /api/runs",
            r#"{"target": "a/say", "params": {"sya": ""}}"#,
            422,
            "invalid",
            "sya",
        ),
        (
            "POST /api/runs",
            r#"{"target": "a/sessions", "only": "tset"}"#,
            422,
            "invalid",
            "tset",
        ),
        (
            "POST /api/runs",
            r#"{"target": "a/sesions"}"#,
            404,
            "not-found",
            "a/sessions",
        ),
        (
            "GET /api/runs?state=red",
            "",
            400,
            "bad-request",
            "succeeded",
        ),
        ("GET /api/runs?limit=0", "", 400, "bad-request", "1 to 1000"),
        ("GET /api/runs?limit=x", "", 400, "bad-request", "limit"),
        ("GET /api/runs?label=x", "", 400, "bad-request", "KEY=VALUE"),
        (
            "GET /api/runs?target=%00",
            "",
            400,
            "bad-request",
            "control",
        ),
        ("GET /api/runs/nosuchrun", "", 404, "not-found", "nosuchrun"),
        ("GET /api/runs/No%20Id", "", 404, "not-found", "run id"),
        ("GET /api/nothing", "", 404, "not-found", "openapi.json"),
        ("DELETE /api/runs", "", 405, "method-not-allowed", "DELETE"),
    ] {
        client
            .send(line, &[], body)
            .await
            .assert_error(status, cause, words);
    }
    assert_eq!(fixture.run_count().await, 0);

    fixture.engine.shutdown(Shutdown::Detach).await;
    client
        .post("/api/runs", json!({"target": "a/say"}))
        .await
        .assert_error(503, "shut-down", "shut down");
}

#[tokio::test]
async fn a_run_explains_its_steps_and_names_its_executors_and_retries() {
    let spare = from_fn(|_, _| async {});
    let fixture = Fixture::with(|builder| builder.executor("spare", spare)).await;
    let client = fixture.client();
    let path = format!("/api/runs/{}", fixture.ran("a/sessions").await);
    let retry = async |body| client.post(&format!("{path}/retry"), body).await;
    let failed = client.get(&path).await.json();
    assert_eq!(
        failed["steps"][4]["explanation"],
        "not run, because test failed"
    );
    assert_eq!(failed.get("retries"), None);

    let refused = retry(json!({"executor": "absent"})).await;
    refused.assert_error(422, "invalid", "absent");
    let same = retry(json!({})).await.json();
    let moved = retry(json!({"executor": "spare"})).await.json();
    assert_eq!(same["executors"], failed["executors"]);
    assert_eq!(moved["executors"], json!(["spare"]));
    assert!(!fixture.ended(&same["id"]).await.is_success());
    assert!(fixture.ended(&moved["id"]).await.is_success());
    assert_eq!(
        client.get(&path).await.json()["retries"],
        json!([same["id"], moved["id"]])
    );
}

#[tokio::test]
async fn a_repeated_key_says_so_and_a_retry_takes_params() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let body = r#"{"target": "a/say", "params": {"exit": 1}, "labels": {"a": 1, "b": 2}}"#;
    let start = async || {
        client
            .send("POST /api/runs", &[("idempotency-key", "k")], body)
            .await
    };
    let first = start().await;
    assert!(!first.headers.contains_key("idempotent-replayed"));
    assert_eq!(start().await.header("idempotent-replayed"), "true");
    for (query, expected) in [("label=a=1&label=b=2", 1), ("label=a=1&label=b=3", 0)] {
        let found = client.get(&format!("/api/runs?{query}")).await.json();
        assert_eq!(found.as_array().unwrap().len(), expected, "{query}");
    }

    let id = fixture.ended(&first.json()["id"]).await.id().clone();
    let mended = json!({"params": {"exit": 0}});
    let retry = client.post(&format!("/api/runs/{id}/retry"), mended).await;
    assert!(fixture.ended(&retry.json()["id"]).await.is_success());
}

#[tokio::test]
async fn a_preview_starts_nothing_and_pruning_spares_newer_runs() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let body = json!({"target": "a/say", "params": {"say": "soon"}});
    let preview = client.post("/api/preview", body).await;
    assert!(
        preview.json()["steps"][0]["env"]
            .to_string()
            .contains("soon")
    );
    assert_eq!(fixture.run_count().await, 0);

    fixture.ran("a/say").await;
    sleep(Duration::from_millis(5)).await;
    for (seconds, pruned) in [(u64::MAX, 0), (3600, 0), (0, 1)] {
        let reply = client
            .post("/api/prune", json!({"older-than-seconds": seconds}))
            .await;
        assert_eq!(reply.json(), json!({"pruned": pruned}));
    }
}
