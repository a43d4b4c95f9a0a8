//! The store's methods, written once for both databases.
//!
//! Reads are the same SQL on both. Each write is one request, which a [`Backend`] carries out in its
//! own dialect.

mod batch;
mod columns;
mod creation;
mod listing;
mod logs;
mod runs;
mod schedules;
mod store;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use datatask_core::store::{StoreError, StoreErrorKind};
use tokio::time::Instant;

#[cfg(feature = "postgres")]
pub(crate) use self::batch::check_size;
pub(crate) use self::columns::{Param, Row, arguments};
pub(crate) use self::listing::{Condition, Source};
pub(crate) use self::store::impl_store;
use crate::connections::within;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// What a probe writes after a write has failed. A disk can have room for a page, but not for a run.
const RECOVERY_PROBE_BYTES: i64 = 256 << 10;

/// A change that each database makes in its own way. The SQL that carries it out lists its params.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Write {
    /// Gives, for each run in turn, the id of the one that is stored.
    CreateRuns {
        /// When the first of them was asked for. The time limit counts from then.
        since: Instant,
    },
    /// Gives the id and epoch of each accepted write.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    Commit { has_logs: bool, has_progress: bool },
    /// Gives the id and epoch of each lease that is lost.
    Renew,
    /// Gives a row for each run that it deleted.
    Prune,
    /// Gives a row if it was done.
    PutSchedule,
    /// Gives a row if it was done.
    RemoveSchedule,
    /// Gives a row if it was done.
    Tick,
    /// Gives a row if it was done.
    Ticks,
    /// Gives the values' new version, if it was done.
    Values,
    /// Writes as many bytes as its one param says, and takes them back.
    Probe,
}

/// What differs between the databases.
pub(crate) trait Backend: Send + Sync {
    type Row: Row;

    /// An expression for the database's clock, in milliseconds.
    const NOW: &'static str;
    /// Follows a column, to test that it is in `$1`, a JSON list of texts.
    const IN_LIST: &'static str;

    /// Runs a query that changes nothing.
    async fn read(&self, sql: String, params: Vec<Param>) -> Result<Vec<Self::Row>>;

    /// Runs a statement that changes at most one row.
    async fn update(&self, sql: String, params: Vec<Param>) -> Result<Vec<Self::Row>>;

    /// Makes a change atomically.
    fn write(
        &self,
        write: Write,
        params: Vec<Param>,
    ) -> impl Future<Output = Result<Vec<Self::Row>>> + Send;

    /// Runs the query that `sql` writes for a source of runs that suits the conditions.
    async fn search(
        &self,
        conditions: &[Condition],
        params: Vec<Param>,
        sql: impl FnOnce(Source) -> String + Send,
    ) -> Result<Vec<Self::Row>>;

    fn error(&self, cause: sqlx::Error) -> StoreError;
}

#[derive(Debug)]
pub(crate) struct Database<B> {
    pub backend: B,
    creations: creation::Queue,
    /// A write has found the database unavailable, and no probe has passed since.
    write_failed: AtomicBool,
    found_value_table: AtomicBool,
}

impl<B: Backend> Database<B> {
    pub fn new(backend: B) -> Self {
        Self {
            backend,
            creations: creation::Queue::default(),
            write_failed: AtomicBool::new(false),
            found_value_table: AtomicBool::new(false),
        }
    }

    async fn write(&self, write: Write, params: Vec<Param>) -> Result<Vec<B::Row>> {
        let written = self.backend.write(write, params).await;
        if let Err(error) = &written
            && error.kind() == StoreErrorKind::Unavailable
        {
            self.write_failed.store(true, Ordering::Relaxed);
        }
        written
    }

    fn decode<T>(
        &self,
        rows: Vec<B::Row>,
        decode: impl Fn(&B::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        let decoded: sqlx::Result<_> = rows.into_iter().map(|row| decode(&row)).collect();
        decoded.map_err(|cause| self.backend.error(cause))
    }

    async fn select<T>(
        &self,
        sql: impl Into<String>,
        params: Vec<Param>,
        decode: impl Fn(&B::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        self.decode(self.backend.read(sql.into(), params).await?, decode)
    }
}

impl<B: Backend + 'static> Database<B> {
    pub async fn probe(self: &Arc<Self>) -> Result<()> {
        let database = self.clone();
        // It may outlast its caller, so that a connection that is slow to open serves the next probe.
        let probe = tokio::spawn(async move {
            let failed = database.write_failed.load(Ordering::Relaxed);
            let bytes = if failed { RECOVERY_PROBE_BYTES } else { 0 };
            let params = vec![Param::Int(bytes)];
            database.backend.write(Write::Probe, params).await?;
            if failed {
                database.write_failed.store(false, Ordering::Relaxed);
            }
            Ok(())
        });
        let joined = async { probe.await.map_err(|_| sqlx::Error::WorkerCrashed) };
        let answer = within(PROBE_TIMEOUT, joined).await;
        answer.map_err(|cause| self.backend.error(cause))?
    }
}
