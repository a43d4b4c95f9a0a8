//! `datatask cancel`.

use clap::Args;
use console::Color;
use datatask_core::{EngineBuilder, RunState, RunStatus, RunSummary};
use serde::Serialize;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Backend, Execution, State, executing_command_line};
use crate::session::{Run, Session};
use crate::ui;
use crate::watch::{explaining_stalls, report};

#[derive(Args)]
pub struct Cancel {
    /// An id, a unique prefix, or `last`
    run: String,
    /// Kill every step at once, clean-up steps too
    #[arg(long)]
    force: bool,
    /// Wait until the run has ended
    #[arg(long)]
    wait: bool,
    /// End a run that has no engine, even a damaged one, with no clean-up steps
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    execution: Execution,
}

/// What is known of an abandoned run whose steps cannot be read.
#[derive(Serialize)]
struct DamagedRun {
    #[serde(flatten)]
    summary: RunSummary,
    warnings: Vec<String>,
}

impl Cancel {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        if self.abandon {
            self.abandon(global).await?;
            return Ok(Exit::Success);
        }
        let work = async |session: &Session| self.cancel(&session.find(&self.run).await?).await;
        ui::result(&Session::read(global).await?.with(work).await?, String::new);
        Ok(Exit::Success)
    }

    async fn cancel(&self, run: &Run) -> Result<RunStatus> {
        let before = run.summary().await?;
        if before.state().is_final() {
            note_ended(&before);
            return run.status().await;
        }
        run.cancel(self.force).await?;
        let after = run.summary().await?;
        let verb = if after.state() == RunState::Cancelled {
            "Cancelled"
        } else {
            "Cancelling"
        };
        announce(verb, &after);
        match (after.waiting(), after.state()) {
            (None, _) => {}
            (Some(reason), state) if state == RunState::Queued || state.is_final() => {
                ui::note(reason)
            }
            (Some(reason), _) => {
                ui::warning(format_args!(
                    "the request is stored, but nothing has stopped yet: {reason}"
                ));
                let abandon = executing_command_line(&["cancel", "--abandon", run.id().as_str()]);
                if matches!(run, Run::Local { .. }) {
                    let executors = after.executors().join(",");
                    let resume = executing_command_line(&["resume", "--executor", &executors]);
                    ui::hint(format_args!(
                        "to carry it out, where the run was and with any --scope and --env that it had: {resume}"
                    ));
                }
                ui::hint(format_args!("to end the run without that: {abandon}"));
            }
        }
        if !self.wait {
            return run.status().await;
        }
        let status = explaining_stalls(run, run.wait()).await?;
        report::outcome(&status);
        Ok(status)
    }

    async fn abandon(&self, global: &Global) -> Result<()> {
        let look = async |session: &Session| session.find(&self.run).await?.summary().await;
        let before = Session::read(global).await?.with(look).await?;
        let has_ended = before.state().is_final() && before.waiting().is_none();
        let start = async |state: State| {
            let builder = self.reach_workloads(&before, has_ended).await;
            state.open_existing(builder).await
        };
        let session = Session::open(global, start).await?;
        if !has_ended && before.waiting().is_none() {
            ui::note("waiting up to one lease, to tell whether the run's engine is alive");
        }

        let work = async |session: &Session| {
            let run = session.run(before.id().clone()).await?;
            let warnings = run.abandon().await?;
            let summary = run.summary().await?;
            if has_ended {
                note_ended(&summary);
            } else {
                announce("Abandoned", &summary);
            }
            warnings.iter().for_each(ui::warning);
            match run.status().await {
                Ok(status) => ui::result(&status, String::new),
                Err(_) => ui::result(&DamagedRun { summary, warnings }, String::new),
            }
            Ok(())
        };
        session.with(work).await
    }

    /// An engine with those of the run's executors that answer.
    async fn reach_workloads(&self, run: &RunSummary, has_ended: bool) -> EngineBuilder {
        let mut backends = Backend::used_by(run);
        let options = &self.execution.backends;
        backends.retain(|backend| {
            !has_ended && (!options.is_executor_typed() || options.executor.contains(backend))
        });
        let (reachable, failures) = self.execution.connect_to_reachable(&backends).await;
        for (backend, failure) in failures {
            ui::warning(format_args!(
                "going on without {}: {}",
                backend.name(),
                failure.message()
            ));
        }
        reachable.builder()
    }
}

fn announce(verb: &str, run: &RunSummary) {
    ui::action(
        Color::Yellow,
        verb,
        format_args!("{} (run {})", run.target(), run.id()),
    );
}

fn note_ended(run: &RunSummary) {
    ui::note(format_args!(
        "run {} has already ended: {}",
        run.id(),
        run.state()
    ));
}
