//! Stores each change of a [`Subject`] in one transaction with the alerts that it raises.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::log::Log;
use super::subject::Subject;
use crate::engine::shared_state::{self, decode_or_default, in_time};
use crate::id::hex;
use crate::store::{StoredValue, ValueWrite};
use crate::{Error, EventCursor};

const PREFIX: &str = "alert-subject:";

/// The key of a subject's value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SubjectKey(String);

impl SubjectKey {
    /// `tenant` is the overlap key of its runs.
    pub fn target(environment: Option<&str>, target: &str, tenant: Option<&str>) -> Self {
        Self::of([
            "target",
            environment.unwrap_or_default(),
            target,
            tenant.unwrap_or_default(),
        ])
    }

    pub fn dataset(environment: Option<&str>, name: &str) -> Self {
        Self::of(["dataset", environment.unwrap_or_default(), name, ""])
    }

    /// A host's schedule, which may be one of many for its target.
    pub fn schedule(id: &str) -> Self {
        Self::of(["schedule", "", id, ""])
    }

    fn of(names: [&str; 4]) -> Self {
        let hash = Sha256::digest(names.join("\0"));
        Self(format!("{PREFIX}{}", hex(&hash[..16])))
    }
}

/// A damaged one starts afresh: to repeat an alert is better than to raise none.
#[derive(Clone)]
pub(super) struct Subjects(pub Arc<Log>);

impl Subjects {
    pub async fn all(&self) -> Result<BTreeMap<SubjectKey, Subject>, Error> {
        let values = in_time(self.0.store.values_with_prefix(PREFIX)).await?;
        let keyed = |stored: &StoredValue| {
            Ok((
                SubjectKey(stored.key.clone()),
                decode_or_default(Some(stored))?,
            ))
        };
        values.iter().map(keyed).collect()
    }

    /// Applies `change` once. If an `event` causes it, that holds however often the event comes.
    pub async fn update(
        &self,
        SubjectKey(key): &SubjectKey,
        event: Option<EventCursor>,
        change: impl Fn(&mut Subject),
    ) -> Result<(), Error> {
        loop {
            let mut head = self.0.head().await?;
            match event {
                Some(event) if event <= head.event => return Ok(()),
                Some(event) => head.event = event,
                None => {}
            }
            let stored = in_time(shared_state::read(&*self.0.store, key)).await?;
            let before: Subject = decode_or_default(stored.as_ref())?;
            let mut subject = before.clone();
            change(&mut subject);
            if subject == before {
                return Ok(());
            }
            let version = stored.map_or(0, |it| it.version);
            let write = if subject.is_empty() {
                ValueWrite::new(key, version, None)
            } else {
                shared_state::put(key, version, &subject)
            };
            if self.0.append(head, &subject.raised, vec![write]).await? {
                return Ok(());
            }
        }
    }
}
