//! The tokio driver: owns runs, stores each decision, then acts on it.

mod backfill;
mod builder;
mod check;
mod driver;
mod handle;
mod metrics;
mod read;
mod recovery;
mod request;
mod resources;
mod schedules;
mod shared;
mod submit;
mod upkeep;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use self::driver::Message;
use self::shared::{Phase, Shared};
use crate::{Catalog, Error, EventCursor, Executor, Plan, RunId, RunQuery, RunSummary, Target};
pub use backfill::{Backfill, BackfillRequest, Rerun};
pub use builder::EngineBuilder;
pub use handle::RunHandle;
pub use read::{Events, LogPage, LogQuery, Logs};
pub use request::{RetryRequest, RunRequest};
#[cfg(test)]
pub(crate) use schedules::Spec as ScheduleSpec;
pub use schedules::{ScheduleRequest, ScheduleStatus, Schedules};

/// Runs tasks and pipelines, and answers for all the runs in its store. Clones share one engine.
///
/// It lives on the tokio runtime that started it. Once every clone and every [`RunHandle`] is
/// dropped, it takes no new work and ends when its runs have.
///
/// ```
/// use datatask_core::{Engine, Manifest, Pipeline, Step, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let engine = Engine::builder(from_fn(|attempt, context| async move {
///     context.log(format!("this is {}", attempt.id().step())).await;
/// }))
/// .start()
/// .await?;
///
/// let task = Manifest::builder("greet").build()?;
/// let pipeline = Pipeline::builder("two")
///     .step(Step::new("first", &task))
///     .step(Step::new("second", &task).after(["first"]))
///     .build()?;
/// let status = engine.run(pipeline).await?.wait().await?;
/// assert!(status.is_success());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Engine(Arc<Attended>);

/// Dropped with the host's last handle, which the engine's own tasks never hold.
struct Attended(Arc<Shared>);

/// What [`Engine::shutdown`] does with the engine's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// Leaves containers and pods running, and hands the runs to the next engine that recovers.
    /// Processes and functions cannot be left: they end, and will be `interrupted`.
    Detach,
    /// Cancels the runs, and waits for their clean-up steps.
    Cancel,
    /// Kills every step at once.
    ForceCancel,
}

impl Engine {
    /// Starts describing an engine. `executor` runs each task that names no other.
    pub fn builder(executor: impl Executor) -> EngineBuilder {
        let name = executor.name().to_owned();
        EngineBuilder::new().executor(name, executor)
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// Plans a run, stores it and starts it. Pass a reference, a definition or a [`RunRequest`].
    ///
    /// # Errors
    /// With [`Error::Invalid`] or [`Error::NotFound`], nothing was started. With [`Error::Store`]
    /// the run may have been stored all the same: give it a [key](RunRequest::key) to ask again safely.
    pub async fn run(&self, request: impl Into<RunRequest>) -> Result<RunHandle, Error> {
        let submission = self.shared().plan_request(request.into()).await?;
        self.submit(submission).await
    }

    /// Loads and checks `target` from the engine's catalog, as [`Plan::load`] does.
    pub async fn plan(&self, target: impl Into<Target>) -> Result<Plan, Error> {
        Plan::load(self.catalog(), target).await
    }

    /// Where it finds definitions.
    pub fn catalog(&self) -> &dyn Catalog {
        &*self.shared().catalog
    }

    /// The stored run with this id, or the only one whose id starts so, whoever started it.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is none, and [`Error::Conflict`] if there are several.
    pub async fn find_run(&self, id: impl AsRef<str>) -> Result<RunHandle, Error> {
        let prefix: RunId = id
            .as_ref()
            .parse()
            .map_err(|error| Error::NotFound(format!("{error}")))?;
        let query = RunQuery::new().id_prefix(prefix.as_str()).limit(2);
        match &self.shared().store.runs(&query).await?[..] {
            [] => Err(Error::no_run(&prefix)),
            [run] => Ok(self.handle(run.record.id.clone())),
            [one, other, ..] => Err(Error::Conflict(format!(
                "both {} and {} start with {prefix}; give more of the id",
                one.record.id, other.record.id
            ))),
        }
    }

    /// The stored runs that match, newest first.
    pub async fn runs(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let runs = self.shared().store.runs(query).await?;
        Ok(runs.into_iter().map(RunSummary::new).collect())
    }

    /// The events of all the store's runs from now on, those of other engines included.
    pub async fn events(&self) -> Result<Events, Error> {
        let head = self.shared().store.feed(0, 0).await?.head;
        Ok(self.events_after(EventCursor {
            entry: head,
            events: 0,
        }))
    }

    /// Like [`events`](Self::events), from just after an event's [cursor](crate::Event::cursor).
    pub fn events_after(&self, cursor: EventCursor) -> Events {
        Events::of_store(self.shared().clone(), cursor)
    }

    /// The store's schedules. They fire only in an engine that is [told to](EngineBuilder::fire_schedules).
    pub fn schedules(&self) -> Schedules {
        Schedules(self.shared().clone())
    }

    /// Takes over, once, every run whose engine has died, and returns them.
    ///
    /// It waits up to one lease for runs that are still held, since their engine may have died
    /// just now. Those that stay held, and those that this engine cannot take, are left alone.
    pub async fn resume(&self) -> Result<Vec<RunHandle>, Error> {
        let taken = self.shared().resume().await?;
        Ok(taken
            .into_iter()
            .map(|held| RunHandle::held(self.clone(), held))
            .collect())
    }

    /// Deletes the runs that ended more than `age` ago, with their logs and keys, and counts them.
    pub async fn prune(&self, age: Duration) -> Result<u64, Error> {
        self.shared().prune(age).await
    }

    /// Stops firing schedules and taking runs, deals with its runs as told, and returns when it
    /// has. Call it again meanwhile to escalate. Afterwards the store can still be read.
    pub async fn shutdown(&self, how: Shutdown) {
        self.shared().enter(Phase::Closing);
        self.shared().send(Message::Shutdown(how));
        self.shared().reached(Phase::Stopped).await;
    }

    fn handle(&self, id: RunId) -> RunHandle {
        match self.shared().held(&id) {
            Some(held) => RunHandle::held(self.clone(), held),
            None => RunHandle::stored(self.clone(), id),
        }
    }
}

impl Shared {
    async fn prune(&self, age: Duration) -> Result<u64, Error> {
        let age = TimeDelta::from_std(age).unwrap_or(TimeDelta::MAX);
        let before = self
            .now()
            .to_utc()
            .checked_sub_signed(age)
            .unwrap_or_default();
        Ok(self
            .store
            .prune(before.max(DateTime::<Utc>::UNIX_EPOCH))
            .await?)
    }
}

impl Drop for Attended {
    fn drop(&mut self) {
        self.0.enter(Phase::Closing);
        self.0.send(Message::Unattended);
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let executors: Vec<_> = self.shared().resources.executor_names().collect();
        f.debug_struct("Engine")
            .field("executors", &executors)
            .finish_non_exhaustive()
    }
}
