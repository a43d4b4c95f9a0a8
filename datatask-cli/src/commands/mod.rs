//! The commands: a module holds each one's options and its work.

mod logs;
mod run;
mod status;

use clap::Subcommand;

use crate::args::Global;
use crate::failure::{Exit, Result};

#[derive(Subcommand)]
pub enum Command {
    /// Run a task or a pipeline. Ctrl-C cancels; a second forces
    Run(run::Run),
    /// Show a run and its steps
    Status(status::Status),
    /// Print a run's logs; with a STEP, bare
    Logs(logs::Logs),
}

impl Command {
    pub fn is_server(&self) -> bool {
        false
    }

    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Run(command) => command.execute(global).await,
            Self::Status(command) => command.execute(global).await,
            Self::Logs(command) => command.execute(global).await,
        }
    }
}
