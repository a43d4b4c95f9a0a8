use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use serde_json::json;

use super::driver::{Browser, ENTER, ESCAPE, LEFT, RIGHT};
use super::{MARKUP, serve, visit};
use crate::faults::Stranded;
use crate::fixture::{Fixture, env};

fn write_check(fixture: &Fixture, exit: &str) {
    let said = format!("\x1b[31mFAIL\x1b[0m {MARKUP}");
    let variables = env(&[("SAY", &said), ("EXIT", exit)]);
    fixture.write("b/check", json!({"name": "check", "env": variables}));
}

/// Run, failure, graph, logs, fix, retry, green. The browser starts on the catalog.
async fn play(fixture: &Fixture, browser: &Browser) {
    browser.sees("td", MARKUP).await;
    browser.click("[aria-label='Run b/story']", "Run").await;
    browser.click("dialog input", "").await;
    browser.press(MARKUP).await;
    browser.click("dialog button", "Start run").await;

    browser.sees(".title", "Failed").await;
    browser
        .sees(".facts .chip", &format!("note={MARKUP}"))
        .await;
    browser
        .sees(".node[data-state=failed]", "exit code 1")
        .await;
    browser.sees(".node[data-state=blocked]", "Not run").await;
    let colour = browser
        .evaluate("getComputedStyle(one('.node[data-state=failed]')).backgroundColor")
        .await;
    assert_eq!(colour, "rgb(200, 32, 43)");
    browser.until("one('[data-state=failed].node').offsetLeft < one('[data-state=blocked].node').offsetLeft").await;

    browser.sees(".line-text", &format!("FAIL {MARKUP}")).await;
    browser
        .until("one('.line-text span').style.color === 'var(--ansi-1)'")
        .await;
    browser.click(".node", MARKUP).await;
    browser.sees(".details h2", MARKUP).await;
    browser.sees(".explanation", "test").await;

    assert_eq!(browser.evaluate("all('.node').length").await, 3);
    browser.click(".node.folded", "2 items").await;
    browser.click(".instances a", "load[1]").await;
    browser.sees(".line-text", "hello").await;
    browser
        .open(browser.evaluate("location.href").await.as_str().unwrap())
        .await;
    browser.sees(".details h2", "load[1]").await;

    browser.click(".tabs a", "Logs").await;
    browser.click(".picker option", "test").await;
    browser.sees(".line-text", "FAIL").await;
    browser.click(".links a", "load").await;
    browser
        .until("one('.picker select').value === 'load'")
        .await;

    browser.click(".tabs a", "Timeline").await;
    browser.until("one('.bar[data-state=failed]')").await;
    browser.click(".fold", "2 items").await;
    browser.sees(".timeline li", "load[0]").await;

    write_check(fixture, "0");
    browser.click(".tabs a", "Definition").await;
    browser.sees(".file", "\"value\": \"1\"").await;
    browser.click(".buttons button", "Retry").await;
    browser.sees(".title", "Succeeded").await;
    browser
        .until("all('.node[data-state=succeeded]').length === 3")
        .await;
    browser.sees(".facts", "Retry of").await;
    browser.click(".facts a code", "").await;
    browser.sees(".facts", "Retried by").await;
    browser.sees(".facts", "Executor").await;
    browser.until("!one('.buttons .primary')").await;

    browser.click("#top a", "Runs").await;
    browser.until("all('tbody tr').length === 2").await;
    browser.click(".segments a", "Failed").await;
    browser.until("all('tbody tr').length === 1").await;
    browser.back().await;
    browser.until("all('tbody tr').length === 2").await;
    assert_eq!(
        browser
            .evaluate("[window.ran, all('main script, main img').length]")
            .await,
        json!([null, 0])
    );
}

async fn story() -> Fixture {
    let fixture = Fixture::new().await;
    write_check(&fixture, "1");
    let steps = json!([
        {"name": "load", "namespacetask": "a/say", "for-each": ["x", MARKUP]},
        {"name": "test", "namespacetask": "b/check", "dependance": ["load"]},
        {"name": MARKUP, "namespacetask": "a/say", "dependance": ["test"]},
    ]);
    fixture.write(
        "b/story",
        json!({"name": MARKUP, "description": MARKUP, "params": {"note": null}, "tasks": steps}),
    );
    fixture
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_failed_run_is_understood_mended_and_retried() {
    let (fixture, browser) = (story().await, Browser::start().await);
    visit(&browser, &fixture, "/catalog").await;
    play(&fixture, &browser).await;
    browser.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn the_story_is_the_same_under_a_prefix_and_behind_a_token() {
    let (fixture, browser) = (story().await, Browser::start().await);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let access_log = seen.clone();
    let note = move |request: Request| {
        access_log
            .lock()
            .unwrap()
            .push(format!("{} {:?}", request.uri(), request.headers()));
        async { request }
    };
    let dashboard = fixture.dashboard().token("s3cret+token").into_router();
    let origin = serve(
        Router::new()
            .nest_service("/ops/jobs", dashboard)
            .layer(map_request(note)),
    )
    .await;

    browser
        .open(&format!("{origin}/ops/jobs#token=s3cret+token"))
        .await;
    browser.sees("h1", "All is well").await;
    assert_eq!(
        browser.evaluate("location.href + document.cookie").await,
        format!("{origin}/ops/jobs")
    );
    browser.click("#top a", "Catalog").await;
    play(&fixture, &browser).await;

    browser.click("#top button", "Sign out").await;
    browser.sees("h1", "Sign in").await;
    browser.open(&format!("{origin}/ops/jobs/")).await;
    browser.sees("h1", "Sign in").await;
    browser.press(&format!("s3cret{ENTER}")).await;
    browser
        .sees("[role=alert]", "not this server's token")
        .await;
    browser.press(&format!("+token{ENTER}")).await;
    browser.sees(".items", "b/story").await;
    browser.finish().await;
    for request in seen.lock().unwrap().iter() {
        assert!(
            request.starts_with("/ops/jobs") && !request.contains("s3cret"),
            "{request}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn the_keyboard_alone_starts_follows_cancels_and_pauses() {
    let (fixture, browser) = (Fixture::new().await, Browser::start().await);
    let steps = json!([
        {"name": "first", "namespacetask": "a/say"},
        {"name": "long", "namespacetask": "a/hang", "dependance": ["first"]},
        {"name": "last", "namespacetask": "a/say", "dependance": ["long"]},
    ]);
    fixture.write("a/a-slow", json!({"name": "slow", "tasks": steps}));
    fixture.engine.schedules().sync().await.unwrap();
    visit(&browser, &fixture, "/catalog").await;

    browser.tab_to("[aria-label='Run a/a-slow']").await;
    browser.press(&format!("{ENTER}{ESCAPE}")).await;
    browser
        .until("!one('dialog') && document.activeElement.ariaLabel === 'Run a/a-slow'")
        .await;
    browser.press(&format!("{ENTER}{ENTER}")).await;
    browser.sees(".node[data-name=long]", "Running").await;
    let last_line = "parseInt(all('.line-number').at(-1).innerText)";
    let beats = browser.until(last_line).await;
    browser.sees(".line-text", "beat ").await;
    browser.until(&format!("{last_line} > {beats} + 15")).await;

    browser.tab_to(".node").await;
    browser.press(RIGHT).await;
    browser.sees(".explanation", "Waits for long").await;
    browser.press(&format!("{LEFT}{LEFT}")).await;
    browser.sees(".line-text", "hello").await;
    assert_eq!(
        browser
            .evaluate("document.activeElement.dataset.name")
            .await,
        "first"
    );

    browser.tab_to(".buttons button").await;
    browser.press(ENTER).await;
    browser.tab_to("dialog input").await;
    browser.press(" ").await;
    browser.tab_to("dialog .danger").await;
    browser.press(ENTER).await;
    browser.sees(".title", "Cancelled").await;

    browser.tab_to("#top a[href=schedules]").await;
    browser.press(ENTER).await;
    browser.tab_to("td button").await;
    for (state, is_paused) in [("Paused", true), ("Next", false)] {
        browser.press(ENTER).await;
        browser.sees("td", state).await;
        assert_eq!(
            fixture
                .engine
                .schedules()
                .get("a/nightly")
                .await
                .unwrap()
                .paused(),
            is_paused
        );
    }

    let read_only = serve(fixture.dashboard().read_only(true).into_router()).await;
    browser.open(&format!("{read_only}/catalog")).await;
    browser.sees("td", "a/nightly").await;
    browser.sees("#top", "Read-only").await;
    assert_eq!(browser.evaluate("all('main button').length").await, 0);
    browser.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn running_again_keeps_the_time_that_a_run_was_for() {
    let (fixture, browser) = (Fixture::new().await, Browser::start().await);
    let request = json!({"target": "a/say", "scheduled-time": "2020-03-04T12:00:00Z"});
    fixture.client().post("/api/runs", request).await;
    let origin = serve(fixture.dashboard().into_router()).await;
    browser.open(&format!("{origin}/runs")).await;
    browser.sees("td p", "2020").await;
    browser.click("td a", "a/say").await;
    browser.click(".buttons button", "Run again").await;
    browser.click("dialog button", "Start run").await;
    browser.until("!one('dialog')").await;
    let runs = fixture.client().get("/api/runs").await;
    assert_eq!(
        runs.each("scheduled-time"),
        json!(["2020-03-04T12:00:00Z", "2020-03-04T12:00:00Z"])
    );
    browser.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_damaged_run_stops_live_updates_and_is_abandoned_from_the_faults() {
    let (stranded, browser) = (Stranded::new().await, Browser::start().await);
    let origin = serve(stranded.fixture.dashboard().into_router()).await;
    browser
        .open(&format!("{origin}/runs/{}", stranded.id))
        .await;
    browser.sees(".buttons button", "Abandon").await;
    browser.sees("#health li", "datatask resume").await;

    stranded.damage().await;
    browser.sees(".connection", "Not live").await;
    browser.click("#health button", "Abandon").await;
    browser.click("dialog .danger", "Abandon the run").await;
    browser.sees("[role=alertdialog]", "may remain").await;
    browser.until("!one('#health li')").await;
    browser.sees(".connection", "Not live").await;
    browser.finish().await;
}
