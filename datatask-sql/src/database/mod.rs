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

use datatask_core::store::StoreError;

pub(crate) use self::columns::{Param, Row, arguments};
pub(crate) use self::listing::{Condition, Source};

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// A change that each database makes in its own way. The SQL that carries it out lists its params.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Write {
    /// Gives, for each run in turn, the id of the one that is stored.
    CreateRuns,
    /// Gives the id and epoch of each accepted write.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    Commit { has_logs: bool, has_progress: bool },
    /// Gives the id and epoch of each lease that holds.
    Renew,
    /// Gives a row for each run that it deleted.
    Prune,
    /// Gives a row if it was done.
    PutSchedule,
    /// Gives a row if it was done.
    RemoveSchedule,
    /// Gives a row if it was done.
    Tick,
}

/// What differs between the databases.
pub(crate) trait Backend: Send + Sync {
    type Row: Row;

    /// An expression for the database's clock, in milliseconds.
    const NOW: &'static str;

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
pub(crate) struct Database<B>(pub B, creation::Line);

impl<B: Backend> Database<B> {
    pub fn new(backend: B) -> Self {
        Self(backend, creation::Line::default())
    }

    fn decode<T>(
        &self,
        rows: Vec<B::Row>,
        decode: impl Fn(&B::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        let decoded: sqlx::Result<_> = rows.into_iter().map(|row| decode(&row)).collect();
        decoded.map_err(|cause| self.0.error(cause))
    }

    async fn select<T>(
        &self,
        sql: impl Into<String>,
        params: Vec<Param>,
        decode: impl Fn(&B::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        self.decode(self.0.read(sql.into(), params).await?, decode)
    }
}

/// Implements `Store` for a type whose field 0 leads to a [`Database`].
macro_rules! impl_store {
    ($store:ty) => {
        const _: () = {
            use std::time::Duration;

            use chrono::{DateTime, Utc};
            use datatask_core::store::*;
            use datatask_core::{AttemptId, RunId};

            $crate::database::impl_store! { $store:
                create_run(run: &NewRun, ttl: Duration) -> RunId;
                commit(writes: &[RunWrite], ttl: Duration) -> Vec<bool>;
                renew(leases: &[Lease], ttl: Duration) -> Vec<bool>;
                claim(run: &RunId, ttl: Duration) -> Option<Lease>;
                orphans() -> Vec<StoredRun>;
                request_cancel(run: &RunId, request: CancelRequest) -> ();
                cancel_requests() -> Vec<(RunId, CancelRequest)>;
                run(run: &RunId) -> Option<StoredRun>;
                runs(query: &RunQuery) -> Vec<StoredRun>;
                plan(run: &RunId) -> Option<Vec<u8>>;
                journal(run: &RunId, from: u64, limit: usize) -> Vec<Vec<u8>>;
                feed(after: u64, limit: usize) -> FeedPage;
                logs(attempt: &AttemptId, from: u64, max_bytes: usize) -> Vec<LogChunk>;
                last_log_chunk(attempt: &AttemptId) -> Option<LogChunk>;
                prune(before: DateTime<Utc>) -> u64;
                put_schedule(schedule: &ScheduleRecord) -> bool;
                remove_schedule(id: &str) -> bool;
                schedule(id: &str) -> Option<ScheduleRecord>;
                schedules() -> Vec<ScheduleRecord>;
                schedules_revision() -> u64;
                commit_tick(tick: &Tick, ttl: Duration) -> bool;
            }
        };
    };
    ($store:ty: $($method:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        #[async_trait::async_trait]
        impl Store for $store {
            $(async fn $method(&self $(, $arg: $type)*) -> Result<$output, StoreError> {
                self.0.$method($($arg),*).await
            })*
        }
    };
}
pub(crate) use impl_store;
