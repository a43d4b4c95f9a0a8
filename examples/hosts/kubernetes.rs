//! Runs the quick start as pods, with defaults and restrictions that the host sets.
//!
//! `cargo run --example kubernetes`, or with `-- NAMESPACE`. It uses the kubeconfig's current
//! context, whose user needs the Role in `datatask-k8s/rbac/executor.yaml`.

use std::error::Error;
use std::process::ExitCode;

use datatask_core::{Directory, Engine, LogQuery, Manifest};
use datatask_k8s::{KubernetesExecutor, Restrictions};
use futures_util::TryStreamExt;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workspace");

#[tokio::main]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    Ok(match run(std::env::args().nth(1)).await? {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    })
}

async fn run(namespace: Option<String>) -> Result<bool, Box<dyn Error>> {
    // For manifests that do not say.
    let defaults = Manifest::builder("defaults")
        .cpu_request("50m")
        .memory_limit("256Mi")
        .label("team", "data")
        .build()?;
    // Manifests may use one secret and choose their nodes.
    let restrictions = Restrictions::new()
        .secrets(["warehouse"])
        .pod_patch_keys(["nodeSelector", "tolerations"]);
    let mut executor = KubernetesExecutor::builder()
        .defaults(defaults)
        .restrictions(restrictions);
    if let Some(namespace) = namespace {
        executor = executor.namespace(namespace);
    }

    let engine = Engine::builder(executor.connect().await?)
        .catalog(Directory::new(WORKSPACE))
        .start()
        .await?;
    let run = engine.run("quickstart/sessions").await?;
    let mut logs = run.logs(LogQuery::new().follow(true));
    while let Some((attempt, line)) = logs.try_next().await? {
        println!("{} | {}", attempt.step(), line.text());
    }
    let status = run.wait().await?;
    for step in status.steps() {
        let why = step.attempts().last().and_then(|last| last.message());
        println!("{}: {} {}", step.name(), step.state(), why.unwrap_or(""));
    }
    Ok(status.is_success())
}

#[tokio::test]
#[ignore = "needs the testbed's cluster, and .ci/dbt-image"]
async fn the_quick_start_runs_as_pods() {
    assert!(run(None).await.unwrap());
}
