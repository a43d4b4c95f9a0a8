//! Schedules: edited by the host or synced from files, and fired by any number of engines.

mod burst;
mod fire;
mod source;
mod spec;
mod status;
mod store;
mod sync;
mod timetable;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use self::spec::Stored;
use super::actor::Actor;
use super::admission::Admission;
use super::request::params_and_labels;
use super::submission::check_name;
use crate::definition::Problem;
use crate::{Error, Plan, Schedule, Target, Trigger};
pub(super) use fire::Scheduler;
pub(super) use source::Source;
pub(crate) use spec::Spec;
pub(super) use spec::encode;
pub use status::ScheduleStatus;
pub(super) use store::ScheduleStore;
pub(super) use sync::{ScheduleSync, WITHDRAWN};
pub(super) use timetable::Timetable;

/// A schedule of the host's own, for [`Schedules::put`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ScheduleRequest {
    id: String,
    target: Target,
    schedule: Schedule,
    params: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    secret_aliases: BTreeMap<String, String>,
    overlap_key: Option<String>,
    pool: Option<String>,
    priority: Option<i8>,
}

impl ScheduleRequest {
    /// Runs `target` on `schedule`. The id is any text of up to 512 bytes.
    pub fn new(id: impl Into<String>, target: impl Into<Target>, schedule: Schedule) -> Self {
        Self {
            id: id.into(),
            target: target.into(),
            schedule,
            params: BTreeMap::new(),
            labels: BTreeMap::new(),
            secret_aliases: BTreeMap::new(),
            overlap_key: None,
            pool: None,
            priority: None,
        }
    }

    params_and_labels!();

    /// Gives its runs a [secret's alias](crate::RunRequest::secret_alias).
    pub fn secret_alias(mut self, name: impl Into<String>, actual: impl Into<String>) -> Self {
        self.secret_aliases.insert(name.into(), actual.into());
        self
    }

    /// Puts its runs in a [shared pool](crate::RunRequest::pool).
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.pool = Some(name.into());
        self
    }

    /// Gives its runs a [priority](crate::RunRequest::priority). A backfill's do not take it.
    pub fn priority(mut self, priority: i8) -> Self {
        self.priority = Some(priority);
        self
    }

    /// Applies `overlap` only among the target's runs with this key, such as a tenant's name.
    /// Without one, all the schedules of a target wait for each other.
    pub fn overlap_key(mut self, key: impl Into<String>) -> Self {
        self.overlap_key = Some(key.into());
        self
    }
}

/// The schedules in an engine's store. Edits take effect at once, in every engine on it.
///
/// A file's schedule has the file's reference as its id.
///
/// ```
/// use datatask_core::{Engine, Manifest, Schedule, ScheduleRequest, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let engine = Engine::builder(from_fn(|_, _| async {})).fire_schedules(true).start().await?;
/// let export = Manifest::builder("export").required_param("customer").build()?;
/// let nightly = Schedule::new("0 3 * * *")?.with_timezone("Europe/Paris")?;
///
/// let request = ScheduleRequest::new("export/acme", export, nightly)
///     .param("customer", "acme")
///     .overlap_key("acme");
/// assert!(engine.schedules().put(request).await?.next_tick().is_some());
/// engine.schedules().pause("export/acme").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Schedules {
    pub(super) store: Arc<ScheduleStore>,
    pub(super) admission: Arc<Admission>,
    /// Absent if the engine was given no catalog.
    pub(super) sync: Option<Arc<ScheduleSync>>,
    pub(super) actor: Actor,
}

impl Schedules {
    /// Adds or replaces a schedule. Putting the same one again changes nothing, so a host can put
    /// all its schedules at each start and still catch up. One that was paused stays so.
    ///
    /// # Errors
    /// Its runs could not be planned, or a param is unknown or unfilled.
    pub async fn put(&self, request: ScheduleRequest) -> Result<ScheduleStatus, Error> {
        check_name("id", &request.id)?;
        if let Some(key) = &request.overlap_key {
            check_name("overlap-key", key)?;
        }
        let plan = Plan::load(&*self.admission.catalog, request.target).await?;
        let mut spec = Spec::new(plan.target().to_owned(), request.schedule);
        if plan.reference().is_none() {
            spec.definition = Some(plan.definition().clone());
        }
        spec.deadline = plan.definition().deadline();
        spec.params = request.params;
        spec.labels = request.labels;
        spec.secret_aliases = request.secret_aliases;
        spec.overlap_key = request.overlap_key;
        spec.pool = request.pool;
        spec.priority = request.priority;
        let tick = spec.submission(plan, Trigger::Schedule, self.store.clock.utc());
        self.admission.validate(tick).await?;
        self.edit(&request.id, |old| {
            let mut spec = spec.clone();
            spec.keep_pause_of(old);
            Some(spec)
        })
        .await
    }

    /// Removes a schedule, and says whether there was one. Its runs go on. A file's schedule comes
    /// back with the next sync: pause it, or edit the file.
    pub async fn remove(&self, id: &str) -> Result<bool, Error> {
        if check_name("id", id).is_err() {
            return Ok(false);
        }
        self.store.remove(id).await
    }

    /// Stops a schedule from firing. Its runs go on.
    pub async fn pause(&self, id: &str) -> Result<ScheduleStatus, Error> {
        self.set_paused(id, true).await
    }

    /// Lets a schedule fire again, from its next tick. Those during the pause are not caught up.
    /// One whose file dropped it during the pause is removed.
    pub async fn resume(&self, id: &str) -> Result<ScheduleStatus, Error> {
        self.set_paused(id, false).await
    }

    /// One schedule.
    pub async fn get(&self, id: &str) -> Result<ScheduleStatus, Error> {
        self.edit(id, |_| None).await
    }

    /// Every schedule, ordered by id.
    pub async fn list(&self) -> Result<Vec<ScheduleStatus>, Error> {
        let now = self.store.clock.utc();
        Ok(self
            .store
            .list()
            .await?
            .into_iter()
            .map(|stored| ScheduleStatus::new(stored, now))
            .collect())
    }

    /// Makes the schedules and triggers that come from files match the catalog now, and returns what is wrong
    /// in its files. An engine that fires schedules does this by itself. One that was given no
    /// catalog changes nothing.
    pub async fn sync(&self) -> Result<Vec<Problem>, Error> {
        match &self.sync {
            Some(sync) => sync.sync().await,
            None => Ok(Vec::new()),
        }
    }

    pub(super) async fn stored(&self, id: &str) -> Result<Stored, Error> {
        check_name("id", id).map_err(|_| no_schedule(id))?;
        self.store.get(id).await?.ok_or_else(|| no_schedule(id))
    }

    async fn set_paused(&self, id: &str, paused: bool) -> Result<ScheduleStatus, Error> {
        self.edit(id, |old| {
            let mut spec = old.filter(|old| old.paused != paused)?.clone();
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
    ) -> Result<ScheduleStatus, Error> {
        check_name("id", id).map_err(|_| no_schedule(id))?;
        let stored = self
            .store
            .edit(id, edit)
            .await?
            .ok_or_else(|| no_schedule(id))?;
        if stored.spec.withdrawn && !stored.spec.paused {
            self.store.remove(id).await?;
        }
        Ok(ScheduleStatus::new(stored, self.store.clock.utc()))
    }
}

fn no_schedule(id: &str) -> Error {
    Error::NotFound(format!("there is no schedule {id:?}"))
}

impl fmt::Debug for Schedules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedules").finish_non_exhaustive()
    }
}
