//! The [`Store`] trait, and the records that its implementations keep.
//!
//! Hosts only choose a store; the rest of this module is for those who write one.

#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod error;
mod forward;
mod memory;
mod query;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

pub use crate::records::{
    CancelRequest, FeedEntry, FeedPage, Lease, LogChunk, LogCut, NewRun, RunProgress, RunRecord,
    RunWrite, ScheduleRecord, StoredRun, StoredValue, Tick, ValueWrite,
};
pub use error::{StoreError, StoreErrorKind};
pub use memory::MemoryStore;
pub use query::RunQuery;
pub use values::validate_value_writes;

use crate::{AttemptId, RunId};

/// Keeps runs, their logs, schedules and shared values, for any number of engines at once.
///
/// A `Box` or an `Arc` of a store is a store too, so a host can choose one at run time, and read
/// from the one that its engine uses:
///
/// ```
/// use std::sync::Arc;
///
/// use datatask_core::{EngineBuilder, MemoryStore, RunQuery, Shutdown, Store};
///
/// fn choose(is_small: bool) -> Box<dyn Store> {
///     if is_small {
///         Box::new(MemoryStore::new().max_closed_runs(10))
///     } else {
///         Box::new(MemoryStore::new()) // or a store of `datatask-sql`, or your own
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store: Arc<dyn Store> = choose(true).into();
/// let engine = EngineBuilder::new().store(store.clone()).start().await?;
/// assert!(store.runs(&RunQuery::new()).await?.is_empty());
/// engine.shutdown(Shutdown::Detach).await;
/// # Ok(())
/// # }
/// ```
///
/// # Contract
///
/// - Each method is atomic, and durable once it returns. Its future may be dropped at any point,
///   or left unpolled, which must hold up no other call.
/// - Headers, plans, journal entries, log data, schedule specs and values are opaque bytes.
/// - Times are kept to the microsecond. Leases run on the store's clock, not the caller's.
/// - A run is *open* until its last commit closes it: it has ended and been cleaned up.
/// - A method that a later release adds has a default, so an existing store keeps working. One
///   that wraps another store should forward them all.
/// - A lease is its epoch. It holds, even past its time, until another engine claims the run.
///
/// The `conformance` feature exports a suite that checks all of this.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Stores a run, leased for `ttl` at epoch 1, with its first journal entry at sequence 0, and
    /// returns its id. If a run has this id or this key already, changes nothing and returns
    /// that run's id.
    async fn create_run(&self, run: &NewRun, ttl: Duration) -> Result<RunId, StoreError>;

    /// Applies writes, at most one for each run, in one transaction, and says of each whether it
    /// was accepted. An accepted write extends its lease to `ttl` from now.
    ///
    /// A write is accepted if its epoch is the run's and its `sequence` is the length of the
    /// run's journal. To be safe to repeat after a lost reply, a write with an entry is also
    /// accepted, changing nothing, if the journal is exactly one longer; and a log chunk that is
    /// already there is left as it is. A refused write changes nothing and does not affect the
    /// others.
    async fn commit(&self, writes: &[RunWrite], ttl: Duration) -> Result<Vec<bool>, StoreError>;

    /// Makes each lease end `ttl` from now, and says of each whether its epoch is still the
    /// run's. A `ttl` of zero gives the runs up.
    async fn renew(&self, leases: &[Lease], ttl: Duration) -> Result<Vec<bool>, StoreError>;

    /// Takes an open run whose lease has run out, for `ttl`, at the next epoch. `None` if the run
    /// is leased, closed or unknown.
    async fn claim(&self, run: &RunId, ttl: Duration) -> Result<Option<Lease>, StoreError>;

    /// Every open run whose lease has run out, oldest first. Polled often.
    async fn orphans(&self) -> Result<Vec<StoredRun>, StoreError>;

    /// Leaves a request for the run's owner, unless a stronger one is there. Does nothing to a
    /// run that is unknown or in a final state.
    async fn request_cancel(&self, run: &RunId, request: CancelRequest) -> Result<(), StoreError>;

    /// The requests left for all runs that are not yet in a final state. Polled often.
    async fn cancel_requests(&self) -> Result<Vec<(RunId, CancelRequest)>, StoreError>;

    /// One run.
    async fn run(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError>;

    /// The runs that match, by descending position: newest first.
    async fn runs(&self, query: &RunQuery) -> Result<Vec<StoredRun>, StoreError>;

    /// A run's plan.
    async fn plan(&self, run: &RunId) -> Result<Option<Vec<u8>>, StoreError>;

    /// Up to `limit` entries of a run's journal, from sequence `from` on, in order.
    async fn journal(
        &self,
        run: &RunId,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError>;

    /// Up to `limit` journal entries of all runs with a position above `after`, in order.
    /// Positions start above 0, are never used twice, and become visible in ascending order, so
    /// a reader that goes on from the last one it saw misses nothing.
    async fn feed(&self, after: u64, limit: usize) -> Result<FeedPage, StoreError>;

    /// An attempt's log chunks in order, from the one that holds line `from`, or else the next.
    /// At least one if any is left; it may stop once it has `max_bytes` of data, and must not go
    /// far past that.
    async fn logs(
        &self,
        attempt: &AttemptId,
        from: u64,
        max_bytes: usize,
    ) -> Result<Vec<LogChunk>, StoreError>;

    /// The last chunk of an attempt's log.
    async fn last_log_chunk(&self, attempt: &AttemptId) -> Result<Option<LogChunk>, StoreError>;

    /// Deletes the closed runs that finished before `before`, with their journals, logs and keys,
    /// and counts them. Each run goes atomically; the whole need not. In a store that
    /// [keeps values](Self::keeps_values), a run stays for as long as its `parent` does.
    async fn prune(&self, before: DateTime<Utc>) -> Result<u64, StoreError>;

    /// Stores a schedule if its `version` is the stored one, or is 0 and there is none, and says
    /// whether it did. The stored schedule gets a version above 0 that its id has never had.
    async fn put_schedule(&self, schedule: &ScheduleRecord) -> Result<bool, StoreError>;

    /// Deletes a schedule, and says whether there was one.
    async fn remove_schedule(&self, id: &str) -> Result<bool, StoreError>;

    /// One schedule.
    async fn schedule(&self, id: &str) -> Result<Option<ScheduleRecord>, StoreError>;

    /// Every schedule, ordered by the bytes of its id.
    async fn schedules(&self) -> Result<Vec<ScheduleRecord>, StoreError>;

    /// A number that changes whenever a schedule is put or removed, but not on a tick. Polled often.
    async fn schedules_revision(&self) -> Result<u64, StoreError>;

    /// Fires a schedule, all or nothing, and says whether it did.
    ///
    /// It does if the schedule still has `tick.version` and, where `tick.active` is given, the
    /// queued and running runs of the schedule's target are exactly those, with none being created
    /// concurrently. It then stores the schedule's new `progress` under a new version, leaves the
    /// cancel requests, and creates the runs in order, each as [`create_run`](Self::create_run) would.
    async fn commit_tick(&self, tick: &Tick, ttl: Duration) -> Result<bool, StoreError>;

    /// Fires many schedules in one go, all or nothing, and says whether it did. A store may always
    /// decline, as by default, and each is then fired by itself. The ticks are of different schedules,
    /// and have no `cancels`. An engine first offers none, and no more if that is declined.
    ///
    /// It must decline unless every schedule still has its tick's `version`, no stored run has the
    /// key of a new one and, where a tick gives `active`, its target had no other queued or running
    /// run before this call. Some of those may have ended. It then does for each tick what
    /// [`commit_tick`](Self::commit_tick) does.
    async fn commit_ticks(&self, ticks: &[Tick], ttl: Duration) -> Result<bool, StoreError> {
        let _ = (ticks, ttl);
        Ok(false)
    }

    /// Checks that a write would be stored now, and changes nothing that a reader can see. Called
    /// every few seconds while a host watches the engine's health. By default it only reads.
    async fn probe(&self) -> Result<(), StoreError> {
        self.schedules_revision().await.map(drop)
    }

    /// Whether it has the three methods for values, which shared pools and subscriptions need. If
    /// not, as by default, an engine refuses those up front and never calls them.
    fn keeps_values(&self) -> bool {
        false
    }

    /// The values that exist among `keys`, each once, in any order, as of one moment. Keys are
    /// compared by their bytes. Polled often.
    async fn values(&self, keys: &[String]) -> Result<Vec<StoredValue>, StoreError> {
        let _ = keys;
        Err(StoreError::keeps_no_values())
    }

    /// Every value whose key starts with `prefix`, ordered by the bytes of its key. The prefix is
    /// plain text, not a pattern.
    async fn values_with_prefix(&self, prefix: &str) -> Result<Vec<StoredValue>, StoreError> {
        let _ = prefix;
        Err(StoreError::keeps_no_values())
    }

    /// Applies writes, at most one for each key, if every one of them names the stored version.
    /// Returns the version that the written values then all have, or `None` if it changed nothing
    /// because one did not.
    ///
    /// A key never gets a version that it has had, even after it was deleted. Of racing calls that
    /// name the same version of a key, 0 included, and write it, one wins; none fails for the race.
    /// What [`validate_value_writes`] refuses is refused whole.
    async fn write_values(&self, writes: &[ValueWrite]) -> Result<Option<u64>, StoreError> {
        let _ = writes;
        Err(StoreError::keeps_no_values())
    }
}
