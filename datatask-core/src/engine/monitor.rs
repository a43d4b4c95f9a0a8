//! What an engine's own tasks have found wrong.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::metrics;
use crate::health::{Fault, FaultKind};
use crate::store::StoreError;
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Monitor {
    faults: Mutex<BTreeMap<(FaultKind, String), Fault>>,
    stall: Mutex<Option<Stall>>,
}

/// Commits that have been tried since the last one that the store answered.
struct Stall {
    since: Instant,
    error: Option<String>,
}

impl Monitor {
    /// Logs a fault, unless it is known already, and shows it until it is cleared.
    pub fn report(&self, fault: Fault) {
        let key = (fault.kind(), fault.subject().to_owned());
        if lock(&self.faults).insert(key, fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
    }

    pub fn clear(&self, kind: FaultKind, subject: &str) {
        lock(&self.faults).remove(&(kind, subject.to_owned()));
    }

    pub fn faults(&self) -> Vec<Fault> {
        lock(&self.faults).values().cloned().collect()
    }

    pub fn commit_began(&self, now: Instant) {
        lock(&self.stall).get_or_insert(Stall {
            since: now,
            error: None,
        });
    }

    pub fn commit_failed(&self, error: &StoreError) {
        metrics::commit_failed();
        if let Some(stall) = &mut *lock(&self.stall)
            && stall.error.replace(error.to_string()).is_none()
        {
            tracing::warn!(%error, "cannot commit: the store is unavailable, and launches are paused");
        }
    }

    pub fn commit_answered(&self) {
        let stall = lock(&self.stall).take();
        if stall.is_some_and(|stall| stall.error.is_some()) {
            tracing::info!("the store is available again");
        }
    }

    /// Whether commits have failed or hung for longer than `limit`.
    pub fn is_stalled(&self, limit: Duration) -> bool {
        let stall = lock(&self.stall);
        stall.as_ref().is_some_and(|it| it.since.elapsed() > limit)
    }

    /// Why commits fail, or that they have hung for longer than `limit`.
    pub fn commit_problem(&self, limit: Duration) -> Option<String> {
        let stall = lock(&self.stall);
        let Stall { since, error } = stall.as_ref()?;
        let seconds = since.elapsed().as_secs();
        match error {
            Some(error) => Some(format!("commits have failed for {seconds} s: {error}")),
            None if since.elapsed() > limit => Some(format!("a commit has hung for {seconds} s")),
            None => None,
        }
    }
}
