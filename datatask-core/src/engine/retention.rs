//! Prunes old runs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use tokio::time::sleep;

use super::clock::Clock;
use super::monitor::Monitor;
use crate::Store;
use crate::health::{Fault, FaultKind};
use crate::store::StoreError;

pub(super) struct Pruner {
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    pub monitor: Arc<Monitor>,
}

impl Pruner {
    pub async fn prune(&self, age: Duration) -> Result<u64, StoreError> {
        let age = TimeDelta::from_std(age).unwrap_or(TimeDelta::MAX);
        let before = self.clock.utc().checked_sub_signed(age).unwrap_or_default();
        self.store.prune(before.max(DateTime::UNIX_EPOCH)).await
    }

    pub async fn keep_pruning(self: Arc<Self>, age: Duration) -> Infallible {
        loop {
            match self.prune(age).await {
                Ok(_) => self.monitor.clear(FaultKind::Task, "retention"),
                Err(error) => self.monitor.report(Fault::new(
                    FaultKind::Task,
                    "retention",
                    format!("cannot prune old runs: {error}"),
                    "mend the store; it is tried again within ten minutes",
                )),
            }
            sleep((age / 10).clamp(Duration::from_secs(1), Duration::from_secs(600))).await;
        }
    }
}
