use std::sync::Arc;

use datatask_core::{Attempt, Context, Outcome, from_fn};
use serde_json::json;
use tokio::sync::Notify;

use super::driver::{DOWN, RIGHT};
use super::{MARKUP, on_each_screen, visit};
use crate::fixture::Fixture;

/// Its task `b/build` reports a chain of models. Once it may go on, the middle one fails.
async fn building(models: usize, may_go_on: Arc<Notify>) -> Fixture {
    let build = move |_: Attempt, context: Context| {
        let may_go_on = may_go_on.clone();
        async move {
            let id = |index: usize| format!("model.m{index}");
            for index in 0..models {
                let after = Vec::from_iter(index.checked_sub(1).map(id));
                let state = if index == 0 { "running" } else { "pending" };
                let part =
                    json!({"part": id(index), "kind": "model", "state": state, "after": after});
                context.report(part).await;
            }
            may_go_on.notified().await;
            for index in 0..models / 2 {
                let part =
                    json!({"part": id(index), "state": "succeeded", "metrics": {"rows": 1234}});
                context.report(part).await;
            }
            let message = format!("Got 2 results\n\nSQL:\nselect '{MARKUP}'");
            let part = json!({"part": id(models / 2), "state": "failed", "message": message});
            context.report(part).await;
            Outcome::exited(1)
        }
    };
    let fixture = Fixture::with(|engine| engine.executor("models", from_fn(build))).await;
    fixture.write("b/build", json!({"name": "build", "executor": "models"}));
    fixture
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn a_step_opens_into_its_parts_which_are_live_and_put_the_failure_first() {
    on_each_screen(async |browser| {
        let may_go_on = Arc::new(Notify::new());
        let fixture = building(6, may_go_on.clone()).await;
        let run = fixture.engine.run("b/build").await.unwrap();
        visit(browser, &fixture, &format!("/runs/{}", run.id())).await;
        browser.click(".details a", "Open its parts").await;
        browser.sees(".node[data-state=running]", "m0").await;
        browser.until("all('.node').length === 6").await;

        may_go_on.notify_one();
        browser.sees(".part-list li:first-child", "m3").await;
        browser.sees(".node[data-state=failed]", "m3").await;
        let sql = format!("SQL:\nselect '{MARKUP}'");
        browser.sees(".part pre", &sql).await;

        browser.tab_to(".part-list li a").await;
        browser.press(DOWN).await;
        browser.sees(".part h2", "model.m0").await;
        browser.sees(".part .chip", "rows=1,234").await;
        browser.tab_to(".node").await;
        browser.press(RIGHT).await;
        browser.sees(".part h2", "model.m1").await;

        browser.click(".segments a", "Skipped").await;
        browser.until("all('.part-list li').length === 2").await;
        browser.click(".tabs a", "Graph").await;
        browser.sees(".node", "1 of 6 parts failed").await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn of_5000_parts_those_near_the_chosen_one_are_drawn() {
    let may_go_on = Arc::new(Notify::new());
    may_go_on.notify_one();
    let fixture = building(5000, may_go_on).await;
    let id = fixture.ran("b/build").await;
    on_each_screen(async |browser| {
        visit(browser, &fixture, &format!("/runs/{id}?tab=parts")).await;
        browser.sees(".node[aria-current]", "m2500").await;
        browser.sees(".extent", "300 of 5,000 parts").await;
        assert_eq!(browser.evaluate("all('.part-list li').length").await, 100);

        browser.click(".part-list input", "").await;
        browser.press("M4999").await;
        browser.click(".part-list li a", "m4999").await;
        browser.sees(".node[aria-current]", "m4999").await;
    })
    .await;
}
