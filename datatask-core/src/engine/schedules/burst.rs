//! Fires many schedules that are due at once, with a few reads and commits for them all.
//!
//! It takes only the plain case: a tick with no run in its way, whose run is quickly planned.
//! Whatever it leaves is then fired by itself.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::fire::{CONCURRENCY, Decision, Scheduler, TURN, Wakeup};
use super::spec::Stored;
use crate::definition::Overlap;
use crate::engine::background::catch_panic;
use crate::engine::overlap::{ActiveRun, Placement};
use crate::engine::shared_state::in_time;
use crate::ticks::Due;
use crate::{Error, RunId, Trigger};

/// Other writers wait for a commit, so it is kept short.
const TICKS_A_COMMIT: usize = 500;

/// A round stores what it has once planning has taken this long, or this much memory.
const PLANNING_TIME: Duration = Duration::from_secs(5);
const PLANNED_BYTES: usize = 32 << 20;

pub(super) struct Burst {
    pub wakeup: Wakeup,
    /// The ids that have yet to be dealt with.
    pub left: HashSet<String>,
    /// The others, each with when it is next due.
    pub fired: Vec<(String, Option<DateTime<Utc>>)>,
}

impl Burst {
    pub fn new(ids: impl IntoIterator<Item = String>, wakeup: Wakeup) -> Self {
        Self {
            wakeup,
            left: ids.into_iter().collect(),
            fired: Vec::new(),
        }
    }

    pub async fn run(mut self, scheduler: &Scheduler) -> Self {
        if let Ok(Err(error)) = catch_panic(Box::pin(self.fire(scheduler))).await {
            tracing::debug!(%error, "cannot fire the due schedules together");
        }
        self
    }

    /// A round that loses to a replica changes nothing, but the next sees what that one has fired.
    async fn fire(&mut self, scheduler: &Scheduler) -> Result<(), Error> {
        let takes_many = scheduler.store.commit_ticks(&[], scheduler.term.ttl());
        if !in_time(takes_many).await? {
            return Ok(());
        }
        let mut idle_rounds = 0;
        while idle_rounds < 2 {
            let before = self.left.len();
            if self.round(scheduler).await? {
                break;
            }
            if self.left.len() == before {
                idle_rounds += 1;
            } else {
                idle_rounds = 0;
            }
        }
        Ok(())
    }

    /// Says whether it fired all that a burst can. It plans every run before it stores one, since
    /// the runs would then compete with it.
    async fn round(&mut self, scheduler: &Scheduler) -> Result<bool, Error> {
        let active = in_time(ActiveRun::list(&*scheduler.store, None)).await?;
        let ticks = self.plain_ticks(scheduler, &active).await?;
        let (decisions, is_all) = decide(scheduler, ticks).await;

        let mut known = KnownRuns::new(active);
        let mut decisions = decisions.into_iter();
        while decisions.len() > 0 {
            let batch = Vec::from_iter(decisions.by_ref().take(TICKS_A_COMMIT));
            if !self.commit(scheduler, batch, &mut known).await? {
                return Ok(false);
            }
        }
        Ok(is_all)
    }

    async fn plain_ticks(
        &mut self,
        scheduler: &Scheduler,
        active: &[ActiveRun],
    ) -> Result<Vec<(Stored, DateTime<Utc>)>, Error> {
        let line = |run: &ActiveRun| (run.target.clone(), run.overlap_key.clone());
        let mut busy_lines: HashSet<_> = active.iter().map(line).collect();
        let (now, firing_since) = (self.wakeup.now, self.wakeup.firing_since);
        let mut ticks = Vec::new();
        for record in in_time(scheduler.store.schedules()).await? {
            tokio::task::consume_budget().await;
            if !self.left.contains(&record.id) {
                continue;
            }
            let Some(stored) = Stored::decode(record).ok().filter(|it| !it.spec.paused) else {
                continue;
            };
            let spec = &stored.spec;
            match stored.progress.due(&spec.schedule, now, firing_since) {
                Due::Later(next) => self.finish(stored.id, next),
                Due::Tick(time) => {
                    let is_free =
                        busy_lines.insert((spec.target.clone(), spec.overlap_key.clone()));
                    if is_free || spec.schedule.overlap() == Overlap::Allow {
                        ticks.push((stored, time));
                    }
                }
                Due::ClockWentBack | Due::Backlog(_) | Due::Missed(..) => {}
            }
        }
        Ok(ticks)
    }

    async fn commit(
        &mut self,
        scheduler: &Scheduler,
        mut batch: Vec<Decision>,
        known: &mut KnownRuns,
    ) -> Result<bool, Error> {
        let mut guarded = HashSet::new();
        let mut ticks = Vec::with_capacity(batch.len());
        for decision in &mut batch {
            let mut tick = decision.take_tick();
            let spec = &decision.stored.spec;
            // Once for each target, which thousands of tenants' schedules may share.
            if spec.schedule.overlap() != Overlap::Allow && guarded.insert(spec.target.clone()) {
                tick.active = Some(known.of(&spec.target).clone());
            }
            ticks.push(tick);
        }
        let ttl = scheduler.term.ttl();
        if !in_time(scheduler.store.commit_ticks(&ticks, ttl)).await? {
            return Ok(false);
        }
        for (decision, tick) in batch.into_iter().zip(ticks) {
            decision.warn_of_dropped_ticks();
            let Stored {
                id, spec, progress, ..
            } = decision.stored;
            for (run, machine) in tick.runs.into_iter().zip(decision.machines) {
                known.of(&run.record.target).push(run.record.id.clone());
                scheduler.adopt(run, machine);
            }
            self.finish(id, progress.next(&spec.schedule, self.wakeup.now));
        }
        Ok(true)
    }

    fn finish(&mut self, id: String, next: Option<DateTime<Utc>>) {
        self.left.remove(&id);
        self.fired.push((id, next));
    }
}

/// Leaves out each tick whose catalog fails or is slow. Also says whether it got to them all.
async fn decide(
    scheduler: &Scheduler,
    ticks: Vec<(Stored, DateTime<Utc>)>,
) -> (Vec<Decision>, bool) {
    let mut untried = ticks.len();
    let decide_one = async |(stored, time)| {
        let (mut decision, times) = (Decision::new(stored), [time]);
        let placement = Placement::default();
        let added = scheduler.add_runs(&mut decision, &times, Trigger::Schedule, placement);
        let added = timeout(TURN, catch_panic(Box::pin(added))).await;
        matches!(added, Ok(Ok(Ok(())))).then_some(decision)
    };
    let tries = stream::iter(ticks).map(decide_one);
    let tries = tries.buffer_unordered(CONCURRENCY);
    let mut tries = pin!(tries.take_until(sleep(PLANNING_TIME)));
    let (mut decisions, mut bytes) = (Vec::new(), 0);
    while bytes < PLANNED_BYTES
        && let Some(decision) = tries.next().await
    {
        untried -= 1;
        bytes += decision.as_ref().map_or(0, Decision::planned_bytes);
        decisions.extend(decision);
    }
    (decisions, untried == 0)
}

/// By target, the runs that were active when a round began, and those that it has created.
struct KnownRuns(HashMap<String, Vec<RunId>>);

impl KnownRuns {
    fn new(active: Vec<ActiveRun>) -> Self {
        let mut known = Self(HashMap::new());
        for run in active {
            known.of(&run.target).push(run.id);
        }
        known
    }

    fn of(&mut self, target: &str) -> &mut Vec<RunId> {
        self.0.entry(target.to_owned()).or_default()
    }
}
