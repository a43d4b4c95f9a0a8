//! The driver's deadlines, on one timer.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    /// Store what nothing waits for.
    Commit,
    Retry(u64, u32),
    Timeout(u64),
}

pub(super) struct Alarms {
    set: BTreeSet<(Instant, Alarm)>,
    timer: Pin<Box<Sleep>>,
    commit_is_set: bool,
}

impl Alarms {
    pub fn new() -> Self {
        Self {
            set: BTreeSet::new(),
            timer: Box::pin(sleep(Duration::ZERO)),
            commit_is_set: false,
        }
    }

    pub fn set(&mut self, delay: Duration, alarm: Alarm) -> Instant {
        let time = super::deadline(delay);
        self.set.insert((time, alarm));
        time
    }

    /// Sets [`Alarm::Commit`], unless it is set.
    pub fn commit_within(&mut self, delay: Duration) {
        if !std::mem::replace(&mut self.commit_is_set, true) {
            self.set(delay, Alarm::Commit);
        }
    }

    pub fn clear(&mut self, time: Instant, alarm: Alarm) {
        self.set.remove(&(time, alarm));
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Alarm {
        let Some(&(time, alarm)) = self.set.first() else {
            return std::future::pending().await;
        };
        if self.timer.deadline() != time {
            self.timer.as_mut().reset(time);
        }
        self.timer.as_mut().await;
        self.set.pop_first();
        self.commit_is_set &= alarm != Alarm::Commit;
        alarm
    }
}
