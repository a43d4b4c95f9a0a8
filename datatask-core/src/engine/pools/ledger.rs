//! Who holds a shared pool's slots, and who waits for one. It is stored as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::shared_state;
use crate::format::Unreadable;
use crate::run::Time;
use crate::store::{StoreError, ValueWrite};
use crate::{RunId, Store};

pub(super) const PREFIX: &str = "permits:";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    #[serde(rename = "holders")]
    pub holders: BTreeMap<RunId, Holding>,
    /// By engine.
    #[serde(rename = "bids")]
    pub bids: BTreeMap<String, Bid>,
}

/// One run's permits.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Holding {
    /// Of the owner that wrote it. An earlier owner may not change it.
    #[serde(rename = "epoch")]
    pub epoch: u64,
    #[serde(rename = "permits")]
    pub permits: usize,
}

/// The best of an engine's waiting steps, for which other engines leave room.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Bid {
    #[serde(rename = "priority")]
    pub priority: i8,
    #[serde(rename = "since")]
    pub since: Time,
    /// How many wait with that priority, up to the pool's size.
    #[serde(rename = "steps")]
    pub steps: usize,
}

/// A place in a pool's line. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub priority: Reverse<i8>,
    /// When the run began to wait, or last had its turn.
    pub since: Time,
}

impl Bid {
    pub fn rank(&self) -> Rank {
        Rank {
            priority: Reverse(self.priority),
            since: self.since,
        }
    }
}

impl Ledger {
    pub fn key(pool: &str) -> String {
        format!("{PREFIX}{pool}")
    }

    pub fn used(&self) -> usize {
        self.holders.values().map(|holding| holding.permits).sum()
    }

    /// An empty ledger is deleted, since a pattern may stand for any number of pools.
    pub fn write(&self, pool: &str, version: u64) -> ValueWrite {
        if *self == Self::default() {
            return ValueWrite::new(Self::key(pool), version, None);
        }
        shared_state::put(Self::key(pool), version, self)
    }

    /// The owners of its holders write them down again.
    pub async fn remove_if_damaged(store: &dyn Store, pool: &str) -> Result<(), StoreError> {
        if let Some(stored) = shared_state::read(store, &Self::key(pool)).await?
            && let Err(Unreadable::Damaged { .. }) = shared_state::decode::<Self>(&stored)
        {
            let write = ValueWrite::new(stored.key, stored.version, None);
            store.write_values(&[write]).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
crate::golden::pin!("permits": Ledger);
