//! A chain of Docker steps whose images are slow to pull, with and without pulling ahead.

use std::process::Command;

use anyhow::Result;
use datatask_core::RunId;
use serde_json::json;

use crate::containers::require_docker;
use crate::measure::{self, Sample, interleave};
use crate::report::{Figure, Missing, Row};
use crate::workspace::Workspace;

const STEPS: usize = 5;
const SLOW_PORT: u16 = 25_099;

/// Passes one connection on to the registry at the port `$0`, and pauses a long answer for 2 s.
const DELAY: &str = r#"nc 127.0.0.1 "$0" | { dd bs=4096 count=8 2>/dev/null; sleep 2; cat; }"#;
const ADD_LAYER: &str = "head -c 300000 /dev/urandom >/layer";

fn docker<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    Ok(measure::run(Command::new("docker").args(words))?.1)
}

/// A slow way to the registry, as a container on the daemon's own network. Removed when dropped.
struct SlowRegistry(String);

impl SlowRegistry {
    fn start(image: &str, port: &str) -> Result<Self> {
        let slow_port = SLOW_PORT.to_string();
        let run = ["run", "--detach", "--network=host", image];
        let listen = ["nc", "-ll", "-p", &slow_port, "-e", "sh", "-c", DELAY, port];
        Ok(Self(docker(run.into_iter().chain(listen))?))
    }
}

impl Drop for SlowRegistry {
    fn drop(&mut self) {
        if let Err(error) = docker(["rm", "--force", self.0.trim()]) {
            eprintln!("cannot remove the container {}: {error}", self.0.trim());
        }
    }
}

pub fn ahead(image: &str) -> Result<Vec<Row>> {
    require_docker()?;
    let rest = image.strip_prefix("localhost:");
    let Some((port, _)) = rest.and_then(|rest| rest.split_once('/')) else {
        let why = "no registry: --image must be a BusyBox in one at localhost, which takes pushes";
        return Err(Missing(why.to_owned()).into());
    };
    let _registry = SlowRegistry::start(image, port)?;
    let (ahead, in_turn) = (Workspace::new()?, Workspace::new()?);
    let images = (0..STEPS).map(|_| publish(image, port));
    let images = images.collect::<Result<Vec<_>>>()?;
    add_chain(&ahead, &images, None)?;
    // A step that may be skipped has its image pulled only when its turn comes.
    add_chain(&in_turn, &images, Some(json!({"input": "a", "in": ["a"]})))?;

    let [ours, theirs] = interleave(3, [ahead, in_turn], |workspace| {
        let sample = workspace.run_pipeline("docker", STEPS)?;
        docker(["rmi"].into_iter().chain(images.iter().map(String::as_str)))?;
        Ok(sample)
    })?;
    let time = |sample: Sample| Figure::millis(sample.seconds);
    let row = Row::new("five steps of 3 s, with pulls of 2 s", time(ours));
    Ok(vec![
        row.beside("each pulled in turn", time(theirs)).within(0.75),
    ])
}

/// Pushes a new image, leaves no copy on the daemon, and gives its name in the slow registry.
fn publish(base: &str, port: &str) -> Result<String> {
    let name = format!("datatask-bench-{}:1", RunId::random());
    let pushed = format!("localhost:{port}/{name}");
    let container = docker(["create", base, "sh", "-c", ADD_LAYER])?;
    docker(["start", "--attach", container.trim()])?;
    docker(["commit", container.trim(), &pushed])?;
    docker(["rm", container.trim()])?;
    docker(["push", &pushed])?;
    docker(["rmi", &pushed])?;
    Ok(format!("localhost:{SLOW_PORT}/{name}"))
}

fn add_chain(
    workspace: &Workspace,
    images: &[String],
    when: Option<serde_json::Value>,
) -> Result<()> {
    let step = |(index, image): (usize, _)| {
        let after = Vec::from_iter(index.checked_sub(1).map(|index| format!("s{index}")));
        let manifest = json!({"name": "sleep", "image": image, "cmd": ["sleep", "3"]});
        let mut step = json!({"name": format!("s{index}"), "after": after, "manifest": manifest});
        if let Some(when) = &when {
            step["when"] = when.clone();
        }
        step
    };
    let steps = Vec::from_iter(images.iter().enumerate().map(step));
    let pipeline = json!({"name": "bench", "tasks": steps});
    workspace.add("bench/pipeline", "pipeline.json", &pipeline)
}
