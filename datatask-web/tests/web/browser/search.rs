use super::{on_each_screen, visit};
use crate::fixture::Fixture;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_search_field_keeps_the_focus_while_its_page_is_redrawn_and_follows_the_url() {
    let fixture = Fixture::new().await;
    on_each_screen(async |browser| {
        for page in ["/catalog", "/schedules", "/pools", "/runs"] {
            visit(browser, &fixture, page).await;
            browser.click(".search input", "").await;
            for (key, typed) in [("x", "x"), ("y", "xy")] {
                browser.press(key).await;
                let is_applied = format!("location.search.endsWith('={typed}')");
                browser.until(&is_applied).await;
            }
        }
        browser.click("a", "Clear the filters").await;
        browser.until("one('.search input').value === ''").await;
        browser.back().await;
        browser.until("one('.search input').value === 'xy'").await;

        visit(browser, &fixture, "/runs?target=a").await;
        browser.until("one('[list=targets]').value === 'a'").await;
    })
    .await;
}
