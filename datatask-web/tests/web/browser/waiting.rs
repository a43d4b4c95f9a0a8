use super::driver::Browser;
use super::{MARKUP, on_each_screen, serve};
use crate::fixture::Fixture;
use crate::waiting::ask;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_step_is_approved_and_its_child_is_visited() {
    on_each_screen(approve_and_visit).await;
}

async fn approve_and_visit(browser: &Browser) {
    let fixture = Fixture::new().await;
    let page = format!("/runs/{}", ask(&fixture, MARKUP).await.id());

    let read_only = serve(fixture.dashboard().read_only(true).into_router()).await;
    browser.open(&format!("{read_only}{page}")).await;
    browser.sees(".explanation", MARKUP).await;
    browser.sees(".step-panel .empty", "runs no job").await;
    assert_eq!(browser.evaluate("all('.details button').length").await, 0);

    let origin = serve(fixture.dashboard().into_router()).await;
    browser.open(&format!("{origin}{page}")).await;
    browser.sees(".details button", "Reject").await;
    browser.click(".details button", "Approve").await;
    browser.click("dialog input", "").await;
    browser.press(MARKUP).await;
    browser.click("dialog button", "Approve the step").await;
    browser.sees(".title", "Failed").await;
    browser.sees(".heading button", "Retry").await;
    browser.click(".node", "sign-off").await;
    browser.sees(".outputs dd", MARKUP).await;

    browser.click(".node", "load").await;
    browser.click(".step-panel a", "Open the child run").await;
    browser.sees("h1", "a/sessions").await;
    let has_retry = "[...all('button')].some((it) => it.textContent.includes('Retry'))";
    assert_eq!(browser.evaluate(has_retry).await, false);
    browser.click(".facts a[href*='step=load']", "").await;
    browser.sees("h1", "b/export").await;
    browser.sees(".details h2", "load").await;
    assert_eq!(browser.evaluate("'ran' in window").await, false);
}
