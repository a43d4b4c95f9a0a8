use datatask_core::RunRequest;
use serde_json::{Value, json};

use super::driver::{Browser, END, ENTER, HOME, PAGE_DOWN};
use super::serve;
use crate::fixture::Fixture;

const FIRST_LINE: &str = "Number(one('.line-number').innerText)";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_million_lines_open_scroll_and_are_searched_without_being_fetched() {
    let (fixture, browser) = (Fixture::new().await, Browser::start().await);
    let id = fixture
        .ran(RunRequest::new("a/say").param("lines", "1000000"))
        .await;
    let page = format!(
        "{}/runs/{id}?tab=logs",
        serve(fixture.dashboard().into_router()).await
    );
    browser.open(&page).await;
    browser.sees(".line-text", "line 999999.").await;

    browser
        .evaluate("one('.log-scroller').scrollTop = one('.log-scroller').scrollHeight / 2")
        .await;
    browser.sees(".line-text", "line 5000").await;
    let middle = browser.evaluate(FIRST_LINE).await;
    browser.turn_wheel(".log-scroller", 200).await;
    browser
        .until(&format!("{FIRST_LINE} === {middle} + 10"))
        .await;

    browser.tab_to(".log-scroller").await;
    browser.press(HOME).await;
    browser.sees(".line-text", "hello").await;
    let rows = browser.evaluate("all('.line').length").await;
    browser.press(PAGE_DOWN).await;
    browser
        .until(&format!("{FIRST_LINE} > 10 && {FIRST_LINE} <= {rows}"))
        .await;
    browser.press(END).await;
    browser.sees(".line-text", "line 999999.").await;

    browser.click(".log input", "").await;
    browser.press(&format!("INE 765432.{ENTER}")).await;
    browser.sees(".line.current mark", "ine 765432.").await;
    browser.sees(".matches", "1 of 1").await;
    let fetched =
        "performance.getEntriesByType('resource').reduce((sum, e) => sum + e.decodedBodySize, 0)";
    assert!(browser.evaluate(fetched).await.as_u64().unwrap() < 1 << 20);
    assert!(
        browser
            .evaluate("all('.line').length")
            .await
            .as_u64()
            .unwrap()
            < 100
    );

    browser.open(&format!("{page}&line=123457")).await;
    browser.sees(".line.current", "line 123455.").await;
    browser.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_log_that_was_cut_shows_its_head_the_cut_and_its_tail() {
    let fixture = Fixture::with(|engine| engine.max_log_bytes(1 << 20)).await;
    let id = fixture
        .ran(RunRequest::new("a/say").param("lines", "300000"))
        .await;
    let (browser, origin) = (
        Browser::start().await,
        serve(fixture.dashboard().into_router()).await,
    );
    browser
        .open(&format!("{origin}/runs/{id}?line=150000"))
        .await;
    browser.sees(".line.current", "(cut)").await;
    browser.click(".log input", "").await;
    browser.press(&format!("were cut{ENTER}")).await;
    browser.sees(".line.current", "lines were cut here").await;
    browser.sees(".line-text", "line ").await;
    browser.click("[title^='Go to the last']", "").await;
    browser.sees(".line-text", "line 299999.").await;
    browser.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_large_graph_opens_on_its_failure_and_a_huge_one_offers_the_timeline() {
    let (fixture, browser) = (Fixture::new().await, Browser::start().await);
    let origin = serve(fixture.dashboard().into_router()).await;
    let open = async |steps: usize| {
        let step = |index: usize| {
            let after: Vec<_> = index
                .checked_sub(20)
                .map(|parent| format!("s{parent}"))
                .into_iter()
                .collect();
            let task = if index == 333 { "a/check" } else { "a/nightly" };
            json!({"name": format!("s{index}"), "namespacetask": task, "dependance": after})
        };
        fixture.write(
            "a/big",
            json!({"name": "big", "tasks": (0..steps).map(step).collect::<Value>()}),
        );
        browser
            .open(&format!("{origin}/runs/{}", fixture.ran("a/big").await))
            .await;
    };
    let is_readable = |step: &str| {
        format!(
            "[one('[data-name={step}]').getBoundingClientRect()].every((box) => box.height > 36 && \
             document.elementFromPoint(box.x + 9, box.y + 9)?.closest('.node')?.dataset.name === '{step}')"
        )
    };

    open(500).await;
    browser.until("all('.node').length === 500").await;
    browser.until(&is_readable("s333")).await;
    browser.click(".graph input", "").await;
    browser.press(&format!("s41{ENTER}")).await;
    browser.until(&is_readable("s41")).await;

    open(2001).await;
    browser.sees(".undrawn", "up to 2,000").await;
    browser.click(".undrawn a", "timeline").await;
    browser.click(".timeline .segments a", "Failed").await;
    browser.sees(".timeline li", "s333").await;
    browser.finish().await;
}
