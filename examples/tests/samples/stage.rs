//! An engine over a copy of the sample workspace, which a test may edit.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use datatask_core::{
    Directory, Engine, EngineBuilder, LogQuery, RunHandle, RunRequest, RunStatus, StepStatus,
};
use futures_util::TryStreamExt;
use tempfile::TempDir;

use crate::backend::{Backend, succeed};

pub const EXAMPLES: &str = env!("CARGO_MANIFEST_DIR");
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Stage {
    pub engine: Engine,
    workspace: TempDir,
}

impl Stage {
    pub async fn new(backend: Backend) -> Self {
        Self::over(copy_of("workspace"), backend.engine().await).await
    }

    /// Leaves out the cookbook, whose schedule would fire too.
    pub async fn with_triggers(backend: Backend) -> Self {
        let workspace = copy_of("workspace");
        fs::remove_dir_all(workspace.path().join("cookbook")).unwrap();
        let stage = Self::over(workspace, backend.engine().await.fire_schedules(true)).await;
        stage.engine.schedules().sync().await.unwrap();
        stage
    }

    async fn over(workspace: TempDir, engine: EngineBuilder) -> Self {
        let catalog = Directory::new(workspace.path());
        let engine = engine.catalog(catalog).start().await.unwrap();
        Self { engine, workspace }
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.workspace.path().join(file), text).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        replace_in(&self.workspace.path().join(file), from, to);
    }

    pub async fn start(&self, target: &str, params: &[(&str, &str)]) -> RunHandle {
        let request = RunRequest::new(target).params(params.iter().copied());
        self.engine.run(request).await.unwrap()
    }

    pub async fn run(&self, target: &str, params: &[(&str, &str)]) -> Ended {
        Ended::of(self.start(target, params).await).await
    }
}

pub async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            if let Some(found) = look().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(PATIENCE, found).await.unwrap()
}

pub fn copy_of(folder: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    let source = format!("{EXAMPLES}/{folder}/.");
    succeed(Command::new("cp").args(["-R", &source]).arg(copy.path()));
    copy
}

#[track_caller]
pub fn replace_in(file: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(from), "{file:?} has no {from:?}");
    fs::write(file, text.replace(from, to)).unwrap();
}

/// A run that has ended, with its logs.
#[derive(Debug)]
pub struct Ended {
    pub run: RunHandle,
    pub status: RunStatus,
    logs: Vec<(String, String)>,
}

impl Ended {
    pub async fn of(run: RunHandle) -> Self {
        let status = tokio::time::timeout(PATIENCE, run.wait()).await;
        let status = status.unwrap().unwrap();
        let logs = run.logs(LogQuery::new());
        let logs = logs.map_ok(|(attempt, line)| (attempt.step().into(), line.text().into()));
        let logs = logs.try_collect().await.unwrap();
        Self { run, status, logs }
    }

    pub async fn retry(&self) -> Self {
        Self::of(self.run.retry().await.unwrap()).await
    }

    /// `expected` reads `run's state: step=state step=state`.
    #[track_caller]
    pub fn assert_states(&self, expected: &str) {
        let steps = self.status.steps().iter();
        let steps: Vec<_> = steps
            .map(|s| format!("{}={}", s.name(), s.state()))
            .collect();
        let found = format!("{}: {}", self.status.state(), steps.join(" "));
        assert_eq!(found, expected, "{self:#?}");
    }

    pub fn step(&self, name: &str) -> &StepStatus {
        self.status.step(name).unwrap()
    }

    /// The steps that this run itself launched.
    pub fn launched(&self) -> Vec<&str> {
        let steps = self.status.steps().iter();
        let launched = steps.filter(|step| !step.attempts().is_empty());
        launched.map(StepStatus::name).collect()
    }

    pub fn log(&self, step: &str) -> String {
        let lines = self.logs.iter().filter(|(name, _)| name == step);
        lines
            .map(|(_, line)| &**line)
            .collect::<Vec<_>>()
            .join("\n")
    }
}
