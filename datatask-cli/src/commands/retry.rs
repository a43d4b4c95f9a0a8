//! `datatask retry`.

use clap::Args;
use datatask_core::{Engine, RetryRequest, RunHandle, RunRequest};

use super::run::{follow, noting_reuse};
use crate::args::Global;
use crate::failure::{Exit, Failure, Result};
use crate::host::{Execution, Host, State, Workspace};
use crate::signals::cancel_on_signals;
use crate::watch::Watch;

#[derive(Args)]
pub struct Retry {
    /// An id, a unique prefix, or `last`
    run: String,
    /// Also run this step again, and all that is downstream of it
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    /// If a stored run has this key, show that one and start nothing
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    watch: Watch,
    #[command(flatten)]
    execution: Execution,
}

impl Retry {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let dry_run = self.execution.dry_run_engine(&workspace).await?;
        let check = async |host: &Host| {
            let run = host.find(&self.run).await?;
            self.check(&run, &dry_run).await?;
            Ok(run.id().clone())
        };
        let id = State::read(global).await?.with(check).await?;

        let mut request = RetryRequest::new();
        if let Some(step) = &self.from {
            request = request.from_step(step);
        }
        if let Some(key) = &self.key {
            request = request.key(key);
        }

        let builder = self
            .execution
            .builder(&workspace, &self.execution.connect().await?);
        let work = async |host: &Host| {
            cancel_on_signals(&host.engine)?;
            let earlier = host.find(id.as_str()).await?;
            let run = noting_reuse(self.key.as_deref(), earlier.retry_with(request)).await?;
            follow(host, &run, self.watch, &self.execution).await
        };
        State::locate(global)?.open(builder).await?.with(work).await
    }

    /// Finds what the engine would refuse, before any backend is needed.
    async fn check(&self, run: &RunHandle, dry_run: &Engine) -> Result<()> {
        let status = run.status().await?;
        let old = run.plan().await?;
        if !status.state().is_final() {
            let failure = Failure::invalid(format!("run {} is still {}", run.id(), status.state()));
            return Err(failure.hint(
                status
                    .summary()
                    .waiting()
                    .unwrap_or("wait for it, or cancel it first"),
            ));
        }
        let Some(reference) = old.reference() else {
            return Ok(());
        };
        let definition = dry_run.catalog().get(reference).await?.definition().clone();
        let params = status
            .summary()
            .params()
            .iter()
            .filter(|(name, _)| definition.params().contains(name));
        let request = RunRequest::new(reference).params(params);
        let mut repeat = request.clone();
        if let Some(step) = status.summary().only() {
            repeat = repeat.only(step);
        }
        dry_run.check(repeat).await?;
        if let Some(step) = &self.from
            && status.step(step).is_none()
        {
            dry_run.check(request.only(step)).await?;
        }
        Ok(())
    }
}
