//! A subscription as its store keeps it, in JSON.

use std::time::Duration;

use chrono::SecondsFormat;
use serde::{Deserialize, Serialize};

use crate::engine::alerts::Mailbox;
use crate::engine::read::Feed;
use crate::engine::shared_state;
use crate::format::Unreadable;
use crate::health::{Fault, FaultKind};
use crate::run::Time;
use crate::store::{StoreError, StoredValue};
use crate::{EventCursor, Store};

const PREFIX: &str = "subscription:";

/// How long a gap shows in health.
const GAP_SHOWS_FOR: Duration = Duration::from_hours(24);

/// Longer than a deploy takes to replace its engines.
const UNATTENDED_AFTER: Duration = Duration::from_mins(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Progress {
    /// All that is before it has been handled.
    #[serde(rename = "cursor")]
    pub cursor: EventCursor,
    #[serde(rename = "holder")]
    pub holder: Option<Holder>,
    /// When an engine last wrote it. Only health relies on this, never the lease.
    #[serde(rename = "seen")]
    pub seen: Time,
    #[serde(rename = "stuck")]
    pub stuck: Option<Stuck>,
    /// When it last found that events were pruned before it read them.
    #[serde(rename = "gap")]
    pub gap: Option<Time>,
    /// Set if it follows the alerts, and not the events. Its cursor's entry is then an alert's position.
    #[serde(rename = "alerts", default, skip_serializing_if = "Option::is_none")]
    pub alerts: Option<Mailbox>,
}

/// An engine holds a subscription until another has seen its version stand for `lease`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Holder {
    #[serde(rename = "engine")]
    pub engine: String,
    #[serde(rename = "lease-ms")]
    pub lease_ms: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Stuck {
    #[serde(rename = "message")]
    pub message: String,
    /// Just after what it is stuck on.
    #[serde(rename = "past")]
    pub past: EventCursor,
}

pub(in crate::engine) struct Stored {
    pub name: String,
    pub progress: Result<Progress, Unreadable>,
}

pub(super) fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

impl Progress {
    pub fn new(cursor: EventCursor, now: Time) -> Self {
        Self {
            cursor,
            holder: None,
            seen: now,
            stuck: None,
            gap: None,
            alerts: None,
        }
    }

    /// Passes over what it is stuck on, and says whether it was stuck.
    pub fn skip(&mut self) -> bool {
        let Some(Stuck { past, .. }) = self.stuck.take() else {
            return false;
        };
        if let Some(mailbox) = &mut self.alerts {
            mailbox.note_skipped(self.cursor.entry + 1..=past.entry);
        }
        self.cursor = past;
        true
    }
}

impl Holder {
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }
}

impl Stored {
    /// Ordered by name.
    pub async fn all(store: &dyn Store) -> Result<Vec<Self>, StoreError> {
        if !store.keeps_values() {
            return Ok(Vec::new());
        }
        let decode = |stored: &StoredValue| Self {
            name: stored.key[PREFIX.len()..].to_owned(),
            progress: shared_state::decode(stored),
        };
        let values = store.values_with_prefix(PREFIX).await?;
        Ok(values.iter().map(decode).collect())
    }

    pub fn fault(&self, now: Time) -> Option<Fault> {
        let name = &self.name;
        let remove = format!("datatask subscription remove {name:?}");
        let fault = |message, fix| Some(Fault::new(FaultKind::Subscription, name, message, fix));
        let progress = match &self.progress {
            Ok(progress) => progress,
            Err(error) => {
                return fault(
                    error.to_string(),
                    format!("remove it and subscribe again: {remove}"),
                );
            }
        };
        let lease = progress.holder.as_ref().map(Holder::lease);
        let text = |time: Time| time.to_utc().to_rfc3339_opts(SecondsFormat::Secs, true);
        if now.since(progress.seen) > UNATTENDED_AFTER + lease.unwrap_or_default() {
            let message = format!("no engine has handled it since {}", text(progress.seen));
            return fault(
                message,
                format!("start one that subscribes to it, or remove it: {remove}"),
            );
        }
        if let Some(stuck) = &progress.stuck {
            let fix =
                format!("mend that, or pass over the event: datatask subscription skip {name:?}");
            return fault(stuck.message.clone(), fix);
        }
        let gap = progress.gap.filter(|gap| now.since(*gap) < GAP_SHOWS_FOR)?;
        fault(
            format!(
                "at {} it found that events were pruned before it read them",
                text(gap)
            ),
            "make up for them by hand, and keep runs for longer; this shows for a day".to_owned(),
        )
    }

    /// When the oldest event that it has yet to handle happened.
    pub async fn oldest_pending(&self, store: &dyn Store) -> Result<Option<Time>, StoreError> {
        let Ok(progress @ Progress { alerts: None, .. }) = &self.progress else {
            return Ok(None);
        };
        Feed::time_after(store, progress.cursor).await
    }
}

#[cfg(test)]
crate::golden::pin!("subscription": Progress);
