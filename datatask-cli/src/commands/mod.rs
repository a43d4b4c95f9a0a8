//! The commands: a module holds each one's options and its work.

mod alerts;
mod approve;
mod backfill;
mod build;
mod cancel;
mod datasets;
mod doctor;
mod follow;
mod graph;
mod init;
mod list;
mod logs;
mod parts;
mod pool;
mod preview;
mod prune;
mod reach;
mod resume;
mod retry;
mod run;
mod runs;
mod schedule;
mod serve;
mod service;
mod status;
mod subscription;
mod token;
mod tooling;
mod validate;

use clap::builder::styling::{AnsiColor, Styles};
use clap::{CommandFactory, Parser, Subcommand};

use crate::args::Global;
use crate::failure::{Exit, Result};

const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default().bold())
    .placeholder(AnsiColor::Cyan.on_default());

const AFTER_HELP: &str = "\
REF is a reference, such as analytics/sessions, or a path. RUN is an id, a unique prefix, or `last`.
Exit status: 0 success; 1 the run failed or was cancelled; 2 invalid input; 3 backend or store unreachable.";

/// Run, schedule and inspect containerised data jobs
#[derive(Parser)]
#[command(name = "datatask", version, styles = STYLES, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small workspace to start from
    Init(init::Init),
    /// Check tasks and pipelines, and report all that is wrong
    Validate(validate::Validate),
    /// List the tasks and pipelines
    List(list::List),
    /// Draw a pipeline, or a run with its states
    Graph(graph::Graph),
    /// Run a task or a pipeline. Ctrl-C cancels; a second forces
    Run(run::Run),
    /// List runs, newest first
    Runs(runs::Runs),
    /// Show a run and its steps
    Status(status::Status),
    /// Print a run's logs; with a STEP, bare
    Logs(logs::Logs),
    /// List the parts that a step has reported, such as dbt's models and tests
    Parts(parts::Parts),
    /// List the datasets, with when each was updated and whether it is stale
    Datasets(datasets::Datasets),
    /// Run again what did not succeed, with the files as they are now
    Retry(retry::Retry),
    /// Stop a run, or abandon one that no engine can take
    Cancel(cancel::Cancel),
    /// Approve or reject a step that waits
    Approve(approve::Approve),
    /// Finish the runs whose engine has died
    Resume(resume::Resume),
    /// Check the store, the executors, the definitions, the runs and the schedules
    Doctor(doctor::Doctor),
    /// Delete old runs and their logs
    Prune(prune::Prune),
    /// List, pause and resume schedules and triggers, and print next ticks
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    /// Run the past ticks of a schedule, oldest first
    Backfill(backfill::Backfill),
    /// List, watch and cancel the backfills that a server keeps
    #[command(subcommand)]
    Backfills(backfill::Stored),
    /// Set, remove and list the pools that all engines on the store share
    #[command(subcommand)]
    Pool(pool::Pool),
    /// List, unblock and remove the subscriptions to the store's events
    #[command(subcommand)]
    Subscription(subscription::Subscription),
    /// List the alerts with their delivery, or send a test
    Alerts(alerts::Alerts),
    /// Fire schedules, recover runs and serve the dashboard. SIGTERM detaches
    Serve(serve::Serve),
    /// Make a token for a user of `serve`
    #[command(subcommand)]
    Token(token::Token),
    /// Build and push the image of each task that has code/Dockerfile
    Build(build::Build),
    /// Start or update a service, and wait until it is ready
    Deploy(service::Deploy),
    /// Remove a service
    Undeploy(service::Undeploy),
    /// Show a deployed service's status or logs
    #[command(subcommand)]
    Service(service::Inspect),
    /// Print the JSON Schema of a kind of file, for editors
    Schema(tooling::Schema),
    /// Print a completion script for a shell
    Completions(tooling::Completions),
}

impl Command {
    pub fn is_server(&self) -> bool {
        matches!(self, Self::Serve(_))
    }

    pub async fn execute(self, global: &Global) -> Result<Exit> {
        reach::check(&self, global)?;
        match self {
            Self::Init(command) => command.execute(global),
            Self::Validate(command) => command.execute(global).await,
            Self::List(command) => command.execute(global).await,
            Self::Graph(command) => command.execute(global).await,
            Self::Run(command) => command.execute(global).await,
            Self::Runs(command) => command.execute(global).await,
            Self::Status(command) => command.execute(global).await,
            Self::Logs(command) => command.execute(global).await,
            Self::Parts(command) => command.execute(global).await,
            Self::Datasets(command) => command.execute(global).await,
            Self::Retry(command) => command.execute(global).await,
            Self::Cancel(command) => command.execute(global).await,
            Self::Approve(command) => command.execute(global).await,
            Self::Resume(command) => command.execute(global).await,
            Self::Doctor(command) => command.execute(global).await,
            Self::Prune(command) => command.execute(global).await,
            Self::Schedule(command) => command.execute(global).await,
            Self::Backfill(command) => command.execute(global).await,
            Self::Backfills(command) => command.execute(global).await,
            Self::Pool(command) => command.execute(global).await,
            Self::Subscription(command) => command.execute(global).await,
            Self::Alerts(command) => command.execute(global).await,
            Self::Serve(command) => command.execute(global).await,
            Self::Token(command) => command.execute(),
            Self::Build(command) => command.execute(global).await,
            Self::Deploy(command) => command.execute(global).await,
            Self::Undeploy(command) => command.execute(global).await,
            Self::Service(command) => command.execute(global).await,
            Self::Schema(command) => Ok(command.execute()),
            Self::Completions(command) => Ok(command.execute(Cli::command())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_options_clash() {
        Cli::command().debug_assert();
    }
}
