//! A backfill as a store keeps it, in one value: a stored format.
//!
//! Engines hold no lease on it. Each change replaces the version that was read, and a tick is claimed
//! with its run's key before that run is created, so any engine can finish what another began.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::request::{BackfillRequest, Rerun};
use crate::engine::shared_state;
use crate::format::Unreadable;
use crate::store::{StoreError, StoredValue, ValueWrite};
use crate::{Error, RunId, RunState, Schedule, Store};

/// The label by which its runs name a backfill.
pub(super) const LABEL: &str = "backfill";

pub(super) const PREFIX: &str = "backfill:";
/// Apart from those that have ended, since engines poll it.
pub(super) const RUNNING: &str = "backfill:running:";
const ENDED: &str = "backfill:ended:";

const ENDED_KEPT: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(rename = "order")]
    pub order: Order,
    #[serde(rename = "progress")]
    pub progress: Progress,
}

/// What was asked for. It never changes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Order {
    #[serde(rename = "id")]
    pub id: String,
    #[serde(rename = "target")]
    pub target: String,
    /// The stored schedule that was named in place of a reference.
    #[serde(rename = "schedule-id")]
    pub schedule_id: Option<String>,
    #[serde(rename = "schedule")]
    pub schedule: Schedule,
    #[serde(rename = "from")]
    pub from: DateTime<Utc>,
    #[serde(rename = "to")]
    pub to: DateTime<Utc>,
    #[serde(rename = "params")]
    pub params: BTreeMap<String, String>,
    #[serde(rename = "labels")]
    pub labels: BTreeMap<String, String>,
    #[serde(rename = "rerun")]
    pub rerun: Rerun,
    #[serde(rename = "max-runs")]
    pub max_runs: usize,
    #[serde(rename = "environment")]
    pub environment: Option<String>,
    /// For the tasks that name none.
    #[serde(rename = "executor")]
    pub executor: Option<String>,
    /// Ticks after this are left to the schedule.
    #[serde(rename = "created-at")]
    pub created_at: DateTime<Utc>,
    #[serde(rename = "by")]
    pub by: Option<String>,
}

impl Order {
    /// The request for the ticks from `start` on.
    pub fn request(&self, start: DateTime<Utc>) -> BackfillRequest {
        let mut request = match &self.schedule_id {
            Some(id) => BackfillRequest::of_schedule(id, start..self.to),
            None => BackfillRequest::new(&self.target, start..self.to),
        };
        request.labels.clone_from(&self.labels);
        request
            .schedule(self.schedule.clone())
            .params(&self.params)
            .rerun(self.rerun)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The latest tick that was claimed.
    #[serde(rename = "latest")]
    pub latest: Option<DateTime<Utc>>,
    /// The key of that tick's run, until the run is known to exist.
    #[serde(rename = "claim")]
    pub claim: Option<String>,
    /// How many ticks come after it.
    #[serde(rename = "left")]
    pub left: usize,
    #[serde(rename = "active")]
    pub active: Vec<RunId>,
    #[serde(rename = "succeeded")]
    pub succeeded: usize,
    #[serde(rename = "failed")]
    pub failed: usize,
    #[serde(rename = "cancelled")]
    pub cancelled: usize,
    #[serde(rename = "waiting")]
    pub waiting: Option<String>,
    #[serde(rename = "problem")]
    pub problem: Option<String>,
    #[serde(rename = "end")]
    pub end: Option<End>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct End {
    #[serde(rename = "at")]
    pub at: DateTime<Utc>,
    #[serde(rename = "is-cancel")]
    pub is_cancel: bool,
    #[serde(rename = "by")]
    pub by: Option<String>,
}

impl End {
    pub fn by_itself(at: DateTime<Utc>) -> Self {
        Self {
            at,
            is_cancel: false,
            by: None,
        }
    }
}

impl Progress {
    /// Counts the active runs that have ended. One that was pruned unseen is no known success.
    pub async fn count_ended_runs(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        for id in std::mem::take(&mut self.active) {
            match store.run(&id).await?.map(|run| run.progress.state) {
                Some(RunState::Queued | RunState::Running) => self.active.push(id),
                Some(RunState::Succeeded) => self.succeeded += 1,
                Some(RunState::Failed) => self.failed += 1,
                Some(RunState::Cancelled) | None => self.cancelled += 1,
            }
        }
        Ok(())
    }
}

pub(super) struct Stored {
    pub record: Record,
    /// 0 until it is first saved.
    version: u64,
}

impl Stored {
    pub fn new(order: Order) -> Self {
        let progress = Progress::default();
        Self {
            record: Record { order, progress },
            version: 0,
        }
    }

    pub fn decode(value: &StoredValue) -> Result<Self, Unreadable> {
        Ok(Self {
            record: shared_state::decode(value)?,
            version: value.version,
        })
    }

    pub async fn find(store: &dyn Store, id: &str) -> Result<Option<Self>, Error> {
        let keys = [format!("{RUNNING}{id}"), format!("{ENDED}{id}")];
        let value = store.values(&keys).await?.pop();
        Ok(value.as_ref().map(Self::decode).transpose()?)
    }

    /// Newest first, without those that cannot be read, which health names.
    pub async fn all(store: &dyn Store, prefix: &str) -> Result<Vec<Self>, StoreError> {
        let values = store.values_with_prefix(prefix).await?;
        let mut all: Vec<_> = values.iter().flat_map(Self::decode).collect();
        all.sort_by_key(|it| Reverse(it.record.order.created_at));
        Ok(all)
    }

    /// Stores `progress`, unless the backfill has changed since it was read, and says whether it did.
    pub async fn save(
        &mut self,
        store: &dyn Store,
        progress: Progress,
    ) -> Result<bool, StoreError> {
        let record = Record {
            order: self.record.order.clone(),
            progress,
        };
        let id = &record.order.id;
        let (running, ended) = (format!("{RUNNING}{id}"), format!("{ENDED}{id}"));
        let writes = match record.progress.end {
            Some(_) => [
                ValueWrite::new(running, self.version, None),
                shared_state::put(ended, 0, &record),
            ],
            None => [
                shared_state::put(running, self.version, &record),
                ValueWrite::new(ended, 0, None),
            ],
        };
        let Some(version) = store.write_values(&writes).await? else {
            return Ok(false);
        };
        *self = Self { record, version };
        if self.record.progress.end.is_some()
            && let Err(error) = forget_oldest(store).await
        {
            tracing::debug!(%error, "old backfills are left until the next one ends");
        }
        Ok(true)
    }
}

async fn forget_oldest(store: &dyn Store) -> Result<(), StoreError> {
    let mut ended = Stored::all(store, ENDED).await?;
    ended.sort_by_key(|it| Reverse(it.record.progress.end.as_ref().map(|end| end.at)));
    for old in ended.iter().skip(ENDED_KEPT) {
        shared_state::remove(store, &format!("{ENDED}{}", old.record.order.id)).await?;
    }
    Ok(())
}

#[cfg(test)]
crate::golden::pin!("backfill": Record);
