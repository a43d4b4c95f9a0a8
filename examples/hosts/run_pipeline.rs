//! Runs the quick start as local processes, and prints its logs and how each step ended.
//!
//! `cargo run --example run_pipeline`, or with `-- bad` for the bad data.

use std::process::ExitCode;

use datatask_core::{Directory, Engine, Error, LogQuery, ProcessExecutor, RunRequest};
use futures_util::TryStreamExt;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workspace");

#[tokio::main]
async fn main() -> Result<ExitCode, Error> {
    let data = std::env::args().nth(1);
    Ok(match run(data.as_deref().unwrap_or("good")).await? {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    })
}

async fn run(data: &str) -> Result<bool, Error> {
    let engine = Engine::builder(ProcessExecutor::new())
        .catalog(Directory::new(WORKSPACE))
        .start()
        .await?;
    let request = RunRequest::new("quickstart/sessions").param("data", data);
    let run = engine.run(request).await?;

    let mut logs = run.logs(LogQuery::new().follow(true));
    while let Some((attempt, line)) = logs.try_next().await? {
        println!("{} | {}", attempt.step(), line.text());
    }
    // A failed run is a status, not an error.
    let status = run.wait().await?;
    for step in status.steps() {
        println!("{}: {}", step.name(), step.state());
    }
    Ok(status.is_success())
}

#[tokio::test]
async fn it_succeeds_on_good_data_alone() {
    assert!(run("good").await.unwrap());
    assert!(!run("bad").await.unwrap());
}
