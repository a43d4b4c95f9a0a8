//! Runs that have lost their engine, and damage in the store.

use std::time::Duration;

use datatask_core::store::RunWrite;
use datatask_core::{LogQuery, MemoryStore, RunId, Shutdown, Store};
use serde_json::json;

use crate::events::events;
use crate::fixture::{Client, Fixture, Reply, each};
use crate::openapi::assert_documented;

/// A run whose engine has gone, and a second engine on its store, which does not recover.
pub struct Stranded {
    pub fixture: Fixture,
    pub id: RunId,
    store: MemoryStore,
}

impl Stranded {
    pub async fn new() -> Self {
        let store = MemoryStore::default();
        let gone = Fixture::with(|builder| builder.store(store.clone())).await;
        let run = gone.engine.run("a/hang").await.unwrap();
        let id = run.id().clone();
        let mut lines = run.logs(LogQuery::new().follow(true));
        lines.next().await.unwrap().unwrap();
        gone.engine.shutdown(Shutdown::Detach).await;
        let fixture = Fixture::with(|builder| builder.store(store.clone())).await;
        Self { fixture, id, store }
    }

    /// Ends its journal with an entry that cannot be decoded.
    pub async fn damage(&self) {
        let ttl = Duration::from_secs(600);
        let lease = self.store.claim(&self.id, ttl).await.unwrap().unwrap();
        let length = self.store.journal(&self.id, 0, 1000).await.unwrap().len();
        let mut write = RunWrite::new(lease.clone(), length as u64);
        write.entry = Some(b"\xff not a record".to_vec());
        assert_eq!(self.store.commit(&[write], ttl).await.unwrap(), [true]);
        self.store.renew(&[lease], Duration::ZERO).await.unwrap();
    }
}

async fn abandon(client: &Client, id: &RunId) -> Reply {
    let path = format!("/api/runs/{id}/cancel");
    client.post(&path, json!({"abandon": true})).await
}

#[tokio::test]
async fn a_stranded_run_shows_in_health_until_it_is_abandoned() {
    let Stranded { fixture, id, .. } = Stranded::new().await;
    let client = fixture.client();
    let read_only = Client(fixture.dashboard().read_only(true).into_router());
    let refused = abandon(&read_only, &id).await;
    refused.assert_error(403, "read-only", "read-only");

    let reply = client.get("/api/health").await;
    assert_documented("GET /api/health", &reply);
    let health = reply.json();
    assert_eq!((reply.status, &health["ok"]), (200, &json!(false)));
    assert_eq!(each(&health["faults"], "kind"), json!(["stranded-run"]));
    assert_eq!(health["faults"][0]["subject"], id.as_str());

    let reply = abandon(&client, &id).await;
    assert_documented("POST /api/runs/{id}/cancel", &reply);
    assert_eq!(reply.json()["run"]["state"], "cancelled");
    assert_eq!(
        client.get("/api/health").await.json(),
        json!({"ok": true, "faults": []})
    );
}

#[tokio::test]
async fn a_run_with_an_engine_is_not_abandoned() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let run = fixture.engine.run("a/hang").await.unwrap();
    let refused = abandon(&client, run.id()).await;
    refused.assert_error(409, "conflict", "cancel it instead");
    let path = format!("/api/runs/{}", run.id());
    let both = json!({"abandon": true, "force": true});
    let refused = client.post(&format!("{path}/cancel"), both).await;
    refused.assert_error(400, "bad-request", "`abandon`");
    assert_eq!(client.get(&path).await.json()["state"], "running");
}

#[tokio::test]
async fn a_damaged_run_is_unreadable_and_can_be_abandoned() {
    let stranded = Stranded::new().await;
    stranded.damage().await;
    let (client, id) = (stranded.fixture.client(), &stranded.id);
    for route in ["", "/logs?step=hang", "/logs/text?step=hang"] {
        let reply = client.get(&format!("/api/runs/{id}{route}")).await;
        reply.assert_error(500, "unreadable", "cannot read");
        assert_documented("GET /api/runs/{id}", &reply);
    }
    let resumed = [("last-event-id", "1000")];
    let line = format!("GET /api/runs/{id}/events");
    let reply = client.send(&line, &resumed, "").await;
    reply.assert_error(500, "unreadable", "cannot read");
    let health = client.get("/api/health").await.json();
    assert_eq!(each(&health["faults"], "kind"), json!(["stranded-run"]));

    let reply = abandon(&client, id).await;
    assert_eq!(reply.status, 200, "{reply:?}");
    let warning = reply.json()["warnings"][0].to_string();
    assert!(warning.contains("may remain"), "{reply:?}");
    assert_eq!(
        client.get("/api/runs").await.each("state"),
        json!(["cancelled"])
    );
}

#[tokio::test]
async fn an_event_that_cannot_be_read_ends_the_stream_and_refuses_its_resumption() {
    let stranded = Stranded::new().await;
    stranded.damage().await;
    let client = stranded.fixture.client();
    let reply = client.get("/api/events?after=0-0").await;
    let end = "event: end\ndata: {\"error\":\"unreadable\"";
    assert!(reply.text.contains(end), "{reply:?}");

    let (last, _) = events(&reply.text).pop().unwrap();
    let resumed = [("last-event-id", last.as_str())];
    let reply = client.send("GET /api/events", &resumed, "").await;
    reply.assert_error(500, "unreadable", "go on from the cursor");
}

#[tokio::test]
async fn a_cursor_that_is_ahead_of_the_store_is_refused() {
    let client = Fixture::new().await.client();
    let reply = client.get("/api/events?after=999-0").await;
    reply.assert_error(409, "conflict", "ahead of the store");
}
