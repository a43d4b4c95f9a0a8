//! A stored backfill as hosts see it.

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};

use super::Rerun;
use super::stored::Record;
use crate::RunId;
use crate::state::worded_enum;

worded_enum! {
    /// Where a stored backfill stands.
    BackfillState, "a backfill's state" {
        /// Some tick has yet to start or to end.
        Running = "running",
        /// All its runs succeeded.
        Succeeded = "succeeded",
        /// Every tick had a run, and some did not succeed.
        Failed = "failed",
        /// It was cancelled.
        Cancelled = "cancelled",
    }
}

/// A stored backfill at one moment. It serialises with a kebab-case key for each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct BackfillStatus {
    /// Its id, which the runs that it creates have as their label `backfill`.
    pub id: String,
    /// The target of its runs.
    pub target: String,
    /// Where it stands.
    pub state: BackfillState,
    /// The start of its range, in the schedule's zone.
    pub from: DateTime<FixedOffset>,
    /// The end of its range, which is excluded.
    pub to: DateTime<FixedOffset>,
    /// The params of its request.
    pub params: BTreeMap<String, String>,
    /// Which ticks it runs again.
    pub rerun: Rerun,
    /// How many of its runs may be active at once.
    pub max_runs: usize,
    /// How many ticks it runs in all.
    pub total: usize,
    /// How many of them have a run so far.
    pub started: usize,
    /// How many of those runs succeeded.
    pub succeeded: usize,
    /// How many failed.
    pub failed: usize,
    /// How many were cancelled, or pruned before their result was seen.
    pub cancelled: usize,
    /// The rest, which are queued or running.
    pub active: Vec<RunId>,
    /// The run that it gives way to, in words.
    pub waiting: Option<String>,
    /// Why it cannot start its next run. It goes on once that is mended.
    pub problem: Option<String>,
    /// When it was started.
    pub created_at: DateTime<Utc>,
    /// When it ended, or was cancelled.
    pub finished_at: Option<DateTime<Utc>>,
    /// Who started it.
    pub started_by: Option<String>,
    /// Who cancelled it.
    pub cancelled_by: Option<String>,
}

impl BackfillStatus {
    pub(super) fn new(Record { order, progress }: Record) -> Self {
        let unsuccessful = progress.failed + progress.cancelled;
        let started = progress.active.len() + progress.succeeded + unsuccessful;
        Self {
            state: match &progress.end {
                None => BackfillState::Running,
                Some(end) if end.is_cancel => BackfillState::Cancelled,
                Some(_) if unsuccessful > 0 => BackfillState::Failed,
                Some(_) => BackfillState::Succeeded,
            },
            id: order.id,
            target: order.target,
            from: order.schedule.local(order.from),
            to: order.schedule.local(order.to),
            params: order.params,
            rerun: order.rerun,
            max_runs: order.max_runs,
            total: started + usize::from(progress.claim.is_some()) + progress.left,
            started,
            succeeded: progress.succeeded,
            failed: progress.failed,
            cancelled: progress.cancelled,
            active: progress.active,
            waiting: progress.waiting,
            problem: progress.problem,
            created_at: order.created_at,
            finished_at: progress.end.as_ref().map(|end| end.at),
            started_by: order.by,
            cancelled_by: progress.end.and_then(|end| end.by),
        }
    }
}
