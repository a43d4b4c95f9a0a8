use chrono::{TimeDelta, Utc};
use datatask_core::{RunRequest, Schedule, ScheduleRequest};
use serde_json::json;

use crate::fixture::{Fixture, each};
use crate::openapi::assert_documented;

#[tokio::test]
async fn the_catalog_is_searched_and_paged_with_recent_runs() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let id = fixture.ran("a/say").await;

    let first = client.get("/api/catalog?search=A/S&limit=1").await;
    let entry = &first.json()[0];
    assert_eq!(
        (&entry["target"], &entry["kind"]),
        (&json!("a/say"), &json!("job"))
    );
    assert_eq!(
        (&entry["params"]["say"], &entry["recent-runs"][0]["id"]),
        (&json!("hello"), &json!(id))
    );
    assert_eq!(
        first.header("link"),
        "<catalog?search=A%2FS&limit=1&after=a%2Fsay>; rel=\"next\""
    );
    let second = client
        .get("/api/catalog?search=A/S&limit=1&after=a/say")
        .await;
    assert_eq!(second.each("kind"), json!(["pipeline"]));
    assert!(!second.headers.contains_key("link"));
}

#[tokio::test]
async fn pages_miss_nothing_where_names_sort_around_the_slash() {
    let fixture = Fixture::new().await;
    for reference in ["a-b/x", "a/say-2", "a.b/x", "B/x"] {
        fixture.write(reference, json!({"name": "x"}));
    }
    let client = fixture.client();
    let (mut paged, mut next) = (Vec::new(), Some("catalog?limit=2".to_owned()));
    while let Some(link) = next {
        let page = client.get(&format!("/api/{link}")).await;
        paged.extend(page.each("target").as_array().unwrap().clone());
        next = page.headers.get("link").map(|link| {
            link.to_str()
                .unwrap()
                .split(['<', '>'])
                .nth(1)
                .unwrap()
                .into()
        });
    }
    assert_eq!(paged.len(), 9);
    assert_eq!(
        json!(paged),
        client.get("/api/catalog").await.each("target")
    );
}

#[tokio::test]
async fn an_invalid_file_is_listed_with_its_problems() {
    let fixture = Fixture::new().await;
    fixture.write("a/broken", json!({"name": "broken", "retrys": 1}));
    let client = fixture.client();
    assert_eq!(
        client.get("/api/catalog").await.json()[0]["problems"][0]["path"],
        "retrys"
    );
    let plan = client.get("/api/plan?target=a/broken").await;
    plan.assert_error(422, "invalid", "retries");
    assert_eq!(plan.json()["problems"][0]["line"], 1);
}

#[tokio::test]
async fn a_schedule_is_paused_and_resumed() {
    let fixture = Fixture::new().await;
    let (client, schedules) = (fixture.client(), fixture.engine.schedules());
    schedules.sync().await.unwrap();
    assert_eq!(
        client.get("/api/schedules").await.each("id"),
        json!(["a/nightly"])
    );
    assert_eq!(
        client.get("/api/schedules?target=a/say").await.json(),
        json!([])
    );

    let paused = client
        .post("/api/schedules/pause", json!({"id": "a/nightly"}))
        .await
        .json();
    assert!(paused["next-tick"].is_null() && schedules.get("a/nightly").await.unwrap().paused());
    let resumed = client
        .post("/api/schedules/resume", json!({"id": "a/nightly"}))
        .await
        .json();
    assert!(
        resumed["next-tick"]
            .as_str()
            .unwrap()
            .ends_with("-01-01T03:00:00Z")
    );
    client
        .post("/api/schedules/pause", json!({"id": "a/say"}))
        .await
        .assert_error(404, "not-found", "a/say");
}

#[tokio::test]
async fn a_pipeline_whose_task_is_missing_is_listed_with_that_problem() {
    let fixture = Fixture::new().await;
    let steps = json!([{"name": "a", "namespacetask": "a/gone"}]);
    fixture.write("b/dangling", json!({"name": "dangling", "tasks": steps}));
    let found = fixture.client().get("/api/catalog?search=dangling").await;
    assert_eq!(
        found.json()[0]["problems"][0]["path"],
        "tasks[0].namespacetask"
    );
}

#[tokio::test]
async fn runs_for_earlier_days_do_not_hide_the_failure_of_today() {
    let fixture = Fixture::new().await;
    let failing = RunRequest::new("a/say").param("exit", "1");
    let mut latest_first = vec![fixture.ran(failing).await];
    for days in 1..=11 {
        let day = Utc::now() - TimeDelta::days(days);
        let request = RunRequest::new("a/say").scheduled_time(day);
        latest_first.push(fixture.ran(request).await);
    }
    let found = fixture.client().get("/api/catalog?search=a/say").await;
    let runs = &found.json()[0]["recent-runs"];
    assert_eq!(runs[0]["state"], "failed");
    assert_eq!(each(runs, "id"), json!(latest_first[..10]));
}

#[tokio::test]
async fn a_schedule_shows_its_overlap_key() {
    let fixture = Fixture::new().await;
    let daily = Schedule::new("0 3 * * *").unwrap();
    let request = ScheduleRequest::new("acme", "a/say", daily).overlap_key("acme");
    fixture.engine.schedules().put(request).await.unwrap();
    let reply = fixture.client().get("/api/schedules").await;
    assert_eq!(reply.each("overlap-key"), json!(["acme"]));
    assert_documented("GET /api/schedules", &reply);
}

#[tokio::test]
async fn it_is_searched_by_description_and_label_and_browsed_by_folder() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let found = async |query| {
        client
            .get(&format!("/api/catalog?{query}"))
            .await
            .each("target")
    };
    assert_eq!(found("search=orders").await, json!([]));
    let steps =
        json!([{"name": "greet", "task": "a/say"}, {"name": "all", "pipeline": "a/sessions"}]);
    fixture.write(
        "b/eu/export",
        json!({"name": "export", "labels": {"team": "finance"}, "tasks": steps}),
    );
    fixture.write(
        "b/load",
        json!({"name": "load", "description": "Copies the ORDERS."}),
    );
    fixture.write("bb/orders", json!({"name": "broken", "retrys": 1}));

    assert_eq!(found("search=Orders").await, json!(["b/load", "bb/orders"]));
    assert_eq!(found("search=team%3Dfin").await, json!(["b/eu/export"]));
    assert_eq!(found("folder=b").await, json!(["b/eu/export", "b/load"]));
    assert_eq!(found("folder=b&search=orders").await, json!(["b/load"]));
    let folders = client.get("/api/catalog/folders").await;
    assert_eq!(folders.each("name"), json!(["a", "b", "b/eu", "bb"]));
    assert_eq!(folders.each("entries"), json!([5, 2, 1, 1]));
    let uses = async |task| {
        client
            .get(&format!("/api/uses?task={task}"))
            .await
            .each("step")
    };
    assert_eq!(uses("a/say").await, json!(["load", "build", "greet"]));
    assert_eq!(uses("a/sessions").await, json!(["all"]));

    fixture.ran("b/load").await;
    let bare = client.get("/api/catalog?search=copies&runs=false").await;
    assert_eq!(bare.each("recent-runs"), json!([[]]));
}
