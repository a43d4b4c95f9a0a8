//! Stands in for an executor that an engine lacks, so that it can still end the executor's runs.

use std::collections::HashSet;
use std::sync::Mutex;

use async_trait::async_trait;

use crate::executor::Scope;
use crate::sync::lock;
use crate::{Attempt, AttemptId, Context, Executor, ExecutorError, Outcome, Reason};

pub(super) struct MissingExecutor {
    description: String,
    /// Attempts that it refused to start, which therefore left nothing.
    refused: Mutex<HashSet<AttemptId>>,
}

impl MissingExecutor {
    pub fn new(name: &str, scope: Option<&Scope>) -> Self {
        let scope = scope.map(|scope| format!(" ({scope})")).unwrap_or_default();
        Self {
            description: format!("the executor `{name}`{scope}"),
            refused: Mutex::default(),
        }
    }
}

#[async_trait]
impl Executor for MissingExecutor {
    async fn run(&self, attempt: Attempt, _: Context) -> Result<Outcome, ExecutorError> {
        lock(&self.refused).insert(attempt.id().clone());
        let message = format!("the engine that ended its run lacks {}", self.description);
        Ok(Outcome::failed(Reason::CannotStart, message))
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        if lock(&self.refused).remove(attempt) {
            return Ok(());
        }
        Err(ExecutorError::permanent(format!(
            "its workload {} may remain, and may still be running, on {}; remove it by hand",
            attempt.workload_name(),
            self.description
        )))
    }
}
