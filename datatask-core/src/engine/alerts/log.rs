//! The alerts that have been raised, numbered from 1: a value for each, and one that says which exist.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::Alert;
use super::mailbox::Mailboxes;
use crate::engine::shared_state::{self, in_time};
use crate::format::Unreadable;
use crate::run::Time;
use crate::store::{StoredValue, ValueWrite};
use crate::{Error, EventCursor, Store};

const HEAD: &str = "alerts";
const PREFIX: &str = "alert:";
const LARGEST_PAGE: u64 = 256;

/// An alert is deleted once it is this old, or this many newer ones exist.
struct Limit {
    age: Duration,
    newer: u64,
}

const DELIVERED: Limit = Limit {
    age: Duration::from_hours(7 * 24),
    newer: 10_000,
};
const UNDELIVERED: Limit = Limit {
    age: Duration::from_hours(30 * 24),
    newer: 100_000,
};

/// An alert, with the subscribers that wanted it when it was raised.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(rename = "alert")]
    pub alert: Alert,
    #[serde(rename = "to")]
    pub to: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    #[serde(skip)]
    version: u64,
    /// The alerts up to this position have been deleted.
    #[serde(rename = "pruned")]
    pub pruned: u64,
    #[serde(rename = "last")]
    pub last: u64,
    /// The last event that changed anything. It moves with the alerts, so that no event counts twice.
    #[serde(rename = "event")]
    pub event: EventCursor,
}

pub(super) struct Log {
    pub store: Arc<dyn Store>,
    /// Signalled when this engine adds an alert.
    pub appended: Notify,
}

impl Log {
    pub async fn head(&self) -> Result<Head, Error> {
        let stored = in_time(shared_state::read(&*self.store, HEAD)).await?;
        let version = stored.as_ref().map_or(0, |it| it.version);
        let positions = match stored.as_ref().map(shared_state::decode) {
            None => Vec::new(),
            Some(Ok(head)) => return Ok(Head { version, ..head }),
            Some(Err(error @ Unreadable::Newer(_))) => return Err(error.into()),
            // The alerts themselves tell which exist.
            Some(Err(Unreadable::Damaged { .. })) => {
                let all = in_time(self.store.values_with_prefix(PREFIX)).await?;
                all.iter().filter_map(position).collect()
            }
        };
        Ok(Head {
            version,
            pruned: positions.first().map_or(0, |first| first.saturating_sub(1)),
            last: positions.last().copied().unwrap_or_default(),
            event: EventCursor::START,
        })
    }

    /// Those that exist, oldest first.
    pub async fn read(
        &self,
        positions: RangeInclusive<u64>,
    ) -> Result<Vec<(u64, Result<Entry, Unreadable>)>, Error> {
        let decode = |stored: &StoredValue| Some((position(stored)?, shared_state::decode(stored)));
        let values = self.values(positions).await?;
        Ok(values.iter().filter_map(decode).collect())
    }

    /// Stores `head`, `entries` and `writes` together, unless something has changed since it was read.
    /// Says whether it did.
    pub async fn append(
        &self,
        mut head: Head,
        entries: &[Entry],
        mut writes: Vec<ValueWrite>,
    ) -> Result<bool, Error> {
        for entry in entries {
            head.last += 1;
            writes.push(shared_state::put(key(head.last), 0, entry));
        }
        writes.push(shared_state::put(HEAD, head.version, &head));
        let is_stored = in_time(self.store.write_values(&writes)).await?.is_some();
        if is_stored && !entries.is_empty() {
            self.appended.notify_waiters();
        }
        Ok(is_stored)
    }

    /// Deletes the oldest alerts, for as long as they are past their [`Limit`].
    pub async fn prune(&self, mailboxes: &Mailboxes, now: Time) -> Result<(), Error> {
        // As a rule nothing is due, and the oldest alert shows that.
        let mut page = 1;
        loop {
            let mut head = self.head().await?;
            let (before, end) = (head.pruned, head.last.min(head.pruned + page));
            let mut writes = Vec::new();
            head.pruned = end;
            for stored in self.values(before + 1..=end).await? {
                let position = position(&stored).unwrap_or(end);
                let limit = if mailboxes.have_passed(position) {
                    DELIVERED
                } else {
                    UNDELIVERED
                };
                let is_young = |entry: Entry| now.since(entry.alert.time().into()) < limit.age;
                // One that cannot be read has no age, and must not keep all later ones.
                let is_kept = shared_state::decode(&stored)
                    .map_or(!mailboxes.have_passed(position), is_young);
                if is_kept && head.last - position < limit.newer {
                    head.pruned = position - 1;
                    break;
                }
                writes.push(ValueWrite::new(stored.key, stored.version, None));
            }
            if head.pruned == before || !self.append(head, &[], writes).await? {
                return Ok(());
            }
            page = LARGEST_PAGE.min(page * 4);
        }
    }

    async fn values(&self, positions: RangeInclusive<u64>) -> Result<Vec<StoredValue>, Error> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(positions.map(key));
        let mut values = in_time(self.store.values(&keys)).await?;
        values.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(values)
    }
}

/// Keys sort as their positions do.
fn key(position: u64) -> String {
    format!("{PREFIX}{position:020}")
}

fn position(stored: &StoredValue) -> Option<u64> {
    stored.key.strip_prefix(PREFIX)?.parse().ok()
}

#[cfg(test)]
crate::golden::pin!("alert": Entry, "alerts": Head);
