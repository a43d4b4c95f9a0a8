use datatask_core::alert::Filter;

use super::{on_each_screen, visit};
use crate::fixture::Fixture;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium and chromedriver"]
async fn an_alert_shows_each_delivery_and_leads_to_its_run() {
    on_each_screen(async |browser| {
        let fixture = Fixture::new().await;
        let alerts = fixture.engine.alerts();
        let accept = |_| async { Ok(()) };
        let refuse = |_| async { Err("the pager is down".into()) };
        alerts
            .subscribe("chat", Filter::default(), accept)
            .await
            .unwrap();
        alerts
            .subscribe("pager", Filter::default(), refuse)
            .await
            .unwrap();
        visit(browser, &fixture, "/alerts").await;
        browser.sees(".empty", "No alerts").await;

        let id = fixture.ran("a/check").await;
        browser.sees("td .marked", "delivered").await;
        browser.sees("td .wrong", "pager is down").await;
        browser.click(".heading button", "Send a test").await;
        browser.sees("td .badge", "Test").await;
        browser.click("td a", "a/check failed").await;
        browser.sees(".crumbs", &id).await;
    })
    .await;
}
