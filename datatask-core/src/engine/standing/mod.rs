//! How each schedule and trigger is doing: its last results, and whether it is late.

mod results;
mod watched;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use chrono::{DateTime, FixedOffset, Utc};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use self::results::Results;
use super::clock::Clock;
use super::{Datasets, Schedules, Triggers};
use crate::health::{Fault, FaultKind};
use crate::sync::lock;
use crate::{Error, RunId, RunState, RunSummary, Store};
pub(super) use watched::Watched;

const CONCURRENCY: usize = 4;

/// How a schedule or a trigger is doing. It serialises with a kebab-case key for each of its parts.
///
/// "Last" goes by scheduled time, so a backfill hides nothing. A run counts if it has succeeded or
/// failed, is no child, ran all its steps, and has the params and labels that the schedule passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Standing {
    schedule: String,
    target: String,
    paused: bool,
    late: Option<LateTick>,
    last_result: Option<LastRun>,
    last_success: Option<LastRun>,
}

impl Standing {
    /// The id of the schedule or trigger.
    pub fn schedule(&self) -> &str {
        &self.schedule
    }

    /// The target of its runs.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Whether it is paused. It is then never late.
    pub fn paused(&self) -> bool {
        self.paused
    }

    /// Its latest tick whose `deadline` has passed, unless that or a later time has a success.
    pub fn late(&self) -> Option<&LateTick> {
        self.late.as_ref()
    }

    /// Its last run, which may have been pruned.
    pub fn last_result(&self) -> Option<&LastRun> {
        self.last_result.as_ref()
    }

    /// Its last run that succeeded, which may have been pruned.
    pub fn last_success(&self) -> Option<&LastRun> {
        self.last_success.as_ref()
    }

    /// Whether its last run failed.
    pub fn is_failing(&self) -> bool {
        self.last_result()
            .is_some_and(|it| it.state == RunState::Failed)
    }
}

/// A tick that is past its deadline. It serialises with a kebab-case key for each method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LateTick {
    tick: DateTime<FixedOffset>,
    due_at: DateTime<Utc>,
}

impl LateTick {
    /// The tick, in its schedule's zone.
    pub fn tick(&self) -> DateTime<FixedOffset> {
        self.tick
    }

    /// When it should have had its success.
    pub fn due_at(&self) -> DateTime<Utc> {
        self.due_at
    }
}

/// How a run ended. It serialises with a kebab-case key for each method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRun {
    #[serde(rename = "run")]
    run: RunId,
    #[serde(rename = "state")]
    state: RunState,
    #[serde(rename = "scheduled-time")]
    scheduled_time: DateTime<FixedOffset>,
    #[serde(rename = "finished-at")]
    finished_at: DateTime<Utc>,
}

impl LastRun {
    /// The run.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Whether it succeeded or failed.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// The time that it was for.
    pub fn scheduled_time(&self) -> DateTime<FixedOffset> {
        self.scheduled_time
    }

    /// When it ended.
    pub fn finished_at(&self) -> DateTime<Utc> {
        self.finished_at
    }
}

/// The time whose data a run has. One for a time to come counts as of its creation.
pub(super) fn data_time(run: &RunSummary) -> DateTime<Utc> {
    run.scheduled_time().to_utc().min(run.created_at())
}

pub(super) struct Standings {
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    /// Whose runs count. Schedules belong to the environment that fires them, so an engine that fires
    /// none cannot tell, and counts every run.
    pub environment: Option<String>,
    pub schedules: Schedules,
    pub triggers: Triggers,
    pub datasets: Datasets,
    /// Every last result that ended before this has been written down.
    pub kept_before: Mutex<Option<DateTime<Utc>>>,
}

impl Standings {
    /// Ordered by id.
    pub async fn watched(&self) -> Result<Vec<Watched>, Error> {
        let (schedules, triggers) = (self.schedules.list().await?, self.triggers.list().await?);
        let mut all = Vec::from_iter(schedules.iter().map(Watched::schedule));
        all.extend(triggers.iter().map(Watched::trigger));
        all.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(all)
    }

    /// The schedules and triggers that cannot start their runs.
    pub async fn broken(&self) -> Result<Vec<Fault>, Error> {
        let mut faults = self.schedules.store.faults(&[]).await?;
        faults.extend(self.triggers.store.faults(&[]).await?);
        faults.retain(|fault| fault.kind() == FaultKind::BrokenSchedule);
        Ok(faults)
    }

    pub async fn list(&self) -> Result<Vec<Standing>, Error> {
        let (results, now) = (&self.results().await?, self.clock.utc());
        let standing = |watched: Watched| async move {
            let last = results.latest(&watched).await?;
            Ok(Standing {
                late: watched
                    .overdue(now)
                    .filter(|it| !last.covers(it.tick.to_utc())),
                last_result: last.result.map(|it| it.result),
                last_success: last.success.map(|it| it.result),
                schedule: watched.id,
                target: watched.target,
                paused: watched.paused,
            })
        };
        let standings = stream::iter(self.watched().await?).map(standing);
        standings.buffered(CONCURRENCY).try_collect().await
    }

    /// Those of `all` that are late. It writes down each success that it finds, so that it need not look
    /// again until the next tick, and so that a store which forgets runs makes nothing late.
    pub async fn late<'a>(
        &self,
        all: &'a [Watched],
        now: DateTime<Utc>,
    ) -> Result<Vec<(&'a Watched, LateTick)>, Error> {
        let (results, mut late) = (self.results().await?, Vec::new());
        for watched in all {
            let tick = watched.tick_with_deadline(now);
            if tick.is_none_or(|tick| results.kept(watched).covers(tick)) {
                continue;
            }
            let last = results.latest(watched).await?;
            results.keep(watched, &last).await?;
            let overdue = watched
                .overdue(now)
                .filter(|it| !last.covers(it.tick.to_utc()));
            late.extend(overdue.map(|it| (watched, it)));
        }
        Ok(late)
    }

    /// Writes down the last results that pruning up to `before` would delete.
    pub async fn keep_results(&self, before: DateTime<Utc>) -> Result<(), Error> {
        if !self.store.keeps_values() || Some(before) < *lock(&self.kept_before) {
            return Ok(());
        }
        let mut kept_before = self.clock.utc();
        let (results, all) = (self.results().await?, self.watched().await?);
        for watched in &all {
            let last = results.latest(watched).await?;
            let runs = last.result.iter().chain(&last.success);
            match runs.map(|it| it.result.finished_at).min() {
                Some(oldest) if oldest < before => results.keep(watched, &last).await?,
                Some(oldest) => kept_before = kept_before.min(oldest),
                None => {}
            }
        }
        let ids = HashSet::from_iter(all.iter().map(|it| it.id.as_str()));
        results.forget_others(&ids, before).await?;
        *lock(&self.kept_before) = Some(kept_before);
        Ok(())
    }

    async fn results(&self) -> Result<Results<'_>, Error> {
        Results::read(&*self.store, self.environment.as_deref()).await
    }
}
