use std::sync::Arc;

use serde_json::json;

use super::{on_each_screen, serve, visit};
use crate::fixture::Fixture;
use crate::services::OneService;

const NAMES: &str = "all('td .name').map((name) => name.innerText).join()";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn the_catalog_is_browsed_by_folder_and_searched_by_description_and_label() {
    let fixture = Fixture::new().await;
    let steps = json!([{"name": "greet", "task": "a/say"}]);
    fixture.write(
        "b/eu/export",
        json!({"name": "export", "labels": {"team": "finance"}, "tasks": steps}),
    );
    fixture.write(
        "b/load",
        json!({"name": "load", "description": "Copies the orders."}),
    );
    on_each_screen(async |browser| {
        for (search, found) in [("ORDERS", "b/load"), ("team=fin", "b/eu/export")] {
            visit(browser, &fixture, "/catalog").await;
            browser.click(".search input", "").await;
            browser.press(search).await;
            browser.until(&format!("{NAMES} === '{found}'")).await;
        }
        visit(browser, &fixture, "/catalog").await;
        browser.click(".folders .button", "b").await;
        let both = format!("{NAMES} === 'b/eu/export,b/load'");
        browser.until(&both).await;
        browser.click(".folders .button", "eu").await;
        browser.until(&format!("{NAMES} === 'b/eu/export'")).await;
        browser.click(".folders a", "All").await;

        browser
            .sees("[data-key='a/check']", "A step of a/sessions")
            .await;
        browser.click("td a", "A step of 2 pipelines").await;
        browser.sees("[aria-label='Used as a step']", "greet").await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_service_shows_its_state_and_address() {
    let fixture = Fixture::new().await;
    for target in ["b/docs", "b/wiki"] {
        fixture.write(target, json!({"name": "site", "type": "deployment"}));
    }
    let dashboard = fixture
        .dashboard()
        .deployer("docker", Arc::new(OneService("docs:8080")));
    let origin = serve(dashboard.into_router()).await;
    on_each_screen(async |browser| {
        browser.open(&format!("{origin}/catalog?folder=b")).await;
        browser.sees("[data-key='b/wiki']", "Not deployed").await;
        browser.sees("[data-key='b/docs']", "1 of 1 ready").await;
        browser.click("td a", "b/docs").await;
        browser.sees(".facts", "docs:8080").await;
        browser.sees("[aria-label=Replicas]", "docs-0").await;
    })
    .await;
}
