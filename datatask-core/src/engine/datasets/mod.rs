//! The store's record of datasets: their freshness, history and lineage.

mod publisher;
mod search;
mod status;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use chrono::Datelike;
use serde::de::DeserializeOwned;

use self::stored::{CONSUMERS, DAYS, Day, HEADS, Head, Key, Reader};
use super::clock::Clock;
use super::shared_state;
use crate::definition::datasets::validate_name;
use crate::{Error, Store};
pub(super) use publisher::Publisher;
pub(super) use search::Search;
pub use status::{DatasetConsumer, DatasetStatus, DatasetUpdate};

/// The datasets that the store's runs have updated. They outlive the pruning of those runs.
///
/// ```
/// use datatask_core::{Engine, Manifest, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
/// let load = Manifest::builder("load").produces(["raw.orders"]).build()?;
/// let run = engine.run(load).await?;
/// run.wait().await?;
///
/// let orders = engine.datasets().get("raw.orders").await?;
/// assert_eq!(orders.latest.run, *run.id());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Datasets {
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Clock,
    pub(super) environment: Option<String>,
}

impl Datasets {
    /// Every dataset of every environment, ordered by name.
    pub async fn list(&self) -> Result<Vec<DatasetStatus>, Error> {
        let now = self.clock.now();
        let heads = self.readable(HEADS).await?.into_iter();
        let status =
            |(key, head): (String, _)| Some(DatasetStatus::new(Key::from_head(&key)?, head, now));
        Ok(heads.filter_map(status).collect())
    }

    /// One dataset: that of the engine's environment, or else that of none. An engine with no
    /// environment takes any that has the name.
    pub async fn get(&self, name: &str) -> Result<DatasetStatus, Error> {
        let (environment, head) = self.find(name).await?;
        let environment = environment.as_deref();
        Ok(DatasetStatus::new(
            Key { name, environment },
            head,
            self.clock.now(),
        ))
    }

    /// Up to `limit` updates of the dataset that [`get`](Self::get) finds, latest scheduled time first.
    pub async fn history(&self, name: &str, limit: usize) -> Result<Vec<DatasetUpdate>, Error> {
        let (environment, head) = self.find(name).await?;
        let environment = environment.as_deref();
        let key = Key { name, environment };
        let mut updates = Vec::new();
        for first in head.months.iter().rev() {
            let days = first
                .iter_days()
                .take_while(|it| it.month() == first.month());
            let keys = Vec::from_iter(days.map(|day| key.day(day)));
            let mut days = self.store.values(&keys).await?;
            days.sort_by(|one, other| other.key.cmp(&one.key));
            for stored in &days {
                let day: Day = shared_state::decode(stored)?;
                updates.extend(day.updates.into_iter().map(DatasetUpdate::from));
                if updates.len() >= limit {
                    updates.truncate(limit);
                    return Ok(updates);
                }
            }
        }
        Ok(updates)
    }

    /// The exposures, and the targets with steps that only read, ordered by name.
    pub async fn consumers(&self) -> Result<Vec<DatasetConsumer>, Error> {
        let mut consumers = BTreeMap::new();
        for (_, reader) in self.readable::<Reader>(CONSUMERS).await? {
            let key = (reader.name, reader.environment, reader.is_exposure);
            let from: &mut BTreeSet<_> = consumers.entry(key).or_default();
            from.extend(reader.from);
        }
        let consumer = |((name, environment, exposure), from): (_, BTreeSet<_>)| DatasetConsumer {
            name,
            exposure,
            environment,
            from: from.into_iter().collect(),
        };
        Ok(consumers.into_iter().map(consumer).collect())
    }

    /// Forgets a dataset with its history, or a consumer, in the engine's environment, or in all if
    /// it has none. Says whether there was one. A later update brings it back.
    pub async fn remove(&self, name: &str) -> Result<bool, Error> {
        if !self.store.keeps_values() || validate_name(name).is_err() {
            return Ok(false);
        }
        let mut was_there = false;
        // The head goes last, so that a removal which is cut short still shows, and can be repeated.
        for prefix in [DAYS, CONSUMERS, HEADS] {
            let prefix = format!("{prefix}{name}\t");
            for stored in self.store.values_with_prefix(&prefix).await? {
                let environment = stored.key[prefix.len()..].split('\t').next();
                if self.environment.is_none() || self.environment.as_deref() == environment {
                    was_there |= shared_state::remove(&*self.store, &stored.key).await?;
                }
            }
        }
        Ok(was_there)
    }

    async fn find(&self, name: &str) -> Result<(Option<String>, Head), Error> {
        let missing = || Error::NotFound(format!("no run has updated a dataset {name:?}"));
        if !self.store.keeps_values() || validate_name(name).is_err() {
            return Err(missing());
        }
        let prefix = format!("{HEADS}{name}\t");
        let all = self.store.values_with_prefix(&prefix).await?;
        let of = |environment: &str| all.iter().find(|it| it.key[prefix.len()..] == *environment);
        let stored = match &self.environment {
            Some(own) => of(own).or(of("")),
            None => all.first(),
        };
        let stored = stored.ok_or_else(missing)?;
        let environment = Key::from_head(&stored.key).and_then(|key| key.environment);
        Ok((
            environment.map(str::to_owned),
            shared_state::decode(stored)?,
        ))
    }

    /// A damaged value is left out, until the next update replaces it.
    async fn readable<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<(String, T)>, Error> {
        let mut readable = Vec::new();
        if !self.store.keeps_values() {
            return Ok(readable);
        }
        for stored in self.store.values_with_prefix(prefix).await? {
            match shared_state::decode(&stored) {
                Ok(value) => readable.push((stored.key, value)),
                Err(error) => tracing::warn!(%error, "ignoring a dataset"),
            }
            tokio::task::consume_budget().await;
        }
        Ok(readable)
    }
}

impl fmt::Debug for Datasets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datasets").finish_non_exhaustive()
    }
}
