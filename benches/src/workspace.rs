//! A scratch workspace, and the CLI in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::measure::{self, Sample};

/// One of the programs that were built with this one.
pub fn sibling(name: &str) -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name(name)))
}

#[derive(Clone, Copy)]
pub enum Shape {
    Chain,
    FanOut,
}

impl Shape {
    pub fn parent(self, step: usize) -> Option<usize> {
        let previous = step.checked_sub(1)?;
        Some(match self {
            Self::Chain => previous,
            Self::FanOut => 0,
        })
    }
}

pub struct Workspace(TempDir);

/// As much of a run's JSON as shows that it did its work.
#[derive(Deserialize)]
pub struct Status {
    pub id: String,
    #[serde(default)]
    steps: Vec<StepStatus>,
}

#[derive(Deserialize)]
struct StepStatus {
    state: String,
}

impl Status {
    pub fn expect_successes(&self, expected: usize) -> Result<()> {
        let succeeded = self.steps.iter().filter(|step| step.state == "succeeded");
        let count = succeeded.count();
        ensure!(count == expected, "{count} of {expected} steps succeeded");
        Ok(())
    }
}

impl Workspace {
    /// Beside the programs, since the temporary folder may be in memory, where a flush is free.
    pub fn new() -> Result<Self> {
        let parent = std::env::current_exe()?.with_file_name("");
        Ok(Self(TempDir::with_prefix_in("workspace-", parent)?))
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The CLI's SQLite file.
    pub fn database(&self) -> PathBuf {
        self.root().join(".datatask/runs.db")
    }

    pub fn forget_runs(&self) -> Result<()> {
        let state = self.root().join(".datatask");
        if state.exists() {
            fs::remove_dir_all(state)?;
        }
        Ok(())
    }

    pub fn add_task(&self, reference: &str, manifest: &Value) -> Result<()> {
        self.add(reference, "manifest.json", manifest)
    }

    /// Adds `bench/pipeline`, each of whose steps runs `manifest`.
    pub fn add_pipeline(&self, manifest: &Value, shape: Shape, steps: usize) -> Result<()> {
        self.add_task("bench/task", manifest)?;
        let name = |step| format!("s{step}");
        let step = |step| {
            let parents = Vec::from_iter(shape.parent(step).map(name));
            json!({"name": name(step), "namespacetask": "bench/task", "dependance": parents})
        };
        let pipeline = json!({"name": "bench", "tasks": Vec::from_iter((0..steps).map(step))});
        self.add("bench/pipeline", "pipeline.json", &pipeline)
    }

    pub fn add(&self, reference: &str, file: &str, definition: &Value) -> Result<()> {
        let folder = self.root().join(reference);
        fs::create_dir_all(&folder)?;
        Ok(fs::write(folder.join(file), definition.to_string())?)
    }

    /// The CLI at its defaults, whatever the caller's `DATATASK_*` variables say.
    pub fn cli(&self) -> Result<Command> {
        let mut command = sibling("datatask")?;
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"DATATASK_") {
                command.env_remove(name);
            }
        }
        command.current_dir(self.root());
        Ok(command)
    }

    /// Runs `bench/pipeline`, two steps at a time, and checks that all its `steps` succeeded.
    pub fn run_pipeline(&self, executor: &str, steps: usize) -> Result<Sample> {
        let mut command = self.cli()?;
        command.args(["run", "bench/pipeline", "--json", "--max-parallel", "2"]);
        let (sample, output) = measure::run(command.args(["--executor", executor]))?;
        serde_json::from_str::<Status>(&output)?.expect_successes(steps)?;
        Ok(sample)
    }
}
