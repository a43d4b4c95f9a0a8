//! The tokio driver: owns runs, stores each decision, then acts on it.

mod actor;
mod admission;
mod alerts;
mod backfill;
mod background;
mod builder;
mod clock;
mod datasets;
mod driver;
mod dry_run;
mod gauges;
mod handle;
mod health;
mod held;
mod inbox;
mod leases;
mod lifecycle;
mod metrics;
mod missing;
mod monitor;
mod overlap;
mod parked;
mod parts;
mod periods;
mod pools;
mod queue;
mod read;
mod recovery;
mod registry;
mod request;
mod resources;
mod retention;
mod schedules;
mod shared_state;
mod standing;
mod submission;
mod submit;
mod subscriptions;
mod takeover;
mod triggers;
mod unreadable;
mod vars;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::actor::Actor;
use self::inbox::Message;
use self::lifecycle::{DrainScope, Phase};
use self::parts::Parts;
use self::submission::Submission;
use self::submit::Submitted;
use crate::health::Health;
use crate::{Catalog, Error, EventCursor, Executor, Plan, RunId, RunQuery, RunSummary, Target};
pub use alerts::{Alert, AlertKind, AlertStatus, Alerts, Delivery, DeliveryState, Filter};
pub use backfill::{Backfill, BackfillRequest, BackfillState, BackfillStatus, Backfills, Rerun};
pub use builder::EngineBuilder;
pub use datasets::{DatasetConsumer, DatasetStatus, DatasetUpdate, Datasets};
pub use dry_run::DryRun;
pub use handle::RunHandle;
pub use lifecycle::Shutdown;
pub use parked::Decision;
pub use pools::{PoolStatus, Pools};
pub use read::{Events, LogPage, LogQuery, Logs};
pub use request::{RetryRequest, RunRequest};
#[cfg(test)]
pub(crate) use schedules::Spec as ScheduleSpec;
pub use schedules::{ScheduleRequest, ScheduleStatus, Schedules};
pub use standing::{LastRun, LateTick, Standing};
pub use subscriptions::{SubscriptionStatus, Subscriptions};
pub use triggers::{TriggerStatus, Triggers};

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
pub struct Engine(Arc<Parts>, Actor);

impl Engine {
    /// Starts describing an engine. `executor` runs each task that names no other.
    pub fn builder(executor: impl Executor) -> EngineBuilder {
        let name = executor.name().to_owned();
        EngineBuilder::new().executor(name, executor)
    }

    /// The same engine, on behalf of a person or a program. The runs that it starts and cancels,
    /// and the schedules and triggers that it pauses, record the name. It checks no rights.
    ///
    /// ```
    /// use datatask_core::{Engine, Manifest, from_fn};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
    /// let run = engine.acting_as("ada").run(Manifest::builder("load").build()?).await?;
    /// assert_eq!(run.summary().await?.started_by(), Some("ada"));
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn acting_as(&self, name: impl AsRef<str>) -> Self {
        Self(self.0.clone(), Actor::new(name.as_ref()))
    }

    /// The name that it is [acting as](Self::acting_as).
    pub(crate) fn actor(&self) -> Option<&str> {
        self.1.name()
    }

    /// The name that [`EngineBuilder::environment`] gave it.
    pub fn environment(&self) -> Option<&str> {
        self.0.admission.resources.environment.as_deref()
    }

    /// Plans a run, stores it and starts it. Pass a reference, a definition or a [`RunRequest`].
    ///
    /// # Errors
    /// With [`Error::Invalid`] or [`Error::NotFound`], nothing was started. With [`Error::Store`]
    /// the run may have been stored all the same: give it a [key](RunRequest::key) to ask again safely.
    pub async fn run(&self, request: impl Into<RunRequest>) -> Result<RunHandle, Error> {
        let submission = self.0.admission.plan_run(request.into()).await?;
        self.submit(submission).await
    }

    /// Makes every check that [`run`](Self::run) makes, and returns the plan that it would run.
    /// Nothing is stored or started. A [`DryRun`] does the same with no engine.
    ///
    /// ```
    /// use datatask_core::{Engine, Manifest, RunRequest, from_fn};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
    /// let request = RunRequest::new(Manifest::builder("load").required_param("day").build()?);
    /// assert!(engine.check(request.clone()).await.is_err());
    /// assert!(engine.check(request.param("day", "2027-01-31")).await.is_ok());
    /// # Ok(()) }
    /// ```
    pub async fn check(&self, request: impl Into<RunRequest>) -> Result<Plan, Error> {
        self.dry_run().run(request).await
    }

    /// Makes this engine's checks, and previews its runs, without starting anything.
    pub fn dry_run(&self) -> DryRun {
        DryRun(self.0.admission.clone())
    }

    /// Finds the ticks that `request` asks for, and starts nothing yet.
    ///
    /// # Errors
    /// The target has no schedule, the range is empty, in the future or over 100,000 ticks, or as
    /// [`Engine::run`].
    pub async fn backfill(&self, request: BackfillRequest) -> Result<Backfill, Error> {
        Backfill::plan(self.clone(), request).await
    }

    /// The store's backfills, which go on by themselves.
    pub fn backfills(&self) -> Backfills {
        Backfills(self.clone())
    }

    /// Loads and checks `target` from the engine's catalog, as [`Plan::load`] does.
    pub async fn plan(&self, target: impl Into<Target>) -> Result<Plan, Error> {
        Plan::load(self.catalog(), target).await
    }

    /// Where it finds definitions.
    pub fn catalog(&self) -> &dyn Catalog {
        &*self.0.admission.catalog
    }

    /// The stored run with exactly this id, whoever started it.
    pub async fn get_run(&self, id: &RunId) -> Result<RunHandle, Error> {
        self.0.reader.stored_run(id).await?;
        Ok(self.handle(id.clone()))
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
        match &self.0.reader.store.runs(&query).await?[..] {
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
        self.0.reader.summaries(query).await
    }

    /// The `count` runs of `target` with the latest scheduled times, latest first. Unlike the newest
    /// runs, these do not change when old ticks are backfilled.
    pub async fn latest_runs(&self, target: &str, count: usize) -> Result<Vec<RunSummary>, Error> {
        let now = self.0.admission.clock.utc();
        self.0.reader.latest(target, count, now).await
    }

    /// The events of all the store's runs from now on, those of other engines included.
    pub async fn events(&self) -> Result<Events, Error> {
        let head = self.0.reader.store.feed(0, 0).await?.head;
        Ok(self.events_after(EventCursor::after_entry(head)))
    }

    /// Like [`events`](Self::events), from just after an event's [cursor](crate::Event::cursor).
    ///
    /// The stream fails with [`Error::Conflict`] if the cursor is ahead of the store.
    /// A [subscription](Subscriptions) keeps its cursor for you.
    ///
    /// ```
    /// use datatask_core::{Engine, EventCursor, EventKind, Manifest, from_fn};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
    /// engine.run(Manifest::builder("load").build()?).await?;
    /// let first = engine.events_after(EventCursor::START).next().await.ok_or("it ended")??;
    /// let saved = first.cursor().ok_or("it has no cursor")?.to_string();
    ///
    /// let second = engine.events_after(saved.parse()?).next().await.ok_or("it ended")??;
    /// assert!(matches!(second.kind(), EventKind::RunStarted { .. }));
    /// # Ok(()) }
    /// ```
    pub fn events_after(&self, cursor: EventCursor) -> Events {
        Events::of_store(self.0.reader.clone(), cursor)
    }

    /// The store's schedules. They fire only in an engine that is [told to](EngineBuilder::fire_schedules).
    pub fn schedules(&self) -> Schedules {
        Schedules {
            actor: self.1.clone(),
            ..self.0.schedules.clone()
        }
    }

    /// The store's triggers. They fire where schedules do.
    pub fn triggers(&self) -> Triggers {
        Triggers {
            actor: self.1.clone(),
            ..self.0.triggers.clone()
        }
    }

    /// The datasets that the store's runs have updated.
    pub fn datasets(&self) -> Datasets {
        self.0.datasets.clone()
    }

    /// The store's shared pools.
    pub fn pools(&self) -> Pools {
        self.0.pools.clone()
    }

    /// The store's subscriptions, for reacting to each event or to the end of each run.
    pub fn subscriptions(&self) -> Subscriptions {
        self.0.subscriptions.clone()
    }

    /// The store's [alerts](crate::alert).
    pub fn alerts(&self) -> Alerts {
        self.0.alerts.clone()
    }

    /// How each schedule and trigger is doing, ordered by id. It reads the store once or twice for each.
    pub async fn standings(&self) -> Result<Vec<Standing>, Error> {
        self.0.gauges.standings.list().await
    }

    /// Sets the gauges of the `metrics` recorder that come from the store: each target's last result,
    /// stale datasets, stranded runs and the like. Call it before each scrape. It answers within five
    /// seconds, and reads the store at most that often.
    ///
    /// # Errors
    /// The store could not be read in time. The gauges keep their values.
    pub async fn update_metrics(&self) -> Result<(), Error> {
        self.0.gauges.update().await
    }

    /// Takes over, once, every run whose engine has died, and returns them.
    ///
    /// It waits up to one lease for runs that are still held, since their engine may have died
    /// just now. Those that stay held, and those that this engine cannot take, are left alone.
    pub async fn resume(&self) -> Result<Vec<RunHandle>, Error> {
        let taken = self.0.recovery.resume().await?;
        Ok(taken
            .into_iter()
            .map(|held| RunHandle::new(self.clone(), held.record.id.clone(), Some(held)))
            .collect())
    }

    /// Deletes the runs that ended more than `age` ago, with their logs and keys, and counts them.
    /// Those with events that a subscription or a trigger has yet to handle are kept for up to a week longer.
    pub async fn prune(&self, age: Duration) -> Result<u64, Error> {
        self.0.pruner.prune(age).await
    }

    /// What is wrong now with its store, its backends and its own tasks, and with the store's runs
    /// and schedules. It asks each of them, and answers within 20 seconds whatever they do.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// # let engine = datatask_core::EngineBuilder::new().start().await?;
    /// for fault in engine.health().await.faults() {
    ///     eprintln!("{}: {}", fault.message(), fault.fix());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn health(&self) -> Health {
        self.0.health.check().await
    }

    /// Fails while nothing can be written to the store, or once the engine has stopped. Unlike
    /// [`health`](Self::health), it is cheap enough for a probe that anyone may call.
    pub async fn check_store(&self) -> Result<(), Error> {
        self.0.health.check_store().await
    }

    /// Stops firing schedules and taking runs, deals with its runs as told, and returns when it
    /// has. Call it again meanwhile to escalate. Afterwards the store can still be read.
    ///
    /// Its subscriptions then have five seconds to handle the last events.
    pub async fn shutdown(&self, how: Shutdown) {
        self.stop(Message::Shutdown(how)).await;
    }

    /// Shuts down without harming a step: it fires no tick and launches nothing more, gives the
    /// attempts that are under way up to `limit` to end, and then [detaches](Shutdown::Detach).
    /// The next engine that recovers goes on with its runs. [`shutdown`](Self::shutdown) escalates.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// # let engine = datatask_core::EngineBuilder::new().start().await?;
    /// engine.drain(std::time::Duration::from_secs(25)).await;
    /// # Ok(()) }
    /// ```
    pub async fn drain(&self, limit: Duration) {
        self.stop(Message::Drain(DrainScope::All, limit)).await;
    }

    /// Like [`drain`](Self::drain), but waits only for processes and functions. Containers and pods
    /// outlive the engine, so they are handed to the next at once.
    pub async fn drain_local(&self, limit: Duration) {
        self.stop(Message::Drain(DrainScope::Local, limit)).await;
    }

    async fn stop(&self, message: Message) {
        self.0.lifecycle.enter(Phase::Closing);
        self.0.registry.inbox.send(message);
        self.0.lifecycle.reached(Phase::Stopped).await;
        self.0.subscriptions.ended().await;
    }

    async fn submit(&self, mut submission: Submission) -> Result<RunHandle, Error> {
        submission.header.started_by = self.1.to_stored();
        let asked = submission.key.is_some().then(|| {
            let target = submission.plan.target().to_owned();
            (target, submission.header.params.clone())
        });
        match self.0.submitter.submit(submission).await? {
            Submitted::Created(held) => Ok(RunHandle::created(self.clone(), held)),
            Submitted::Existing(id) => {
                let (target, params) = asked.unwrap_or_default();
                Ok(self.handle(id).asked_for(&target, &params).await)
            }
        }
    }

    fn handle(&self, id: RunId) -> RunHandle {
        let held = self.0.registry.get(&id);
        RunHandle::new(self.clone(), id, held)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let executors: Vec<_> = self.0.admission.resources.executor_names().collect();
        f.debug_struct("Engine")
            .field("executors", &executors)
            .finish_non_exhaustive()
    }
}
