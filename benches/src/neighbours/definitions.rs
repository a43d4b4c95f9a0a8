//! The pipelines that are hard on an engine. Each is written as [`TARGET`], and its steps output 200 bytes.

use anyhow::Result;
use serde_json::{Value, json};

use crate::workspace::Workspace;

pub const TARGET: &str = "bench/heavy";
pub const INSTANCES: usize = 10_000;
pub const LAYER: usize = 1000;
const CHAIN: usize = 30_000;

/// Each instance of `read` names the outputs of all those of `write`.
pub fn gather(workspace: &Workspace) -> Result<()> {
    let mut steps = vec![step("write", []), step("read", ["write".to_owned()])];
    for step in &mut steps {
        step["for-each"] = (0..INSTANCES).collect();
    }
    steps[1]["env"] = naming("write");
    write(workspace, steps)
}

/// Step i follows step i - 1, and names the output of step i / 2.
pub fn far_chain(workspace: &Workspace) -> Result<()> {
    let mut steps = vec![step("s0", [])];
    for index in 1..CHAIN {
        let mut next = step(&format!("s{index}"), [format!("s{}", index - 1)]);
        next["env"] = naming(&format!("s{}", index / 2));
        steps.push(next);
    }
    write(workspace, steps)
}

/// Each step of the second layer follows four of the first, at random.
pub fn two_layers(workspace: &Workspace) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut steps = Vec::new();
    for index in 0..LAYER {
        steps.push(step(&format!("a{index}"), []));
    }
    for index in 0..LAYER {
        let parents = random.choose_multiple(0..LAYER, 4);
        let parents = parents.iter().map(|parent| format!("a{parent}"));
        steps.push(step(&format!("b{index}"), parents));
    }
    write(workspace, steps)
}

fn step(name: &str, parents: impl IntoIterator<Item = String>) -> Value {
    json!({"name": name, "namespacetask": "bench/task", "dependance": Vec::from_iter(parents)})
}

fn naming(step: &str) -> Value {
    json!([{"name": "INPUT", "value": format!("${{{{ steps.{step}.outputs.path }}}}")}])
}

fn write(workspace: &Workspace, steps: Vec<Value>) -> Result<()> {
    let task = json!({"name": "task", "env": [{"name": "DO", "value": "output"}]});
    workspace.add_task("bench/task", &task)?;
    let pipeline = json!({"name": "heavy", "tasks": steps});
    workspace.add(TARGET, "pipeline.json", &pipeline)
}
