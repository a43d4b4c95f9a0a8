//! Which ticks of a schedule are due, and which are dropped. It does no IO, and is told the time.

use std::collections::VecDeque;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::definition::{CatchUp, Schedule};

/// A tick that is noticed later than this was missed, even by an engine that ran: it slept, say.
const LIVE_FOR: TimeDelta = TimeDelta::seconds(60);

/// An engine that starts just after a tick must not drop it while a replica is about to fire it.
const STARTING_FOR: TimeDelta = TimeDelta::seconds(5);

/// The reasons for which ticks are dropped by design.
pub(crate) const MISSED: &str = "no engine was firing schedules";
pub(crate) const SKIPPED: &str = "a run of its target was still active";

const MAX_CAUGHT_UP: usize = 1000;
const MAX_DROPPED: usize = 50;
const MAX_SPANS: usize = 32;

/// Consecutive ticks of a schedule that got no run. It serialises as `first`, `last` and `reason`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DroppedTicks {
    #[serde(rename = "first")]
    first: DateTime<Utc>,
    #[serde(rename = "last")]
    last: DateTime<Utc>,
    #[serde(rename = "reason")]
    reason: String,
}

impl DroppedTicks {
    pub(crate) fn new(first: DateTime<Utc>, last: DateTime<Utc>, reason: &str) -> Self {
        let reason = reason.chars().take(500).collect();
        Self {
            first,
            last,
            reason,
        }
    }

    /// The first of them.
    pub fn first(&self) -> DateTime<Utc> {
        self.first
    }

    /// The last of them, which may be the first.
    pub fn last(&self) -> DateTime<Utc> {
        self.last
    }

    /// Why they got no run.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// How far a schedule has fired. It is stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Ticks up to here have been dealt with.
    #[serde(rename = "through")]
    through: DateTime<Utc>,
    /// The latest stretches of ticks that were not missed. When the clock is put back, the schedule
    /// goes on from the new time and passes over these, even if their runs have been pruned.
    #[serde(rename = "spans")]
    spans: VecDeque<(DateTime<Utc>, DateTime<Utc>)>,
    #[serde(rename = "last-fired")]
    pub last_fired: Option<DateTime<Utc>>,
    #[serde(rename = "dropped")]
    pub dropped: VecDeque<DroppedTicks>,
    /// Only later ticks can be late: since then it has had its times and a deadline, with no pause.
    #[serde(
        rename = "counts-from",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub counts_from: Option<DateTime<Utc>>,
}

/// The next thing to do about a schedule.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Due {
    /// Nothing until this tick, if there is one.
    Later(Option<DateTime<Utc>>),
    /// Go on from the present time.
    ClockWentBack,
    /// A tick, subject to `overlap`.
    Tick(DateTime<Utc>),
    /// Missed ticks to run one after another, oldest first.
    Backlog(Vec<DateTime<Utc>>),
    /// Missed ticks to drop, from the first to the last.
    Missed(DateTime<Utc>, DateTime<Utc>),
}

impl Progress {
    /// A schedule that is seen for the first time has missed nothing.
    pub fn new(now: DateTime<Utc>) -> Self {
        Self {
            through: now,
            spans: VecDeque::new(),
            last_fired: None,
            dropped: VecDeque::new(),
            counts_from: None,
        }
    }

    /// Forgets the ticks before `now`, after an edit or a pause.
    pub fn skip_to(&mut self, now: DateTime<Utc>) {
        self.through = now;
    }

    /// Replicas' clocks may differ a little without one undoing the other's progress.
    pub fn is_ahead_of(&self, now: DateTime<Utc>) -> bool {
        self.through > now + LIVE_FOR
    }

    /// When something is next due: the first tick that has not been dealt with, as a rule.
    pub fn next(&self, schedule: &Schedule, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        if self.is_ahead_of(now) {
            return Some(now);
        }
        let mut tick = schedule.next_after(self.through)?;
        while let Some(&(_, last)) = self.span_holding(tick) {
            tick = schedule.next_after(last)?;
        }
        Some(tick)
    }

    fn span_holding(&self, tick: DateTime<Utc>) -> Option<&(DateTime<Utc>, DateTime<Utc>)> {
        self.spans
            .iter()
            .find(|(first, last)| (*first..=*last).contains(&tick))
    }

    /// `firing_since` is when this engine began to fire schedules.
    pub fn due(&self, schedule: &Schedule, now: DateTime<Utc>, firing_since: DateTime<Utc>) -> Due {
        if self.is_ahead_of(now) {
            return Due::ClockWentBack;
        }
        let first = match self.next(schedule, now) {
            Some(tick) if tick <= now => tick,
            later => return Due::Later(later),
        };
        let live_from = (now - LIVE_FOR).max(firing_since.min(now) - STARTING_FOR);
        if first >= live_from {
            return Due::Tick(first);
        }
        let newest_first = std::iter::successors(schedule.previous_before(live_from), |&tick| {
            schedule.previous_before(tick)
        });
        let missed = newest_first.take_while(|&tick| tick >= first);
        let has_live_tick = schedule
            .next_after(live_from - TimeDelta::nanoseconds(1))
            .is_some_and(|tick| tick <= now);
        let to_run = match schedule.catch_up() {
            CatchUp::All => MAX_CAUGHT_UP,
            CatchUp::Latest if !has_live_tick => 1,
            CatchUp::Latest | CatchUp::None => 0,
        };
        let mut ticks: Vec<_> = missed.take(to_run + 1).collect();
        if let Some(&last_dropped) = ticks.get(to_run) {
            return Due::Missed(first, last_dropped);
        }
        ticks.retain(|&tick| self.span_holding(tick).is_none());
        ticks.reverse();
        match schedule.catch_up() {
            CatchUp::All => Due::Backlog(ticks),
            _ => Due::Tick(first),
        }
    }

    /// Why its latest tick could not be given a run, if that is what became of it.
    pub fn failure(&self) -> Option<&str> {
        let dropped = self.dropped.back().filter(|it| it.last == self.through)?;
        Some(dropped.reason.as_str()).filter(|reason| ![MISSED, SKIPPED].contains(reason))
    }

    /// Notes that the ticks from `first` to `last` were decided on, one way or the other.
    pub fn pass(&mut self, first: DateTime<Utc>, last: DateTime<Utc>) {
        match self.spans.back_mut() {
            Some((_, end)) if *end == self.through && first > *end => *end = last,
            _ => self.spans.push_back((first, last)),
        }
        if self.spans.len() > MAX_SPANS {
            self.spans.pop_front();
        }
        self.through = last;
    }

    /// Notes ticks that get no run, before [passing](Self::pass) or [skipping](Self::skip_to) them.
    pub fn drop_ticks(&mut self, first: DateTime<Utc>, last: DateTime<Utc>, reason: &str) {
        let dropped = DroppedTicks::new(first, last, reason);
        match self.dropped.back_mut() {
            Some(earlier)
                if earlier.last == self.through
                    && earlier.reason == dropped.reason
                    && first > earlier.last =>
            {
                earlier.last = last
            }
            _ => self.dropped.push_back(dropped),
        }
        if self.dropped.len() > MAX_DROPPED {
            self.dropped.pop_front();
        }
    }
}
