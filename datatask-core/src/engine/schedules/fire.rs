//! Turns a schedule's due ticks into runs, each decision in one transaction.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::spec::{Stored, encode};
use super::store::ScheduleStore;
use crate::definition::Overlap;
use crate::engine::admission::Admission;
use crate::engine::clock::{Clock, LeaseTerm};
use crate::engine::metrics;
use crate::engine::overlap::{ActiveRun, Line, Placement};
use crate::engine::registry::Registry;
use crate::engine::submission::tick_key;
use crate::run::Machine;
use crate::store::{NewRun, Tick};
use crate::ticks::{Due, MISSED, SKIPPED};
use crate::{Error, Plan, Store, Trigger};

/// Schedules that are planned at once. One that takes longer than `TURN` gives up its place.
pub(super) const CONCURRENCY: usize = 8;
pub(super) const TURN: Duration = Duration::from_millis(250);

pub(in crate::engine) struct Scheduler {
    pub store: Arc<dyn Store>,
    pub schedules: Arc<ScheduleStore>,
    pub admission: Arc<Admission>,
    pub registry: Arc<Registry>,
    pub clock: Clock,
    pub term: LeaseTerm,
}

/// Why a schedule is looked at.
pub(super) struct Wakeup {
    pub now: DateTime<Utc>,
    /// When this engine began to fire schedules.
    pub firing_since: DateTime<Utc>,
    /// What kept it from firing this one the last time.
    pub last_failure: Option<String>,
}

/// A decision on its way to the store.
pub(super) struct Decision {
    pub stored: Stored,
    tick: Tick,
    /// One for each of the tick's runs.
    pub machines: Vec<Machine>,
    dropped_because: Option<String>,
}

impl Decision {
    pub fn new(stored: Stored) -> Self {
        Self {
            tick: Tick::new(&stored.id, stored.version, Vec::new()),
            stored,
            machines: Vec::new(),
            dropped_because: None,
        }
    }

    pub fn planned_bytes(&self) -> usize {
        self.tick.runs.iter().map(|run| run.plan.len()).sum()
    }

    /// What to commit, once all is decided.
    pub fn take_tick(&mut self) -> Tick {
        self.tick.progress = encode(&self.stored.progress);
        std::mem::replace(&mut self.tick, Tick::new("", 0, Vec::new()))
    }

    pub fn warn_of_dropped_ticks(&self) {
        if let Some(reason) = &self.dropped_because {
            tracing::warn!(schedule = self.stored.id, reason, "dropped a tick");
        }
    }

    fn drop_ticks(&mut self, first: DateTime<Utc>, last: DateTime<Utc>, reason: &str) {
        self.stored.progress.drop_ticks(first, last, reason);
        self.dropped_because = Some(reason.to_owned());
    }
}

impl Scheduler {
    /// Deals with all that is due, and says when to come back.
    pub(super) async fn fire(
        &self,
        id: &str,
        wakeup: Wakeup,
    ) -> Result<Option<DateTime<Utc>>, Error> {
        let mut now = wakeup.now;
        loop {
            let stored = self.schedules.get(id).await?;
            let Some(stored) = stored.filter(|stored| !stored.spec.paused) else {
                return Ok(None);
            };
            // Ticks are judged as of the wake-up, so that one stays live while others are fired. If a
            // replica has gone past that, only the present time can tell whether the clock went back.
            if stored.progress.is_ahead_of(now) {
                now = self.clock.utc();
            }
            let due = stored
                .progress
                .due(&stored.spec.schedule, now, wakeup.firing_since);
            let mut decision = Decision::new(stored);
            match due {
                Due::Later(next) => return Ok(next),
                Due::ClockWentBack => decision.stored.progress.skip_to(now),
                Due::Missed(first, last) => {
                    decision.drop_ticks(
                        first,
                        last,
                        wakeup.last_failure.as_deref().unwrap_or(MISSED),
                    );
                    decision.stored.progress.skip_to(last);
                }
                Due::Backlog(ticks) => {
                    let queued = Placement {
                        queued: true,
                        ..Placement::default()
                    };
                    self.add_runs(&mut decision, &ticks, Trigger::Backfill, queued)
                        .await?;
                }
                Due::Tick(time) => self.add_live_tick(&mut decision, time).await?,
            }
            // If another engine was quicker, the next turn finds nothing left to do.
            self.commit(decision).await?;
        }
    }

    async fn add_live_tick(
        &self,
        decision: &mut Decision,
        time: DateTime<Utc>,
    ) -> Result<(), Error> {
        let Stored { id, spec, .. } = &decision.stored;
        let overlap = spec.schedule.overlap();
        let mut placement = Some(Placement::default());
        if overlap != Overlap::Allow {
            let active = ActiveRun::list(&*self.store, Some(&spec.target)).await?;
            decision.tick.active = Some(active.iter().map(|run| run.id.clone()).collect());
            placement =
                Line::of(&active, spec.overlap_key.as_deref()).place_tick(id, overlap, time);
        }
        match placement {
            Some(placement) => {
                self.add_runs(decision, &[time], Trigger::Schedule, placement)
                    .await?
            }
            None => {
                decision.drop_ticks(time, time, SKIPPED);
                decision.stored.progress.pass(time, time);
            }
        }
        Ok(())
    }

    /// Ticks whose runs cannot be planned are dropped; a catalog that is unavailable only delays them.
    pub(super) async fn add_runs(
        &self,
        decision: &mut Decision,
        ticks: &[DateTime<Utc>],
        trigger: Trigger,
        placement: Placement,
    ) -> Result<(), Error> {
        let (Some(&first), Some(&last)) = (ticks.first(), ticks.last()) else {
            return Ok(());
        };
        let Stored { id, spec, .. } = &decision.stored;
        let prepare = async {
            let plan = Plan::load(&*self.admission.catalog, spec.run_target()).await?;
            let mut prepared = Vec::with_capacity(ticks.len());
            for &time in ticks {
                let mut submission = spec.submission(plan.clone(), trigger, time);
                submission.header.schedule = Some(id.clone());
                submission.header.behind_backfill = placement.behind_backfill;
                submission.key = Some(tick_key(id, time));
                submission.queued = placement.queued;
                prepared.push(self.admission.prepare(submission).await?);
                tokio::task::consume_budget().await;
            }
            Ok(prepared)
        };
        match prepare.await {
            Ok(prepared) => {
                for (run, machine) in prepared {
                    decision.tick.runs.push(run);
                    decision.machines.push(machine);
                }
                decision.tick.cancels = placement.cancels;
                decision.stored.progress.last_fired = Some(last);
            }
            Err(error @ (Error::Invalid(_) | Error::NotFound(_))) => {
                decision.drop_ticks(first, last, &error.to_string());
            }
            Err(error) => return Err(error),
        }
        decision.stored.progress.pass(first, last);
        Ok(())
    }

    async fn commit(&self, mut decision: Decision) -> Result<(), Error> {
        let tick = decision.take_tick();
        if !self.store.commit_tick(&tick, self.term.ttl()).await? {
            return Ok(());
        }
        decision.warn_of_dropped_ticks();
        for (run, machine) in tick.runs.into_iter().zip(decision.machines) {
            // The tick's key may have been taken already, and then this run was not created.
            if !matches!(self.store.run(&run.record.id).await, Ok(None)) {
                self.adopt(run, machine);
            }
        }
        Ok(())
    }

    pub(super) fn adopt(&self, run: NewRun, machine: Machine) {
        if machine.header.trigger == Trigger::Schedule {
            metrics::tick_fired(self.clock.now().since(run.record.scheduled_time.into()));
        }
        self.registry.adopt_new(run, machine);
    }
}
