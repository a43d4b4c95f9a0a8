//! Removes what attempts left, however long their backend is away.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::call::panic_message;
use super::{Driver, Message, News, patient_backoff};
use crate::engine::shared::Shared;
use crate::{AttemptId, Executor, ExecutorError};

/// A run's end is reported without a release that takes longer.
const SLOW: Duration = Duration::from_secs(60);

impl Driver {
    pub(super) fn release(&mut self, key: u64, node: u32) {
        let Some(run) = self.runs.get_mut(&key) else {
            return;
        };
        let (executor, attempt) = (run.executor(node).clone(), run.machine.attempt_id(node));
        let mut release = Box::pin(release(self.shared.clone(), executor, attempt, key, node));
        // Most executors without a backend have nothing to wait for, and are spared a task.
        if let Some(news) = release.as_mut().now_or_never() {
            return self.hear(key, node, news);
        }
        let shared = self.shared.clone();
        let task = tokio::spawn(async move {
            let news = match timeout(SLOW, &mut release).await {
                Ok(news) => news,
                Err(_) => {
                    shared.send(Message::Attempt(key, node, News::ReleaseDelayed));
                    release.await
                }
            };
            shared.send(Message::Attempt(key, node, news));
        });
        run.releases.insert(node, task);
    }
}

async fn release(
    shared: Arc<Shared>,
    executor: Arc<dyn Executor>,
    attempt: AttemptId,
    key: u64,
    node: u32,
) -> News {
    let try_once = || async {
        let result = AssertUnwindSafe(async { executor.release(&attempt).await })
            .catch_unwind()
            .await;
        result.unwrap_or_else(|panic| Err(ExecutorError::permanent(panic_message(&*panic))))
    };
    let result = match try_once().await {
        Err(error) if error.is_transient() => {
            tracing::warn!(%attempt, %error, "cannot clean up yet; trying again until the backend answers");
            shared.send(Message::Attempt(key, node, News::ReleaseDelayed));
            let again = try_once.retry(patient_backoff());
            Box::pin(again.when(ExecutorError::is_transient)).await
        }
        result => result,
    };
    let failure = result.err().map(|error| error.to_string());
    if let Some(error) = &failure {
        tracing::warn!(%attempt, error, "cannot clean up; remove what the attempt left by hand");
    }
    News::Released(failure)
}
