use serde_json::{Value, json};

use crate::fixture::{Client, Fixture, env, eventually};

async fn berlin(variables: &[(&str, &str)]) -> (Fixture, Client) {
    let fixture = Fixture::new().await;
    fixture.write(
        "b/daily",
        json!({"name": "daily", "schedule": "30 0 * * *", "timezone": "Europe/Berlin", "env": env(variables)}),
    );
    let client = fixture.client();
    (fixture, client)
}

/// The clocks went forward on the 29th.
fn three_days() -> Value {
    json!({"target": "b/daily", "from": "2020-03-28T00:00", "to": "2020-03-31T00:00"})
}

#[tokio::test]
async fn a_range_is_in_the_schedules_zone_and_a_key_starts_it_once() {
    let (fixture, client) = berlin(&[]).await;
    let preview = client.post("/api/backfills/preview", three_days()).await;
    let ticks = [
        "2020-03-28T00:30:00+01:00",
        "2020-03-29T00:30:00+01:00",
        "2020-03-30T00:30:00+02:00",
    ];
    assert_eq!(preview.json()["ticks"], json!(ticks));
    assert_eq!(fixture.run_count().await, 0);

    let (key, body) = ([("idempotency-key", "one")], three_days().to_string());
    let start = async || client.send("POST /api/backfills", &key, &body).await;
    let started = start().await;
    assert_eq!(start().await.json()["id"], started.json()["id"]);
    let url = format!("/api/{}", started.header("location"));
    eventually(async || client.get(&url).await.json()["state"] == "succeeded").await;
    assert_eq!(fixture.run_count().await, 3);
    assert_eq!(
        client
            .get("/api/backfills?target=b/daily")
            .await
            .each("succeeded"),
        json!([3])
    );
    assert_eq!(
        client.get("/api/backfills?target=a/say").await.json(),
        json!([])
    );
}

#[tokio::test]
async fn a_cancel_stops_it_and_its_run() {
    let (fixture, client) = berlin(&[("HANG", "1")]).await;
    let started = client.post("/api/backfills", three_days()).await;
    let url = format!("/api/{}", started.header("location"));
    eventually(async || client.get(&url).await.json()["started"] == 1).await;
    let cancelled = client
        .post(&format!("{url}/cancel"), json!({"force": true}))
        .await;
    assert_eq!(cancelled.json()["state"], "cancelled");
    eventually(async || client.get(&url).await.json()["cancelled"] == 1).await;
    assert_eq!(fixture.run_count().await, 1);
}

#[tokio::test]
async fn a_bad_request_starts_nothing() {
    let (_fixture, client) = berlin(&[]).await;
    for (key, value, status, words) in [
        ("target", json!(null), 400, "either"),
        ("schedule-id", json!("b/daily"), 400, "either"),
        ("target", json!("a/say"), 422, "schedule"),
        ("target", json!("a/none"), 404, "a/none"),
        ("from", json!("March"), 400, "2027-01-31T06:00"),
        ("from", json!("2021-01-01T00:00:00Z"), 422, ""),
        ("max-runs", json!(101), 422, "limit of 100"),
        ("params", json!({"x": 1}), 422, "no such param"),
    ] {
        let mut body = three_days();
        body[key] = value;
        let reply = client.post("/api/backfills", body).await;
        assert!(
            reply.status == status && reply.text.contains(words),
            "{reply:?}"
        );
    }
    assert_eq!(client.get("/api/backfills").await.json(), json!([]));
    client
        .get("/api/backfills/x")
        .await
        .assert_error(404, "not-found", "no backfill");
}
