//! A pointer to a store is a store, so that engines can share one, and a host can choose one at run time.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::{
    CancelRequest, FeedPage, Lease, LogChunk, NewRun, RunQuery, RunWrite, ScheduleRecord, Store,
    StoreError, StoredRun, StoredValue, Tick, ValueWrite,
};
use crate::{AttemptId, RunId};

macro_rules! forward_store {
    ($pointer:ident) => {
        #[async_trait]
        impl<S: Store + ?Sized> Store for $pointer<S> {
            async fn create_run(&self, run: &NewRun, ttl: Duration) -> Result<RunId, StoreError> {
                S::create_run(self, run, ttl).await
            }

            async fn commit(
                &self,
                writes: &[RunWrite],
                ttl: Duration,
            ) -> Result<Vec<bool>, StoreError> {
                S::commit(self, writes, ttl).await
            }

            async fn renew(
                &self,
                leases: &[Lease],
                ttl: Duration,
            ) -> Result<Vec<bool>, StoreError> {
                S::renew(self, leases, ttl).await
            }

            async fn claim(&self, run: &RunId, ttl: Duration) -> Result<Option<Lease>, StoreError> {
                S::claim(self, run, ttl).await
            }

            async fn orphans(&self) -> Result<Vec<StoredRun>, StoreError> {
                S::orphans(self).await
            }

            async fn request_cancel(
                &self,
                run: &RunId,
                request: CancelRequest,
            ) -> Result<(), StoreError> {
                S::request_cancel(self, run, request).await
            }

            async fn cancel_requests(&self) -> Result<Vec<(RunId, CancelRequest)>, StoreError> {
                S::cancel_requests(self).await
            }

            async fn run(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
                S::run(self, run).await
            }

            async fn runs(&self, query: &RunQuery) -> Result<Vec<StoredRun>, StoreError> {
                S::runs(self, query).await
            }

            async fn plan(&self, run: &RunId) -> Result<Option<Vec<u8>>, StoreError> {
                S::plan(self, run).await
            }

            async fn journal(
                &self,
                run: &RunId,
                from: u64,
                limit: usize,
            ) -> Result<Vec<Vec<u8>>, StoreError> {
                S::journal(self, run, from, limit).await
            }

            async fn feed(&self, after: u64, limit: usize) -> Result<FeedPage, StoreError> {
                S::feed(self, after, limit).await
            }

            async fn logs(
                &self,
                attempt: &AttemptId,
                from: u64,
                max_bytes: usize,
            ) -> Result<Vec<LogChunk>, StoreError> {
                S::logs(self, attempt, from, max_bytes).await
            }

            async fn last_log_chunk(
                &self,
                attempt: &AttemptId,
            ) -> Result<Option<LogChunk>, StoreError> {
                S::last_log_chunk(self, attempt).await
            }

            async fn prune(&self, before: DateTime<Utc>) -> Result<u64, StoreError> {
                S::prune(self, before).await
            }

            async fn put_schedule(&self, schedule: &ScheduleRecord) -> Result<bool, StoreError> {
                S::put_schedule(self, schedule).await
            }

            async fn remove_schedule(&self, id: &str) -> Result<bool, StoreError> {
                S::remove_schedule(self, id).await
            }

            async fn schedule(&self, id: &str) -> Result<Option<ScheduleRecord>, StoreError> {
                S::schedule(self, id).await
            }

            async fn schedules(&self) -> Result<Vec<ScheduleRecord>, StoreError> {
                S::schedules(self).await
            }

            async fn schedules_revision(&self) -> Result<u64, StoreError> {
                S::schedules_revision(self).await
            }

            async fn commit_tick(&self, tick: &Tick, ttl: Duration) -> Result<bool, StoreError> {
                S::commit_tick(self, tick, ttl).await
            }

            async fn commit_ticks(
                &self,
                ticks: &[Tick],
                ttl: Duration,
            ) -> Result<bool, StoreError> {
                S::commit_ticks(self, ticks, ttl).await
            }

            async fn probe(&self) -> Result<(), StoreError> {
                S::probe(self).await
            }

            fn keeps_values(&self) -> bool {
                S::keeps_values(self)
            }

            async fn values(&self, keys: &[String]) -> Result<Vec<StoredValue>, StoreError> {
                S::values(self, keys).await
            }

            async fn values_with_prefix(
                &self,
                prefix: &str,
            ) -> Result<Vec<StoredValue>, StoreError> {
                S::values_with_prefix(self, prefix).await
            }

            async fn write_values(&self, writes: &[ValueWrite]) -> Result<Option<u64>, StoreError> {
                S::write_values(self, writes).await
            }
        }
    };
}

forward_store!(Arc);
forward_store!(Box);
