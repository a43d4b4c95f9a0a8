//! The `datatask` command: one more host of the libraries, on their public API alone.

mod args;
mod commands;
mod failure;
mod host;
mod signals;
mod ui;
mod watch;

use std::process::ExitCode;

use args::Cli;
use failure::{Exit, Failure};

/// The engine has one driver, and the rest waits on IO: more threads would only hold memory.
const MAX_WORKERS: usize = 4;

fn main() -> ExitCode {
    let cli = match args::parse() {
        Ok(cli) => cli,
        Err(exit) => return exit.into(),
    };
    ui::configure(&cli.global, cli.command.is_server());
    execute(cli).unwrap_or_else(Failure::report).into()
}

/// Commands run on this thread and the engine on the workers, so output that blocks stalls no run.
fn execute(cli: Cli) -> Result<Exit, Failure> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_WORKERS))
        .enable_all()
        .build()
        .map_err(|error| Failure::unavailable(format!("cannot start threads: {error}")))?;
    let exit = runtime.block_on(cli.command.execute(&cli.global));
    runtime.shutdown_background();
    exit.and_then(|exit| ui::screen::check_output().map(|()| exit))
}
