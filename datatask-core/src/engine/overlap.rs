//! Which active runs of a target stand in each other's way.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

use crate::definition::Overlap;
use crate::run::Header;
use crate::store::{CancelRequest, StoreError, StoredRun};
use crate::ticks::SKIPPED;
use crate::{RunId, RunQuery, RunState, Store, Trigger};

/// A limit that no list reaches, and that every store's integers hold.
pub(super) const EVERY_RUN: usize = i32::MAX as usize;

/// Ticks beyond this many wait behind a backfill as they would behind any run.
const MAX_BEHIND_BACKFILL: usize = 1000;

/// Events beyond this many wait in the feed.
const MAX_QUEUED_EVENTS: usize = 1000;

/// A run that is queued or running.
pub(super) struct ActiveRun {
    pub id: RunId,
    pub target: String,
    pub overlap_key: Option<String>,
    pub is_leased: bool,
    is_running: bool,
    scheduled_time: DateTime<Utc>,
    origin: Origin,
}

#[derive(PartialEq)]
enum Origin {
    Backfill,
    TickBehindBackfill,
    /// A tick of the schedule with this id.
    Tick(String),
    Event {
        coalesces: bool,
    },
    /// A trigger started it for an event that stems from a backfill.
    BackfillsEvent,
    Other,
}

impl ActiveRun {
    /// Those of one target or of all, oldest first.
    pub async fn list(store: &dyn Store, target: Option<&str>) -> Result<Vec<Self>, StoreError> {
        let mut query = RunQuery::new()
            .state(RunState::Queued)
            .state(RunState::Running)
            .limit(EVERY_RUN);
        query.target = target.map(str::to_owned);
        let runs = store.runs(&query).await?;
        Ok(runs.into_iter().rev().map(Self::new).collect())
    }

    fn new(run: StoredRun) -> Self {
        let header = Header::decode(&run.record).ok();
        let origin = match &header {
            Some(header) if header.is_backfill() => Origin::Backfill,
            Some(header) if header.behind_backfill => Origin::TickBehindBackfill,
            Some(Header {
                trigger: Trigger::Schedule,
                schedule: Some(id),
                ..
            }) => Origin::Tick(id.clone()),
            Some(header) if header.trigger == Trigger::Event && header.of_backfill => {
                Origin::BackfillsEvent
            }
            Some(header) if header.trigger == Trigger::Event => Origin::Event {
                coalesces: header.coalesces,
            },
            _ => Origin::Other,
        };
        Self {
            id: run.record.id,
            target: run.record.target,
            overlap_key: header.and_then(|header| header.overlap_key),
            is_leased: run.leased,
            is_running: run.progress.state == RunState::Running,
            scheduled_time: run.record.scheduled_time,
            origin,
        }
    }

    fn is_backfill(&self) -> bool {
        self.origin == Origin::Backfill
    }
}

/// The active runs of one target with one overlap key, oldest first.
#[derive(Default)]
pub(super) struct Line<'a>(pub Vec<&'a ActiveRun>);

/// What becomes of the run for a tick or an event.
#[derive(Default)]
pub(super) struct Placement {
    pub queued: bool,
    pub behind_backfill: bool,
    /// The runs that give way to it.
    pub cancels: Vec<(RunId, CancelRequest)>,
}

/// What becomes of an event that a trigger follows.
pub(super) enum EventPlace {
    Run(Placement),
    /// A run for its time has yet to begin, and so will see what it did.
    Folded,
    Dropped(&'static str),
    /// It must wait until the queue is shorter.
    Full,
}

impl<'a> Line<'a> {
    pub fn of(target_runs: &'a [ActiveRun], key: Option<&str>) -> Self {
        let has_key = |run: &&ActiveRun| run.overlap_key.as_deref() == key;
        Self(target_runs.iter().filter(has_key).collect())
    }

    /// The queued runs whose turn has come. They begin strictly in order, so that engines which each
    /// hold some cannot both start one. Only backfills run beside each other.
    pub fn ready(&self) -> Vec<&'a ActiveRun> {
        let runs = || self.0.iter().copied();
        match self.0.first() {
            Some(oldest) if !oldest.is_backfill() && runs().all(|run| !run.is_running) => {
                vec![oldest]
            }
            _ if runs().any(|run| run.is_running && !run.is_backfill()) => Vec::new(),
            _ => runs()
                .take_while(|run| run.is_backfill())
                .filter(|run| !run.is_running)
                .collect(),
        }
    }

    /// A run that a backfill must wait for before it starts another.
    pub fn live_run(&self) -> Option<&'a ActiveRun> {
        self.0.iter().copied().find(|run| !run.is_backfill())
    }

    /// Places the tick of the schedule `id` at `time`. `None` if it is skipped.
    ///
    /// A backfill costs the schedule no tick: neither its run nor the ticks that it delayed count
    /// for `overlap`.
    pub fn place_tick(&self, id: &str, overlap: Overlap, time: DateTime<Utc>) -> Option<Placement> {
        let runs = || self.0.iter().copied();
        let counts = |run: &&ActiveRun| match run.origin {
            Origin::Backfill | Origin::BackfillsEvent => false,
            // Once it runs it can hang like any other, and `replace` is the way out of that.
            Origin::TickBehindBackfill => run.is_running && overlap == Overlap::Replace,
            Origin::Tick(_) | Origin::Event { .. } | Origin::Other => true,
        };
        if overlap == Overlap::Skip && runs().any(|run| counts(&run)) {
            return None;
        }
        // A run for this very time may have its key, and then the tick creates none.
        let rivals = runs().filter(|run| counts(run) && run.scheduled_time != time);
        let cancels = rivals.filter_map(|run| match &run.origin {
            _ if overlap == Overlap::Replace => Some((run.id.clone(), CancelRequest::Cancel)),
            Origin::Tick(schedule) if schedule == id && !run.is_running => {
                Some((run.id.clone(), CancelRequest::Supersede))
            }
            _ => None,
        });
        Some(Placement {
            queued: !self.0.is_empty(),
            behind_backfill: runs().any(ActiveRun::is_backfill)
                && self.0.len() < MAX_BEHIND_BACKFILL,
            cancels: cancels.collect(),
        })
    }

    /// Places an event at `time`. The runs in `doomed` have been asked to cancel.
    pub fn place_event(
        &self,
        overlap: Overlap,
        time: DateTime<Utc>,
        coalesces: bool,
        doomed: &HashSet<RunId>,
    ) -> EventPlace {
        let is_live =
            |run: &ActiveRun| !matches!(run.origin, Origin::Backfill | Origin::BackfillsEvent);
        let counts = |run: &&ActiveRun| is_live(run) && !doomed.contains(&run.id);
        let rivals = || self.0.iter().copied().filter(counts);
        let is_event = |run: &&ActiveRun| matches!(run.origin, Origin::Event { .. });
        let waiting = || rivals().filter(is_event).filter(|run| !run.is_running);
        let cancels = match overlap {
            Overlap::Skip if rivals().next().is_some() => return EventPlace::Dropped(SKIPPED),
            Overlap::Replace => rivals()
                .map(|run| (run.id.clone(), CancelRequest::Cancel))
                .collect(),
            _ if waiting().any(|run| run.scheduled_time == time) => return EventPlace::Folded,
            _ if coalesces && waiting().any(|run| run.scheduled_time > time) => {
                return EventPlace::Dropped("a run for a later time was waiting");
            }
            _ if waiting().count() >= MAX_QUEUED_EVENTS => return EventPlace::Full,
            _ => waiting()
                .filter(|run| {
                    run.origin == Origin::Event { coalesces: true } && run.scheduled_time < time
                })
                .map(|run| (run.id.clone(), CancelRequest::Supersede))
                .collect(),
        };
        EventPlace::Run(Placement {
            queued: !self.0.is_empty(),
            behind_backfill: false,
            cancels,
        })
    }

    /// Places an event that stems from a backfill. It only ever queues, so it displaces no live run.
    pub fn place_backfills_event(
        &self,
        time: DateTime<Utc>,
        doomed: &HashSet<RunId>,
    ) -> EventPlace {
        let waits = |run: &&&ActiveRun| {
            run.origin == Origin::BackfillsEvent && !run.is_running && !doomed.contains(&run.id)
        };
        let waiting = || self.0.iter().filter(waits);
        if waiting().any(|run| run.scheduled_time == time) {
            return EventPlace::Folded;
        }
        if waiting().count() >= MAX_QUEUED_EVENTS {
            return EventPlace::Full;
        }
        EventPlace::Run(Placement {
            queued: !self.0.is_empty(),
            ..Placement::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_full_queue_takes_no_new_time_but_still_folds_one_that_it_has() {
        let time = |minute| DateTime::UNIX_EPOCH + TimeDelta::minutes(minute);
        let queued = Vec::from_iter((0..1000).map(|minute| ActiveRun {
            id: RunId::random(),
            target: String::new(),
            overlap_key: None,
            is_leased: true,
            is_running: false,
            scheduled_time: time(minute),
            origin: Origin::Event { coalesces: false },
        }));
        let place = |runs, minute| {
            Line::of(runs, None).place_event(Overlap::Queue, time(minute), false, &HashSet::new())
        };
        assert!(matches!(place(&queued[1..], 1000), EventPlace::Run(_)));
        assert!(matches!(place(&queued, 1000), EventPlace::Full));
        assert!(matches!(place(&queued, 7), EventPlace::Folded));
    }
}
