use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use chrono::{TimeDelta, Utc};
use datatask_core::RunRequest;
use serde_json::json;

use super::{MARKUP, on_each_screen, visit};
use crate::fixture::Fixture;
use crate::waiting::ask;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_failure_stays_on_the_first_page_until_it_is_mended() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        visit(browser, &fixture, "/").await;
        browser.sees("h1", "All is well").await;

        fixture
            .ran(RunRequest::new("a/say").param("exit", "1"))
            .await;
        browser.sees("h1", "1 problem").await;
        browser.click("[aria-label=Failing] a", "a/say").await;
        browser.sees(".title", "Failed").await;
        browser.back().await;
        browser.sees("h1", "1 problem").await;

        fixture.ran("a/say").await;
        browser.sees("h1", "All is well").await;
        browser.sees("[aria-label='Latest results']", "a/say").await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn an_approval_is_given_from_the_first_page() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        visit(browser, &fixture, "/").await;
        browser.sees("h1", "All is well").await;
        let run = ask(&fixture, MARKUP).await;
        browser.sees("[aria-label='To approve']", MARKUP).await;
        browser.click(".items button", "Approve").await;
        browser.click("dialog button", "Approve the step").await;
        browser.until("!one('[aria-label=\"To approve\"]')").await;
        let status = run.wait().await.unwrap();
        assert_eq!(
            status.step("sign-off").unwrap().state().as_str(),
            "succeeded"
        );
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn late_ticks_and_stale_data_are_on_the_first_page() {
    on_each_screen(async |browser| {
        let days = Arc::new(AtomicI64::new(0));
        let passed = days.clone();
        let clock = move || Utc::now() + TimeDelta::days(passed.load(Ordering::Relaxed));
        let fixture = Fixture::with(|engine| engine.clock(clock)).await;
        let produces = json!([{"name": "raw.rates", "max-age": "1d"}]);
        fixture.write(
            "b/rates",
            json!({"name": "rates", "schedule": "0 3 * * *", "deadline": "1h", "produces": produces}),
        );
        fixture.engine.schedules().sync().await.unwrap();
        fixture.ran("b/rates").await;
        days.store(3, Ordering::Relaxed);

        visit(browser, &fixture, "/").await;
        browser.sees("[aria-label=Faults]", "b/rates").await;
        browser.sees("[aria-label=Late]", "b/rates").await;
        browser.click("[aria-label='Stale data'] a", "raw.rates").await;
        browser.sees(".title", "Stale").await;
    })
    .await;
}
