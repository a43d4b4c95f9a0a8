//! The command line, and the options that every command takes.

mod order;
pub mod values;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::builder::FalseyValueParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, ColorChoice, Parser};

use crate::failure::{Exit, Failure};
use crate::ui;

/// What the innermost command was given.
static MATCHES: OnceLock<ArgMatches> = OnceLock::new();

// Whatever may hold a password is taken as plain text, because clap echoes a value that it refuses.
#[derive(Args)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Global {
    /// The folder of tasks and pipelines [default: .]
    #[arg(
        short = 'C',
        long,
        global = true,
        env = "DATATASK_WORKSPACE",
        value_name = "FOLDER"
    )]
    pub workspace: Option<PathBuf>,
    /// Where runs and logs are kept: a folder or a postgres:// URL [default: WORKSPACE/.datatask]
    #[arg(
        long,
        global = true,
        env = "DATATASK_STATE",
        hide_env_values = true,
        value_name = "FOLDER|URL"
    )]
    pub state: Option<OsString>,
    /// Serve NAME/... references from a Git repository (repeatable)
    #[arg(
        long,
        global = true,
        env = "DATATASK_REPOSITORY",
        hide_env_values = true,
        value_delimiter = ',',
        value_name = "NAME=URL[#REVISION]"
    )]
    pub repository: Vec<String>,
    /// Where those are checked out [default: ~/.cache/datatask/git]
    #[arg(long, global = true, env = "DATATASK_GIT_CACHE", value_name = "FOLDER")]
    pub git_cache: Option<PathBuf>,
    /// Make unknown keys in files warnings instead of errors
    #[arg(long, global = true, env = "DATATASK_ALLOW_UNKNOWN_KEYS", value_parser = FalseyValueParser::new())]
    pub allow_unknown_keys: bool,
    /// Write one JSON document, and nothing else, to standard output
    #[arg(long, global = true, env = "DATATASK_JSON", value_parser = FalseyValueParser::new())]
    pub json: bool,
    /// When to use colour
    #[arg(
        long,
        global = true,
        env = "DATATASK_COLOR",
        default_value = "auto",
        value_name = "WHEN"
    )]
    pub color: ColorChoice,
    /// Say what the engine and the backends are doing
    #[arg(short, long, global = true, env = "DATATASK_VERBOSE", value_parser = FalseyValueParser::new())]
    pub verbose: bool,
}

/// Reads the process's arguments. Help and mistakes are printed here.
pub fn parse<Cli: Parser>() -> Result<Cli, Exit> {
    let mut command = Cli::command();
    let arguments = order::command_first(&command, std::env::args_os().collect());
    if arguments.iter().any(|argument| argument == "-h") {
        command = without_variables(command);
    }
    let cli = command
        .try_get_matches_from(&arguments)
        .and_then(|mut matches| {
            MATCHES.get_or_init(|| innermost(&matches).clone());
            Cli::from_arg_matches_mut(&mut matches)
        });
    cli.map_err(|error| {
        // With no reader left there is nobody to tell.
        let _ = error.print();
        if !error.use_stderr() {
            return Exit::Success;
        }
        if asks_for_json(arguments) {
            let text = error.render().to_string();
            let message = text.split("\n\n").next().unwrap_or_default();
            ui::json(&Failure::invalid(message.trim_start_matches("error: ")).to_json());
        }
        Exit::Invalid
    })
}

/// Keeps the lines of the short help short.
fn without_variables(command: clap::Command) -> clap::Command {
    command
        .mut_args(|arg| arg.hide_env(true))
        .mut_subcommands(without_variables)
}

fn innermost(matches: &ArgMatches) -> &ArgMatches {
    match matches.subcommand() {
        Some((_, inner)) => innermost(inner),
        None => matches,
    }
}

/// The values of an option as they were typed: none if it has its default, or comes from a variable.
pub fn typed_values(id: &str) -> Vec<String> {
    if let Some(matches) = MATCHES.get()
        && let Ok(Some(values)) = matches.try_get_raw(id)
        && matches.value_source(id) == Some(ValueSource::CommandLine)
    {
        return values
            .map(|value| value.to_string_lossy().into_owned())
            .collect();
    }
    Vec::new()
}

/// Reads `--json` and its variable alone, from a line that was refused.
fn asks_for_json(arguments: Vec<OsString>) -> bool {
    let flag = arguments.into_iter().find(|argument| argument == "--json");
    let only_global = Global::augment_args(clap::Command::new("datatask"));
    let matches = only_global.no_binary_name(true).try_get_matches_from(&flag);
    flag.is_some() || matches.is_ok_and(|matches| matches.get_flag("json"))
}
