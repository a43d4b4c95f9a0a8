use datatask_core::RunRequest;
use serde_json::json;

use crate::faults::Stranded;
use crate::fixture::{Fixture, each, env};

#[tokio::test]
async fn a_log_is_read_from_any_line() {
    let fixture = Fixture::new().await;
    let id = fixture
        .ran(RunRequest::new("a/say").param("lines", "3000"))
        .await;
    let read = async |query: &str| {
        fixture
            .client()
            .get(&format!("/api/runs/{id}/logs?step=say&{query}"))
            .await
            .json()
    };
    let page = read("from=2000&limit=2").await;
    assert_eq!(
        each(&page["lines"], "text"),
        json!(["line 1999.", "line 2000."])
    );
    assert_eq!(
        [&page["attempt"], &page["next"], &page["total"]],
        [1, 2002, 3001]
    );
    assert_eq!(
        read("attempt=1&from=18446744073709551615").await["lines"],
        json!([])
    );
}

#[tokio::test]
async fn a_search_sees_through_colours_and_case_and_goes_on_from_next() {
    let fixture = Fixture::new().await;
    let request = RunRequest::new("a/say")
        .param("say", "\x1b[31mÉ\x1b[0mchec (1)")
        .param("lines", "60000");
    let id = fixture.ran(request).await;
    let read = async |query: &str| {
        fixture
            .client()
            .get(&format!("/api/runs/{id}/logs?step=say&{query}"))
            .await
            .json()
    };

    let coloured = read("search=%C3%A9CHEC+(").await;
    assert_eq!(
        each(&coloured["lines"], "spans"),
        json!([[{"text": "É", "color": 1}, {"text": "chec (1)"}]])
    );
    assert_eq!(read("search=absent").await["next"], 60001);

    let (mut found, mut from) = (Vec::new(), 0);
    while from < 60001 {
        let page = read(&format!("search=9999.&limit=2&from={from}")).await;
        let lines = page["lines"].as_array().unwrap();
        assert!(lines.len() <= 2);
        found.extend(lines.iter().map(|line| line["number"].clone()));
        from = page["next"].as_u64().unwrap();
    }
    assert_eq!(found, [10000, 20000, 30000, 40000, 50000, 60000]);
}

#[tokio::test]
async fn a_download_has_the_bytes_whatever_the_step_is_called() {
    let fixture = Fixture::new().await;
    let task = json!({"name": "x", "env": env(&[("SAY", "\x1b[1m<b>\r\ntwo")])});
    fixture.write(
        "a/odd",
        json!({"name": "odd", "tasks": [{"name": "../\"é\" x", "manifest": task}]}),
    );
    let id = fixture.ran("a/odd").await;
    let reply = fixture
        .client()
        .get(&format!("/api/runs/{id}/logs/text?step=../%22%C3%A9%22+x"))
        .await;
    assert_eq!(reply.text, "\x1b[1m<b>\r\ntwo\n");
    assert_eq!(reply.header("content-type"), "text/plain; charset=utf-8");
    assert_eq!(
        reply.header("content-disposition"),
        format!("attachment; filename=\"{id}-x.log\"")
    );
}

#[tokio::test]
async fn a_followed_download_goes_on_until_the_step_ends() {
    let fixture = Fixture::new().await;
    let run = fixture.engine.run("a/sessions").await.unwrap();
    let path = format!("/api/runs/{}/logs/text?step=load&follow=true", run.id());
    assert_eq!(fixture.client().get(&path).await.text, "hello\nhello\n");
}

#[tokio::test]
async fn a_step_or_attempt_that_does_not_exist_is_not_an_empty_log() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let id = fixture.ran("a/sessions").await;
    for route in ["logs", "logs/text"] {
        let get = async |query: &str| client.get(&format!("/api/runs/{id}/{route}?{query}")).await;
        get("step=tset")
            .await
            .assert_error(404, "not-found", "tset");
        get("step=tset&attempt=1")
            .await
            .assert_error(404, "not-found", "tset");
        get("step=test&attempt=2")
            .await
            .assert_error(404, "not-found", "attempt 2");
        assert_eq!(get("step=build").await.status, 200);
    }
}

#[tokio::test]
async fn a_page_of_a_named_attempt_is_read_without_the_journal() {
    let stranded = Stranded::new().await;
    stranded.damage().await;
    let path = format!("/api/runs/{}/logs?step=hang&attempt=1", stranded.id);
    let page = stranded.fixture.client().get(&path).await.json();
    assert_eq!(page["lines"][0]["text"], "beat 0");
}
