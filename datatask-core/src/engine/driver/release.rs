//! Removes what an attempt left, however long its backend is unavailable.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use futures_util::future::poll_immediate;
use tokio::time::timeout;

use crate::engine::background::catch_panic;
use crate::engine::held::HoldId;
use crate::engine::inbox::{AttemptEvent, Inbox, Message};
use crate::engine::lifecycle::outage_backoff;
use crate::run::NodeId;
use crate::{AttemptId, Executor, ExecutorError};

/// A run's end is reported without a release that takes longer.
const SLOW: Duration = Duration::from_secs(60);

pub(super) struct Release {
    pub executor: Arc<dyn Executor>,
    pub attempt: AttemptId,
    pub inbox: Inbox,
    pub hold: HoldId,
    pub node: NodeId,
}

impl Release {
    pub async fn run(self) {
        let mut first = pin!(self.try_once());
        let result = match poll_immediate(&mut first).await {
            Some(Ok(())) => Ok(()),
            Some(failed) => Box::pin(self.persist(std::future::ready(failed))).await,
            None => Box::pin(self.persist(first)).await,
        };
        let failure = result.err().map(|error| error.to_string());
        if let Some(error) = &failure {
            let attempt = &self.attempt;
            tracing::warn!(%attempt, error, "cannot clean up; remove what the attempt left by hand");
        }
        self.send(AttemptEvent::Released(failure));
    }

    async fn persist(
        &self,
        first: impl Future<Output = Result<(), ExecutorError>>,
    ) -> Result<(), ExecutorError> {
        let mut first = pin!(first);
        let result = match timeout(SLOW, &mut first).await {
            Ok(result) => result,
            Err(_) => {
                self.send(AttemptEvent::ReleaseDelayed);
                first.await
            }
        };
        match result {
            Err(error) if error.is_transient() => {
                let attempt = &self.attempt;
                tracing::warn!(%attempt, %error, "cannot clean up yet; trying again until the backend answers");
                self.send(AttemptEvent::ReleaseDelayed);
                let again = (|| self.try_once()).retry(outage_backoff());
                again.when(ExecutorError::is_transient).await
            }
            result => result,
        }
    }

    async fn try_once(&self) -> Result<(), ExecutorError> {
        let result = catch_panic(async { self.executor.release(&self.attempt).await }).await;
        result.unwrap_or_else(|panic| {
            Err(ExecutorError::permanent(format!(
                "the executor panicked: {panic}"
            )))
        })
    }

    fn send(&self, event: AttemptEvent) {
        self.inbox
            .send(Message::Attempt(self.hold, self.node, event));
    }
}
