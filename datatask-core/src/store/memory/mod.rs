//! A store that lives and ends with the process.

mod journal;
mod logs;
mod run;
mod runs;
mod schedules;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use tokio::time::Instant;

use self::runs::Runs;
use self::schedules::Schedules;
use self::values::Values;
use super::{
    CancelRequest, FeedPage, Lease, LogChunk, NewRun, RunQuery, RunWrite, ScheduleRecord, Store,
    StoreError, StoredRun, StoredValue, Tick, ValueWrite, validate_value_writes,
};
use crate::{AttemptId, RunId};

/// The default store: fast, bounded, and gone when the process ends.
///
/// Clones share their contents and limits, so several engines in one process can use one store.
/// Leases run on tokio's clock, which a test can pause.
///
/// To stay bounded it forgets the oldest closed runs, with their idempotency keys, and the oldest
/// log lines. It never forgets an open run, or one that the latest commit closed.
///
/// ```
/// use datatask_core::store::MemoryStore;
///
/// let store = MemoryStore::new().max_closed_runs(100).max_log_bytes(16 << 20);
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    runs: Runs,
    schedules: Schedules,
    values: Values,
}

impl MemoryStore {
    /// An empty store with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps at most this many closed runs. The default is 1,000.
    #[must_use]
    pub fn max_closed_runs(self, count: usize) -> Self {
        self.lock().runs.limits.closed_runs = count;
        self
    }

    /// Keeps at most about this many bytes of closed runs, apart from their logs. The default is
    /// 256 MiB.
    #[must_use]
    pub fn max_closed_bytes(self, bytes: usize) -> Self {
        self.lock().runs.limits.closed_bytes = bytes;
        self
    }

    /// Keeps at most about this many bytes of logs. The default is 256 MiB.
    ///
    /// While a run is open, the last chunk of each of its attempts is kept even past this limit,
    /// because the log resumes from it.
    #[must_use]
    pub fn max_log_bytes(self, bytes: usize) -> Self {
        self.lock().runs.limits.log_bytes = bytes;
        self
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

/// When a lease of `ttl` ends. Adding a longer time than a century could overflow the clock.
fn expiry(ttl: Duration) -> Instant {
    Instant::now() + ttl.min(Duration::from_hours(100 * 365 * 24))
}

#[async_trait]
impl Store for MemoryStore {
    async fn create_run(&self, run: &NewRun, ttl: Duration) -> Result<RunId, StoreError> {
        Ok(self.lock().runs.create(run, expiry(ttl)))
    }

    async fn commit(&self, writes: &[RunWrite], ttl: Duration) -> Result<Vec<bool>, StoreError> {
        Ok(self.lock().runs.commit(writes, expiry(ttl)))
    }

    async fn renew(&self, leases: &[Lease], ttl: Duration) -> Result<Vec<bool>, StoreError> {
        let (runs, until) = (&mut self.lock().runs, expiry(ttl));
        let renewed = leases.iter().map(|lease| runs.renew(lease, until));
        Ok(renewed.collect())
    }

    async fn claim(&self, run: &RunId, ttl: Duration) -> Result<Option<Lease>, StoreError> {
        Ok(self.lock().runs.claim(run, expiry(ttl)))
    }

    async fn orphans(&self) -> Result<Vec<StoredRun>, StoreError> {
        Ok(self.lock().runs.orphans())
    }

    async fn request_cancel(&self, run: &RunId, request: CancelRequest) -> Result<(), StoreError> {
        self.lock().runs.request_cancel(run, request);
        Ok(())
    }

    async fn cancel_requests(&self) -> Result<Vec<(RunId, CancelRequest)>, StoreError> {
        Ok(self.lock().runs.cancel_requests())
    }

    async fn run(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
        let now = Instant::now();
        Ok(self.lock().runs.get(run).map(|run| run.stored(now)))
    }

    async fn runs(&self, query: &RunQuery) -> Result<Vec<StoredRun>, StoreError> {
        Ok(self.lock().runs.list(query))
    }

    async fn plan(&self, run: &RunId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.lock().runs.get(run).map(|run| run.plan.clone()))
    }

    async fn journal(
        &self,
        run: &RunId,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let runs = &self.lock().runs;
        let entries = runs.get(run).map(|run| run.journal.read(from, limit));
        Ok(entries.unwrap_or_default())
    }

    async fn feed(&self, after: u64, limit: usize) -> Result<FeedPage, StoreError> {
        Ok(self.lock().runs.feed(after, limit))
    }

    async fn logs(
        &self,
        attempt: &AttemptId,
        from: u64,
        max_bytes: usize,
    ) -> Result<Vec<LogChunk>, StoreError> {
        Ok(self.lock().runs.logs.read(attempt, from, max_bytes))
    }

    async fn last_log_chunk(&self, attempt: &AttemptId) -> Result<Option<LogChunk>, StoreError> {
        Ok(self.lock().runs.logs.last(attempt))
    }

    async fn prune(&self, before: DateTime<Utc>) -> Result<u64, StoreError> {
        Ok(self.lock().runs.prune(before))
    }

    async fn put_schedule(&self, schedule: &ScheduleRecord) -> Result<bool, StoreError> {
        Ok(self.lock().schedules.put(schedule))
    }

    async fn remove_schedule(&self, id: &str) -> Result<bool, StoreError> {
        Ok(self.lock().schedules.remove(id))
    }

    async fn schedule(&self, id: &str) -> Result<Option<ScheduleRecord>, StoreError> {
        Ok(self.lock().schedules.get(id).cloned())
    }

    async fn schedules(&self) -> Result<Vec<ScheduleRecord>, StoreError> {
        Ok(self.lock().schedules.all())
    }

    async fn schedules_revision(&self) -> Result<u64, StoreError> {
        Ok(self.lock().schedules.revision())
    }

    async fn commit_tick(&self, tick: &Tick, ttl: Duration) -> Result<bool, StoreError> {
        let Contents {
            runs, schedules, ..
        } = &mut *self.lock();
        let holds = schedules.get(&tick.schedule).is_some_and(|schedule| {
            let unchanged =
                |known: &[RunId]| runs.active(&schedule.target) == known.iter().collect();
            schedule.version == tick.version && tick.active.as_deref().is_none_or(unchanged)
        });
        if holds {
            schedules.advance(&tick.schedule, &tick.progress);
            for (run, request) in &tick.cancels {
                runs.request_cancel(run, *request);
            }
            for run in &tick.runs {
                runs.create(run, expiry(ttl));
            }
        }
        Ok(holds)
    }

    async fn commit_ticks(&self, ticks: &[Tick], ttl: Duration) -> Result<bool, StoreError> {
        let Contents {
            runs, schedules, ..
        } = &mut *self.lock();
        let holds = ticks.iter().all(|tick| {
            let Some(schedule) = schedules.get(&tick.schedule) else {
                return false;
            };
            let knows_all = |known: &[RunId]| {
                runs.active(&schedule.target)
                    .is_subset(&known.iter().collect())
            };
            schedule.version == tick.version
                && tick.active.as_deref().is_none_or(knows_all)
                && !tick.runs.iter().any(|run| runs.has_key_of(run))
        });
        if holds {
            for tick in ticks {
                schedules.advance(&tick.schedule, &tick.progress);
                for run in &tick.runs {
                    runs.create(run, expiry(ttl));
                }
            }
        }
        Ok(holds)
    }

    fn keeps_values(&self) -> bool {
        true
    }

    async fn values(&self, keys: &[String]) -> Result<Vec<StoredValue>, StoreError> {
        Ok(self.lock().values.get(keys))
    }

    async fn values_with_prefix(&self, prefix: &str) -> Result<Vec<StoredValue>, StoreError> {
        Ok(self.lock().values.with_prefix(prefix))
    }

    async fn write_values(&self, writes: &[ValueWrite]) -> Result<Option<u64>, StoreError> {
        validate_value_writes(writes)?;
        Ok(self.lock().values.write(writes))
    }
}
