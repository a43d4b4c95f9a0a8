use super::driver::RIGHT;
use super::{MARKUP, on_each_screen, visit};
use crate::datasets::two_pipelines;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn lineage_leads_across_pipelines_to_an_exposure() {
    on_each_screen(async |browser| {
        let fixture = two_pipelines(MARKUP).await;
        visit(browser, &fixture, "/datasets").await;
        browser.sees(".empty", "No datasets yet").await;
        fixture.ran("b/load").await;
        browser.sees("td", "main.orders").await;
        browser.click(".segments a", "Fresh").await;
        browser.until("all('tbody tr').length === 1").await;
        browser.click("td a", "raw.orders").await;

        browser.sees(".title", "Fresh").await;
        browser
            .sees("[aria-label='Latest updates']", "b/load")
            .await;
        browser.sees(".node", MARKUP).await;
        browser.tab_to(".node").await;
        browser.press(RIGHT).await;
        browser.sees(".chosen-node", "main.orders").await;
        browser.click(".chosen-node a", "Open").await;
        browser.sees(".facts", "rows=99").await;

        fixture.ran("b/load").await;
        browser.until("all('tbody tr').length === 2").await;
        browser.click(".crumbs a", "Datasets").await;
        browser.click(".tabs a", "Lineage").await;
        browser.sees(".node", "Exposure").await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_trigger_is_paused_and_its_run_links_to_its_cause_and_back() {
    on_each_screen(async |browser| {
        let fixture = two_pipelines(MARKUP).await;
        visit(browser, &fixture, "/schedules?search=raw.orders").await;
        browser.sees("td", "When raw.orders is updated").await;
        browser.click("td button", "Pause").await;
        browser.sees("td", "Paused").await;
        let trigger = fixture.engine.triggers().get("b/build").await.unwrap();
        assert!(trigger.paused());

        let cause = fixture.ran("b/load").await;
        browser.click("td button", "Resume").await;
        browser.click("#top a", "Runs").await;
        browser.click("td a.name", "b/build").await;
        browser.sees(".facts", "raw.orders").await;
        browser.click("[data-key='Triggered by'] a", "b/load").await;
        browser.sees(".crumbs", &cause).await;
        browser
            .click("[data-key='It triggered'] a", "b/build")
            .await;
        browser.sees("h1", "b/build").await;
    })
    .await;
}
