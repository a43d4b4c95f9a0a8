//! Triggers: synced from files, and fired by any number of engines. One event gives one run.

mod dispatcher;
mod fire;
mod occurrence;
mod status;
mod store;
mod stored;

use std::fmt;
use std::sync::Arc;

use self::stored::{Spec, Stored};
use super::actor::Actor;
use super::submission::check_name;
use crate::Error;
pub(super) use dispatcher::Dispatcher;
pub(super) use fire::{CAUSE_LABEL, Launcher, sample};
pub use status::TriggerStatus;
pub(super) use store::{Declared, TriggerStore};
pub(super) use stored::{is_trigger, record_id};

/// The triggers in an engine's store. They come from the catalog's definitions, when
/// [schedules are synced](crate::Schedules::sync), and have their file's reference as their id.
///
/// ```
/// use datatask_core::{Engine, Manifest, MemoryCatalog, On, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let catalog = MemoryCatalog::new();
/// catalog.insert("load", Manifest::builder("load").build()?)?;
/// catalog.insert("export", Manifest::builder("export").trigger(On::run("load")).build()?)?;
/// let engine = Engine::builder(from_fn(|_, _| async {}))
///     .catalog(catalog)
///     .fire_schedules(true)
///     .start()
///     .await?;
///
/// assert!(engine.triggers().pause("export").await?.paused());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Triggers {
    pub(super) store: Arc<TriggerStore>,
    pub(super) actor: Actor,
}

impl Triggers {
    /// Those of every target, ordered by id.
    pub async fn list(&self) -> Result<Vec<TriggerStatus>, Error> {
        let records = self.store.records().await?;
        let readable = records.iter().filter_map(|it| Stored::decode(it).ok());
        let present = readable.filter(|it| it.spec.missing_since.is_none());
        Ok(present.map(TriggerStatus::new).collect())
    }

    /// Those of one target.
    pub async fn get(&self, id: &str) -> Result<TriggerStatus, Error> {
        self.edit(id, |_| None).await
    }

    /// Stops a target's triggers from firing. They keep their place.
    pub async fn pause(&self, id: &str) -> Result<TriggerStatus, Error> {
        self.set_paused(id, true).await
    }

    /// Lets them fire again, for the events during the pause too. Those whose file dropped them
    /// during the pause are removed.
    pub async fn resume(&self, id: &str) -> Result<TriggerStatus, Error> {
        self.set_paused(id, false).await
    }

    async fn set_paused(&self, id: &str, paused: bool) -> Result<TriggerStatus, Error> {
        self.edit(id, |old| {
            let mut spec = old
                .filter(|old| old.paused != paused && old.missing_since.is_none())?
                .clone();
            spec.paused = paused;
            spec.paused_by = self.actor.to_stored().filter(|_| paused);
            Some(spec)
        })
        .await
    }

    async fn edit(
        &self,
        id: &str,
        edit: impl Fn(Option<&Spec>) -> Option<Spec>,
    ) -> Result<TriggerStatus, Error> {
        let missing = || Error::NotFound(format!("there are no triggers for {id:?}"));
        check_name("id", id).map_err(|_| missing())?;
        let stored = self.store.edit(id, edit).await?;
        let stored = stored.filter(|it| it.spec.missing_since.is_none());
        let stored = stored.ok_or_else(missing)?;
        if stored.spec.withdrawn && !stored.spec.paused {
            self.store.remove(id).await?;
        }
        Ok(TriggerStatus::new(stored))
    }
}

impl fmt::Debug for Triggers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Triggers").finish_non_exhaustive()
    }
}
