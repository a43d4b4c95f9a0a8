//! How `run` and `retry` follow the run that they start.

use std::time::Duration;

use clap::Args;
use console::Color;
use datatask_core::{RunHandle, RunStatus};

use crate::failure::{Exit, Result};
use crate::host::{Execution, Host, command_line};
use crate::remote::{Created, Server};
use crate::session::Run;
use crate::signals::cancel_remotely_on_signals;
use crate::ui::{self, text};
use crate::watch::{Watch, explaining_stalls, until_only_waiting};

const LONGEST_DRAIN: Duration = Duration::from_secs(24 * 60 * 60);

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
    pub async fn show_local(
        &self,
        host: &Host,
        handle: RunHandle,
        execution: &Execution,
    ) -> Result<Exit> {
        if !handle.was_created() {
            note_reuse(&handle.status().await?);
        }
        let status = self.show(&Run::local(&host.engine, handle)).await?;
        execution.prune(&host.engine).await;
        let exit = conclude(&status);
        if !status.state().is_final() {
            ui::hint("`datatask serve` or `datatask resume` takes it from here");
            // A wait may have ended since, and a process that it let start cannot be left running.
            host.engine.drain_local(LONGEST_DRAIN).await;
        }
        Ok(exit)
    }

    /// A signal cancels the run only if this command started it.
    pub async fn show_remote(&self, server: &Server, created: Created<RunStatus>) -> Result<Exit> {
        let run = Run::Remote(server.run(created.document.id().clone()));
        if created.is_replayed {
            note_reuse(&created.document);
            created.document.warnings().iter().for_each(ui::warning);
            created.signals.leave_on_next();
        } else {
            let run = run.clone();
            cancel_remotely_on_signals(created.signals, move |force| {
                let run = run.clone();
                async move { run.cancel(force).await }
            });
        }
        let status = self.show(&run).await.map_err(|failure| {
            let wait = command_line(&["status", run.id().as_str(), "--wait"]);
            failure.hint(format!("the run was started, and may go on: {wait}"))
        })?;
        Ok(conclude(&status))
    }

    async fn show(&self, run: &Run) -> Result<RunStatus> {
        let shown = async {
            tokio::select! {
                status = self.watch.until_end(run) => status,
                waiting = until_only_waiting(run), if self.detach => {
                    announce_detached(&waiting?);
                    run.status().await
                }
            }
        };
        explaining_stalls(run, shown).await
    }
}

fn conclude(status: &RunStatus) -> Exit {
    ui::result(status, String::new);
    if status.state().is_final() {
        status.state().into()
    } else {
        Exit::Success
    }
}

/// Says that a key gave an earlier run, whose history would pass for new work.
fn note_reuse(status: &RunStatus) {
    const OPENING: &str = "nothing was started";
    // The engine has said as much if that run is of another target, or has other params.
    let is_said = |warning: &String| warning.starts_with(OPENING);
    if !status.warnings().iter().any(is_said) {
        ui::note(format_args!(
            "{OPENING}: run {} has this key, and is shown instead",
            status.id()
        ));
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
}
