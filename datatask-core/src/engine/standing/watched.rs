//! A schedule or a trigger, with the deadlines of its ticks. It does no IO, and is told the time.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use super::LateTick;
use crate::{Schedule, ScheduleStatus, TriggerStatus};

#[derive(Default)]
pub(in crate::engine) struct Watched {
    pub id: String,
    pub target: String,
    pub paused: bool,
    pub params: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    /// Absent while it is paused.
    deadline: Option<Deadline>,
}

struct Deadline {
    schedule: Schedule,
    after_tick: TimeDelta,
    /// When it was put, given other times or resumed. Earlier ticks were never owed.
    counts_from: Option<DateTime<Utc>>,
}

impl Watched {
    pub(super) fn schedule(status: &ScheduleStatus) -> Self {
        let after_tick = status.deadline().filter(|_| !status.paused());
        let after_tick = after_tick.and_then(|it| TimeDelta::from_std(it).ok());
        Self {
            id: status.id().to_owned(),
            target: status.target().to_owned(),
            paused: status.paused(),
            params: status.params().clone(),
            labels: status.labels().clone(),
            deadline: after_tick.map(|after_tick| Deadline {
                schedule: status.schedule().clone(),
                after_tick,
                counts_from: status.counts_from(),
            }),
        }
    }

    pub(super) fn trigger(status: &TriggerStatus) -> Self {
        Self {
            id: status.id().to_owned(),
            target: status.target().to_owned(),
            paused: status.paused(),
            ..Self::default()
        }
    }

    /// Its latest tick up to `time`, if that has a deadline.
    pub(super) fn tick_with_deadline(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let deadline = self.deadline.as_ref()?;
        let tick = deadline
            .schedule
            .previous_before(time + TimeDelta::nanoseconds(1));
        tick.filter(|tick| Some(*tick) > deadline.counts_from)
    }

    /// Its latest tick whose deadline has passed, whatever became of it.
    pub(super) fn overdue(&self, now: DateTime<Utc>) -> Option<LateTick> {
        let deadline = self.deadline.as_ref()?;
        let tick = self.tick_with_deadline(now.checked_sub_signed(deadline.after_tick)?)?;
        Some(LateTick {
            tick: deadline.schedule.local(tick),
            due_at: tick + deadline.after_tick,
        })
    }

    pub fn next_deadline(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let deadline = self.deadline.as_ref()?;
        let tick = deadline
            .schedule
            .next_after(now.checked_sub_signed(deadline.after_tick)?)?;
        tick.checked_add_signed(deadline.after_tick)
    }
}
