//! What the engine that fires schedules knows of their files, stored for the engines that do not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::shared_state::{self, decode_or_default};
use crate::health::{Fault, FaultKind};
use crate::store::ValueWrite;
use crate::{Error, Invalid, Store};

const KEY: &str = "schedule-source";

const MAX_FILES: usize = 100;
const MAX_PROBLEM_CHARS: usize = 2000;

/// A stored format. Nothing is stored while it is the default.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(in crate::engine) struct Source {
    /// The one that fires them.
    #[serde(rename = "environment")]
    pub environment: Option<String>,
    /// The problems of the files that cannot be read, and that have no stored schedule or triggers.
    #[serde(rename = "unreadable")]
    unreadable: BTreeMap<String, String>,
}

impl Source {
    pub(super) fn new(environment: Option<String>) -> Self {
        Self {
            environment,
            unreadable: BTreeMap::new(),
        }
    }

    pub async fn read(store: &dyn Store) -> Result<Self, Error> {
        if !store.keeps_values() {
            return Ok(Self::default());
        }
        let stored = shared_state::read(store, KEY).await?;
        Ok(decode_or_default(stored.as_ref())?)
    }

    pub(super) fn add_unreadable(&mut self, reference: &str, invalid: &Invalid) {
        if self.unreadable.len() < MAX_FILES {
            let problem = invalid.to_string();
            let problem = problem.chars().take(MAX_PROBLEM_CHARS).collect();
            self.unreadable.insert(reference.to_owned(), problem);
        }
    }

    /// A replica that writes first has read the same files, so its value stays.
    pub(super) async fn write(&self, store: &dyn Store) -> Result<(), Error> {
        if !store.keeps_values() {
            return Ok(());
        }
        let stored = shared_state::read(store, KEY).await?;
        if decode_or_default::<Self>(stored.as_ref())? == *self {
            return Ok(());
        }
        let version = stored.map_or(0, |it| it.version);
        let write = if *self == Self::default() {
            ValueWrite::new(KEY, version, None)
        } else {
            shared_state::put(KEY, version, self)
        };
        store.write_values(&[write]).await?;
        Ok(())
    }

    pub(super) fn faults(self) -> impl Iterator<Item = Fault> {
        self.unreadable.into_iter().map(|(reference, problem)| {
            let fix = "mend the file; a schedule or triggers in it start nothing until then";
            Fault::new(FaultKind::BrokenSchedule, reference, problem, fix)
        })
    }
}

#[cfg(test)]
crate::golden::pin!("schedule-source": Source);
