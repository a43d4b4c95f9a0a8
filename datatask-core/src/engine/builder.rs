//! Describes an engine, and starts its tasks.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::driver::Driver;
use super::resources::Resources;
use super::shared::{Phase, Settings, Shared};
use super::{Attended, Engine};
use crate::catalog::MemoryCatalog;
use crate::definition::Problem;
use crate::{Catalog, Error, Executor, Invalid, MemoryStore, Store};

/// Describes an [`Engine`]. Made by [`Engine::builder`].
#[must_use = "a builder does nothing until `start` is called"]
pub struct EngineBuilder {
    resources: Resources,
    catalog: Arc<dyn Catalog>,
    store: Arc<dyn Store>,
    settings: Settings,
    recover: bool,
    fire_schedules: bool,
    retention: Option<Duration>,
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
            catalog: Arc::new(MemoryCatalog::new()),
            store: Arc::new(MemoryStore::new()),
            settings: Settings {
                clock: Box::new(Utc::now),
                lease: Duration::from_secs(15),
                max_parallel: 256,
                max_log_bytes: 256 << 20,
                has_catalog: false,
            },
            recover: false,
            fire_schedules: false,
            retention: None,
        }
    }

    /// Adds an executor, for the tasks whose `executor` is `name`. The first is the default.
    pub fn executor(mut self, name: impl Into<String>, executor: impl Executor) -> Self {
        self.resources.add_executor(name.into(), Arc::new(executor));
        self
    }

    /// Where references lead. By default there are none, and definitions are built in code.
    pub fn catalog(mut self, catalog: impl Catalog) -> Self {
        (self.catalog, self.settings.has_catalog) = (Arc::new(catalog), true);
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

    /// Declares a pool: at most `slots` attempts that name it are under way at once. Runs take turns.
    pub fn pool(mut self, name: impl Into<String>, slots: usize) -> Self {
        self.resources.add_pool(name.into(), slots);
        self
    }

    /// Whether to keep taking over the runs of engines that have died or detached. Off by default.
    pub fn recover(mut self, recover: bool) -> Self {
        self.recover = recover;
        self
    }

    /// Whether to fire the store's schedules, and keep those of the catalog's files in step with
    /// them. It implies [`recover`](Self::recover). Off by default.
    pub fn fire_schedules(mut self, fire: bool) -> Self {
        self.fire_schedules = fire;
        self
    }

    /// Keeps pruning the runs that ended longer ago than this. By default none is pruned.
    pub fn retention(mut self, age: Duration) -> Self {
        self.retention = Some(age);
        self
    }

    /// How long after its last sign of life an engine loses its runs. The default is 15 seconds.
    pub fn lease(mut self, duration: Duration) -> Self {
        self.settings.lease = duration;
        self
    }

    /// About how much of an attempt's log is kept: its head and its tail. The default is 256 MiB.
    pub fn max_log_bytes(mut self, bytes: u64) -> Self {
        self.settings.max_log_bytes = bytes;
        self
    }

    /// The wall clock for schedules and timestamps, for tests. Timeouts run on tokio's clock.
    pub fn clock(mut self, now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        self.settings.clock = Box::new(now);
        self
    }

    /// Starts the engine on the current tokio runtime, which needs its time driver.
    ///
    /// # Errors
    /// A setting is out of range, or schedules are to be fired and the store cannot be reached.
    pub async fn start(self) -> Result<Engine, Error> {
        self.check()?;
        let follows_files = self.fire_schedules && self.settings.has_catalog;
        let (shared, inbox) = Shared::new(self.store, self.catalog, self.resources, self.settings);
        // An edit made while no engine ran must be seen before any tick is caught up.
        let files = match follows_files {
            true => Some(shared.first_sync().await?),
            false => None,
        };
        tokio::spawn(Driver::new(shared.clone()).run(inbox));
        if self.recover || self.fire_schedules {
            spawn_until_closing(&shared, shared.clone().keep_recovering());
        }
        if self.fire_schedules {
            spawn_until_closing(&shared, shared.clone().keep_firing());
        }
        if let Some(files) = files {
            spawn_until_closing(&shared, shared.clone().keep_syncing(files));
        }
        if let Some(age) = self.retention {
            spawn_until_closing(&shared, shared.clone().keep_pruning(age));
        }
        Ok(Engine(Arc::new(Attended(shared))))
    }

    fn check(&self) -> Result<(), Invalid> {
        let mut problems = self.resources.problems();
        if self.settings.max_parallel == 0 {
            problems.push(Problem::new(
                "max-parallel",
                "nothing could ever run; make it 1 or more",
            ));
        }
        if !(Duration::from_millis(100)..=Duration::from_hours(24)).contains(&self.settings.lease) {
            problems.push(Problem::new("lease", "make it between 100 ms and a day"));
        }
        if self.fire_schedules && self.resources.executor_names().next().is_none() {
            problems.push(Problem::new(
                "fire-schedules",
                "every tick would be dropped; add an executor",
            ));
        }
        match problems.is_empty() {
            true => Ok(()),
            false => Err(Invalid::new(problems)),
        }
    }
}

fn spawn_until_closing(shared: &Arc<Shared>, work: impl Future<Output = ()> + Send + 'static) {
    let shared = shared.clone();
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = shared.reached(Phase::Closing) => {}
            () = work => {}
        }
    });
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").finish_non_exhaustive()
    }
}
