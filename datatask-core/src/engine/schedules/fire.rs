//! Turns a schedule's due ticks into runs, each decision in one transaction.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::stored::{Stored, encode};
use crate::definition::Overlap;
use crate::engine::metrics;
use crate::engine::shared::Shared;
use crate::engine::submit::{Submission, tick_key};
use crate::engine::upkeep::active_runs;
use crate::run::{Header, Machine};
use crate::store::{CancelRequest, StoredRun, Tick};
use crate::ticks::Due;
use crate::{Error, Plan, RunState, Trigger};

/// A decision on its way to the store.
struct Decision {
    stored: Stored,
    tick: Tick,
    machines: Vec<Machine>,
    dropped_because: Option<String>,
}

impl Shared {
    /// Deals with all that is due at `now`, and says when to come back.
    pub(super) async fn fire(
        self: &Arc<Self>,
        id: &str,
        mut now: DateTime<Utc>,
        since: DateTime<Utc>,
    ) -> Result<Option<DateTime<Utc>>, Error> {
        loop {
            let Some(stored) = self
                .stored_schedule(id)
                .await?
                .filter(|stored| !stored.spec.paused)
            else {
                return Ok(None);
            };
            // Ticks are judged as of the wake-up, so that one stays live while others are fired. If a
            // replica has gone past that, only the present time can tell whether the clock went back.
            if stored.progress.is_ahead_of(now) {
                now = self.now().to_utc();
            }
            let due = stored.progress.due(&stored.spec.schedule, now, since);
            let tick = Tick::new(id, stored.version, Vec::new());
            let mut decision = Decision {
                stored,
                tick,
                machines: Vec::new(),
                dropped_because: None,
            };
            match due {
                Due::Later(next) => return Ok(next),
                Due::ClockWentBack => decision.stored.progress.skip_to(now),
                Due::Missed(first, last) => {
                    decision.drop_ticks(first, last, "no engine was firing schedules".to_owned());
                    decision.stored.progress.skip_to(last);
                }
                Due::Backlog(ticks) => {
                    decision
                        .add_runs(self, &ticks, Trigger::Backfill, true)
                        .await?
                }
                Due::Tick(time) => decision.add_live_tick(self, time).await?,
            }
            // If another engine was quicker, the next turn finds nothing left to do.
            decision.commit(self).await?;
        }
    }
}

impl Decision {
    fn drop_ticks(&mut self, first: DateTime<Utc>, last: DateTime<Utc>, reason: String) {
        self.stored.progress.drop_ticks(first, last, &reason);
        self.dropped_because = Some(reason);
    }

    async fn add_live_tick(
        &mut self,
        shared: &Arc<Shared>,
        time: DateTime<Utc>,
    ) -> Result<(), Error> {
        let overlap = self.stored.spec.schedule.overlap();
        let mut active = Vec::new();
        if overlap != Overlap::Allow {
            active = shared
                .store
                .runs(&active_runs(&self.stored.spec.target))
                .await?;
            self.tick.active = Some(active.iter().map(|run| run.record.id.clone()).collect());
        }
        if overlap == Overlap::Skip && !active.is_empty() {
            self.drop_ticks(
                time,
                time,
                "a run of its target was still active".to_owned(),
            );
            self.stored.progress.pass(time, time);
            return Ok(());
        }
        self.add_runs(shared, &[time], Trigger::Schedule, !active.is_empty())
            .await?;
        // A backfill may have run this very tick, and a tick without a run displaces nothing.
        active.retain(|run| run.record.scheduled_time != time && !self.tick.runs.is_empty());
        let id = &self.stored.id;
        let is_waiting_tick = |run: &StoredRun| {
            let is_ours = |header: Header| {
                header.trigger == Trigger::Schedule && header.schedule.as_ref() == Some(id)
            };
            run.progress.state == RunState::Queued && Header::decode(&run.record).is_ok_and(is_ours)
        };
        let displaced = active.into_iter().filter_map(|run| match overlap {
            Overlap::Replace => Some((run.record.id, CancelRequest::Cancel)),
            _ => is_waiting_tick(&run).then_some((run.record.id, CancelRequest::Supersede)),
        });
        self.tick.cancels = displaced.collect();
        Ok(())
    }

    /// Ticks whose runs cannot be planned are dropped; a catalog that is away only delays them.
    async fn add_runs(
        &mut self,
        shared: &Arc<Shared>,
        ticks: &[DateTime<Utc>],
        trigger: Trigger,
        queued: bool,
    ) -> Result<(), Error> {
        let (Some(&first), Some(&last)) = (ticks.first(), ticks.last()) else {
            return Ok(());
        };
        let Stored { id, spec, .. } = &self.stored;
        let prepared = async {
            let plan = Plan::load(&*shared.catalog, spec.run_target()).await?;
            let mut prepared = Vec::with_capacity(ticks.len());
            for &time in ticks {
                let mut submission =
                    Submission::new(plan.clone(), trigger, time, Some(&spec.schedule));
                (submission.header.params, submission.header.schedule) =
                    (spec.params.clone(), Some(id.clone()));
                (submission.labels, submission.key, submission.queued) =
                    (spec.labels.clone(), Some(tick_key(id, time)), queued);
                prepared.push(shared.prepare(submission).await?);
                tokio::task::consume_budget().await;
            }
            Ok(prepared)
        };
        match prepared.await {
            Ok(prepared) => {
                (self.tick.runs, self.machines) = prepared.into_iter().unzip();
                self.stored.progress.last_fired = Some(last);
            }
            Err(error @ (Error::Invalid(_) | Error::NotFound(_))) => {
                self.drop_ticks(first, last, error.to_string())
            }
            Err(error) => return Err(error),
        }
        self.stored.progress.pass(first, last);
        Ok(())
    }

    async fn commit(mut self, shared: &Shared) -> Result<(), Error> {
        self.tick.progress = encode(&self.stored.progress);
        if !shared
            .store
            .commit_tick(&self.tick, shared.settings.lease)
            .await?
        {
            return Ok(());
        }
        if let Some(reason) = self.dropped_because {
            tracing::warn!(schedule = self.stored.id, reason, "dropped a tick");
        }
        for (run, machine) in self.tick.runs.into_iter().zip(self.machines) {
            // The tick's key may have been taken already, and then this run was not created.
            if !matches!(shared.store.run(&run.record.id).await, Ok(None)) {
                if machine.header.trigger == Trigger::Schedule {
                    metrics::tick_fired(shared.now().since(run.record.scheduled_time.into()));
                }
                shared.adopt_new(run, machine);
            }
        }
        if !self.tick.cancels.is_empty() {
            shared.queue_moved.notify_one();
        }
        Ok(())
    }
}
