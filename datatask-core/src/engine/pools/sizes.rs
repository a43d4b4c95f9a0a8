//! How many slots each shared pool has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::definition::Problem;
use crate::engine::shared_state;
use crate::engine::submission::check_name;
use crate::format::Unreadable;
use crate::store::StoredValue;
use crate::{Error, Invalid, Store};

const PREFIX: &str = "pool:";
const MAX_SLOTS: usize = 10_000;

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Size {
    #[serde(rename = "slots")]
    slots: usize,
}

pub(in crate::engine) struct PoolSizes {
    pub store: Arc<dyn Store>,
    /// The host's, for the names that have no size in the store.
    pub declared: BTreeMap<String, usize>,
}

/// Sizes as they were read, by name or pattern. One that cannot be read is `None`, and still hides
/// the patterns that it would.
pub(in crate::engine) struct Sizes(BTreeMap<String, Option<usize>>);

impl PoolSizes {
    /// The keys whose values may give a size to one of `pools`.
    pub fn keys<'a>(pools: impl Iterator<Item = &'a str>) -> Vec<String> {
        let names: BTreeSet<_> = pools.flat_map(matches).collect();
        names.iter().map(|name| key(name)).collect()
    }

    /// Values with other keys are ignored.
    pub fn decode<'a>(&self, values: impl IntoIterator<Item = &'a StoredValue>) -> Sizes {
        let declared = self.declared.iter();
        let mut sizes: BTreeMap<_, _> = declared
            .map(|(name, slots)| (name.clone(), Some(*slots)))
            .collect();
        for stored in values {
            if let Some(name) = stored.key.strip_prefix(PREFIX) {
                let size: Result<Size, Unreadable> = shared_state::decode(stored);
                sizes.insert(name.to_owned(), size.ok().map(|size| size.slots));
            }
        }
        Sizes(sizes)
    }

    pub async fn read<'a>(&self, pools: impl Iterator<Item = &'a str>) -> Result<Sizes, Error> {
        let keys = Self::keys(pools);
        Ok(self.decode(&self.store.values(&keys).await?))
    }

    pub(super) async fn all(&self) -> Result<Sizes, Error> {
        Ok(self.decode(&self.store.values_with_prefix(PREFIX).await?))
    }

    pub(super) async fn set(&self, name: &str, slots: usize) -> Result<(), Error> {
        check_size(name, slots)?;
        shared_state::require(&*self.store)?;
        let key = key(name);
        loop {
            let stored = shared_state::read(&*self.store, &key).await?;
            let write = shared_state::put(&key, stored.map_or(0, |it| it.version), &Size { slots });
            if self.store.write_values(&[write]).await?.is_some() {
                return Ok(());
            }
        }
    }

    pub(super) async fn remove(&self, name: &str) -> Result<bool, Error> {
        check_name("pool", name)?;
        shared_state::require(&*self.store)?;
        Ok(shared_state::remove(&*self.store, &key(name)).await?)
    }
}

impl Sizes {
    pub fn of(&self, pool: &str) -> Option<usize> {
        *matches(pool).find_map(|name| self.0.get(&name))?
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

/// The name, and then the patterns that match it, longest first.
fn matches(pool: &str) -> impl Iterator<Item = String> {
    let folders = pool.rmatch_indices('/').map(|(at, _)| &pool[..=at]);
    let patterns = folders.chain([""]).map(|folder| format!("{folder}*"));
    std::iter::once(pool.to_owned()).chain(patterns)
}

pub(in crate::engine) fn check_size(name: &str, slots: usize) -> Result<(), Invalid> {
    check_name("pool", name)?;
    let stem = name.strip_suffix("/*").unwrap_or(name);
    let message = if name != "*" && stem.contains('*') {
        format!("`{name}` has a `*` that is not all of its last part; write it as in `tenant/*`")
    } else if slots > MAX_SLOTS {
        format!("`{name}` is over the limit of 10,000 slots; give it fewer")
    } else {
        return Ok(());
    };
    Err(Invalid::new(vec![Problem::new("pool", message)]))
}

#[cfg(test)]
crate::golden::pin!("pool": Size);
