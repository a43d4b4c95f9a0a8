//! What an engine's handles and tasks have in common.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::{Notify, Semaphore, mpsc, watch};

use super::driver::{Message, Run};
use super::resources::Resources;
use crate::run::{Machine, Model, Time};
use crate::store::{Lease, RunRecord};
use crate::{Catalog, Error, RunId, RunState, Store};

/// Executors wait while this much of their logs is on its way to the store.
pub(super) const LOG_BYTES_IN_FLIGHT: usize = 8 << 20;

pub(super) struct Shared {
    pub store: Arc<dyn Store>,
    pub catalog: Arc<dyn Catalog>,
    pub resources: Resources,
    pub settings: Settings,
    pub log_room: Arc<Semaphore>,
    /// Signalled after each commit.
    pub committed: Notify,
    /// Signalled when a queued run's turn may have come.
    pub queue_moved: Notify,
    /// Signalled when this engine edits a schedule.
    pub schedules_edited: Notify,
    inbox: mpsc::UnboundedSender<Message>,
    held: Mutex<HashMap<RunId, Arc<Held>>>,
    last_key: AtomicU64,
    phase: watch::Sender<Phase>,
}

pub(super) struct Settings {
    pub clock: Box<dyn Fn() -> DateTime<Utc> + Send + Sync>,
    pub lease: Duration,
    pub max_parallel: usize,
    pub max_log_bytes: u64,
    pub has_catalog: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// No new work is taken.
    Closing,
    /// The driver has gone.
    Stopped,
}

/// A run that this engine holds the lease of, as seen from outside the driver.
pub(super) struct Held {
    /// Never used again, so that news of a run that was lost cannot reach it once it is retaken.
    pub key: u64,
    pub record: RunRecord,
    pub lease: Lease,
    pub queued: AtomicBool,
    pub commits: AtomicU64,
    pub end: OnceLock<End>,
    /// Signalled when `commits` changes or `end` is set.
    pub changed: Notify,
    /// Signalled when `end` is set.
    pub ended: Notify,
}

/// How the driver's news of a run ends.
pub(super) enum End {
    Closed(Arc<Model>),
    /// Only the store can say more: the run was lost, or its clean-up is delayed.
    AskTheStore,
}

impl Held {
    pub fn end(&self, end: End) {
        if self.end.set(end).is_ok() {
            self.changed.notify_waiters();
            self.ended.notify_waiters();
        }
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

impl Shared {
    pub fn new(
        store: Arc<dyn Store>,
        catalog: Arc<dyn Catalog>,
        resources: Resources,
        settings: Settings,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Message>) {
        let (inbox, messages) = mpsc::unbounded_channel();
        let shared = Self {
            store,
            catalog,
            resources,
            settings,
            log_room: Arc::new(Semaphore::new(LOG_BYTES_IN_FLIGHT)),
            committed: Notify::new(),
            queue_moved: Notify::new(),
            schedules_edited: Notify::new(),
            inbox,
            held: Mutex::default(),
            last_key: AtomicU64::new(0),
            phase: watch::Sender::new(Phase::Serving),
        };
        (Arc::new(shared), messages)
    }

    pub fn now(&self) -> Time {
        (self.settings.clock)().into()
    }

    pub fn send(&self, message: Message) {
        // Once the driver has gone, its runs are for the next engine.
        let _ = self.inbox.send(message);
    }

    pub fn enter(&self, phase: Phase) {
        self.phase
            .send_modify(|present| *present = phase.max(*present));
    }

    pub async fn reached(&self, phase: Phase) {
        // The sender is ours, so this cannot fail.
        let _ = self
            .phase
            .subscribe()
            .wait_for(|present| *present >= phase)
            .await;
    }

    /// An error once the engine has reached `phase`.
    pub fn refuse_from(&self, phase: Phase) -> Result<(), Error> {
        match *self.phase.borrow() >= phase {
            true => Err(Error::ShutDown),
            false => Ok(()),
        }
    }

    fn all_held(&self) -> MutexGuard<'_, HashMap<RunId, Arc<Held>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn held(&self, id: &RunId) -> Option<Arc<Held>> {
        self.all_held().get(id).cloned()
    }

    pub fn holds_any(&self) -> bool {
        !self.all_held().is_empty()
    }

    pub fn held_where(&self, wanted: impl Fn(&Held) -> bool) -> Vec<Arc<Held>> {
        self.all_held()
            .values()
            .filter(|held| wanted(held))
            .cloned()
            .collect()
    }

    /// Hands the driver a run that is leased at `epoch`, with `sequence` entries in its journal.
    pub fn adopt(
        &self,
        record: RunRecord,
        epoch: u64,
        sequence: u64,
        machine: Machine,
    ) -> Arc<Held> {
        let held = Arc::new(Held {
            key: self.last_key.fetch_add(1, Ordering::Relaxed),
            lease: Lease::new(record.id.clone(), epoch),
            record,
            queued: AtomicBool::new(machine.model.state == RunState::Queued),
            commits: AtomicU64::new(0),
            end: OnceLock::new(),
            changed: Notify::new(),
            ended: Notify::new(),
        });
        if let Some(earlier) = self.all_held().insert(held.record.id.clone(), held.clone()) {
            self.send(Message::Lost(earlier.key));
        }
        let run = Run::new(held.clone(), machine, sequence, &self.resources);
        if self.inbox.send(Message::Adopt(Box::new(run))).is_err() {
            // The driver went while the run was being stored or read.
            self.forget(&held);
            held.end(End::AskTheStore);
        }
        held
    }

    pub fn forget(&self, held: &Held) {
        let mut all = self.all_held();
        if all
            .get(&held.record.id)
            .is_some_and(|present| present.key == held.key)
        {
            all.remove(&held.record.id);
        }
    }
}
