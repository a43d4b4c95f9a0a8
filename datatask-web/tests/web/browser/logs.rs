use datatask_core::RunRequest;

use super::driver::{END, HOME, UP};
use super::{on_each_screen, visit};
use crate::fixture::Fixture;

/// How far the bottom of a numbered line is below the bottom of the log's window.
fn overhang(number: usize) -> String {
    format!(
        "Math.round(one('.line[data-key=\"{}\"]').getBoundingClientRect().bottom \
         - one('.log-scroller').getBoundingClientRect().bottom)",
        number - 1
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn long_lines_wrap_and_scroll_a_row_at_a_time() {
    let fixture = Fixture::new().await;
    let lines = (1..=200).map(|number| format!("{number} {}", "word ".repeat(80)));
    let say = RunRequest::new("a/say").param("say", Vec::from_iter(lines).join("\n"));
    let id = fixture.ran(say).await;
    let is_cut = "one('.log-scroller').scrollWidth > one('.log-scroller').clientWidth";
    on_each_screen(async |browser| {
        visit(browser, &fixture, &format!("/runs/{id}?tab=logs")).await;
        browser.sees(".line-text", "200 word").await;
        browser.until(&format!("{} === 0", overhang(200))).await;
        assert_eq!(browser.evaluate(is_cut).await, false);

        browser.tab_to(".log-scroller").await;
        browser.press(&UP.repeat(3)).await;
        browser.until(&format!("{} === 60", overhang(200))).await;
        browser.press(HOME).await;
        browser
            .until("one('.line-text').innerText.startsWith('1 ')")
            .await;
        browser.press(END).await;
        browser.until(&format!("{} === 0", overhang(200))).await;

        browser.click("[title='Wrap long lines']", "").await;
        browser.until(is_cut).await;

        visit(browser, &fixture, &format!("/runs/{id}?line=77")).await;
        browser.sees(".line.current", "77 word").await;
        let is_on_screen = "[one('.line.current').getBoundingClientRect()].every((box) => \
             document.elementFromPoint(box.x + 60, box.y + 9)?.closest('.current'))";
        browser.until(is_on_screen).await;
    })
    .await;
}
