//! An executor made of an async closure.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;

use super::{Attempt, Context, Executor, ExecutorError, Failure, Feature, Outcome};
use crate::definition::{EnvValue, Manifest};
use crate::{AttemptId, LogStream, Reason};

/// Makes an executor of an async closure, which is called once for each attempt.
///
/// On a timeout or a cancel the closure's future is dropped. One that has looked at
/// [`Context::stop`] or [`Context::stop_requested`] is first given the manifest's `stop-grace` to
/// tidy up. The attempt counts as stopped either way, unless the closure has called
/// [`Context::finish_despite_stop`]. After a restart, an attempt that was under way is `interrupted`.
///
/// For several functions, shared state, typed values or secrets, use [`Functions`](super::Functions).
///
/// ```
/// use datatask_core::{Outcome, from_fn};
///
/// let executor = from_fn(|attempt, context| async move {
///     context.log(format!("counting for {}", attempt.id().step())).await;
///     Outcome::success().with_output("rows", "42")
/// });
/// ```
///
/// State is cloned for each attempt, since the future cannot borrow from the closure. With `?`, the
/// last expression must name the error's type, which a bare `Ok(())` leaves unknown:
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicU64, Ordering};
///
/// use datatask_core::{Failure, from_fn};
///
/// let total = Arc::new(AtomicU64::new(0));
/// let executor = from_fn(move |attempt, _| {
///     let total = Arc::clone(&total);
///     async move {
///         let rows = attempt.param("rows").ok_or("the task has no param `rows`")?;
///         total.fetch_add(rows.parse()?, Ordering::Relaxed);
///         Ok::<_, Failure>(())
///     }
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
        let grace = attempt.manifest().stop_grace();
        let work = |context| async move { (self.0)(attempt, context).await.into_outcome() };
        Ok(run_function(&context, grace, work).await)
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

/// Runs `work` as the attempt, until it ends or a stop drops it.
pub(super) async fn run_function<Fut: Future<Output = Outcome>>(
    context: &Context,
    grace: Duration,
    work: impl FnOnce(Context) -> Fut,
) -> Outcome {
    if context.is_stopping() {
        return Outcome::stopped();
    }
    context.end_with_engine();
    context.started();
    let work = work(context.for_function());
    #[cfg(feature = "tracing-layer")]
    let work = super::step_log::scope(context.clone(), work);
    let out_of_time = async {
        if context.stop_is_watched_when_requested().await {
            let _ = Box::pin(tokio::time::timeout(grace, context.kill_requested())).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        () = out_of_time => return Outcome::stopped(),
    };
    if !context.is_stopping() || context.0.lock().finishes_despite_stop {
        return outcome;
    }
    // The attempt's message will name the stop, so the function's own is kept in the log.
    if let Some(message) = outcome.message()
        && outcome.reason() != Some(Reason::Cancelled)
    {
        context.log_now(LogStream::Stderr, message);
    }
    Outcome {
        outputs: outcome.outputs,
        ..Outcome::stopped()
    }
}

impl<F> fmt::Debug for FnExecutor<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnExecutor").finish_non_exhaustive()
    }
}

/// What a closure given to [`from_fn`] may return: `()`, an [`Outcome`], or a `Result` of either,
/// whose error fails the attempt with [`Reason::ExitCode`]. The error is a [`Failure`], or
/// anything that can be displayed.
#[diagnostic::on_unimplemented(
    message = "a closure for `from_fn` cannot return `{Self}`",
    note = "return `()`, an `Outcome`, or a `Result` of either whose error implements `Display`",
    note = "to return a struct of your own as the step's outputs, use `Functions`"
)]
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

impl<T: IntoOutcome, E: Into<Failure>> IntoOutcome for Result<T, E> {
    fn into_outcome(self) -> Outcome {
        self.map_or_else(|error| error.into().outcome(), T::into_outcome)
    }
}
