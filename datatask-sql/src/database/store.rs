//! The one place where both stores forward [`Store`](datatask_core::Store) to their database.

/// Implements `Store` for a type whose field 0 is an `Arc` of a [`Database`](super::Database).
macro_rules! impl_store {
    ($store:ty) => {
        const _: () = {
            use std::time::Duration;

            use chrono::{DateTime, Utc};
            use datatask_core::store::*;
            use datatask_core::{AttemptId, RunId};
            use $crate::database::Result;

            // A method with a default would otherwise be easy to forget.
            #[warn(clippy::missing_trait_methods)]
            #[async_trait::async_trait]
            impl Store for $store {
                async fn create_run(&self, run: &NewRun, ttl: Duration) -> Result<RunId> {
                    self.0.create_run(run, ttl).await
                }

                async fn commit(&self, writes: &[RunWrite], ttl: Duration) -> Result<Vec<bool>> {
                    self.0.commit(writes, ttl).await
                }

                async fn renew(&self, leases: &[Lease], ttl: Duration) -> Result<Vec<bool>> {
                    self.0.renew(leases, ttl).await
                }

                async fn claim(&self, run: &RunId, ttl: Duration) -> Result<Option<Lease>> {
                    self.0.claim(run, ttl).await
                }

                async fn orphans(&self) -> Result<Vec<StoredRun>> {
                    self.0.orphans().await
                }

                async fn request_cancel(&self, run: &RunId, request: CancelRequest) -> Result<()> {
                    self.0.request_cancel(run, request).await
                }

                async fn cancel_requests(&self) -> Result<Vec<(RunId, CancelRequest)>> {
                    self.0.cancel_requests().await
                }

                async fn run(&self, run: &RunId) -> Result<Option<StoredRun>> {
                    self.0.run(run).await
                }

                async fn runs(&self, query: &RunQuery) -> Result<Vec<StoredRun>> {
                    self.0.runs(query).await
                }

                async fn plan(&self, run: &RunId) -> Result<Option<Vec<u8>>> {
                    self.0.plan(run).await
                }

                async fn journal(
                    &self,
                    run: &RunId,
                    from: u64,
                    limit: usize,
                ) -> Result<Vec<Vec<u8>>> {
                    self.0.journal(run, from, limit).await
                }

                async fn feed(&self, after: u64, limit: usize) -> Result<FeedPage> {
                    self.0.feed(after, limit).await
                }

                async fn logs(
                    &self,
                    attempt: &AttemptId,
                    from: u64,
                    max_bytes: usize,
                ) -> Result<Vec<LogChunk>> {
                    self.0.logs(attempt, from, max_bytes).await
                }

                async fn last_log_chunk(&self, attempt: &AttemptId) -> Result<Option<LogChunk>> {
                    self.0.last_log_chunk(attempt).await
                }

                async fn prune(&self, before: DateTime<Utc>) -> Result<u64> {
                    self.0.prune(before).await
                }

                async fn put_schedule(&self, schedule: &ScheduleRecord) -> Result<bool> {
                    self.0.put_schedule(schedule).await
                }

                async fn remove_schedule(&self, id: &str) -> Result<bool> {
                    self.0.remove_schedule(id).await
                }

                async fn schedule(&self, id: &str) -> Result<Option<ScheduleRecord>> {
                    self.0.schedule(id).await
                }

                async fn schedules(&self) -> Result<Vec<ScheduleRecord>> {
                    self.0.schedules().await
                }

                async fn schedules_revision(&self) -> Result<u64> {
                    self.0.schedules_revision().await
                }

                async fn commit_tick(&self, tick: &Tick, ttl: Duration) -> Result<bool> {
                    self.0.commit_tick(tick, ttl).await
                }

                async fn commit_ticks(&self, ticks: &[Tick], ttl: Duration) -> Result<bool> {
                    self.0.commit_ticks(ticks, ttl).await
                }

                async fn probe(&self) -> Result<()> {
                    self.0.probe().await
                }

                fn keeps_values(&self) -> bool {
                    true
                }

                async fn values(&self, keys: &[String]) -> Result<Vec<StoredValue>> {
                    self.0.values(keys).await
                }

                async fn values_with_prefix(&self, prefix: &str) -> Result<Vec<StoredValue>> {
                    self.0.values_with_prefix(prefix).await
                }

                async fn write_values(&self, writes: &[ValueWrite]) -> Result<Option<u64>> {
                    self.0.write_values(writes).await
                }
            }
        };
    };
}
pub(crate) use impl_store;
