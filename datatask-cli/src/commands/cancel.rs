//! `datatask cancel`.

use clap::Args;
use console::Color;
use datatask_core::{RunHandle, RunState, RunStatus};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Host, State, command_line};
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
}

impl Cancel {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |host: &Host| self.cancel(&host.find(&self.run).await?).await;
        ui::result(&State::read(global).await?.with(work).await?, String::new);
        Ok(Exit::Success)
    }

    async fn cancel(&self, run: &RunHandle) -> Result<RunStatus> {
        let before = run.summary().await?;
        if before.state().is_final() {
            ui::note(format_args!(
                "run {} has already ended: {}",
                run.id(),
                before.state()
            ));
            return Ok(run.status().await?);
        }
        if self.force {
            run.force_cancel().await?;
        } else {
            run.cancel().await?;
        }
        ui::action(
            Color::Yellow,
            "Cancelling",
            format_args!("{} (run {})", before.target(), run.id()),
        );
        match (before.waiting(), before.state()) {
            (None, _) => {}
            (Some(reason), RunState::Queued) => ui::note(reason),
            (Some(reason), _) => {
                ui::warning(format_args!(
                    "the request is stored, but nothing has stopped yet: {reason}"
                ));
                let resume = command_line(&["resume"]);
                ui::hint(format_args!(
                    "`{resume}`, with that --executor, carries it out"
                ));
            }
        }
        if !self.wait {
            return Ok(run.status().await?);
        }
        let status = explaining_stalls(run, run.wait()).await?;
        report::outcome(&status);
        Ok(status)
    }
}
