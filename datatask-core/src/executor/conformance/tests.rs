//! The suite fails an executor that breaks the contract.

use async_trait::async_trait;

use super::*;
use crate::AttemptId;
use crate::executor::{Attempt, Context, ExecutorError, Outcome, ProcessExecutor, from_fn};

async fn failure(suite: &Suite, name: &str) -> Option<String> {
    let check = suite.applicable().into_iter().find(|c| c.name == name);
    suite.failure_of(check.unwrap()).await
}

#[tokio::test]
async fn an_executor_that_runs_nothing_passes_only_checks_that_ask_for_nothing() {
    let suite = Suite::new(from_fn(|_, _| async { Outcome::exited(0) }));
    let mut passed = Vec::new();
    for name in suite.checks() {
        if failure(&suite, name).await.is_none() {
            passed.push(name);
        }
    }
    let expected = [
        "a_success_is_reported_with_its_start",
        "a_stop_before_the_launch_starts_nothing",
        "release_can_be_repeated",
    ];
    assert_eq!(passed, expected);
}

/// Attaches by running the job again.
struct Relauncher(ProcessExecutor);

#[async_trait]
impl Executor for Relauncher {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.0.run(attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.release(attempt.id()).await?;
        self.run(attempt, context).await
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        self.0.release(attempt).await
    }
}

#[tokio::test]
#[should_panic(expected = "attaching_loses_and_repeats_no_line: line 0 is")]
async fn an_executor_that_launches_twice_is_caught() {
    let suite = Suite::new(Relauncher(ProcessExecutor::new()));
    suite.run("attaching_loses_and_repeats_no_line").await;
}
