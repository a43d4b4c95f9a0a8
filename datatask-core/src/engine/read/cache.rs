//! Keeps the few large runs that were read last, so that each read costs only what is new.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Loaded;
use crate::sync::lock;
use crate::{RunId, StepStatus};

const MAX_KEPT: usize = 4;
const KEEP_FOR: Duration = Duration::from_secs(60);

/// Readers of one run take turns here, so that it is replayed once however many ask.
pub(super) type Slot = tokio::sync::Mutex<Option<Cached>>;

pub(super) struct Cached {
    pub loaded: Loaded,
    /// The status of its steps, and the length of the journal that it was made from.
    pub steps: Option<(u64, Arc<Vec<StepStatus>>)>,
}

#[derive(Default)]
pub(super) struct Cache(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    slots: HashMap<RunId, Weak<Slot>>,
    /// With when each was last used, oldest first.
    kept: VecDeque<(Arc<Slot>, Instant)>,
}

impl Cache {
    /// The slot lasts while someone has it, or it is [kept](Self::keep).
    pub fn slot(&self, id: &RunId) -> Arc<Slot> {
        let slots = &mut lock(&self.0).slots;
        if let Some(slot) = slots.get(id).and_then(Weak::upgrade) {
            return slot;
        }
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
        }
        let slot = Arc::default();
        slots.insert(id.clone(), Arc::downgrade(&slot));
        slot
    }

    pub fn keep(&self, slot: &Arc<Slot>) {
        let kept = &mut lock(&self.0).kept;
        if kept.is_empty() {
            tokio::spawn(expire(Arc::downgrade(&self.0)));
        }
        kept.retain(|(other, _)| !Arc::ptr_eq(other, slot));
        kept.push_back((slot.clone(), Instant::now()));
        if kept.len() > MAX_KEPT {
            kept.pop_front();
        }
    }
}

async fn expire(state: Weak<Mutex<State>>) {
    loop {
        sleep(KEEP_FOR / 2).await;
        let Some(state) = state.upgrade() else {
            return;
        };
        let kept = &mut lock(&state).kept;
        kept.retain(|(_, used)| used.elapsed() < KEEP_FOR);
        if kept.is_empty() {
            return;
        }
    }
}
