//! The driver's deadlines, on one of tokio's timers.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use crate::engine::clock::deadline;
use crate::engine::held::HoldId;
use crate::run::NodeId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// Store what nothing waits for.
    Commit,
    Retry(HoldId, NodeId),
    Timeout(HoldId),
    /// A draining or detaching driver has waited long enough.
    Leave,
}

pub(super) struct Timers {
    set: BTreeSet<(Instant, Timer)>,
    sleep: Pin<Box<Sleep>>,
    commit_is_set: bool,
}

impl Timers {
    pub fn new() -> Self {
        Self {
            set: BTreeSet::new(),
            sleep: Box::pin(sleep(Duration::ZERO)),
            commit_is_set: false,
        }
    }

    pub fn set(&mut self, delay: Duration, timer: Timer) -> Instant {
        let time = deadline(delay);
        self.set.insert((time, timer));
        time
    }

    /// Sets [`Timer::Commit`], unless it is set.
    pub fn commit_within(&mut self, delay: Duration) {
        if !std::mem::replace(&mut self.commit_is_set, true) {
            self.set(delay, Timer::Commit);
        }
    }

    pub fn clear(&mut self, time: Instant, timer: Timer) {
        self.set.remove(&(time, timer));
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Timer {
        let Some(&(time, timer)) = self.set.first() else {
            return std::future::pending().await;
        };
        if self.sleep.deadline() != time {
            self.sleep.as_mut().reset(time);
        }
        self.sleep.as_mut().await;
        self.set.pop_first();
        self.commit_is_set &= timer != Timer::Commit;
        timer
    }
}
