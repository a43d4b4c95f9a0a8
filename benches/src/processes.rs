//! `/bin/true` through the CLI, with SQLite and logs on.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::measure::{self, Sample, interleave, require};
use crate::report::{Figure, Missing, Row};
use crate::workspace::{Shape, Workspace};

const STEPS: usize = 1000;
const PROGRAM: &str = "/bin/true";

fn workspace(shape: Shape, steps: usize) -> Result<Workspace> {
    let workspace = Workspace::new()?;
    workspace.add_pipeline(&json!({"name": "true", "cmd": [PROGRAM]}), shape, steps)?;
    Ok(workspace)
}

pub fn beside_make() -> Result<Vec<Row>> {
    if !require("GNU make", Command::new("make").arg("--version"))?.starts_with("GNU Make") {
        return Err(Missing("no GNU make: `make` is another".to_owned()).into());
    }
    let mut rows = Vec::new();
    for (name, shape) in [("chain", Shape::Chain), ("fan-out", Shape::FanOut)] {
        let workspace = workspace(shape, STEPS)?;
        std::fs::write(workspace.root().join("Makefile"), makefile(shape))?;
        let contenders: [&dyn Fn() -> Result<Sample>; 2] = [
            &|| {
                workspace.forget_runs()?;
                workspace.run_pipeline("process", STEPS)
            },
            &|| make(&workspace),
        ];
        let [ours, make] = interleave(5, contenders, |sample| sample())?;
        let time = |sample: Sample| Figure::millis(sample.seconds / STEPS as f64);
        let step = Row::new(format!("{name}, a step"), time(ours));
        let peak = Figure::memory(ours.peak_bytes);
        rows.push(step.beside("make", time(make)).within(1.7));
        rows.push(Row::new(format!("{name}, peak memory"), peak));
    }
    Ok(rows)
}

/// Phony targets and a recipe that needs no shell: make at its quickest.
fn makefile(shape: Shape) -> String {
    let targets: String = (0..STEPS).map(|step| format!(" s{step}")).collect();
    let rule = |step| {
        let parent = shape.parent(step).map(|parent| format!(" s{parent}"));
        format!("s{step}:{}\n\t{PROGRAM}\n", parent.unwrap_or_default())
    };
    let rules: String = (0..STEPS).map(rule).collect();
    format!(".PHONY: all{targets}\nall:{targets}\n{rules}")
}

fn make(workspace: &Workspace) -> Result<Sample> {
    let mut command = Command::new("make");
    command
        .current_dir(workspace.root())
        .env_remove("MAKEFLAGS");
    let (sample, echoed) = measure::run(command.arg("-j2"))?;
    let ran = echoed.lines().filter(|line| *line == PROGRAM).count();
    ensure!(ran == STEPS, "make ran {ran} of {STEPS} recipes");
    Ok(sample)
}

pub fn one_step() -> Result<Vec<Row>> {
    let (new, used) = (workspace(Shape::Chain, 1)?, workspace(Shape::Chain, 1)?);
    used.run_pipeline("process", 1)?;
    let [first, later] = interleave(21, [&new, &used], |workspace| {
        new.forget_runs()?;
        workspace.run_pipeline("process", 1)
    })?;
    Ok(vec![
        Row::new("creating its store", Figure::millis(first.seconds)).under(50.0),
        Row::new("with a store", Figure::millis(later.seconds)).under(50.0),
    ])
}
