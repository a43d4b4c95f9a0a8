//! The options of the commands that execute steps, and the engine that they describe.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use datatask_core::{Engine, EngineBuilder, Executor};
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;

use super::{Backend, BackendOptions, Checker, State, Workspace};
use crate::args::{self, Settings, values};
use crate::failure::{Failure, Result};

/// For the commands that go on without a backend that does not answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Execution {
    #[command(flatten)]
    pub backends: BackendOptions,
    #[command(flatten)]
    options: EngineOptions,
    #[arg(skip = args::settings())]
    settings: Settings,
}

#[derive(Args)]
#[command(next_help_heading = "Execution options")]
struct EngineOptions {
    /// Name the place where steps run, in place of the host's name, Docker's id or the namespace's UID
    #[arg(
        long,
        env = "DATATASK_SCOPE",
        value_name = "NAME",
        hide_short_help = true
    )]
    scope: Option<String>,
    /// Where people reach the dashboard, for `run.url`
    #[arg(long, env = "DATATASK_URL", value_parser = values::url, value_name = "URL", hide_short_help = true)]
    url: Option<String>,
    /// How many steps may run at once [default: 256]
    #[arg(long, env = "DATATASK_MAX_PARALLEL", value_parser = values::count, value_name = "N")]
    max_parallel: Option<usize>,
    /// Declare a pool of N slots for this engine alone; it wins over a shared one (repeatable)
    #[arg(long, env = "DATATASK_POOL", value_parser = values::pool, value_delimiter = ',', value_name = "NAME=N")]
    pool: Vec<(String, usize)>,
    /// How long after its last sign of life this engine loses its runs [default: 15s]
    #[arg(long, env = "DATATASK_LEASE", value_parser = values::duration, value_name = "DURATION", hide_short_help = true)]
    lease: Option<Duration>,
    /// Prune the runs that ended longer ago than this [default: keep them]
    #[arg(long, env = "DATATASK_RETENTION", value_parser = values::age, value_name = "DURATION")]
    retention: Option<Duration>,
    /// How many MiB of an attempt's log are kept: its head and its tail [default: 256]
    #[arg(long, env = "DATATASK_MAX_LOG_MIB", value_parser = values::count, value_name = "N", hide_short_help = true)]
    max_log_mib: Option<usize>,
}

impl Execution {
    /// With the pools and vars of another environment.
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Checks definitions for a host that may be elsewhere, so it needs none of that host's files.
    pub fn validator(&self, workspace: &Workspace, state: Option<State>) -> Result<Checker> {
        Ok(Checker::new(
            self.assume(&self.backends.executor, workspace),
            state,
        )?)
    }

    /// Checks requests before any backend is connected to, or anything is created.
    pub async fn checker(&self, workspace: &Workspace, state: &State) -> Result<Checker> {
        self.checker_on(&self.backends.executor, workspace, state)
            .await
    }

    pub async fn checker_on(
        &self,
        backends: &[Backend],
        workspace: &Workspace,
        state: &State,
    ) -> Result<Checker> {
        self.backends.secrets()?;
        self.backends.kubernetes.defaults().await?;
        Ok(Checker::new(
            self.assume(backends, workspace),
            Some(state.clone()),
        )?)
    }

    fn assume(&self, backends: &[Backend], workspace: &Workspace) -> EngineBuilder {
        let mut builder = self.builder().catalog(workspace.catalog.clone());
        for &backend in backends {
            builder = match backend {
                Backend::Process => {
                    builder.executor(backend.name(), self.backends.process(self.scope()))
                }
                Backend::Docker | Backend::Kubernetes => builder.assume_executor(backend.name()),
            };
        }
        builder
    }

    /// An engine with the executors that were asked for, and no store yet.
    pub async fn connect(&self, workspace: &Workspace) -> Result<EngineBuilder> {
        self.connect_to(&self.backends.executor, workspace).await
    }

    pub async fn connect_to(
        &self,
        backends: &[Backend],
        workspace: &Workspace,
    ) -> Result<EngineBuilder> {
        let executors =
            try_join_all(backends.iter().map(|&backend| self.executor(backend))).await?;
        let mut builder = self.builder().catalog(workspace.catalog.clone());
        for (backend, executor) in backends.iter().zip(executors) {
            builder = builder.executor(backend.name(), executor);
        }
        Ok(builder)
    }

    /// Those of `backends` that answer, and why each of the others does not.
    pub async fn connect_to_reachable(
        &self,
        backends: &[Backend],
    ) -> (Reachable<'_>, Vec<(Backend, Failure)>) {
        let connect = async |&backend: &Backend| {
            let seconds = CONNECT_TIMEOUT.as_secs();
            let executor = timeout(CONNECT_TIMEOUT, self.executor(backend)).await;
            executor.unwrap_or_else(|_| {
                Err(Failure::unavailable(format!(
                    "there was no answer in {seconds} s"
                )))
            })
        };
        let mut executors = Vec::new();
        let mut failures = Vec::new();
        for (&backend, result) in backends
            .iter()
            .zip(join_all(backends.iter().map(connect)).await)
        {
            match result {
                Ok(executor) => executors.push((backend, executor)),
                Err(failure) => failures.push((backend, failure)),
            }
        }
        (
            Reachable {
                execution: self,
                executors,
            },
            failures,
        )
    }

    async fn executor(&self, backend: Backend) -> Result<Arc<dyn Executor>> {
        let executor = self.backends.executor(backend, self.scope()).await?;
        Ok(match self.settings.lineage() {
            Some(lineage) => Arc::new(lineage.namespace().pass_to_jobs(executor)),
            None => executor,
        })
    }

    fn scope(&self) -> Option<&str> {
        self.options
            .scope
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    /// An engine with its pools, vars and limits, and no executor, catalog or store.
    pub fn builder(&self) -> EngineBuilder {
        let options = &self.options;
        let mut builder = self.settings.with_pools(EngineBuilder::new());
        if let Some(name) = &self.settings.environment {
            builder = builder.environment(name);
        }
        for (name, value) in &self.settings.vars {
            builder = builder.var(name, value);
        }
        if let Some(url) = options.url.as_ref().filter(|url| !url.is_empty()) {
            builder = builder.url(url);
        }
        for (name, slots) in &options.pool {
            builder = builder.pool(name, *slots);
        }
        if let Some(steps) = options.max_parallel {
            builder = builder.max_parallel(steps);
        }
        if let Some(lease) = options.lease {
            builder = builder.lease(lease);
        }
        if let Some(mib) = options.max_log_mib {
            builder = builder.max_log_bytes((mib as u64) << 20);
        }
        builder
    }

    pub fn retention(&self) -> Option<Duration> {
        self.options.retention
    }

    /// For a command that ends too soon to prune in the background. Its own result matters more.
    pub async fn prune(&self, engine: &Engine) {
        if let Some(age) = self.retention()
            && let Err(error) = engine.prune(age).await
        {
            tracing::warn!(%error, "could not prune old runs");
        }
    }
}

/// The executors that answered.
pub struct Reachable<'a> {
    execution: &'a Execution,
    executors: Vec<(Backend, Arc<dyn Executor>)>,
}

impl Reachable<'_> {
    /// An engine with those, and no catalog or store.
    pub fn builder(&self) -> EngineBuilder {
        let mut builder = self.execution.builder();
        for (backend, executor) in &self.executors {
            builder = builder.executor(backend.name(), executor.clone());
        }
        builder
    }
}
