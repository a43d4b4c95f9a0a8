//! Refuses the commands and options that a server cannot honour, so that none is silently ignored.

use clap::Args;

use super::Command;
use super::service::Inspect;
use crate::args::{self, Global};
use crate::failure::{Failure, Result};
use crate::host::Execution;
use crate::ui;

/// Beside those of [`Execution`], the options that are the host's to set.
const HOST_OPTIONS: [&str; 6] = [
    "workspace",
    "state",
    "repository",
    "git_cache",
    "allow_unknown_keys",
    "run_pool",
];
const WITHOUT_IT: &str = "to work on this machine, leave out --server; `--server ''` also hides DATATASK_SERVER and the configuration's";

enum Reach {
    Anywhere,
    /// It cannot be mistaken for work on a server, so a standing setting does not stop it.
    AlwaysLocal(&'static str),
    /// Whoever has a server set might think that it acts there.
    OnlyLocal(&'static str),
}

fn reach(command: &Command) -> Reach {
    use Command::*;
    match command {
        Init(_) | Validate(_) | Build(_) => Reach::AlwaysLocal("it works on this machine's files"),
        Token(_) | Schema(_) | Completions(_) => Reach::AlwaysLocal("it only prints"),
        Serve(_) => Reach::AlwaysLocal("it is one"),
        Resume(_) => Reach::OnlyLocal("a server resumes its runs by itself"),
        Deploy(_) | Undeploy(_) | Service(Inspect::Logs { .. }) => {
            Reach::OnlyLocal("it needs Docker or the cluster itself")
        }
        Run(run) if run.builds_first() => {
            Reach::OnlyLocal("--build needs this machine's files; use `datatask build` first")
        }
        _ => Reach::Anywhere,
    }
}

pub fn check(command: &Command, global: &Global) -> Result<()> {
    if global.server().is_none() {
        return Ok(());
    }
    let message = match reach(command) {
        Reach::AlwaysLocal(_) if !args::is_typed("server") => return Ok(()),
        Reach::AlwaysLocal(why) | Reach::OnlyLocal(why) => {
            format!("this command takes no server: {why}")
        }
        Reach::Anywhere => match local_option(command) {
            Some(name) => format!("--{name} has no effect on a server, which has its own settings"),
            None => {
                // A local file of the same name may be another version.
                ui::source::disable();
                return Ok(());
            }
        },
    };
    Err(Failure::invalid(message).hint(WITHOUT_IT))
}

/// The first option on the command line that sets up an engine.
fn local_option(command: &Command) -> Option<String> {
    let execution = Execution::augment_args(clap::Command::new("datatask"));
    let ids = execution.get_arguments().map(|arg| arg.get_id().as_str());
    let moves_a_retry = |id: &str| id == "executor" && matches!(command, Command::Retry(_));
    let mut ids = ids.chain(HOST_OPTIONS).filter(|id| !moves_a_retry(id));
    ids.find(|id| args::is_typed(id))
        .map(|id| id.replace('_', "-"))
}
