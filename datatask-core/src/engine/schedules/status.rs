//! A schedule as hosts see it.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};

use super::spec::Stored;
use crate::{DroppedTicks, Schedule};

/// A stored schedule. It serialises with a kebab-case key for each method, and the
/// [`Schedule`]'s four keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ScheduleStatus {
    id: String,
    target: String,
    #[serde(flatten)]
    schedule: Schedule,
    params: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overlap_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<i8>,
    #[serde(skip)]
    deadline: Option<Duration>,
    #[serde(skip)]
    counts_from: Option<DateTime<Utc>>,
    paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_by: Option<String>,
    from_catalog: bool,
    next_tick: Option<DateTime<FixedOffset>>,
    last_tick: Option<DateTime<FixedOffset>>,
    dropped: Vec<DroppedTicks>,
    problem: Option<String>,
}

impl ScheduleStatus {
    pub(super) fn new(
        Stored {
            id, spec, progress, ..
        }: Stored,
        now: DateTime<Utc>,
    ) -> Self {
        let local = |tick| spec.schedule.local(tick);
        let next_tick = progress
            .next(&spec.schedule, now)
            .max(spec.schedule.next_after(now));
        Self {
            id,
            next_tick: next_tick
                .filter(|_| !spec.paused && !spec.withdrawn)
                .map(local),
            last_tick: progress.last_fired.map(local),
            target: spec.target,
            schedule: spec.schedule,
            params: spec.params,
            labels: spec.labels,
            overlap_key: spec.overlap_key,
            pool: spec.pool,
            priority: spec.priority,
            deadline: spec.deadline,
            counts_from: progress.counts_from,
            paused: spec.paused,
            paused_by: spec.paused_by,
            from_catalog: spec.from_catalog,
            dropped: progress.dropped.into(),
            problem: spec.problem,
        }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The target of its runs.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// When it fires.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// The params that it passes.
    pub fn params(&self) -> &BTreeMap<String, String> {
        &self.params
    }

    /// The labels of its runs.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// The key among whose runs `overlap` applies, if it has one of its own.
    pub fn overlap_key(&self) -> Option<&str> {
        self.overlap_key.as_deref()
    }

    /// The shared pool that its runs are in.
    pub fn pool(&self) -> Option<&str> {
        self.pool.as_deref()
    }

    /// The priority that it gives its runs.
    pub fn priority(&self) -> Option<i8> {
        self.priority
    }

    /// Whether it is paused.
    pub fn paused(&self) -> bool {
        self.paused
    }

    /// Who [paused](crate::Engine::acting_as) it.
    pub fn paused_by(&self) -> Option<&str> {
        self.paused_by.as_deref()
    }

    /// Its definition's `deadline`.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    /// Only later ticks can be late.
    pub(crate) fn counts_from(&self) -> Option<DateTime<Utc>> {
        self.counts_from
    }

    /// Whether it follows a definition in the catalog, rather than having been put by the host.
    pub fn from_catalog(&self) -> bool {
        self.from_catalog
    }

    /// Its next tick, unless it is paused.
    pub fn next_tick(&self) -> Option<DateTime<FixedOffset>> {
        self.next_tick
    }

    /// The latest tick that got a run.
    pub fn last_tick(&self) -> Option<DateTime<FixedOffset>> {
        self.last_tick
    }

    /// The last 50 stretches of ticks that got no run, oldest first.
    pub fn dropped(&self) -> &[DroppedTicks] {
        &self.dropped
    }

    /// What is wrong with its file. Its ticks are dropped until that is mended.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
