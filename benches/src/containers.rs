//! Chains of containers and of pods through the CLI, beside loops over each backend's own CLI.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use datatask_core::RunId;
use serde_json::json;

use crate::measure::{self, Sample, interleave, require, require_variable};
use crate::report::{Figure, Missing, Row};
use crate::workspace::{Shape, Workspace};

const STEPS: usize = 20;

pub fn require_docker() -> Result<(), Missing> {
    require_variable("DOCKER_HOST", "Docker")?;
    require("Docker", Command::new("docker").arg("version")).map(drop)
}

pub fn require_cluster() -> Result<(), Missing> {
    require_variable("KUBECONFIG", "cluster")?;
    let may_create = ["auth", "can-i", "create", "jobs"];
    require("cluster", kubectl().args(may_create)).map(drop)
}

/// A workspace whose pipeline is a chain of `true`.
pub fn chain(image: &str, steps: usize) -> Result<Workspace> {
    let workspace = Workspace::new()?;
    let manifest = json!({
        "name": "true", "image-source": image, "image-pull-policy": "IfNotPresent", "cmd": ["true"],
    });
    workspace.add_pipeline(&manifest, Shape::Chain, steps)?;
    Ok(workspace)
}

pub fn on_docker(image: &str) -> Result<Vec<Row>> {
    require_docker()?;
    let run = || measure::run(Command::new("docker").args(["run", "--rm", image, "true"]));
    let peer = |steps| timed(|| (0..steps).try_for_each(|_| run().map(drop)));
    let row = compare("docker", image, "`docker run --rm`", 9, peer)?;
    Ok(vec![row.within(0.9)])
}

pub fn on_kubernetes(image: &str) -> Result<Vec<Row>> {
    require_cluster()?;
    let peer = |steps| await_jobs(image, steps);
    let row = compare("kubernetes", image, "Jobs awaited", 3, peer)?;
    let [one] = interleave(9, [chain(image, 1)?], |it| it.run_pipeline("kubernetes", 1))?;
    let one = Row::new("one pod, the whole command", Figure::millis(one.seconds));
    Ok(vec![row.within(0.36), one.under(1600.0)])
}

/// `peer` runs a chain of as many steps as it is told.
fn compare(
    executor: &str,
    image: &str,
    peer_name: &'static str,
    rounds: usize,
    peer: impl Fn(usize) -> Result<Sample>,
) -> Result<Row> {
    let workspace = chain(image, STEPS)?;
    // Pulls the image, if need be.
    peer(1)?;
    let contenders: [&dyn Fn() -> Result<Sample>; 2] =
        [&|| workspace.run_pipeline(executor, STEPS), &|| peer(STEPS)];
    let [ours, theirs] = interleave(rounds, contenders, |sample| sample())?;
    let time = |sample: Sample| Figure::millis(sample.seconds / STEPS as f64);
    Ok(Row::new("chain, a step", time(ours)).beside(peer_name, time(theirs)))
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Sample> {
    let began = Instant::now();
    work()?;
    Ok(Sample {
        seconds: began.elapsed().as_secs_f64(),
        ..Sample::default()
    })
}

fn kubectl() -> Command {
    Command::new("kubectl")
}

/// Creates each Job and waits for `Complete`. Deleting them is left out of the time.
fn await_jobs(image: &str, steps: usize) -> Result<Sample> {
    let (folder, chain) = (tempfile::tempdir()?, RunId::random().to_string());
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"generateName": "bench-", "labels": {"datatask-bench": chain}},
        "spec": {"backoffLimit": 0, "template": {"spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "containers": [{
                "name": "main", "image": image, "imagePullPolicy": "IfNotPresent", "command": ["true"],
            }],
        }}},
    });
    let file = folder.path().join("job.json");
    std::fs::write(&file, job.to_string())?;
    let run_job = |_| {
        let create = ["create", "--validate=false", "--output=name", "--filename"];
        let (_, name) = measure::run(kubectl().args(create).arg(&file))?;
        let wait = ["wait", "--for=condition=Complete", "--timeout=120s"];
        let (_, said) = measure::run(kubectl().args(wait).arg(name.trim()))?;
        ensure!(said.contains("condition met"), "kubectl wait said {said:?}");
        Ok(())
    };
    let sample = timed(|| (0..steps).try_for_each(run_job));
    let selector = format!("--selector=datatask-bench={chain}");
    measure::run(kubectl().args(["delete", "jobs", "--cascade=foreground", &selector]))?;
    sample
}
