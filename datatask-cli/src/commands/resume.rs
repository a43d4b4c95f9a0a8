//! `datatask resume`.

use std::collections::HashSet;
use std::time::Duration;

use clap::Args;
use datatask_core::{Engine, Error, RunHandle, RunQuery, RunState, RunStatus, RunSummary};
use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::sleep;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Execution, Host, State, Workspace};
use crate::session::Run;
use crate::signals::{Signals, cancel_on_signals};
use crate::ui;
use crate::watch::Watch;

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    watch: Watch,
    #[command(flatten)]
    execution: Execution,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Report {
    resumed: Vec<RunStatus>,
    left_alone: Vec<RunSummary>,
}

impl Resume {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::open(global)?;
        let state = State::locate(global)?;
        self.execution.checker(&workspace, &state).await?;
        let look = async |host: &Host| open_runs(&host.engine).await;
        let report = if State::read(global).await?.with(look).await?.is_empty() {
            Report::default()
        } else {
            let builder = self.execution.connect(&workspace).await?;
            let host = state.open(builder).await?;
            host.with(async |host| self.resume(&host.engine).await)
                .await?
        };
        if report.resumed.is_empty() && report.left_alone.is_empty() {
            ui::note("nothing to resume: every run has ended");
        }
        ui::result(&report, String::new);
        let exits = report
            .resumed
            .iter()
            .map(|status| Exit::from(status.state()));
        Ok(exits.max().unwrap_or(Exit::Success))
    }

    async fn resume(&self, engine: &Engine) -> Result<Report> {
        let runs = take_over(engine).await?;
        cancel_on_signals(engine)?;
        let taken: HashSet<_> = runs.iter().map(RunHandle::id).collect();
        let mut left_alone = open_runs(engine).await?;
        let has_taken_parent = |run: &RunSummary| run.parent().is_some_and(|id| taken.contains(id));
        left_alone.retain(|run| !taken.contains(run.id()) && !has_taken_parent(run));
        for run in &left_alone {
            let reason = run
                .waiting()
                .unwrap_or("its engine is alive, or has a longer --lease than this one");
            ui::warning(format_args!(
                "leaving run {} of {} alone: {reason}",
                run.id(),
                run.target()
            ));
        }
        if left_alone
            .iter()
            .any(|run| run.waiting().is_some() && run.state() != RunState::Queued)
        {
            ui::hint("`datatask cancel --abandon RUN` ends a run that no engine can take");
        }
        // A child is shown with its parent, which also decides what its failure means.
        let mut roots = Vec::new();
        for run in &runs {
            if !has_taken_parent(&run.summary().await?) {
                roots.push(Run::local(engine, run.clone()));
            }
        }
        let watch = self.watch.resumed().among_others(roots.len() > 1);
        let ends = join_all(roots.iter().map(|run| watch.until_end(run))).await;
        self.execution.prune(engine).await;
        let resumed = ends.into_iter().collect::<Result<_>>()?;
        Ok(Report {
            resumed,
            left_alone,
        })
    }
}

async fn open_runs(engine: &Engine) -> Result<Vec<RunSummary>> {
    Ok(engine
        .runs(&RunQuery::new().open().limit(i32::MAX as usize))
        .await?)
}

/// A signal during the wait cancels nothing: the user has yet to see what was taken.
async fn take_over(engine: &Engine) -> Result<Vec<RunHandle>> {
    let mut signals = Signals::listen()?;
    let explain_until_signal = async {
        tokio::select! {
            () = signals.next() => return,
            () = sleep(Duration::from_secs(1)) => {}
        }
        ui::note(
            "waiting up to one lease, to tell the engines that are alive from those that died",
        );
        signals.next().await;
    };
    tokio::select! {
        runs = engine.resume() => Ok(runs?),
        () = explain_until_signal => Err(Error::ShutDown.into()),
    }
}
