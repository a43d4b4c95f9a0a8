use serde_json::json;

use super::{on_each_screen, visit};
use crate::fixture::{Fixture, env};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_pool_shows_its_holder_and_its_queue_and_is_resized() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        for target in ["b/first", "b/second"] {
            let hang = env(&[("HANG", "1")]);
            fixture.write(target, json!({"name": "query", "pool": "db", "env": hang}));
        }
        visit(browser, &fixture, "/pools").await;
        browser.click(".heading button", "Add a pool").await;
        browser.press("db").await;
        browser.click("dialog button", "Set its size").await;
        browser.sees(".usage", "0 of 1 slot in use").await;

        fixture.engine.run("b/first").await.unwrap();
        browser.sees(".halves > :first-child", "b/first").await;
        fixture.engine.run("b/second").await.unwrap();
        browser.sees(".halves > :last-child", "b/second").await;

        browser.click(".usage button", "Resize").await;
        browser.evaluate("one('[name=slots]').value = 3").await;
        browser.click("dialog button", "Set its size").await;
        browser.sees(".usage", "2 of 3 slots in use").await;
        browser.sees(".halves > :last-child", "Nobody").await;
    })
    .await;
}
