use std::time::Duration;

use datatask_core::Shutdown;
use serde_json::Value;

use crate::fixture::{Fixture, Reply};

/// The id and data of each unnamed event.
pub fn events(stream: &str) -> Vec<(String, Value)> {
    let parse = |message: &str| {
        let field = |name| message.lines().find_map(|line| line.strip_prefix(name));
        Some((
            field("id: ")?.to_owned(),
            serde_json::from_str(field("data: ")?).unwrap(),
        ))
    };
    stream.split("\n\n").filter_map(parse).collect()
}

#[tokio::test]
async fn all_events_come_live_resume_anywhere_and_end_with_the_engine() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    fixture.ran("a/say").await;
    let stream = client.open("GET /api/events", &[], "").await;
    let reading = tokio::spawn(Reply::read(stream));
    let id = fixture.ran("a/sessions").await;
    fixture.engine.shutdown(Shutdown::Detach).await;

    let reply = reading.await.unwrap();
    assert!(
        reply
            .text
            .contains("event: end\ndata: {\"error\":\"shut-down\""),
        "{reply:?}"
    );
    let all = events(&reply.text);
    assert!(all.iter().all(|(_, event)| event["run"] == id));
    assert_eq!(all[0].1["type"], "run-created");
    assert_eq!(all.last().unwrap().1["type"], "run-finished");
    for (seen, (id, _)) in (1..).zip(&all) {
        let rest = client
            .send("GET /api/events?after=0-0", &[("last-event-id", id)], "")
            .await;
        assert_eq!(events(&rest.text), all[seen..]);
    }
    assert!(events(&client.get("/api/events?after=0-0").await.text).len() > all.len());
    let refused = client
        .send("GET /api/events", &[("last-event-id", "x")], "")
        .await;
    refused.assert_error(400, "bad-request", "Last-Event-ID");
}

#[tokio::test]
async fn the_events_of_a_run_end_with_it_and_then_stop_reconnection() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let run = fixture.engine.run("a/sessions").await.unwrap();
    let line = format!("GET /api/runs/{}/events", run.id());
    let all = events(&client.send(&line, &[], "").await.text);
    let (last_id, last) = all.last().unwrap();
    assert_eq!(last["state"], "failed");
    assert_eq!(
        events(
            &client
                .send(&line, &[("last-event-id", &all[2].0)], "")
                .await
                .text
        ),
        all[3..]
    );
    assert_eq!(
        client
            .send(&line, &[("last-event-id", last_id)], "")
            .await
            .status,
        204
    );
}

#[tokio::test]
async fn the_events_of_a_run_that_is_left_running_end_with_the_engine() {
    let fixture = Fixture::new().await;
    let run = fixture.engine.run("a/hang").await.unwrap();
    let stream = fixture
        .client()
        .open(&format!("GET /api/runs/{}/events", run.id()), &[], "")
        .await;
    let reading = tokio::spawn(Reply::read(stream));
    fixture.engine.shutdown(Shutdown::Detach).await;
    assert!(reading.await.unwrap().text.contains("event: end"));
}

#[tokio::test]
async fn a_client_is_told_of_events_that_were_pruned() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    fixture.ran("a/sessions").await;
    fixture.engine.shutdown(Shutdown::Detach).await;
    let all = events(&client.get("/api/events?after=0-0").await.text);
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(fixture.engine.prune(Duration::ZERO).await.unwrap(), 1);
    let rest = client
        .send("GET /api/events", &[("last-event-id", &all[1].0)], "")
        .await;
    assert!(rest.text.contains("event: lagged"), "{rest:?}");
}
