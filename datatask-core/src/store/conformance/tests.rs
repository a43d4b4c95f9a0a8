//! How the suite treats stores that lack values, or get them wrong.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::{Suite, all_checks};
use crate::store::*;
use crate::{AttemptId, RunId};

/// Declares a store with the methods of release 0.1.0, and these.
macro_rules! store {
    ($name:ident { $($more:tt)* }) => {
        store! {
            $name { $($more)* }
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
    ($name:ident { $($more:tt)* } $($method:ident($($arg:ident: $type:ty),*) -> $output:ty;)+) => {
        #[derive(Default)]
        struct $name(MemoryStore);

        #[async_trait]
        impl Store for $name {
            $($more)*

            $(async fn $method(&self $(, $arg: $type)*) -> Result<$output, StoreError> {
                self.0.$method($($arg),*).await
            })+
        }
    };
}

store!(FirstRelease {});

store!(OnlyClaims {
    fn keeps_values(&self) -> bool {
        true
    }
});

store!(DropsWrites {
    async fn write_values(&self, _: &[ValueWrite]) -> Result<Option<u64>, StoreError> {
        Ok(Some(1))
    }
});

fn suite<S: Store + Default>() -> Suite {
    Suite::new(|| async { S::default() })
}

async fn assert_fails_each_check_of_values(suite: Suite, why: &str) {
    let checks: Vec<_> = all_checks().filter(|it| it.needs_values()).collect();
    assert!(!checks.is_empty());
    for check in checks {
        let failure = suite.failure_of(check).await;
        assert!(failure.is_some_and(|it| it.contains(why)), "{}", check.name);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_of_the_first_release_passes() {
    suite::<FirstRelease>().run_all().await;
}

#[tokio::test]
async fn a_store_without_values_fails_if_they_are_required() {
    let suite = suite::<FirstRelease>().require_values();
    assert_fails_each_check_of_values(suite, "`keeps_values` is false").await;
}

#[tokio::test]
async fn a_store_that_only_claims_values_fails() {
    assert_fails_each_check_of_values(suite::<OnlyClaims>(), "keeps no values").await;
}

#[tokio::test]
async fn a_store_that_answers_for_values_without_claiming_them_fails() {
    assert_fails_each_check_of_values(suite::<DropsWrites>(), "answers, though").await;
}
