//! Finds what would refuse a run, with no engine, store or backend.

use std::fmt;
use std::sync::Arc;

use super::admission::{Admission, Params};
use super::submission::Submission;
use super::{RetryRequest, RunHandle, RunRequest};
use crate::offload::offload;
use crate::{Error, Plan, StepPreview, Target};

/// Makes the checks that an engine would, and starts nothing. Made by
/// [`EngineBuilder::dry_run`](crate::EngineBuilder::dry_run).
///
/// ```
/// use datatask_core::{EngineBuilder, Manifest};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let dry_run = EngineBuilder::new().assume_executor("docker").pool("warehouse", 1).dry_run()?;
/// assert!(dry_run.run(Manifest::builder("load").pool("warehouse").build()?).await.is_ok());
/// assert!(dry_run.run(Manifest::builder("load").pool("lake").build()?).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct DryRun(pub(super) Arc<Admission>);

impl DryRun {
    /// Checks what [`Engine::run`](crate::Engine::run) checks, and returns the plan that it would run.
    pub async fn run(&self, request: impl Into<RunRequest>) -> Result<Plan, Error> {
        let submission = self.0.plan_run(request.into()).await?;
        Ok(self.check(submission).await?.plan)
    }

    /// Likewise for [`RunHandle::retry_with`]. The run is read through its own handle.
    pub async fn retry(&self, run: &RunHandle, request: RetryRequest) -> Result<Plan, Error> {
        let submission = self.0.plan_retry(run.read_back().await?, request).await?;
        Ok(self.check(submission).await?.plan)
    }

    /// Like [`run`](Self::run), and gives each step's image, command and variables.
    pub async fn preview(&self, request: impl Into<RunRequest>) -> Result<Vec<StepPreview>, Error> {
        let submission = self.0.plan_run(request.into()).await?;
        let Submission { plan, header, .. } = self.check(submission).await?;
        Ok(offload(plan.len(), move || StepPreview::of_steps(plan, &header)).await)
    }

    /// Checks a definition against the host's executors, pools and vars, for any params. One with a
    /// schedule is checked as its ticks will be.
    pub async fn validate(&self, target: impl Into<Target>) -> Result<Plan, Error> {
        let submission = self.0.plan_run(RunRequest::new(target)).await?;
        let params = match submission.plan.definition().schedule() {
            Some(_) => Params::Given,
            None => Params::Unknown,
        };
        Ok(self.0.validate_with(submission, params).await?.plan)
    }

    async fn check(&self, submission: Submission) -> Result<Submission, Error> {
        let submission = self.0.validate(submission).await?;
        self.0.require_executor()?;
        Ok(submission)
    }
}

impl fmt::Debug for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DryRun").finish_non_exhaustive()
    }
}
