//! Describes an engine.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::actor::Actor;
use super::admission::Admission;
use super::clock::{Clock, LeaseTerm};
use super::parts::{Parts, Settings};
use super::pools::{PoolSizes, check_size};
use super::resources::Resources;
use super::vars::HostValues;
use super::{DryRun, Engine, shared_state};
use crate::catalog::MemoryCatalog;
use crate::definition::{Problem, TimeZoneRules};
use crate::{Catalog, Error, Executor, Invalid, MemoryStore, Store};

/// Describes an [`Engine`]. Made by [`Engine::builder`].
#[must_use = "a builder does nothing until `start` is called"]
pub struct EngineBuilder {
    resources: Resources,
    shared_pools: BTreeMap<String, usize>,
    catalog: Arc<dyn Catalog>,
    store: Arc<dyn Store>,
    settings: Settings,
    values: HostValues,
    clock: Clock,
}

impl Default for EngineBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl EngineBuilder {
    /// An engine with no executor yet. Without one it can read, cancel and prune runs and edit
    /// schedules, but start nothing.
    pub fn new() -> Self {
        Self {
            resources: Resources::default(),
            shared_pools: BTreeMap::new(),
            catalog: Arc::new(MemoryCatalog::new()),
            store: Arc::new(MemoryStore::new()),
            settings: Settings {
                term: LeaseTerm(Duration::from_secs(15)),
                max_parallel: 256,
                max_log_bytes: 256 << 20,
                has_catalog: false,
                recover: false,
                fire_schedules: false,
                retention: None,
                abandon_after: None,
            },
            values: HostValues::default(),
            clock: Clock::new(Utc::now),
        }
    }

    /// Adds an executor, for the tasks whose `executor` is `name`. The first is the default.
    pub fn executor(mut self, name: impl Into<String>, executor: impl Executor) -> Self {
        self.resources
            .add_executor(name.into(), Some(Arc::new(executor)));
        self
    }

    /// Adds an executor by its name alone, for a [`dry_run`](Self::dry_run) that connects to no
    /// backend. It is taken to accept any task.
    pub fn assume_executor(mut self, name: impl Into<String>) -> Self {
        self.resources.add_executor(name.into(), None);
        self
    }

    /// Where references lead. By default there are none, and definitions are built in code.
    pub fn catalog(mut self, catalog: impl Catalog) -> Self {
        self.catalog = Arc::new(catalog);
        self.settings.has_catalog = true;
        self
    }

    /// Where runs, logs and schedules are kept. The default is a [`MemoryStore`].
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Arc::new(store);
        self
    }

    /// How many attempts may be under way at once, over all its runs. The default is 256.
    pub fn max_parallel(mut self, attempts: usize) -> Self {
        self.settings.max_parallel = attempts;
        self
    }

    /// Declares a local pool: at most `slots` of this engine's attempts that name it are under way at
    /// once. Runs take turns. It wins over a shared pool of the same name.
    pub fn pool(mut self, name: impl Into<String>, slots: usize) -> Self {
        self.resources.add_pool(name.into(), slots);
        self
    }

    /// The size of a [shared pool](crate::Pools), or of each that matches a pattern such as
    /// `tenant/*`, for as long as the store has none under this name. Nothing is stored.
    pub fn shared_pool(mut self, name: impl Into<String>, slots: usize) -> Self {
        self.shared_pools.insert(name.into(), slots);
        self
    }

    /// Sets what `${{ vars.NAME }}` gives, such as the environment's warehouse. No request can set it.
    /// Runs store the vars that they use, so put no secret here.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.values.vars.insert(name.into(), value.into());
        self
    }

    /// Names the environment, such as `prod`, whose secrets and vars this engine has. Its runs store
    /// the name, and no engine of another environment continues or retries them.
    pub fn environment(mut self, name: impl Into<String>) -> Self {
        self.resources.environment = Some(name.into());
        self
    }

    /// Where people reach the dashboard. `${{ run.url }}` is this, followed by `/runs/` and the id.
    pub fn url(mut self, url: impl AsRef<str>) -> Self {
        self.values.url = Some(url.as_ref().trim_end_matches('/').to_owned());
        self
    }

    /// Whether to keep taking over the runs of engines that have died or detached. Off by default.
    pub fn recover(mut self, recover: bool) -> Self {
        self.settings.recover = recover;
        self
    }

    /// Whether to fire the store's schedules, and keep those of the catalog's files in step with
    /// them. It implies [`recover`](Self::recover). Off by default.
    pub fn fire_schedules(mut self, fire: bool) -> Self {
        self.settings.fire_schedules = fire;
        self
    }

    /// [Abandons](crate::RunHandle::abandon), as failed, each run that this engine cannot take and
    /// has seen with no owner for this long. It implies [`recover`](Self::recover). By default such
    /// runs wait, and show in [`Engine::health`].
    pub fn abandon_after(mut self, time: Duration) -> Self {
        self.settings.abandon_after = Some(time);
        self
    }

    /// Keeps pruning the runs that ended longer ago than this. By default none is pruned.
    pub fn retention(mut self, age: Duration) -> Self {
        self.settings.retention = Some(age);
        self
    }

    /// How long after its last sign of life an engine loses its runs. The default is 15 seconds.
    ///
    /// An engine that cannot reach its store for this long stops its processes and functions, since
    /// another engine may then retry them.
    pub fn lease(mut self, duration: Duration) -> Self {
        self.settings.term = LeaseTerm(duration);
        self
    }

    /// About how much of an attempt's log is kept: its head and its tail. The default is 256 MiB.
    pub fn max_log_bytes(mut self, bytes: u64) -> Self {
        self.settings.max_log_bytes = bytes;
        self
    }

    /// The wall clock for schedules and timestamps. Timeouts run on tokio's clock. Most tests are
    /// better served by [`simulated_clock`](Self::simulated_clock).
    ///
    /// ```
    /// use datatask_core::chrono::{TimeDelta, Utc};
    ///
    /// let tomorrow = || Utc::now() + TimeDelta::days(1);
    /// let builder = datatask_core::EngineBuilder::new().clock(tomorrow);
    /// ```
    pub fn clock(mut self, now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        self.clock = Clock::new(now);
        self
    }

    /// For a test on tokio's paused time: the wall clock shows `start` now, and follows tokio's.
    ///
    /// So that months pass in a moment, the engine looks only hourly for what other engines have done
    /// and for changes to its catalog, and its [`lease`](Self::lease) becomes a day.
    ///
    /// ```
    /// use datatask_core::{Engine, Manifest, RunQuery, Schedule, ScheduleRequest, from_fn};
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let engine = Engine::builder(from_fn(|_, _| async {}))
    ///     .simulated_clock("2027-01-01T00:00:00Z".parse()?)
    ///     .fire_schedules(true)
    ///     .start()
    ///     .await?;
    /// let (task, daily) = (Manifest::builder("load").build()?, Schedule::new("0 3 * * *")?);
    /// engine.schedules().put(ScheduleRequest::new("load", task, daily)).await?;
    ///
    /// tokio::time::sleep(Duration::from_hours(31 * 24)).await;
    /// assert_eq!(engine.runs(&RunQuery::new()).await?.len(), 31);
    /// # Ok(()) }
    /// ```
    pub fn simulated_clock(mut self, start: DateTime<Utc>) -> Self {
        self.clock = Clock::simulated(start);
        self.lease(Duration::from_hours(24))
    }

    /// Starts the engine on the current tokio runtime, which needs its time driver.
    ///
    /// # Errors
    /// A setting is out of range, or schedules are to be fired and the store cannot be reached.
    pub async fn start(self) -> Result<Engine, Error> {
        self.check()?;
        if let Some(name) = self.resources.assumed_executor() {
            let message = format!("`{name}` is only assumed, which serves a dry run; add it");
            return Err(Invalid::new(vec![Problem::new("executor", message)]).into());
        }
        let parts = Parts::start(self.store.clone(), self.admission(), self.settings).await?;
        Ok(Engine(Arc::new(parts), Actor::default()))
    }

    /// Something that checks requests as the engine would, without starting it. Of its store, it reads
    /// only the sizes of shared pools.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn dry_run(&self) -> Result<DryRun, Error> {
        self.check()?;
        Ok(DryRun(self.admission()))
    }

    fn admission(&self) -> Arc<Admission> {
        let mut resources = self.resources.clone();
        resources.keeps_values = self.store.keeps_values();
        Arc::new(Admission {
            catalog: self.catalog.clone(),
            resources: Arc::new(resources),
            pools: Arc::new(PoolSizes {
                store: self.store.clone(),
                declared: self.shared_pools.clone(),
            }),
            values: self.values.clone(),
            clock: self.clock.clone(),
        })
    }

    fn check(&self) -> Result<(), Invalid> {
        // Without its rules, every stored run that names a zone would look damaged.
        TimeZoneRules::current()?;
        for (name, slots) in &self.shared_pools {
            check_size(name, *slots)?;
            shared_state::require(&*self.store)?;
        }
        let mut problems = self.resources.problems();
        if self.settings.max_parallel == 0 {
            problems.push(Problem::new(
                "max-parallel",
                "nothing could ever run; make it 1 or more",
            ));
        }
        if !(Duration::from_millis(100)..=Duration::from_hours(24))
            .contains(&self.settings.term.ttl())
        {
            problems.push(Problem::new("lease", "make it between 100 ms and a day"));
        }
        if self.settings.fire_schedules && self.resources.default_executor().is_none() {
            problems.push(Problem::new(
                "fire-schedules",
                "every tick would be dropped; add an executor",
            ));
        }
        Invalid::unless_empty(problems)
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").finish_non_exhaustive()
    }
}
