//! Whatever ended a build, its retry leaves the tables of a full one, and skips what it can.

use std::fs;

use datatask_core::report::PartState::{Blocked, Cancelled, Failed, Running, Succeeded, Warned};
use datatask_core::{Reason, RunHandle, RunQuery};

use super::{BUILD, Built, FullBuild, NODES, Shop, full_build, name_of, source_data};
use crate::backend::Backend;
use crate::stage::{Ended, eventually};

const DAILY_REVENUE: &str = "models/sales/daily_revenue.sql";

crate::in_containers! {
    after_an_error_and_a_removed_model,
    after_a_failed_test_twice_and_a_commit_the_table_is_reported_at_last,
    after_a_failed_test_and_mended_source_data,
    after_a_cancel,
    after_a_timeout,
}

#[track_caller]
fn assert_equals(resumed: &Built, full: &FullBuild) {
    resumed.ended.assert_states("succeeded: build=succeeded");
    assert_eq!(resumed.tables, full.tables);
    // No test was dropped: each has passed, or warned as it does in a full build.
    assert_eq!(resumed.parts.len(), NODES);
    let others = resumed.names(|part| part.state() != Succeeded);
    assert_eq!(others, "not_null_orders_amount");
}

async fn after_an_error_and_a_removed_model(backend: Backend) {
    let (full, shop) = (full_build(backend).await, Shop::open(backend).await);
    let legacy = shop.git.project.path().join("models/legacy.sql");
    fs::write(&legacy, "select gone from {{ ref('stg_orders') }}").unwrap();
    let (visits, seed) = ("models/web/daily_visits.sql", "seeds/countries.csv");
    shop.git.commit_edit(visits, "count(", "tally(");
    // This fails nothing, so only its fingerprint can tell that it must be loaded again.
    shop.git.commit_edit(seed, "Spain", "Spian");
    let failed = shop.build().await;
    failed.ended.assert_states("failed: build=failed");
    assert_eq!(failed.in_state(Failed), "daily_visits legacy");
    let message = failed.part("daily_visits").message().unwrap();
    assert!(message.contains("tally does not exist"), "{message}");
    assert!(message.contains("SQL:\nselect day, tally(*)"), "{message}");

    fs::remove_file(legacy).unwrap();
    shop.git.commit_edit(visits, "tally(", "count(");
    shop.git.commit_edit(seed, "Spian", "Spain");
    let resumed = shop.retry(&failed).await;
    assert_equals(&resumed, full);
    let built = "countries customer_value customers daily_visits revenue_by_country";
    assert_eq!(resumed.built(), built);
}

async fn after_a_failed_test_twice_and_a_commit_the_table_is_reported_at_last(backend: Backend) {
    let (full, shop) = (full_build(backend).await, Shop::open(backend).await);
    let control = "triggers: [{dataset: main.popular_pages}]\nimage: busybox:1\ncmd: ['true']";
    shop.stage.write("shop/control.task.yaml", control);
    assert_eq!(shop.stage.engine.schedules().sync().await.unwrap(), []);
    let (right, wrong) = ("group by day", "group by day, order_id");
    shop.git.commit_edit(DAILY_REVENUE, right, wrong);

    let first = shop.build().await;
    started(&shop, "shop/control").await;
    let second = shop.retry(&first).await;
    for failed in [&first, &second] {
        failed.ended.assert_states("failed: build=failed");
        assert_eq!(failed.in_state(Failed), "unique_daily_revenue_day");
        assert_eq!(failed.part("daily_revenue").state(), Succeeded);
    }
    let unaffected = "countries customer_history customers daily_visits popular_pages \
                      stg_customers stg_visits";
    assert_eq!(second.kept(), unaffected);
    let (datasets, table) = (shop.datasets().await, "main.daily_revenue".to_owned());
    assert!(datasets.contains(&"main.orders".to_owned()), "{datasets:?}");
    assert!(!datasets.contains(&table), "{datasets:?}");
    assert!(runs_of(&shop, "shop/export").await.is_empty());

    shop.git.commit_edit(DAILY_REVENUE, wrong, right);
    let third = shop.retry(&second).await;
    assert_equals(&third, full);
    assert_eq!(third.kept(), unaffected);
    assert!(shop.datasets().await.contains(&table));
    let export = started(&shop, "shop/export").await;
    export.assert_states("succeeded: export=succeeded");
    assert_eq!(runs_of(&shop, "shop/export").await.len(), 1);
}

async fn runs_of(shop: &Shop, target: &str) -> Vec<RunHandle> {
    let engine = &shop.stage.engine;
    let mut runs = Vec::new();
    for run in engine.runs(&RunQuery::new().target(target)).await.unwrap() {
        runs.push(engine.get_run(run.id()).await.unwrap());
    }
    runs
}

/// A run that a trigger starts, at its end.
async fn started(shop: &Shop, target: &str) -> Ended {
    Ended::of(eventually(async || runs_of(shop, target).await.pop()).await).await
}

async fn after_a_failed_test_and_mended_source_data(backend: Backend) {
    let (full, shop) = (full_build(backend).await, Shop::open(backend).await);
    shop.stage.edit(BUILD, "env:", "env:\n  FAILING_ROWS: 5");
    let payments = source_data("payments").replace("9900", "-9900");
    shop.land(&[("payments", &payments)]).await;
    let failed = shop.build().await;
    assert_eq!(failed.in_state(Failed), "no_order_is_negative");
    assert_eq!(failed.part("daily_revenue").state(), Blocked);
    let message = "Got 1 result, configured to fail if != 0\n\n\
                   Failing rows:\norder_id | amount\n5        | -99.00\n\n\
                   SQL:\nselect order_id, amount from \"shop\".\"main\".\"orders\" where amount < 0";
    assert_eq!(failed.part("no_order_is_negative").message(), Some(message));

    // The bad row is in a table that succeeded, and whose code stays the same.
    shop.land(&[]).await;
    let resumed = shop.retry(&failed).await;
    assert_equals(&resumed, full);
    let built = "customer_value daily_revenue orders payment_methods revenue_by_country \
                 stg_orders stg_payments";
    assert_eq!(resumed.built(), built);
}

async fn after_a_cancel(backend: Backend) {
    let (full, shop) = (full_build(backend).await, Shop::open(backend).await);
    let run = start_and_stall(&shop).await;
    run.cancel().await.unwrap();
    let cancelled = shop.inspect(run).await;
    cancelled.ended.assert_states("cancelled: build=cancelled");
    resume_after_the_stall(&shop, &cancelled, full).await;
}

async fn after_a_timeout(backend: Backend) {
    let (full, shop) = (full_build(backend).await, Shop::open(backend).await);
    // Long enough to reach the stall, on a machine of any speed, though it is busier than it was.
    let timeout = format!("timeout: {}s\nresume:", 15 + full.took.as_secs() * 2);
    shop.stage.edit(BUILD, "resume:", &timeout);
    let failed = shop.inspect(start_and_stall(&shop).await).await;
    let reason = failed.ended.step("build").attempts()[0].reason();
    assert_eq!(reason, Some(Reason::Timeout));
    shop.stage.edit(BUILD, &timeout, "resume:");
    resume_after_the_stall(&shop, &failed, full).await;
}

/// Returns once the live parts show that `daily_revenue` hangs, and that all else is done that can be.
async fn start_and_stall(shop: &Shop) -> RunHandle {
    let hook = r#"pre_hook="select sleep_ms(ms) from '/warehouse/stall.csv'", unique_key"#;
    shop.git.commit_edit(DAILY_REVENUE, "unique_key", hook);
    shop.land(&[("stall", "ms\n600000\n")]).await;
    let run = shop.stage.start("shop/build", &[]).await;
    eventually(async || {
        let parts = run.parts("build").await.unwrap();
        let in_state = |state| parts.iter().filter(move |part| part.state() == state);
        let is_stalled = in_state(Running).map(name_of).eq(["daily_revenue"]);
        // It holds up two tests and the exposure.
        let done = in_state(Succeeded).chain(in_state(Warned)).count();
        (is_stalled && done == NODES - 4).then_some(())
    })
    .await;
    run
}

async fn resume_after_the_stall(shop: &Shop, stopped: &Built, full: &FullBuild) {
    assert_eq!(stopped.in_state(Cancelled), "daily_revenue");
    let log = stopped.ended.log("build");
    assert!(log.contains("because of keyboard interrupt"), "{log}");
    shop.land(&[("stall", "ms\n0\n")]).await;
    let resumed = shop.retry(stopped).await;
    assert_equals(&resumed, full);
    let rest = "daily_revenue not_null_orders_amount revenue_adds_up revenue_dashboard \
                unique_daily_revenue_day";
    assert_eq!(resumed.names(|part| !part.kept()), rest);
}
