//! Who asks for a change, and the record of who cancelled a run.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::shared_state;
use crate::plan::one_line;
use crate::run::Time;
use crate::store::{StoreError, ValueWrite};
use crate::{RunId, RunState, RunStatus, Store};

const PREFIX: &str = "cancelled-by:";

#[derive(Clone, Default)]
pub(super) struct Actor(Option<Arc<str>>);

impl Actor {
    pub fn new(name: &str) -> Self {
        Self(Some(one_line(name).into()))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn to_stored(&self) -> Option<String> {
        self.name().map(str::to_owned)
    }
}

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Canceller {
    #[serde(rename = "by")]
    by: String,
    #[serde(rename = "at")]
    at: Time,
}

/// Only a run's owner writes its journal, and anyone may cancel it, so the name is kept beside it.
pub(super) struct Cancellers<'a>(pub &'a dyn Store);

impl Cancellers<'_> {
    /// The first name stays.
    pub async fn record(&self, run: &RunId, actor: &Actor, at: Time) -> Result<(), StoreError> {
        if let Some(by) = actor.to_stored()
            && self.0.keeps_values()
            && let Some(stored) = self.0.run(run).await?
            && !stored.progress.state.is_final()
        {
            let write = shared_state::put(format!("{PREFIX}{run}"), 0, &Canceller { by, at });
            self.0.write_values(&[write]).await?;
        }
        Ok(())
    }

    pub async fn of(&self, run: &RunStatus) -> Result<Option<String>, StoreError> {
        let is_stopping = !run.state().is_final() && run.message().is_some();
        if !self.0.keeps_values() || !(is_stopping || run.state() == RunState::Cancelled) {
            return Ok(None);
        }
        let stored = shared_state::read(self.0, &format!("{PREFIX}{}", run.summary().id())).await?;
        let canceller = stored.and_then(|it| shared_state::decode::<Canceller>(&it).ok());
        Ok(canceller.map(|it| it.by))
    }

    /// Forgets those from before `before` whose runs are gone.
    pub async fn prune(&self, before: DateTime<Utc>) -> Result<(), StoreError> {
        if !self.0.keeps_values() {
            return Ok(());
        }
        for stored in self.0.values_with_prefix(PREFIX).await? {
            if let Ok(Canceller { at, .. }) = shared_state::decode(&stored)
                && at.to_utc() < before
                && let Ok(run) = stored.key[PREFIX.len()..].parse()
                && self.0.run(&run).await?.is_none()
            {
                let write = ValueWrite::new(stored.key, stored.version, None);
                self.0.write_values(&[write]).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
crate::golden::pin!("cancelled-by": Canceller);
