//! Which of a producer's runs a step waits for. Periods come from the crontabs, never from the runs
//! that happen to exist, so that a late or missing one cannot pair two different days.

use std::ops::Range;

use chrono::{DateTime, Offset, TimeDelta, Utc};

use super::{Plan, StepId};
use crate::attempt::RunFacts;
use crate::definition::{Problem, Reference, Schedule, Shift, Task};

/// Scheduled times are kept to the microsecond.
const INSTANT: TimeDelta = TimeDelta::microseconds(1);

/// The time that a step wants data for, and the stretch that leads up to it.
pub(crate) struct Window(pub Range<DateTime<Utc>>);

impl Window {
    /// From just after the run's previous tick, or else a day back, up to and including its time.
    pub fn of(facts: &RunFacts, offset: Option<Shift>) -> Result<Self, String> {
        let shift = |time| Ok::<_, String>(facts.shifted(time, offset.as_slice())?.to_utc());
        let time = shift(facts.scheduled_time)?;
        let previous = facts.previous_scheduled_time;
        let length = previous.map_or(TimeDelta::days(1), |it| facts.scheduled_time - it);
        // A shift by months can move two ticks onto the last day of a shorter one.
        let shifted = previous.map(shift).transpose()?.filter(|it| *it < time);
        Ok(Self(
            shifted.unwrap_or(time - length) + INSTANT..time + INSTANT,
        ))
    }

    /// The scheduled times that count for a producer with this schedule.
    pub fn for_producer(self, schedule: Option<&Schedule>) -> Option<Range<DateTime<Utc>>> {
        match schedule {
            Some(schedule) => period(schedule, self.0.end - INSTANT),
            None => Some(self.0),
        }
    }
}

pub(crate) struct Pairing<'a> {
    pub producer: &'a Reference,
    schedule: Option<&'a Schedule>,
    offset: Option<Shift>,
}

impl<'a> Pairing<'a> {
    pub fn of(plan: &'a Plan, step: StepId) -> Option<Self> {
        let Task::Wait(wait) = plan.step(step).task() else {
            return None;
        };

        let producer = wait.producer()?;
        Some(Self {
            producer,
            schedule: plan.sources().producers.get(producer)?.as_ref(),
            offset: wait.offset(),
        })
    }

    /// The scheduled times of the producer's runs that count for the run with these facts.
    pub fn window(&self, facts: &RunFacts) -> Result<Range<DateTime<Utc>>, String> {
        let own = Window::of(facts, self.offset)?;
        let window = own.for_producer(self.schedule);
        window.ok_or_else(|| format!("is in no period of `{}`", self.producer))
    }

    /// A wait that no run could end.
    pub(super) fn problem(&self, plan: &Plan, step: StepId) -> Option<Problem> {
        let is_earlier = self.offset.is_some_and(Shift::is_backwards);
        let message = "the run would wait for itself; to wait for an earlier one, add an `offset` such as `-1d`";
        (plan.reference() == Some(self.producer) && !is_earlier)
            .then(|| plan.step_problem(step, "wait.run", message))
    }

    /// Whether a change of the clocks, in the year from `now`, moves a tick into another period.
    pub fn daylight_saving_warning(
        &self,
        plan: &Plan,
        step: StepId,
        now: DateTime<Utc>,
    ) -> Option<Problem> {
        let (ours, theirs) = (plan.definition().schedule()?, self.schedule?);
        if ours.timezone() == theirs.timezone() {
            return None;
        }
        let offset =
            |schedule: &Schedule, time| schedule.local(time).offset().fix().local_minus_utc();
        let gap = |time| i64::from(offset(ours, time) - offset(theirs, time));
        // Crontabs are slow to ask, so only the first week of ticks after each change is looked at.
        let week = TimeDelta::weeks(1);
        let weeks = (1..=52).map(|count| now + week * count);
        let changes =
            weeks.filter(|time| gap(*time) != gap(*time - week) && gap(*time) != gap(now));
        let daily = |tick: &DateTime<Utc>| ours.next_after(*tick + TimeDelta::hours(22));
        let mut ticks =
            changes.flat_map(|time| std::iter::successors(ours.next_after(time), daily).take(7));
        let is_moved = |&tick: &DateTime<Utc>| {
            let change = TimeDelta::seconds(gap(tick) - gap(now));
            let is_left =
                |it: Range<_>| it.end - it.start > change.abs() && !it.contains(&(tick + change));
            !change.is_zero() && period(theirs, tick).is_some_and(is_left)
        };
        let moved = ticks.find(is_moved)?;
        let message = format!(
            "around {}, daylight saving pairs this pipeline with another tick of `{}`; use one time zone for both, or move their ticks further apart",
            ours.local(moved).date_naive(),
            self.producer
        );
        Some(plan.step_problem(step, "wait.run", message))
    }
}

/// From the last tick at or before `time`, up to the next.
fn period(schedule: &Schedule, time: DateTime<Utc>) -> Option<Range<DateTime<Utc>>> {
    Some(schedule.previous_before(time + INSTANT)?..schedule.next_after(time)?)
}
