//! An executor made of an async closure.

use std::fmt;

use async_trait::async_trait;

use super::{Attempt, Context, Executor, ExecutorError, Feature, Outcome};
use crate::definition::{EnvValue, Manifest};
use crate::{AttemptId, Reason};

/// Makes an executor of an async closure, which is called once for each attempt.
///
/// On a timeout or a cancel the closure's future is dropped. One that has looked at
/// [`Context::stop`] or [`Context::stop_requested`] is first given the manifest's `stop-grace` to
/// tidy up. After a restart, an attempt that was under way is `interrupted`.
///
/// ```
/// use datatask_core::{Outcome, from_fn};
///
/// let executor = from_fn(|attempt, context| async move {
///     context.log(format!("counting for {}", attempt.id().step())).await;
///     Outcome::success().with_output("rows", "42")
/// });
/// ```
pub fn from_fn<F, Fut>(function: F) -> FnExecutor<F>
where
    F: Fn(Attempt, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoOutcome> + Send,
{
    FnExecutor(function)
}

/// The executor that [`from_fn`] returns. Its name is `function`.
#[derive(Clone)]
pub struct FnExecutor<F>(F);

#[async_trait]
impl<F, Fut> Executor for FnExecutor<F>
where
    F: Fn(Attempt, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoOutcome> + Send,
{
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        if context.is_stopping() {
            return Ok(Outcome::stopped());
        }
        let grace = attempt.manifest().stop_grace();
        context.end_with_engine();
        context.started();
        let work = async { (self.0)(attempt, context.clone()).await.into_outcome() };
        let out_of_time = async {
            if context.stop_is_watched_when_requested().await {
                let _ = Box::pin(tokio::time::timeout(grace, context.kill_requested())).await;
            }
        };
        Ok(tokio::select! {
            biased;
            outcome = work => if context.is_stopping() {
                Outcome { outputs: outcome.outputs, ..Outcome::stopped() }
            } else {
                outcome
            },
            () = out_of_time => Outcome::stopped(),
        })
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    fn name(&self) -> &str {
        "function"
    }

    /// So that a closure can stand in for any task. Its warnings say what is ignored.
    fn supports(&self, _: Feature) -> bool {
        true
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        let has_secret = manifest.svc_account_secret().is_some()
            || manifest
                .env()
                .iter()
                .any(|it| matches!(it.value(), EnvValue::Secret(_)));
        let ignored = [
            (!manifest.cmd().is_empty()).then_some("cmd"),
            manifest.image().map(|_| "the image"),
            has_secret.then_some("secrets"),
        ];
        let features = manifest.features().map(Feature::key);
        let warn = |what| {
            format!(
                "a task that runs as a function ignores {what}; if it should run a program, name another `executor`"
            )
        };
        ignored
            .into_iter()
            .flatten()
            .chain(features)
            .map(warn)
            .collect()
    }
}

impl<F> fmt::Debug for FnExecutor<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnExecutor").finish_non_exhaustive()
    }
}

/// What a closure given to [`from_fn`] may return: `()`, an [`Outcome`], or a `Result` of either,
/// whose error fails the attempt with [`Reason::ExitCode`].
pub trait IntoOutcome {
    /// The attempt's outcome.
    fn into_outcome(self) -> Outcome;
}

impl IntoOutcome for Outcome {
    fn into_outcome(self) -> Outcome {
        self
    }
}

impl IntoOutcome for () {
    fn into_outcome(self) -> Outcome {
        Outcome::success()
    }
}

impl<T: IntoOutcome, E: fmt::Display> IntoOutcome for Result<T, E> {
    fn into_outcome(self) -> Outcome {
        self.map_or_else(
            |error| Outcome::failed(Reason::ExitCode, format!("{error:#}")),
            T::into_outcome,
        )
    }
}
