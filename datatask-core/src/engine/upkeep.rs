//! The chores beside the driver, which a slow store must not let hold it up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::driver::Message;
use super::shared::{Phase, Shared};
use crate::store::StoreError;
use crate::{RunQuery, RunState};

const INBOX_POLL: Duration = Duration::from_millis(400);

impl Shared {
    /// For as long as the driver lives.
    pub async fn keep_up(self: Arc<Self>) {
        tokio::select! {
            () = self.reached(Phase::Stopped) => {}
            () = self.keep_renewing() => {}
            () = self.keep_listening() => {}
        }
    }

    pub fn renewal_pause(&self) -> Duration {
        self.settings.lease / 3
    }

    async fn keep_renewing(&self) {
        let lease = self.settings.lease;
        let mut pause = self.renewal_pause();
        loop {
            sleep(pause).await;
            let held = self.held_where(|_| true);
            let leases: Vec<_> = held.iter().map(|held| held.lease.clone()).collect();
            if leases.is_empty() {
                continue;
            }
            let Ok(Ok(verdicts)) = timeout(lease, self.store.renew(&leases, lease)).await else {
                tracing::debug!("could not renew leases");
                pause = lease / 15;
                continue;
            };
            pause = self.renewal_pause();
            let lost = held.iter().zip(verdicts).filter(|(_, is_ours)| !is_ours);
            lost.for_each(|(held, _)| self.send(Message::Lost(held.key)));
        }
    }

    /// Looks for cancel requests, and for queued runs whose turn has come.
    async fn keep_listening(&self) {
        let mut next_poll = Instant::now() + INBOX_POLL;
        loop {
            let _ = timeout_at(next_poll, self.queue_moved.notified()).await;
            let is_due = Instant::now() >= next_poll;
            if is_due {
                next_poll = Instant::now() + INBOX_POLL;
            }
            let queued = self.held_where(|held| held.queued.load(Ordering::Relaxed));
            if !self.holds_any() || (queued.is_empty() && !is_due) {
                continue;
            }
            let targets: BTreeSet<_> = queued
                .iter()
                .map(|held| held.record.target.as_str())
                .collect();
            // Cancels go first, so that a run which a newer tick has replaced does not begin.
            let look = async {
                self.deliver_cancels().await?;
                for target in targets {
                    self.advance_queue(target).await?;
                }
                Ok::<_, StoreError>(())
            };
            if let Err(error) = look.await {
                tracing::debug!(%error, "could not look for cancel requests");
            }
        }
    }

    async fn deliver_cancels(&self) -> Result<(), StoreError> {
        for (id, request) in self.store.cancel_requests().await? {
            if let Some(held) = self.held(&id) {
                self.send(Message::Cancel(held.key, request));
            }
        }
        Ok(())
    }

    /// Only the oldest queued run may begin, so engines that each hold some cannot both start one.
    async fn advance_queue(&self, target: &str) -> Result<(), StoreError> {
        let running = RunQuery::new()
            .target(target)
            .state(RunState::Running)
            .limit(1);
        if !self.store.runs(&running).await?.is_empty() {
            return Ok(());
        }
        let active = self.store.runs(&active_runs(target)).await?;
        if active
            .iter()
            .all(|run| run.progress.state == RunState::Queued)
            && let Some(held) = active
                .last()
                .and_then(|oldest| self.held(&oldest.record.id))
        {
            self.send(Message::Begin(held.key));
        }
        Ok(())
    }

    pub async fn keep_pruning(self: Arc<Self>, age: Duration) {
        loop {
            if let Err(error) = self.prune(age).await {
                tracing::warn!(%error, "could not prune old runs");
            }
            sleep((age / 10).clamp(Duration::from_secs(1), Duration::from_secs(600))).await;
        }
    }
}

/// Every queued or running run of `target`.
pub(super) fn active_runs(target: &str) -> RunQuery {
    RunQuery::new()
        .target(target)
        .state(RunState::Queued)
        .state(RunState::Running)
        .limit(EVERY_RUN)
}

/// A limit that no list reaches, and that every store's integers hold.
pub(super) const EVERY_RUN: usize = i32::MAX as usize;
