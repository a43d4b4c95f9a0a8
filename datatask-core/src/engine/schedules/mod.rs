//! Schedules: edited by the host or synced from files, and fired by any number of engines.

mod fire;
mod status;
mod stored;
mod sync;
mod timetable;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

pub(crate) use self::stored::Spec;
use super::request::params_and_labels;
use super::shared::Shared;
use super::submit::{Submission, check_labels, check_name, fill_params};
use crate::definition::Problem;
use crate::{Error, Plan, RunId, Schedule, Target, Trigger};
pub use status::ScheduleStatus;

/// A schedule of the host's own, for [`Schedules::put`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ScheduleRequest {
    id: String,
    target: Target,
    schedule: Schedule,
    params: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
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
        }
    }

    params_and_labels!();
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
/// let request = ScheduleRequest::new("export/acme", export, nightly).param("customer", "acme");
/// assert!(engine.schedules().put(request).await?.next_tick().is_some());
/// engine.schedules().pause("export/acme").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Schedules(pub(super) Arc<Shared>);

impl Schedules {
    /// Adds or replaces a schedule. Putting the same one again changes nothing, so a host can put
    /// all its schedules at each start and still catch up. One that was paused stays so.
    ///
    /// # Errors
    /// Its runs could not be planned, or a param is unknown or unfilled.
    pub async fn put(&self, request: ScheduleRequest) -> Result<ScheduleStatus, Error> {
        let ScheduleRequest {
            id,
            target,
            schedule,
            params,
            labels,
        } = request;
        check_name("id", &id)?;
        check_labels(&labels)?;
        let plan = Plan::load(&*self.0.catalog, target).await?;
        let definition = plan
            .reference()
            .is_none()
            .then(|| plan.definition().clone());
        let mut spec = Spec::new(plan.target().to_owned(), schedule);
        (spec.definition, spec.params, spec.labels) = (definition, params, labels);
        self.0.check_schedule(plan, &spec)?;
        self.edit(&id, |old| {
            let mut spec = spec.clone();
            spec.paused = old.is_some_and(|old| old.paused);
            Some(spec)
        })
        .await
    }

    /// Removes a schedule, and says whether there was one. Its runs go on. A file's schedule comes
    /// back with the next sync: pause it, or edit the file.
    pub async fn remove(&self, id: &str) -> Result<bool, Error> {
        self.0.remove_schedule(id).await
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
        let now = self.0.now().to_utc();
        Ok(self
            .0
            .stored_schedules()
            .await?
            .map(|stored| ScheduleStatus::new(stored, now))
            .collect())
    }

    /// Makes the schedules that come from files match the catalog now, and returns what is wrong
    /// in its files. An engine that fires schedules does this by itself. One that was given no
    /// catalog changes nothing.
    pub async fn sync(&self) -> Result<Vec<Problem>, Error> {
        match self.0.settings.has_catalog {
            true => self.0.sync_schedules().await,
            false => Ok(Vec::new()),
        }
    }

    async fn set_paused(&self, id: &str, paused: bool) -> Result<ScheduleStatus, Error> {
        self.edit(id, |old| {
            let mut spec = old?.clone();
            spec.paused = paused;
            Some(spec)
        })
        .await
    }

    async fn edit(
        &self,
        id: &str,
        edit: impl Fn(Option<&Spec>) -> Option<Spec>,
    ) -> Result<ScheduleStatus, Error> {
        let missing = || Error::NotFound(format!("there is no schedule {id:?}"));
        check_name("id", id).map_err(|_| missing())?;
        let stored = self.0.edit_schedule(id, edit).await?.ok_or_else(missing)?;
        if stored.spec.withdrawn && !stored.spec.paused {
            self.0.remove_schedule(id).await?;
        }
        Ok(ScheduleStatus::new(stored, self.0.now().to_utc()))
    }
}

impl Shared {
    /// Finds now what would otherwise drop every tick. An engine with no executor cannot know all.
    fn check_schedule(&self, plan: Plan, spec: &Spec) -> Result<(), crate::Invalid> {
        plan.check_runnable()?;
        if self.resources.executor_names().next().is_some() {
            self.resources.accept(&plan)?;
        }
        let mut header = Submission::new(
            plan.clone(),
            Trigger::Schedule,
            self.now().to_utc(),
            Some(&spec.schedule),
        )
        .header;
        header.params = spec.params.clone();
        fill_params(&plan, &mut header, &RunId::random())
    }
}

/// Planning calls the host's catalog and executors, whose panic must not end all scheduling.
async fn unless_it_panics<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| {
        Err(Error::Conflict(
            "a catalog or an executor panicked".to_owned(),
        ))
    })
}

impl fmt::Debug for Schedules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedules").finish_non_exhaustive()
    }
}
