//! Stores what runs have said of datasets. Doing so twice changes nothing.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stored::{Day, Head, Key, Reader};
use crate::Store;
use crate::engine::shared_state;
use crate::format::Unreadable;
use crate::report::Subject;
use crate::run::Publication;
use crate::store::{StoreError, StoreErrorKind, StoredValue, ValueWrite};

/// Values in one transaction.
const BATCH: usize = 400;

pub(in crate::engine) struct Publisher<'a>(pub &'a dyn Store);

/// What one value is to take in.
enum Change<'a> {
    Head(Vec<&'a Publication>),
    Day(Vec<&'a Publication>),
    Reader(Reader),
}

impl Publisher<'_> {
    pub async fn publish(&self, publications: &[&Publication]) -> Result<(), StoreError> {
        let changes = changes(publications);
        for batch in changes.chunks(BATCH) {
            while !self.apply(batch).await? {}
        }
        Ok(())
    }

    /// Says whether it did, and another engine did not write one of the values first.
    async fn apply(&self, changes: &[(String, Change<'_>)]) -> Result<bool, StoreError> {
        let keys = Vec::from_iter(changes.iter().map(|(key, _)| key.clone()));
        let stored = self.0.values(&keys).await?;
        let stored = BTreeMap::from_iter(stored.iter().map(|it| (&it.key, it)));
        let mut writes = Vec::new();
        for (key, change) in changes {
            let old = stored.get(key).copied();
            let write = match change {
                Change::Head(new) => merged(key, old, new, Head::with)?,
                Change::Day(new) => merged(key, old, new, Day::with)?,
                Change::Reader(reader) => shared_state::put(key, version(old), reader),
            };
            if write.data.as_ref() != old.map(|it| &it.data) {
                writes.push(write);
            }
        }
        Ok(writes.is_empty() || self.0.write_values(&writes).await?.is_some())
    }
}

/// Days come first, so that a head never speaks of an update that is not there.
fn changes<'a>(publications: &[&'a Publication]) -> Vec<(String, Change<'a>)> {
    let mut days: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut heads: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut readers = BTreeMap::new();
    for &new in publications {
        match &new.report.subject {
            Subject::Dataset(name) => {
                let environment = new.environment.as_deref();
                let key = Key { name, environment };
                days.entry(key.day(Day::of(new))).or_default().push(new);
                heads.entry(key.head()).or_default().push(new);
            }
            subject @ (Subject::Exposure(name) | Subject::Target(name)) => {
                let reader = Reader {
                    name: name.clone(),
                    is_exposure: matches!(subject, Subject::Exposure(_)),
                    environment: new.environment.clone(),
                    from: new.report.from.clone(),
                };
                readers.insert(reader.key(&new.step), Change::Reader(reader));
            }
        }
    }
    let days = days.into_iter().map(|(key, it)| (key, Change::Day(it)));
    let heads = heads.into_iter().map(|(key, it)| (key, Change::Head(it)));
    days.chain(heads).chain(readers).collect()
}

fn version(stored: Option<&StoredValue>) -> u64 {
    stored.map_or(0, |it| it.version)
}

/// A damaged value is begun afresh, or it would fail every later run of its producer.
fn merged<T: Serialize + DeserializeOwned>(
    key: &str,
    old: Option<&StoredValue>,
    new: &[&Publication],
    with: fn(Option<T>, &Publication) -> T,
) -> Result<ValueWrite, StoreError> {
    let value = match old.map(shared_state::decode).transpose() {
        Ok(value) => value,
        Err(error @ Unreadable::Newer(_)) => {
            return Err(StoreError::new(StoreErrorKind::Refused, error.to_string()));
        }
        Err(error) => {
            tracing::warn!(%error, "replacing a damaged record of a dataset");
            None
        }
    };
    let value = new.iter().fold(value, |value, it| Some(with(value, it)));
    Ok(shared_state::put(key, version(old), &value))
}
