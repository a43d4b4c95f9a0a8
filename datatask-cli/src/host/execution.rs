//! The options of the commands that execute steps, and the engine that they describe.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use datatask_core::{Engine, EngineBuilder, Executor, RunRequest, from_fn};
use futures_util::future::try_join_all;

use super::{Backend, BackendOptions, Workspace};
use crate::args::values;
use crate::failure::Result;

#[derive(Args)]
pub struct Execution {
    #[command(flatten)]
    pub backends: BackendOptions,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
#[command(next_help_heading = "Execution options")]
struct Limits {
    /// How many steps may run at once [default: 256]
    #[arg(long, env = "DATATASK_MAX_PARALLEL", value_parser = values::count, value_name = "N")]
    max_parallel: Option<usize>,
    /// Declare a pool of N slots (repeatable)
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

/// The executors that were asked for, in order.
pub struct Executors(Vec<(Backend, Arc<dyn Executor>)>);

impl Execution {
    /// An engine with no store, for checking a request before anything is connected to or created.
    pub async fn dry_run_engine(&self, workspace: &Workspace) -> Result<Engine> {
        Ok(self
            .builder(workspace, &self.dry_run_executors().await?)
            .start()
            .await?)
    }

    /// Executors to check a request against, never to run it: they accept any manifest in place
    /// of Docker and Kubernetes.
    async fn dry_run_executors(&self) -> Result<Executors> {
        self.backends.secrets()?;
        self.backends.kubernetes.defaults().await?;
        let mut executors = Vec::new();
        for &backend in &self.backends.executor {
            let executor = match backend {
                Backend::Process => self.backends.executor(backend).await?,
                _ => Arc::new(from_fn(|_, _| async {})),
            };
            executors.push((backend, executor));
        }
        Ok(Executors(executors))
    }

    /// Connects, and lets the backends that a dry run replaced refuse `request` before a store is made.
    pub async fn connect_for(
        &self,
        workspace: &Workspace,
        request: &RunRequest,
    ) -> Result<EngineBuilder> {
        let executors = self.connect().await?;
        if self.backends.executor != [Backend::Process] {
            self.builder(workspace, &executors)
                .start()
                .await?
                .check(request.clone())
                .await?;
        }
        Ok(self.builder(workspace, &executors))
    }

    pub async fn connect(&self) -> Result<Executors> {
        let connect = async |&backend: &Backend| -> Result<_> {
            Ok((backend, self.backends.executor(backend).await?))
        };
        try_join_all(self.backends.executor.iter().map(connect))
            .await
            .map(Executors)
    }

    pub fn builder(&self, workspace: &Workspace, executors: &Executors) -> EngineBuilder {
        let limits = &self.limits;
        let mut builder = EngineBuilder::new().catalog(workspace.catalog.clone());
        for (backend, executor) in &executors.0 {
            builder = builder.executor(backend.name(), executor.clone());
        }
        for (name, slots) in &limits.pool {
            builder = builder.pool(name, *slots);
        }
        if let Some(steps) = limits.max_parallel {
            builder = builder.max_parallel(steps);
        }
        if let Some(lease) = limits.lease {
            builder = builder.lease(lease);
        }
        if let Some(mib) = limits.max_log_mib {
            builder = builder.max_log_bytes((mib as u64) << 20);
        }
        builder
    }

    pub fn retention(&self) -> Option<Duration> {
        self.limits.retention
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
