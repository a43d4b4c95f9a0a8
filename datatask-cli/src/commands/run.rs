//! `datatask run`.

use std::time::Duration;

use clap::Args;
use console::Color;
use datatask_core::{Plan, RunHandle, RunRequest, RunStatus, Target};

use super::build::BuildFirst;
use super::preview;
use crate::args::Global;
use crate::args::values::{self, Pair, Time};
use crate::failure::{Exit, Result};
use crate::host::{Checker, Execution, Host, State, Workspace, command_line};
use crate::signals::cancel_on_signals;
use crate::ui::{self, text};
use crate::watch::{Watch, explaining_stalls, until_only_waiting};

const LONGEST_DRAIN: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Args)]
pub struct Run {
    /// The task or pipeline
    #[arg(value_name = "REF")]
    reference: String,
    /// Set a param (repeatable)
    #[arg(short, long, value_parser = values::pair, value_name = "NAME=VALUE")]
    param: Vec<Pair>,
    /// Label the run, to find it with `runs --label` (repeatable)
    #[arg(long, value_parser = values::pair, value_name = "KEY=VALUE")]
    label: Vec<Pair>,
    /// Run this step alone, with its overrides
    #[arg(long, value_name = "STEP")]
    only: Option<String>,
    /// The time that the run is for [default: now]
    #[arg(long, value_name = "TIME")]
    scheduled_time: Option<Time>,
    /// If a stored run has this key, show that one and start nothing
    #[arg(long)]
    key: Option<String>,
    /// From -100 to 100: higher goes first for a slot [default: that of the definitions]
    #[arg(long, value_parser = values::priority, allow_negative_numbers = true, value_name = "N")]
    priority: Option<i8>,
    /// Have every step take a slot in this shared pool, beside any pool of its own
    #[arg(long, value_name = "NAME")]
    run_pool: Option<String>,
    /// Show each step's image, command and variables, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    build: BuildFirst,
    #[command(flatten)]
    execution: Execution,
}

impl Run {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let state = State::locate(global)?;
        let mut request = self.request(workspace.target(&self.reference).await?, None);
        if let Some(step) = &self.only {
            request = request.only(step);
        }

        let mut checker = self.execution.checker(&workspace, &state).await?;
        let plan = checker
            .check(async |it| it.run(request.clone()).await)
            .await?;
        let request = self.request(plan.clone().into(), Some(&plan));
        if self.dry_run {
            let steps = checker.check(async |it| it.preview(request.clone()).await);
            preview::show(&plan, &steps.await?);
            return Ok(Exit::Success);
        }

        let builds = self.build.find(&plan, &self.param).await?;

        let builder = self.execution.connect(&workspace).await?;
        // What only a backend refuses is found before a store is made.
        let mut checker = Checker::new(builder, Some(state.clone()))?;
        checker
            .check(async |it| it.run(request.clone()).await)
            .await?;
        builds
            .run(self.execution.backends.docker_network.as_deref())
            .await?;
        let work = async |host: &Host| {
            cancel_on_signals(&host.engine)?;
            let run = host.engine.run(request).await?;
            self.follow.show(host, &run, &self.execution).await
        };
        state.open(checker.into_builder()).await?.with(work).await
    }

    /// The plan has the zone of a time with no offset.
    fn request(&self, target: Target, plan: Option<&Plan>) -> RunRequest {
        let mut request = RunRequest::new(target).params(self.param.iter().cloned());
        for (key, value) in &self.label {
            request = request.label(key, value);
        }
        if let Some(time) = self.scheduled_time {
            request = request
                .scheduled_time(time.resolve(plan.and_then(|plan| plan.definition().schedule())));
        }
        if let Some(key) = &self.key {
            request = request.key(key);
        }
        if let Some(priority) = self.priority {
            request = request.priority(priority);
        }
        if let Some(pool) = self.run_pool.as_ref().filter(|name| !name.is_empty()) {
            request = request.pool(pool);
        }
        request
    }
}

/// Says so if a key gave an earlier run, whose history would pass for new work.
async fn note_reuse(run: &RunHandle) -> Result<()> {
    const OPENING: &str = "nothing was started";
    // The engine has said as much if that run is of another target, or has other params.
    let is_said = |warning: &String| warning.starts_with(OPENING);
    if !run.was_created() && !run.status().await?.warnings().iter().any(is_said) {
        ui::note(format_args!(
            "{OPENING}: run {} has this key, and is shown instead",
            run.id()
        ));
    }
    Ok(())
}

/// How a command follows the one run that it starts.
#[derive(Args)]
pub struct Follow {
    /// Once the run only waits, for an approval, a time or another run, leave it to `serve` or `resume`
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    watch: Watch,
}

impl Follow {
    /// With `--key`, the run may be another engine's.
    pub async fn show(&self, host: &Host, run: &RunHandle, execution: &Execution) -> Result<Exit> {
        note_reuse(run).await?;
        let engine = &host.engine;
        let shown = async {
            tokio::select! {
                status = self.watch.until_end(engine, run) => status,
                waiting = until_only_waiting(engine, run), if self.detach => {
                    announce_detached(&waiting?);
                    Ok(run.status().await?)
                }
            }
        };
        let status = explaining_stalls(run, shown).await?;
        execution.prune(engine).await;
        ui::result(&status, String::new);
        if status.state().is_final() {
            Ok(status.state().into())
        } else {
            // A wait may have ended since, and a process that it let start cannot be left running.
            engine.drain_local(LONGEST_DRAIN).await;
            Ok(Exit::Success)
        }
    }
}

fn announce_detached(runs: &[RunStatus]) {
    for run in runs {
        let id = run.id().as_str();
        let rest = format_args!("{} (run {id})", run.summary().target());
        ui::action(Color::Yellow, "Detached", rest);
        for step in run.steps().iter().filter(|step| step.decidable()) {
            let waiting = format!("{}: {}", step.name(), step.waiting().unwrap_or_default());
            ui::note(text::printable(&waiting));
            let approve = command_line(&["approve", id, step.name()]);
            ui::hint(format_args!(
                "to let it go on: {}",
                text::printable(&approve)
            ));
        }
    }
    ui::hint("`datatask serve` or `datatask resume` takes it from here");
}
