//! A made-up data platform on a bad morning: a failed test, stale rates, a late job and an approval.

use std::time::Duration;

use chrono::{Datelike, TimeDelta, Utc};
use datatask_core::alert::Filter;
use datatask_core::catalog::MemoryCatalog;
use datatask_core::{
    Attempt, BackfillRequest, Context, Definition, Engine, Error, Invalid, Outcome, RunRequest,
};
use serde_json::json;
use tokio::time::sleep;

const DEFINITIONS: [(&str, &str); 6] = [
    ("tools/copy", "{name: copy, description: Pretends to copy a table., executor: platform}"),
    (
        "sales/ingest",
        "
        name: ingest
        description: Copies the day's orders and customers from the shop.
        schedule: 0 2 * * *
        overlap: allow
        labels: {team: sales}
        tasks:
          - {name: extract, task: tools/copy}
          - {name: check, task: tools/copy, after: [extract]}
          - {name: load-customers, task: tools/copy, after: [check], consumes: [shop.customers], produces: [raw.customers]}
          - name: load-orders
            task: tools/copy
            after: [load-customers]
            consumes: [shop.orders]
            produces: [{name: raw.orders, max-age: 26h}]
        ",
    ),
    (
        "sales/dbt",
        "
        name: dbt
        description: Builds and tests the shop's models.
        executor: platform
        triggers: [{dataset: raw.orders}]
        produces: [main.*]
        ",
    ),
    (
        "finance/rates",
        "{name: rates, description: Fetches exchange rates., executor: platform, produces: [{name: raw.rates, max-age: 1d}]}",
    ),
    (
        "finance/export",
        "
        name: export
        description: Sends the day's revenue to the ledger.
        labels: {team: finance}
        tasks:
          - {name: sign-off, approval: {message: 'Export ${{ run.scheduled-date }}?', groups: [finance]}}
          - {name: send, task: tools/copy, after: [sign-off]}
        ",
    ),
    (
        "crm/contacts",
        "
        name: contacts
        description: Takes longer than its deadline allows.
        schedule: '* * * * *'
        overlap: skip
        deadline: 5s
        tasks: [{name: sync, task: tools/copy, pool: warehouse, for-each: [eu, us, asia]}]
        ",
    ),
];

/// Each model with what it is made from.
const MODELS: [(&str, &[&str]); 6] = [
    ("stg_customers", &["raw.customers"]),
    ("stg_orders", &["raw.orders"]),
    ("stg_rates", &["raw.rates"]),
    ("customers", &["main.stg_customers", "main.stg_orders"]),
    ("orders", &["main.stg_orders", "main.stg_rates"]),
    ("revenue", &["main.orders"]),
];

const FAILURE: &str = "Got 2 results, configured to fail if != 0\n\n\
    order_id | n\n    4711 | 2\n    4790 | 2\n\n\
    SQL:\nselect order_id, count(*) as n\nfrom main.orders\ngroup by order_id\nhaving count(*) > 1";

pub fn define(catalog: &MemoryCatalog) -> Result<(), Invalid> {
    for (reference, yaml) in DEFINITIONS {
        catalog.insert(reference, Definition::from_yaml(yaml)?)?;
    }
    Ok(())
}

/// Gives it a month of history, and starts its day.
pub async fn begin(engine: &Engine) -> Result<(), Error> {
    engine.pools().set("warehouse", 2).await?;
    engine.schedules().sync().await?;
    let print = |alert: datatask_core::alert::Alert| async move {
        println!("{}", alert.title());
        Ok(())
    };
    engine
        .alerts()
        .subscribe("console", Filter::new(), print)
        .await?;
    let days_ago = |days| Utc::now() - TimeDelta::days(days);
    engine
        .run(RunRequest::new("finance/rates").scheduled_time(days_ago(3)))
        .await?;
    engine.run("finance/export").await?;
    let month = BackfillRequest::new("sales/ingest", days_ago(30)..days_ago(1));
    engine.backfills().start(month.max_runs(10)).await?;
    engine.run("sales/ingest").await?;
    Ok(())
}

pub async fn pretend(attempt: Attempt, context: Context) -> Outcome {
    let (step, time) = (attempt.id().step(), attempt.scheduled_time());
    if step == "dbt" {
        return build_models(&context).await;
    }
    context.log(format!("Running {step} for {time}")).await;
    let millis = 60 * step.len() as u64 + u64::from(time.day() * 7 % 11) * 45;
    let is_slow = step.starts_with("sync");
    sleep(Duration::from_millis(if is_slow {
        600_000
    } else {
        millis
    }))
    .await;
    let days_ago = (Utc::now() - time.to_utc()).num_days();
    Outcome::exited(i32::from(step == "check" && days_ago % 12 == 8))
}

async fn build_models(context: &Context) -> Outcome {
    for (index, (name, from)) in MODELS.into_iter().enumerate() {
        let (model, test) = (
            format!("model.shop.{name}"),
            format!("test.shop.unique_{name}"),
        );
        let models = from.iter().filter_map(|it| it.strip_prefix("main."));
        let after = Vec::from_iter(models.map(|name| format!("model.shop.{name}")));
        let first = if name == "revenue" {
            "blocked"
        } else {
            "running"
        };
        context
            .report(json!({"part": model, "kind": "model", "state": first, "after": after}))
            .await;
        if first == "blocked" {
            continue;
        }
        sleep(Duration::from_millis(300)).await;
        let metrics = json!({"rows": 1200 + 371 * index});
        context
            .report(json!({"part": model, "state": "succeeded", "metrics": metrics}))
            .await;
        let failure = (name == "orders").then_some(FAILURE);
        let state = if failure.is_some() {
            "failed"
        } else {
            "succeeded"
        };
        context.report(json!({"part": test, "kind": "test", "state": state, "after": [model], "message": failure})).await;
        context.log(format!("{test} {state}")).await;
        if failure.is_none() {
            context
                .report(
                    json!({"dataset": format!("main.{name}"), "from": from, "metrics": metrics}),
                )
                .await;
        }
    }
    context
        .report(json!({"exposure": "Retention board", "from": ["main.customers"]}))
        .await;
    Outcome::exited(1)
}
