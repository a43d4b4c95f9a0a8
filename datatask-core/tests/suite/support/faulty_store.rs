//! One engine's way to a store, with the faults that a real one has.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datatask_core::store::*;
use datatask_core::{AttemptId, RunId};

use super::Life;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    CrashBefore,
    CrashAfter,
    LostReply,
    /// The answer takes two minutes.
    LateReply,
}

#[derive(Default)]
struct State {
    commits: usize,
    calls: usize,
    fault: Option<(usize, Fault)>,
    is_away: bool,
    is_slow: bool,
    is_of_first_release: bool,
    refusal: Option<(StoreErrorKind, Arc<Refuses>)>,
}

type Refuses = dyn Fn(&RunWrite) -> bool + Send + Sync;

#[derive(Clone)]
pub struct FaultyStore {
    store: MemoryStore,
    pub life: Life,
    state: Arc<Mutex<State>>,
}

fn unavailable() -> StoreError {
    StoreError::new(StoreErrorKind::Unavailable, "the store is unavailable")
}

impl FaultyStore {
    pub fn new(store: MemoryStore, life: Life) -> Self {
        Self {
            store,
            life,
            state: Arc::default(),
        }
    }

    /// Commits of runs, of ticks and of values are counted together, from 1.
    pub fn fail_at(&self, commit: usize, fault: Fault) {
        self.state.lock().unwrap().fault = Some((commit, fault));
    }

    pub fn commits(&self) -> usize {
        self.state.lock().unwrap().commits
    }

    pub fn set_away(&self, away: bool) {
        self.state.lock().unwrap().is_away = away;
    }

    /// Commits then outlast several calls to the backend, so that acting before one shows.
    pub fn set_slow(&self, slow: bool) {
        self.state.lock().unwrap().is_slow = slow;
    }

    /// Makes it a store that keeps no values.
    pub fn predate_values(&self) {
        self.state.lock().unwrap().is_of_first_release = true;
    }

    /// Fails every commit that holds such a write, for good.
    pub fn refuse(
        &self,
        kind: StoreErrorKind,
        write: impl Fn(&RunWrite) -> bool + Send + Sync + 'static,
    ) {
        self.state.lock().unwrap().refusal = Some((kind, Arc::new(write)));
    }

    /// How many calls it has had, of any kind.
    pub fn calls(&self) -> usize {
        self.state.lock().unwrap().calls
    }

    async fn reach(&self) -> Result<(), StoreError> {
        self.life.alive().await;
        let mut state = self.state.lock().unwrap();
        state.calls += 1;
        if state.is_away {
            return Err(unavailable());
        }
        Ok(())
    }

    async fn faulty<T>(
        &self,
        commit: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let is_slow = self.state.lock().unwrap().is_slow;
        tokio::time::sleep(Duration::from_millis(if is_slow { 30 } else { 2 })).await;
        self.reach().await?;
        let fault = {
            let mut state = self.state.lock().unwrap();
            state.commits += 1;
            state
                .fault
                .filter(|(at, _)| *at == state.commits)
                .map(|(_, fault)| fault)
        };
        let result = if fault == Some(Fault::CrashBefore) {
            Err(unavailable())
        } else {
            commit.await
        };
        match fault {
            None => result,
            Some(Fault::LostReply) => Err(unavailable()),
            Some(Fault::LateReply) => {
                tokio::time::sleep(Duration::from_secs(120)).await;
                result
            }
            Some(_) => {
                self.life.freeze();
                std::future::pending().await
            }
        }
    }
}

macro_rules! store {
    ($($method:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        #[async_trait]
        impl Store for FaultyStore {
            async fn commit(&self, writes: &[RunWrite], ttl: Duration) -> Result<Vec<bool>, StoreError> {
                self.faulty(async {
                    let refusal = self.state.lock().unwrap().refusal.clone();
                    match refusal {
                        Some((kind, refuses)) if writes.iter().any(&*refuses) => Err(StoreError::new(kind, "no, never")),
                        _ => self.store.commit(writes, ttl).await,
                    }
                })
                .await
            }

            async fn commit_tick(&self, tick: &Tick, ttl: Duration) -> Result<bool, StoreError> {
                self.faulty(self.store.commit_tick(tick, ttl)).await
            }

            async fn commit_ticks(&self, ticks: &[Tick], ttl: Duration) -> Result<bool, StoreError> {
                if !self.keeps_values() {
                    return Ok(false);
                }
                self.faulty(self.store.commit_ticks(ticks, ttl)).await
            }

            fn keeps_values(&self) -> bool {
                !self.state.lock().unwrap().is_of_first_release
            }

            async fn write_values(&self, writes: &[ValueWrite]) -> Result<Option<u64>, StoreError> {
                self.faulty(self.store.write_values(writes)).await
            }

            $(async fn $method(&self $(, $arg: $type)*) -> Result<$output, StoreError> {
                self.reach().await?;
                self.store.$method($($arg),*).await
            })*
        }
    };
}

store! {
    create_run(run: &NewRun, ttl: Duration) -> RunId;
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
    values(keys: &[String]) -> Vec<StoredValue>;
    values_with_prefix(prefix: &str) -> Vec<StoredValue>;
}
