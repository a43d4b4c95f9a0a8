//! The subscribers to alerts, as their subscriptions store them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::log::Entry;
use super::status::{Delivery, DeliveryState};
use super::{Alert, Filter, subscriber_of};
use crate::Store;
use crate::engine::subscriptions::{Progress, StoredSubscription};
use crate::store::StoreError;

const MAX_SKIPPED: usize = 100;

/// What a subscription to alerts stores beside its cursor.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Mailbox {
    #[serde(rename = "filter")]
    filter: Filter,
    /// That of the engines that subscribe.
    #[serde(rename = "environment")]
    environment: Option<String>,
    /// Its alerts from the cursor up to this position are one message, which may have been delivered.
    /// Stored before that, so that no alert is ever folded in two ways.
    #[serde(rename = "sending")]
    pub(super) sending: u64,
    /// It never gets the alerts before this position.
    #[serde(rename = "first")]
    first: u64,
    #[serde(rename = "skipped")]
    skipped: VecDeque<RangeInclusive<u64>>,
}

impl Mailbox {
    pub(super) fn new(filter: Filter, environment: Option<String>, first: u64) -> Self {
        Self {
            filter,
            environment,
            sending: 0,
            first,
            skipped: VecDeque::new(),
        }
    }

    /// Sets which alerts it gets from now on, and says whether that is a change.
    pub(super) fn choose(&mut self, filter: &Filter, environment: &Option<String>) -> bool {
        let is_change = (&self.filter, &self.environment) != (filter, environment);
        self.filter.clone_from(filter);
        self.environment.clone_from(environment);
        is_change
    }

    fn admits(&self, alert: &Alert) -> bool {
        let environments = self.environment.as_deref().zip(alert.environment());
        environments.is_none_or(|(ours, its)| ours == its) && self.filter.admits(alert)
    }

    pub fn note_skipped(&mut self, positions: RangeInclusive<u64>) {
        self.skipped.push_back(positions);
        if self.skipped.len() > MAX_SKIPPED {
            self.skipped.pop_front();
        }
    }

    fn has_skipped(&self, position: u64) -> bool {
        position < self.first || self.skipped.iter().any(|it| it.contains(&position))
    }
}

/// Every subscriber at one moment, by name.
pub(super) struct Mailboxes(BTreeMap<String, Progress>);

impl Mailboxes {
    pub async fn read(store: &dyn Store) -> Result<Self, StoreError> {
        let named = |stored: StoredSubscription| {
            Some((
                subscriber_of(&stored.name)?.to_owned(),
                stored.progress.ok()?,
            ))
        };
        let all = StoredSubscription::all(store).await?;
        Ok(Self(all.into_iter().filter_map(named).collect()))
    }

    pub fn address(&self, alert: Alert) -> Entry {
        let wants = |it: &Progress| it.alerts.as_ref().is_some_and(|it| it.admits(&alert));
        let wanting = self.0.iter().filter(|(_, progress)| wants(progress));
        let to = wanting.map(|(name, _)| name.clone()).collect();
        Entry { alert, to }
    }

    /// Whether every subscriber has dealt with the alert at `position`.
    pub fn have_passed(&self, position: u64) -> bool {
        self.0.values().all(|it| it.cursor.entry >= position)
    }

    pub fn delivery(&self, subscriber: String, position: u64) -> Delivery {
        let progress = self.0.get(&subscriber);
        let awaits = |it: &&Progress| {
            it.alerts
                .as_ref()
                .is_some_and(|it| !it.has_skipped(position))
        };
        let (state, problem) = match progress.filter(awaits) {
            None => (DeliveryState::Skipped, None),
            Some(progress) if progress.cursor.entry >= position => (DeliveryState::Delivered, None),
            Some(Progress {
                stuck: Some(stuck), ..
            }) if stuck.past.entry >= position => {
                (DeliveryState::Failing, Some(stuck.message.clone()))
            }
            Some(_) => (DeliveryState::Pending, None),
        };
        Delivery {
            subscriber,
            state,
            problem,
        }
    }
}
