//! One run in the memory store.

use chrono::{DateTime, SubsecRound, Utc};
use tokio::time::Instant;

use super::journal::Journal;
use crate::RunId;
use crate::store::{NewRun, RunProgress, RunQuery, RunRecord, StoredRun};

pub(super) struct Run {
    pub record: RunRecord,
    pub progress: RunProgress,
    pub position: u64,
    pub key: Option<String>,
    pub parent: Option<RunId>,
    pub plan: Vec<u8>,
    pub journal: Journal,
    pub epoch: u64,
    pub leased_until: Instant,
}

/// Other stores keep microseconds, and a host should see no difference when it moves to one.
pub(super) fn to_micros(time: DateTime<Utc>) -> DateTime<Utc> {
    time.trunc_subsecs(6)
}

impl Run {
    /// A run at epoch 1, with an empty journal.
    pub fn new(new: &NewRun, position: u64, leased_until: Instant) -> Self {
        let mut run = Self {
            record: new.record.clone(),
            progress: RunProgress::new(new.progress.state),
            position,
            key: new.key.clone(),
            parent: new.parent.clone(),
            plan: new.plan.clone(),
            journal: Journal::default(),
            epoch: 1,
            leased_until,
        };
        run.record.created_at = to_micros(new.record.created_at);
        run.record.scheduled_time = to_micros(new.record.scheduled_time);
        run.set_progress(&new.progress);
        run
    }

    pub fn set_progress(&mut self, progress: &RunProgress) {
        self.progress = RunProgress {
            started_at: progress.started_at.map(to_micros),
            finished_at: progress.finished_at.map(to_micros),
            ..*progress
        };
    }

    pub fn is_orphan(&self, now: Instant) -> bool {
        self.progress.open && self.leased_until <= now
    }

    pub fn stored(&self, now: Instant) -> StoredRun {
        let (record, progress) = (self.record.clone(), self.progress.clone());
        let leased = progress.open && self.leased_until > now;
        StoredRun::new(record, progress, self.position, leased)
    }

    /// Gives back spare capacity, and says about how many bytes the run then takes.
    pub fn shrink(&mut self) -> usize {
        let record = &self.record;
        let labels = record.labels.iter();
        size_of::<Self>()
            + labels.map(|(k, v)| k.len() + v.len()).sum::<usize>()
            + self.key.as_ref().map_or(0, |key| 2 * key.len())
            + record.target.len()
            + record.header.len()
            + self.plan.len()
            + self.journal.shrink()
    }

    /// Whether it meets the query's conditions, apart from the one on its position.
    pub fn matches(&self, query: &RunQuery) -> bool {
        let record = &self.record;
        let within = |time, from: Option<_>, before: Option<_>| {
            from.is_none_or(|from| time >= to_micros(from))
                && before.is_none_or(|before| time < to_micros(before))
        };
        let has_label = |(key, value)| record.labels.get(key) == Some(value);
        let prefix = query.id_prefix.as_deref().unwrap_or_default();
        query.target.as_ref().is_none_or(|t| *t == record.target)
            && (query.states.is_empty() || query.states.contains(&self.progress.state))
            && (!query.open || self.progress.open)
            && query.labels.iter().all(has_label)
            && record.id.as_str().starts_with(prefix)
            && within(record.created_at, query.created_from, query.created_before)
            && within(
                record.scheduled_time,
                query.scheduled_from,
                query.scheduled_before,
            )
    }
}
