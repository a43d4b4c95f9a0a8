//! How long the dashboard's pages take to open in Chromium, through `serve`, on a long history.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, ensure};
use chrono::{TimeDelta, Utc};
use datatask_core::{
    Attempt, Context, Directory, Engine, Outcome, RunId, RunRequest, RunStatus, Shutdown, from_fn,
};
use datatask_sql::SqliteStore;
use serde_json::json;
use tokio::task::JoinSet;

use crate::browser::Browser;
use crate::host;
use crate::measure::{self, median};
use crate::report::{Figure, Row};
use crate::serve::{Server, crontab};
use crate::workspace::Workspace;

const PIPELINES: usize = 100;
const DAYS: i64 = 1000;
const PARTS: usize = 5000;
const ROUNDS: usize = 7;

/// Each page's name and path, and an element that it has only once it shows its data.
const PAGES: [(&str, &str, &str); 7] = [
    ("the first page", "/", "[aria-label=Failing] li"),
    ("the catalog", "/catalog", ".last-run"),
    (
        "a pipeline's grid",
        "/catalog/team-0/daily-0?tab=history",
        ".cell",
    ),
    ("schedules", "/schedules", "tbody tr"),
    ("datasets", "/datasets", "tbody tr"),
    ("a dataset and its lineage", "/datasets/table-0", ".node"),
    ("pools", "/pools", ".usage"),
];

pub fn on_long_history() -> Result<Vec<Row>> {
    Browser::require()?;
    let workspace = Workspace::new()?;
    let task = json!({"name": "true", "cmd": ["true"], "params": {"exit": "0"}});
    workspace.add_task("lib/true", &task)?;
    for index in 0..PIPELINES {
        let (table, source) = (format!("table-{index}"), format!("table-{}", index / 3));
        let sources = Vec::from_iter((index > 0).then_some(source));
        let steps = json!([
            {"name": "extract", "task": "lib/true"},
            {"name": "check", "task": "lib/true", "after": ["extract"], "params": {"exit": "${{ params.result }}"}},
            {"name": "load", "task": "lib/true", "after": ["check"], "consumes": sources, "produces": [table]},
        ]);
        let pipeline = json!({"name": "daily", "schedule": crontab(index), "params": {"result": "0"}, "tasks": steps});
        workspace.add(&reference(index), "pipeline.json", &pipeline)?;
    }
    let mut store = host::command("store-history")?;
    let (_, id) = measure::run(store.arg(workspace.root()).arg(workspace.database()))?;
    let server = Server::start(&workspace)?;
    time_pages(server.address, id.trim())
}

fn reference(index: usize) -> String {
    format!("team-{}/daily-{index}", index / 10)
}

#[tokio::main]
async fn time_pages(address: SocketAddr, run_with_parts: &str) -> Result<Vec<Row>> {
    let browser = Browser::start().await?;
    let time = async |path: &str, css| -> Result<Figure> {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(
                browser
                    .time_page(&format!("http://{address}{path}"), css)
                    .await?,
            );
        }
        Ok(Figure::millis(median(times)))
    };
    let mut rows = Vec::new();
    for (name, path, css) in PAGES {
        let work = format!("{name}, with 100,000 runs stored");
        rows.push(Row::new(work, time(path, css).await?).under(300.0));
    }
    let parts = time(&format!("/runs/{run_with_parts}?tab=parts"), ".parts .node").await?;
    rows.push(Row::new("5,000 parts, listed and drawn", parts).under(1000.0));
    browser.close().await?;
    Ok(rows)
}

/// A run of each pipeline for each day, of which one in 50 fails. It gives the id of one more, with parts.
pub async fn store_history(workspace: &Path, file: &Path) -> Result<RunId> {
    let builder = Engine::builder(from_fn(work)).catalog(Directory::new(workspace));
    let builder = builder.store(SqliteStore::open(file).await?);
    let engine = builder.max_parallel(PIPELINES).start().await?;
    engine.pools().set("warehouse", 4).await?;
    let now = Utc::now();
    for days_ago in (0..DAYS).rev() {
        let mut runs = JoinSet::new();
        for index in 0..PIPELINES {
            let fails = (index as i64 + days_ago) % 50 == 1;
            let request = RunRequest::new(reference(index))
                .scheduled_time(now - TimeDelta::days(days_ago))
                .param("result", u8::from(fails).to_string());
            let engine = engine.clone();
            runs.spawn(async move { engine.run(request).await?.wait().await });
        }
        let ended: Vec<RunStatus> = runs
            .join_all()
            .await
            .into_iter()
            .collect::<Result<_, _>>()?;
        let successes = ended.iter().filter(|run| run.is_success()).count();
        ensure!(
            successes == PIPELINES * 49 / 50,
            "{successes} of a day's runs succeeded"
        );
    }
    let run = engine.run("lib/true").await?;
    run.wait().await?;
    let parts = run.parts("true").await?.len();
    ensure!(parts == PARTS, "the run has {parts} parts");
    engine.shutdown(Shutdown::Cancel).await;
    Ok(run.id().clone())
}

async fn work(attempt: Attempt, context: Context) -> Outcome {
    if attempt.id().step() == "true" {
        let id = |index: usize| format!("model.shop.m{index}");
        for index in 0..PARTS {
            let after = Vec::from_iter(
                [50, 51]
                    .into_iter()
                    .filter_map(|back| index.checked_sub(back))
                    .map(id),
            );
            let part = json!({"part": id(index), "kind": "model", "state": "succeeded", "after": after, "metrics": {"rows": index}});
            context.report(part).await;
        }
    }
    Outcome::exited(i32::from(attempt.param("exit") == Some("1")))
}
