//! The runs that this engine holds.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::held::{End, Held, HoldId};
use super::inbox::{Adoption, Inbox, Message};
use crate::run::Machine;
use crate::store::{NewRun, RunProgress, RunRecord};
use crate::sync::lock;
use crate::{RunId, RunState};

pub(super) struct Registry {
    pub inbox: Inbox,
    state: Mutex<State>,
    adopted: Notify,
    committed: Notify,
    queue_moved: Notify,
}

#[derive(Default)]
struct State {
    held: HashMap<RunId, Arc<Held>>,
    holdings: u64,
    /// By target.
    queued: HashMap<String, HashSet<HoldId>>,
    /// Targets where a queued run's turn may have come.
    moved: HashSet<String>,
}

/// A run that was read back from the store under this engine's lease.
pub(super) struct TakenRun {
    pub record: RunRecord,
    pub epoch: u64,
    pub sequence: u64,
    pub machine: Machine,
    pub refusals: u32,
}

impl Registry {
    pub fn new(inbox: Inbox) -> Self {
        Self {
            inbox,
            state: Mutex::default(),
            adopted: Notify::new(),
            committed: Notify::new(),
            queue_moved: Notify::new(),
        }
    }

    pub fn get(&self, id: &RunId) -> Option<Arc<Held>> {
        lock(&self.state).held.get(id).cloned()
    }

    pub fn count(&self) -> usize {
        lock(&self.state).held.len()
    }

    pub fn all(&self) -> Vec<Arc<Held>> {
        lock(&self.state).held.values().cloned().collect()
    }

    /// Returns once it holds a run, so that an idle engine sets no timers.
    pub async fn holds_any(&self) {
        loop {
            let adopted = self.adopted.notified();
            if !lock(&self.state).held.is_empty() {
                return;
            }
            adopted.await;
        }
    }

    /// Hands the driver a run that this engine has just stored.
    pub fn adopt_new(&self, run: NewRun, machine: Machine) -> Arc<Held> {
        let taken = TakenRun {
            record: run.record,
            epoch: 1,
            sequence: 1,
            machine,
            refusals: 0,
        };
        self.hand_over(taken, Some(run.progress))
    }

    pub fn adopt(&self, run: TakenRun) -> Arc<Held> {
        self.hand_over(run, None)
    }

    fn hand_over(&self, run: TakenRun, progress: Option<RunProgress>) -> Arc<Held> {
        let is_queued = run.machine.model.state == RunState::Queued;
        let mut state = lock(&self.state);
        state.holdings += 1;
        let id = HoldId(state.holdings);
        let held = Arc::new(Held::new(id, run.record, run.epoch, run.refusals));
        if let Some(earlier) = state.held.insert(held.record.id.clone(), held.clone()) {
            self.inbox.send(Message::Lost(earlier.id));
        }
        if is_queued {
            let target = held.record.target.clone();
            state.queued.entry(target).or_default().insert(id);
        }
        // Under the lock, so that no message about the run can reach the driver before the run does.
        let is_driven = self.inbox.try_send(Message::Adopt(Box::new(Adoption {
            held: held.clone(),
            machine: run.machine,
            sequence: run.sequence,
            progress,
        })));
        drop(state);
        if !is_driven {
            self.remove(&held, End::AskTheStore);
        }
        self.adopted.notify_waiters();
        // Its first entry has just been stored.
        self.committed();
        if is_queued {
            self.move_queue(&held.record.target);
        }
        held
    }

    pub fn remove(&self, held: &Held, end: End) {
        self.left_queue(held);
        let mut state = lock(&self.state);
        let id = &held.record.id;
        if state.held.get(id).is_some_and(|it| it.id == held.id) {
            state.held.remove(id);
        }
        drop(state);
        held.end(end);
    }

    pub fn left_queue(&self, held: &Held) {
        let queued = &mut lock(&self.state).queued;
        if let Some(runs) = queued.get_mut(&held.record.target) {
            runs.remove(&held.id);
            if runs.is_empty() {
                queued.remove(&held.record.target);
            }
        }
    }

    pub fn queued_targets(&self) -> HashSet<String> {
        lock(&self.state).queued.keys().cloned().collect()
    }

    pub fn has_queued_runs(&self) -> bool {
        !lock(&self.state).queued.is_empty()
    }

    /// Says that the turn of one of `target`'s queued runs may have come.
    pub fn move_queue(&self, target: &str) {
        let mut state = lock(&self.state);
        if state.queued.contains_key(target) {
            state.moved.insert(target.to_owned());
            self.queue_moved.notify_one();
        }
    }

    /// Waits for targets whose queue has moved. Cancel safe.
    pub async fn moved_queues(&self) -> HashSet<String> {
        self.queue_moved.notified().await;
        std::mem::take(&mut lock(&self.state).moved)
    }

    pub fn committed(&self) {
        self.committed.notify_waiters();
    }

    pub fn next_commit(&self) -> Notified<'_> {
        self.committed.notified()
    }
}
