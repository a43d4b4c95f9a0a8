//! Pools whose slots are shared by every engine on a store.
//!
//! A slot that is in use is a permit. The driver files [`Claims`], and the [`Broker`] turns them into
//! permits, which it records in each pool's ledger before the driver may launch anything.

mod broker;
mod claims;
mod ledger;
mod round;
mod sizes;
mod watch;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::ledger::Ledger;
use super::shared_state;
use crate::{Error, RunId};
pub(super) use broker::Broker;
pub(super) use claims::{Claims, PoolSet};
pub(super) use sizes::{PoolSizes, check_size};

/// The shared pools in an engine's store. Their limits hold across every engine on it, and through
/// crashes: a slot stays taken until its workload is gone, or its run is abandoned.
///
/// A step takes a slot in its own `pool` and one in [its run's](crate::RunRequest::pool). Waiting
/// for them takes none of the engine's slots, and none of the step's timeouts.
///
/// ```
/// use datatask_core::{Engine, Manifest, RunRequest, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
/// engine.pools().set("tenant/*", 2).await?;
/// engine.pools().set("tenant/acme", 10).await?;
///
/// let request = RunRequest::new(Manifest::builder("export").build()?).pool("tenant/globex");
/// assert!(engine.run(request).await?.wait().await?.is_success());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Pools {
    pub(super) sizes: Arc<PoolSizes>,
    pub(super) claims: Arc<Claims>,
}

impl Pools {
    /// Creates or resizes a pool, with up to 10,000 slots. A name that ends in `/*`, or is `*`, gives
    /// each name that it matches this many slots of its own; the longest match wins.
    ///
    /// Attempts that are under way go on, even if they no longer fit. With 0 slots, no other starts.
    pub async fn set(&self, name: &str, slots: usize) -> Result<(), Error> {
        self.sizes.set(name, slots).await?;
        Ledger::remove_if_damaged(&*self.sizes.store, name).await?;
        self.claims.look_again();
        Ok(())
    }

    /// Removes a pool's size, and says whether it had one. New runs that name it are refused. The
    /// steps of earlier ones wait until it has a size again, and show in health.
    pub async fn remove(&self, name: &str) -> Result<bool, Error> {
        let removed = self.sizes.remove(name).await?;
        self.claims.look_again();
        Ok(removed)
    }

    /// Every pool that has a size or is in use, ordered by name.
    pub async fn list(&self) -> Result<Vec<PoolStatus>, Error> {
        let store = &*self.sizes.store;
        if !store.keeps_values() {
            return Ok(Vec::new());
        }
        let sizes = self.sizes.all().await?;
        let mut pools: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        pools.extend(sizes.names().map(|name| (name.to_owned(), BTreeMap::new())));
        for stored in store.values_with_prefix(ledger::PREFIX).await? {
            let ledger: Ledger = shared_state::decode(&stored)?;
            for (run, holding) in ledger.holders {
                if store.run(&run).await?.is_some_and(|it| it.progress.open) {
                    let name = stored.key[ledger::PREFIX.len()..].to_owned();
                    pools.entry(name).or_default().insert(run, holding.permits);
                }
            }
        }
        let status = |(name, runs): (String, BTreeMap<_, _>)| PoolStatus {
            slots: sizes.of(&name),
            used: runs.values().sum(),
            name,
            runs,
        };
        Ok(pools.into_iter().map(status).collect())
    }
}

impl fmt::Debug for Pools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pools").finish_non_exhaustive()
    }
}

/// A shared pool at one moment. It serialises with a key for each method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolStatus {
    name: String,
    slots: Option<usize>,
    used: usize,
    runs: BTreeMap<RunId, usize>,
}

impl PoolStatus {
    /// Its name, which may be a pattern such as `tenant/*`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size, or that of the pattern that it matches. `None` if that was removed while in use.
    pub fn slots(&self) -> Option<usize> {
        self.slots
    }

    /// How many of its slots are taken.
    pub fn used(&self) -> usize {
        self.used
    }

    /// The runs that hold them, and how many each holds.
    pub fn runs(&self) -> &BTreeMap<RunId, usize> {
        &self.runs
    }
}
