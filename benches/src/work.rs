//! An engine on SQLite whose steps are functions, and a large run for it.

use std::path::Path;

use anyhow::{Result, ensure};
use datatask_core::{
    Attempt, Context, Engine, EngineBuilder, Manifest, Outcome, Pipeline, RunId, Step, from_fn,
};
use datatask_sql::SqliteStore;

pub const LARGE_RUN_STEPS: usize = 100_000;

/// The one step of the large run that has a log.
pub const LOUD_STEP: &str = "s50000";
pub const LOG_LINES: usize = 10_000;

pub async fn engine(file: &Path) -> Result<EngineBuilder> {
    let store = SqliteStore::open(file).await?;
    Ok(Engine::builder(from_fn(act)).store(store))
}

/// Does what `$DO` says, and otherwise nothing.
async fn act(attempt: Attempt, context: Context) -> Outcome {
    let success = Outcome::exited(0);
    match attempt.var("DO") {
        Some("hang") => std::future::pending().await,
        Some("output") => success.with_output("path", "0".repeat(200)),
        Some("log") => {
            for line in 0..LOG_LINES {
                context.log(format!("{line:063}")).await;
            }
            success
        }
        _ => success,
    }
}

/// Runs a fan-out of [`LARGE_RUN_STEPS`] to its end.
pub async fn large_run(engine: &Engine) -> Result<RunId> {
    let task = Manifest::builder("nothing").build()?;
    let step = |index: usize| {
        let name = format!("s{index}");
        let step = Step::new(&name, &task).after((index > 0).then_some("s0"));
        if name == LOUD_STEP {
            step.env("DO", "log")
        } else {
            step
        }
    };
    let pipeline = Pipeline::builder("large").steps((0..LARGE_RUN_STEPS).map(step));
    let status = engine.run(pipeline.build()?).await?.wait().await?;
    ensure!(status.is_success(), "the large run is {}", status.state());
    Ok(status.id().clone())
}
