//! An executor wrapped in a closure.

use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;

use super::{Attempt, Context, Executor, ExecutorError, Feature, Outcome, Scope, Unsupported};
use crate::AttemptId;
use crate::definition::Manifest;

/// The executor that [`Executor::around`] returns.
#[derive(Clone)]
pub struct Around<F> {
    inner: Arc<dyn Executor>,
    layer: F,
}

/// The wrapped executor, as the closure of [`Executor::around`] sees it.
pub struct Next {
    inner: Arc<dyn Executor>,
    context: Context,
    is_attach: bool,
    is_called: Arc<AtomicBool>,
}

impl Next {
    /// Follows the attempt to its end: launches it, or attaches to it again.
    pub async fn run(self, attempt: Attempt) -> Result<Outcome, ExecutorError> {
        self.is_called.store(true, Ordering::Relaxed);
        if self.is_attach {
            return self.inner.attach(attempt, self.context).await;
        }
        let id = layer_id(&self.inner);
        self.context.0.lock().pending_layers.retain(|it| *it != id);
        self.inner.run(attempt, self.context).await
    }

    /// Whether the attempt was begun earlier, and is [attached to](Executor::attach) again. That may
    /// still launch it, so make the same changes to it as the first time.
    pub fn is_attach(&self) -> bool {
        self.is_attach
    }
}

/// Each layer makes an `Arc` of its own for what it wraps.
fn layer_id(inner: &Arc<dyn Executor>) -> usize {
    Arc::as_ptr(inner).addr()
}

impl<F, Fut> Around<F>
where
    F: Fn(Attempt, Context, Next) -> Fut,
    Fut: Future<Output = Result<Outcome, ExecutorError>>,
{
    pub(super) fn new(inner: Arc<dyn Executor>, layer: F) -> Self {
        Self { inner, layer }
    }

    async fn call(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let (is_attach, has_workload) = {
            let state = context.0.lock();
            // After a transient error of the closure's own, the inner executor has yet to run it.
            let is_attach = !state.pending_layers.contains(&layer_id(&self.inner));
            let has_begun = state.handle.is_some() || state.started_at.is_some();
            (is_attach, is_attach && has_begun)
        };
        let is_called = Arc::new(AtomicBool::new(false));
        let next = Next {
            inner: self.inner.clone(),
            context: context.clone(),
            is_attach,
            is_called: is_called.clone(),
        };
        let stopped_early = async {
            context.stop_requested().await;
            if is_called.load(Ordering::Relaxed) {
                pending::<()>().await;
            }
        };
        let outcome = tokio::select! {
            biased;
            answer = (self.layer)(attempt.clone(), context.clone(), next) => answer?,
            () = stopped_early => Outcome::stopped(),
        };
        if has_workload && !is_called.load(Ordering::Relaxed) {
            return self.inner.attach(attempt, context).await;
        }
        Ok(outcome)
    }
}

#[async_trait]
impl<F, Fut> Executor for Around<F>
where
    F: Fn(Attempt, Context, Next) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Outcome, ExecutorError>> + Send,
{
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        context.0.lock().pending_layers.push(layer_id(&self.inner));
        self.call(attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.call(attempt, context).await
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        self.inner.release(attempt).await
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn scope(&self) -> Scope {
        self.inner.scope()
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        self.inner.check(manifest)
    }

    fn supports(&self, feature: Feature) -> bool {
        self.inner.supports(feature)
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        self.inner.warnings(manifest)
    }

    async fn probe(&self) -> Result<(), ExecutorError> {
        self.inner.probe().await
    }
}

impl<F> fmt::Debug for Around<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Around")
            .field("inner", &self.inner.name())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next")
            .field("is_attach", &self.is_attach)
            .finish_non_exhaustive()
    }
}
