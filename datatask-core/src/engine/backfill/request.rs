//! What a host asks for when it backfills.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::engine::request::params_and_labels;
use crate::{Schedule, Target};

/// Which ticks that already have a run a backfill runs again. One whose run is active never is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rerun {
    /// None of them.
    #[default]
    None,
    /// Those whose latest run failed or was cancelled.
    Failed,
    /// All of them.
    All,
}

/// The ticks to make up for, for [`Engine::backfill`](crate::Engine::backfill) or
/// [`Backfills::start`](crate::Backfills::start).
#[derive(Clone, Debug)]
#[must_use]
pub struct BackfillRequest {
    pub(super) subject: Subject,
    pub(super) range: Range<DateTime<Utc>>,
    pub(super) schedule: Option<Schedule>,
    pub(super) params: BTreeMap<String, String>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) rerun: Rerun,
    pub(super) max_runs: usize,
    pub(super) key: Option<String>,
}

impl BackfillRequest {
    /// A run for each tick of the target's schedule in `range` that has none with the same params,
    /// one at a time.
    ///
    /// Ticks that are not due yet are left to the schedule. A run of [one step](crate::RunRequest::only)
    /// does not count as a tick's run.
    pub fn new(target: impl Into<Target>, range: Range<DateTime<Utc>>) -> Self {
        Self::of(Subject::Target(target.into()), range)
    }

    /// Like [`new`](Self::new), with the target, ticks, params, labels, secret aliases and overlap
    /// key of the stored schedule `id`.
    pub fn of_schedule(id: impl Into<String>, range: Range<DateTime<Utc>>) -> Self {
        Self::of(Subject::Schedule(id.into()), range)
    }

    fn of(subject: Subject, range: Range<DateTime<Utc>>) -> Self {
        Self {
            subject,
            range,
            schedule: None,
            params: BTreeMap::new(),
            labels: BTreeMap::new(),
            rerun: Rerun::None,
            max_runs: 1,
            key: None,
        }
    }

    params_and_labels!();

    /// Uses the ticks of this schedule, rather than the definition's own.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.schedule = Some(schedule);
        self
    }

    /// Also runs some ticks that already have a run.
    pub fn rerun(mut self, rerun: Rerun) -> Self {
        self.rerun = rerun;
        self
    }

    /// How many of its runs may be active at once.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.max_runs = runs;
        self
    }

    /// An idempotency key for [`Backfills::start`](crate::Backfills::start), of up to 512 bytes.
    /// While a backfill with this key is stored, the request returns that one and starts nothing.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }
}

#[derive(Clone, Debug)]
pub(super) enum Subject {
    Target(Target),
    /// The stored schedule with this id.
    Schedule(String),
}
