//! Prunes old runs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use tokio::time::sleep;

use super::actor::Cancellers;
use super::clock::Clock;
use super::monitor::Monitor;
use super::periods::Periods;
use super::standing::Standings;
use super::subscriptions::StoredSubscription;
use super::triggers::TriggerStore;
use crate::health::{Fault, FaultKind};
use crate::store::StoreError;
use crate::{Error, Store};

/// How long past their age runs are kept for a subscription or a trigger that has not handled their events.
const LONGEST_HOLD: TimeDelta = TimeDelta::days(7);

/// A run's last entries, and other engines' clocks, may be this far from its end.
const MARGIN: TimeDelta = TimeDelta::minutes(5);

pub(super) struct Pruner {
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    pub monitor: Arc<Monitor>,
    pub triggers: Arc<TriggerStore>,
    pub standings: Arc<Standings>,
}

impl Pruner {
    pub async fn prune(&self, age: Duration) -> Result<u64, Error> {
        let age = TimeDelta::from_std(age).unwrap_or(TimeDelta::MAX);
        let before = self.clock.utc().checked_sub_signed(age).unwrap_or_default();
        let before = self
            .spare_unhandled(before.max(DateTime::UNIX_EPOCH))
            .await?;
        Periods(&*self.store).keep_results(before).await?;
        self.standings.keep_results(before).await?;
        let count = self.store.prune(before).await?;
        Cancellers(&*self.store).prune(before).await?;
        Ok(count)
    }

    async fn spare_unhandled(&self, due: DateTime<Utc>) -> Result<DateTime<Utc>, StoreError> {
        let mut oldest = Vec::from_iter(self.triggers.oldest_pending().await?);
        for subscription in StoredSubscription::all(&*self.store).await? {
            oldest.extend(subscription.oldest_pending(&*self.store).await?);
        }
        let spared = oldest.iter().map(|time| time.to_utc() - MARGIN);
        let before = spared.fold(due, Ord::min);
        Ok(before.max(due - LONGEST_HOLD))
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
            let pause = (age / 10).clamp(Duration::from_secs(1), Duration::from_secs(600));
            sleep(self.clock.poll(pause)).await;
        }
    }
}
