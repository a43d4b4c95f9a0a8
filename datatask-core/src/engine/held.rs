//! A run that this engine holds the lease of, as seen from outside the driver.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use crate::run::Model;
use crate::store::{Lease, RunRecord};
use crate::sync::lock;

/// A run's executors wait while this much of their logs is on its way to the store.
pub(super) const RUN_LOG_BYTES: usize = 8 << 20;

/// Names one holding of a run. Never used again, so that a message about a run that was lost
/// cannot reach it once it is retaken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HoldId(pub u64);

pub(super) struct Held {
    pub id: HoldId,
    pub record: RunRecord,
    pub lease: Lease,
    /// How many of its writes the store has refused.
    pub refusals: u32,
    pub log_room: Arc<Semaphore>,
    /// Until when no other engine can have the run. `None` if that is not known.
    safe_until: Mutex<Option<Instant>>,
    commits: AtomicU64,
    end: OnceLock<End>,
    /// Signalled when `commits` changes or `end` is set.
    changed: Notify,
    /// Signalled when `end` is set.
    ended: Notify,
}

/// How the driver's part in a run ends.
pub(super) enum End {
    Closed(Arc<Model>),
    /// Only the store can say more: the run was lost, or its clean-up is delayed.
    AskTheStore,
}

impl Held {
    pub fn new(id: HoldId, record: RunRecord, epoch: u64, refusals: u32) -> Self {
        Self {
            id,
            lease: Lease::new(record.id.clone(), epoch),
            record,
            refusals,
            log_room: Arc::new(Semaphore::new(RUN_LOG_BYTES)),
            safe_until: Mutex::new(None),
            commits: AtomicU64::new(0),
            end: OnceLock::new(),
            changed: Notify::new(),
            ended: Notify::new(),
        }
    }

    pub fn lease_extended(&self, until: Instant) {
        let mut safe_until = lock(&self.safe_until);
        *safe_until = Some(until).max(*safe_until);
    }

    /// Says once, until the lease is next extended, that it may have run out.
    pub fn take_lapse(&self, now: Instant) -> bool {
        let mut safe_until = lock(&self.safe_until);
        safe_until.take_if(|until| *until <= now).is_some()
    }

    pub fn safe_until(&self) -> Option<Instant> {
        *lock(&self.safe_until)
    }

    pub fn committed(&self) {
        self.commits.fetch_add(1, Ordering::Release);
        self.changed.notify_waiters();
    }

    pub fn commits(&self) -> u64 {
        self.commits.load(Ordering::Acquire)
    }

    /// Returns once it has had more commits than `seen`, or has ended.
    pub async fn changed_since(&self, seen: u64) {
        let changed = self.changed.notified();
        if !self.has_ended() && self.commits() == seen {
            changed.await;
        }
    }

    pub fn end(&self, end: End) {
        if self.end.set(end).is_ok() {
            self.changed.notify_waiters();
            self.ended.notify_waiters();
        }
    }

    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    pub async fn ending(&self) -> &End {
        loop {
            let ended = self.ended.notified();
            if let Some(end) = self.end.get() {
                return end;
            }
            ended.await;
        }
    }
}
