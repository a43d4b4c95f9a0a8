use serde_json::json;

use super::driver::{DOWN, ENTER, RIGHT};
use super::{on_each_screen, visit};
use crate::fixture::{Fixture, env};

const FIRST_WEEK: &str = "[['from', '2020-03-01T00:00'], ['to', '2020-03-08T00:00']].map(([name, value]) => \
     Object.assign(one(`[name=${name}]`), {value}).dispatchEvent(new Event('input', {bubbles: true})))";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_backfill_fills_the_grid_whose_cells_lead_to_their_steps() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        let is_bad_day = json!({"input": "${{ run.scheduled-date }}", "in": ["2020-03-03"]});
        let steps = json!([
            {"name": "load", "task": "a/say"},
            {"name": "check", "task": "a/check", "after": ["load"], "when": is_bad_day},
        ]);
        fixture.write(
            "b/daily",
            json!({"name": "daily", "schedule": "0 12 * * *", "tasks": steps}),
        );
        visit(browser, &fixture, "/catalog/b/daily").await;
        browser.click(".heading button", "Backfill").await;
        browser.sees("dialog [role=status]", "7 runs").await;
        browser.evaluate(FIRST_WEEK).await;
        let ticks = "7 runs, for 2020-03-01 12:00 to 2020-03-07 12:00";
        browser.sees("dialog [role=status]", ticks).await;
        browser.click("dialog button", "Start backfill").await;
        browser.sees(".progress", "7 of 7 ended, 1 failed").await;

        browser.click(".tabs a", "History").await;
        browser.until("all('.cell').length === 21").await;
        browser.sees(".panel header", "whole run: median").await;
        assert_eq!(browser.evaluate("all('.chart i').length").await, 7);
        browser.click(".grid th a", "check").await;
        browser.until("all('.chart i').length === 1").await;

        browser.click(".grid th a", "load").await;
        let keys = format!("{RIGHT}{RIGHT}{RIGHT}{DOWN}{ENTER}");
        browser.press(&keys).await;
        browser.sees(".title", "Failed").await;
        browser.sees(".details h2", "check").await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_backfill_is_watched_from_the_first_page_and_cancelled() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        fixture.write(
            "b/slow",
            json!({"name": "slow", "schedule": "0 12 * * *", "env": env(&[("HANG", "1")])}),
        );
        visit(browser, &fixture, "/catalog/b/slow").await;
        browser.click(".heading button", "Backfill").await;
        browser.click("dialog button", "Start backfill").await;
        browser.sees(".progress", "0 of 7 ended").await;
        browser.click("#top nav a", "Overview").await;
        browser.sees("[aria-label=Running]", "b/slow").await;
        browser.click("[aria-label=Backfills] a", "b/slow").await;
        browser.click("td button", "Cancel").await;
        browser.click("dialog button", "Cancel the backfill").await;
        browser.sees("td .badge", "Cancelled").await;
        browser.click("td a", "until").await;
        browser.sees("h1", "Runs").await;
        browser.sees("td .badge", "Cancelled").await;
        assert_eq!(fixture.run_count().await, 1);
    })
    .await;
}
