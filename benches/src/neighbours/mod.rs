//! How long a one-step run takes while its engine is busy with something heavy.

mod definitions;
mod load;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use datatask_core::{Engine, Manifest, Shutdown};
use tokio::time::{Instant, sleep_until};

use crate::host;
use crate::measure::{self, median, percentile};
use crate::report::{Figure, Row};
use crate::workspace::Workspace;
pub use load::Load;

/// Between the end of one run and the start of the next.
const PAUSE: Duration = Duration::from_millis(10);

pub fn beside_each_load() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for load in Load::value_variants() {
        let value = load.to_possible_value().context("a load has no name")?;
        let (name, description) = (value.get_name(), value.get_help());
        let description = description.context("a load has no description")?;
        let result = measure::run(host::command("run-beside")?.arg(name));
        let (_, output) = result.with_context(|| format!("beside {description}"))?;
        let times: Vec<f64> = serde_json::from_str(&output)?;
        let work = format!("{description}, the worst of {} runs", times.len());
        let worst = Figure::millis(percentile(times.iter().copied(), 100));
        let row = Row::new(work, worst).beside("their median", Figure::millis(median(times)));
        rows.push(row.under(250.0));
    }
    Ok(rows)
}

/// The seconds that each one-step run took, for as long as the load lasted.
pub async fn time_runs_beside(load: Load) -> Result<Vec<f64>> {
    let workspace = Workspace::new()?;
    let (engine, work) = load.prepare(&workspace).await?;
    let task = Manifest::builder("neighbour").build()?;
    let work = tokio::spawn(work);
    let mut times = Vec::new();
    while !work.is_finished() {
        times.push(time_run(&engine, task.clone()).await?);
    }
    work.await??;
    if load == Load::Queued {
        crate::queued::expect_queues(&engine).await?;
    }
    engine.shutdown(Shutdown::Detach).await;
    Ok(times)
}

/// The clock runs from when the run was due, so that a stall during the pause counts too.
async fn time_run(engine: &Engine, task: Manifest) -> Result<f64> {
    let due = Instant::now() + PAUSE;
    sleep_until(due).await;
    let status = engine.run(task).await?.wait().await?;
    ensure!(status.is_success(), "a one-step run is {}", status.state());
    Ok(due.elapsed().as_secs_f64())
}
