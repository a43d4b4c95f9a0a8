//! The `datatask` command: one more host of the libraries, on their public API alone.

mod args;
mod commands;
mod failure;
mod host;
mod http;
mod init;
mod jobs;
mod remote;
mod session;
mod signals;
mod ui;
mod watch;

use std::process::ExitCode;
use std::time::Duration;

use commands::Cli;
use failure::{Exit, Failure, Result};

/// The engine has one driver, and the rest waits on IO: more threads would only hold memory.
const MAX_WORKERS: usize = 4;

fn main() -> ExitCode {
    let cli: Cli = match args::parse() {
        Ok(cli) => cli,
        Err(exit) => return exit.into(),
    };
    ui::configure(ui::Settings {
        json: cli.global.json,
        color: cli.global.color,
        verbose: cli.global.verbose,
        is_server: cli.command.is_server(),
    });
    let result = if init::is_init() {
        init::reap_during(|| execute(cli))
    } else {
        execute(cli)
    };
    result.unwrap_or_else(Failure::report).into()
}

/// Commands run on this thread and the engine on the workers, so output that blocks stalls no run.
fn execute(cli: Cli) -> Result<Exit> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(cores.min(MAX_WORKERS)).enable_all();
    if init::is_init() {
        // The children of a thread that ended would be reaped as orphans.
        builder.thread_keep_alive(Duration::from_secs(u32::MAX.into()));
    }
    let runtime = builder
        .build()
        .map_err(|error| Failure::unavailable(format!("cannot start threads: {error}")))?;
    let result = runtime.block_on(cli.command.execute(&cli.global));
    runtime.shutdown_background();
    let exit = result?;
    match ui::screen::lost_output() {
        Some(error) => Err(Failure::failed(format!(
            "cannot write to standard output: {error}"
        ))),
        None => Ok(exit),
    }
}
