//! The [`Executor`] trait, and what its implementations are given and give back.

#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod context;
mod error;
mod failure;
mod function;
mod functions;
mod layer;
#[cfg(unix)]
mod process;
mod secrets;
mod sieve;
#[cfg(feature = "tracing-layer")]
mod step_log;
mod supervisor;

use std::sync::Arc;

use async_trait::async_trait;

pub use crate::attempt::{Attempt, AttemptBuilder, Outcome, Outputs, Scope, Stop};
pub use crate::definition::feature::Feature;
pub use crate::logs::{LineBuffer, LogBatch};
pub use context::Context;
pub(crate) use context::WallClock;
pub use error::{ExecutorError, Unsupported};
pub use failure::Failure;
pub use function::{FnExecutor, IntoOutcome, from_fn};
pub use functions::{Env, Function, Functions, Input, State};
pub use layer::{Around, Next};
#[cfg(unix)]
pub use process::ProcessExecutor;
pub use secrets::{Secret, SecretFolder, Secrets};
pub(crate) use sieve::{Reports, Sieve};
#[cfg(feature = "tracing-layer")]
pub use step_log::StepLogLayer;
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
/// - Write all logs before returning, as whole lines. The context takes the job's
///   [reports](crate::report) out of them.
/// - Dropping the future detaches: the workload keeps running if it can be attached to again, and
///   otherwise ends. An engine that is cut off from its store relies on this.
///
/// The `conformance` feature exports a suite that checks all of this.
///
/// # Example
///
/// One whose work ends with its future, so that there is nothing to attach to or to release:
///
/// ```
/// use std::time::Duration;
///
/// use datatask_core::{Attempt, AttemptId, Context, Executor, ExecutorError, Outcome, async_trait};
///
/// struct Pause(Duration);
///
/// #[async_trait]
/// impl Executor for Pause {
///     async fn run(&self, _: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
///         context.started();
///         Ok(tokio::select! {
///             () = tokio::time::sleep(self.0) => Outcome::success(),
///             _ = context.stop_requested() => Outcome::stopped(),
///         })
///     }
///
///     async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
///         Ok(())
///     }
/// }
/// ```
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

    /// May fetch an image that a later step of a run is likely to need, while the earlier ones run.
    ///
    /// It is only a hint: the step must run the same image as it would without it, and reports any
    /// failure itself. It is not called under the pull policy `Never`. The future is dropped when
    /// the engine lets go of the run.
    async fn prefetch(&self, image: &str) {
        let _ = image;
    }

    /// Wraps each attempt in a closure, which can change it, measure it or refuse it. The result
    /// has this executor's name, scope and checks. The last closure to be added is called first.
    ///
    /// The closure is called again each time the attempt is attached to. It can refuse a launch,
    /// but not a workload that exists: that is attached to even if the closure returns an outcome
    /// of its own. A stop that comes before [`Next::run`] drops the closure's future. Since it
    /// may refuse a step, no image is [fetched ahead](Self::prefetch).
    ///
    /// ```
    /// use datatask_core::{Executor, Outcome, Reason, from_fn};
    ///
    /// let executor = from_fn(|_, _| async {}).around(|attempt, _context, next| async move {
    ///     let Some(tenant) = attempt.labels().get("tenant").cloned() else {
    ///         return Ok(Outcome::failed(Reason::BadInput, "the run has no tenant"));
    ///     };
    ///     next.run(attempt.with_env("TENANT", tenant)?).await
    /// });
    /// assert_eq!(executor.name(), "function");
    /// ```
    fn around<F, Fut>(self, layer: F) -> Around<F>
    where
        Self: Sized,
        F: Fn(Attempt, Context, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Outcome, ExecutorError>> + Send,
    {
        Around::new(Arc::new(self), layer)
    }
}

macro_rules! forward_through {
    ($pointer:ty, $($generics:tt)*) => {
        #[async_trait]
        impl<$($generics)*> Executor for $pointer {
            async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
                (**self).run(attempt, context).await
            }

            async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
                (**self).attach(attempt, context).await
            }

            async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
                (**self).release(attempt).await
            }

            fn name(&self) -> &str {
                (**self).name()
            }

            fn scope(&self) -> Scope {
                (**self).scope()
            }

            fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
                (**self).check(manifest)
            }

            fn supports(&self, feature: Feature) -> bool {
                (**self).supports(feature)
            }

            fn warnings(&self, manifest: &Manifest) -> Vec<String> {
                (**self).warnings(manifest)
            }

            async fn probe(&self) -> Result<(), ExecutorError> {
                (**self).probe().await
            }

            async fn prefetch(&self, image: &str) {
                (**self).prefetch(image).await
            }
        }
    };
}

forward_through!(Arc<E>, E: Executor + ?Sized);
forward_through!(Box<dyn Executor>,);
