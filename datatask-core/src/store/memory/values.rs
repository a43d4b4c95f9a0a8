//! The memory store's values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::store::{StoredValue, ValueWrite};

#[derive(Default)]
pub(super) struct Values {
    by_key: BTreeMap<String, StoredValue>,
    last_version: u64,
}

impl Values {
    pub fn get(&self, keys: &[String]) -> Vec<StoredValue> {
        let distinct = BTreeSet::from_iter(keys);
        let found = distinct.into_iter().filter_map(|key| self.by_key.get(key));
        found.cloned().collect()
    }

    pub fn with_prefix(&self, prefix: &str) -> Vec<StoredValue> {
        self.by_key
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
            .take_while(|(key, _)| key.starts_with(prefix))
            .map(|(_, value)| value.clone())
            .collect()
    }

    pub fn write(&mut self, writes: &[ValueWrite]) -> Option<u64> {
        let version_of = |key| self.by_key.get(key).map_or(0, |value| value.version);
        if writes.iter().any(|it| version_of(&it.key) != it.version) {
            return None;
        }
        self.last_version += 1;
        for ValueWrite { key, data, .. } in writes {
            match data {
                Some(data) => {
                    let value = StoredValue::new(key, self.last_version, data.clone());
                    self.by_key.insert(key.clone(), value)
                }
                None => self.by_key.remove(key),
            };
        }
        Some(self.last_version)
    }
}
