//! The [`Executor`] trait, and what its implementations are given and give back.

#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod context;
mod error;
mod function;
#[cfg(unix)]
mod process;
mod secrets;
mod supervisor;

use std::sync::Arc;

use async_trait::async_trait;

pub use crate::attempt::{Attempt, AttemptBuilder, Outcome, Outputs, Scope, Stop};
pub use crate::definition::feature::Feature;
pub use crate::logs::{LineBuffer, LogBatch};
pub use context::Context;
pub use error::{ExecutorError, Unsupported};
pub use function::{FnExecutor, IntoOutcome, from_fn};
#[cfg(unix)]
pub use process::ProcessExecutor;
pub use secrets::{Secret, SecretFolder, Secrets};
pub use supervisor::{Checkpoint, Supervisor, Update};

use crate::definition::Manifest;
use crate::{AttemptId, Reason};

/// Runs attempts somewhere: in containers, in pods, as processes or as functions.
///
/// # Contract
///
/// - The job's failure is an [`Outcome`]. An [`ExecutorError`] is a failure to find out.
/// - Launch in two phases: create the workload inert under [`AttemptId::workload_name`], store its
///   handle with [`Context::checkpoint`], then start it by that handle.
/// - Call [`Context::started`] once the program runs, and [`Context::waiting`] to say why it does
///   not yet.
/// - The engine owns every deadline and retry. Watch [`Context::stop_requested`], during the launch
///   too, and return [`Outcome::stopped`] if that is what ended the workload. One that had already
///   ended keeps its true outcome, so look at it before honouring a stop.
/// - Write all logs before returning.
/// - Dropping the future detaches: the workload keeps running if it can be attached to again, and
///   otherwise ends. An engine that is cut off from its store relies on this.
///
/// The `conformance` feature exports a suite that checks all of this.
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Starts the attempt and follows it to its end. Called at most once per attempt.
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError>;

    /// Follows an attempt again, after a restart or a transient error.
    ///
    /// With no [`Context::handle`], a two-phase launch never started it, so launching is safe. A
    /// handle with no workload means [`Reason::Interrupted`], never a second launch. Logs resume
    /// from [`Context::log_cursor`]. By default the attempt is interrupted.
    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let _ = (attempt, context);
        Ok(Outcome::failed(
            Reason::Interrupted,
            "the engine lost track of the attempt, and its executor cannot attach to it again",
        ))
    }

    /// Removes whatever the attempt left, running or not, and returns once it is gone.
    ///
    /// Called after the outcome is stored, and again until it succeeds or fails permanently, maybe
    /// by another engine. An attempt that left nothing is a success.
    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError>;

    /// What a manifest's `executor` key calls it, unless the host gives it another name.
    fn name(&self) -> &str {
        "default"
    }

    /// Where its workloads live. Only an engine with the same scope takes over a run.
    fn scope(&self) -> Scope {
        Scope::new("anywhere")
    }

    /// Refuses, when a run is submitted, a manifest that it cannot honour. The manifest's `${{ }}`
    /// values are not yet expanded.
    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        let _ = manifest;
        Ok(())
    }

    /// Whether it honours `feature`, or says in [`warnings`](Self::warnings) that it does not apply.
    /// A run whose manifest uses a feature that its executor does not support is refused, so that
    /// an executor that predates a key never ignores it silently.
    fn supports(&self, feature: Feature) -> bool {
        let _ = feature;
        false
    }

    /// What it will ignore in a manifest that it accepts. A run reports each distinct text once.
    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        let _ = manifest;
        Vec::new()
    }

    /// Checks that its backend answers, with one cheap request that changes nothing. The engine
    /// sets the deadline, and shows an error in its health.
    async fn probe(&self) -> Result<(), ExecutorError> {
        Ok(())
    }
}

#[async_trait]
impl<E: Executor + ?Sized> Executor for Arc<E> {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        E::run(self, attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        E::attach(self, attempt, context).await
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        E::release(self, attempt).await
    }

    fn name(&self) -> &str {
        E::name(self)
    }

    fn scope(&self) -> Scope {
        E::scope(self)
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        E::check(self, manifest)
    }

    fn supports(&self, feature: Feature) -> bool {
        E::supports(self, feature)
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        E::warnings(self, manifest)
    }

    async fn probe(&self) -> Result<(), ExecutorError> {
        E::probe(self).await
    }
}
