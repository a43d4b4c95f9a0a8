use datatask_web::{Role, TokenHash, User};
use serde_json::json;

use super::driver::{Browser, ENTER};
use super::{on_each_screen, serve};
use crate::fixture::Fixture;

const BUTTONS: &str = "all('main button.button:not(.square)').map((button) => button.innerText)";

async fn sign_in(browser: &Browser, name: &str) {
    browser.sees("h1", "Sign in").await;
    browser.press(&format!("token-of-{name}{ENTER}")).await;
    browser.sees("#top .user", name).await;
}

async fn switch_to(browser: &Browser, name: &str) {
    browser.click("#top button", "Sign out").await;
    sign_in(browser, name).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn each_person_sees_their_own_controls_and_history_says_who_used_them() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        let steps = json!([
            {"name": "sign-off", "approval": {"groups": ["finance"]}},
            {"name": "send", "task": "a/hang", "after": ["sign-off"]},
        ]);
        fixture.write(
            "b/export",
            json!({"name": "export", "schedule": "0 3 1 1 *", "tasks": steps}),
        );
        fixture.engine.schedules().sync().await.unwrap();
        let mut dashboard = fixture.dashboard();
        for user in [
            User::new("viewer", Role::Viewer),
            User::new("engineer", Role::Operator),
            User::new("controller", Role::Operator).with_groups(["finance"]),
        ] {
            let hash = TokenHash::of(&format!("token-of-{}", user.name()));
            dashboard = dashboard.user(user, hash);
        }
        let origin = serve(dashboard.into_router()).await;

        browser.open(&format!("{origin}/catalog/b/export")).await;
        sign_in(browser, "engineer").await;
        browser.click(".heading button", "Pause").await;
        browser.sees(".facts", "by engineer").await;
        browser.click(".heading button", "Run").await;
        browser.click("dialog button", "Start run").await;
        browser.sees("[data-key='Started by']", "engineer").await;
        browser.sees(".explanation", "finance").await;
        assert_eq!(browser.evaluate(BUTTONS).await, json!(["Cancel"]));
        let run = browser.evaluate("location.pathname").await;
        let run = run.as_str().unwrap();

        switch_to(browser, "viewer").await;
        for (path, text) in [
            ("/", "sign-off"),
            ("/catalog", "b/export"),
            ("/catalog/b/export", "Recent runs"),
            ("/schedules", "Paused"),
            ("/alerts", "No alerts"),
            ("/pools", "No shared pools"),
            (run, "finance"),
        ] {
            browser.open(&format!("{origin}{path}")).await;
            browser.sees("main", text).await;
            assert_eq!(browser.evaluate(BUTTONS).await, json!([]), "{path}");
        }

        switch_to(browser, "controller").await;
        browser.click(".details button", "Approve").await;
        browser.click("dialog button", "Approve the step").await;
        browser.sees(".outputs", "controller").await;
        browser.click(".heading button", "Cancel").await;
        browser.click("dialog button", "Cancel the run").await;
        browser
            .sees("[data-key='Cancelled by']", "controller")
            .await;
    })
    .await;
}
