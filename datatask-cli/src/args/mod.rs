//! The command line, and the options that every command takes.

mod config;
mod order;
pub mod token;
pub mod values;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::builder::FalseyValueParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, ColorChoice, Command, FromArgMatches, Parser};

use crate::failure::{Exit, Failure};
use crate::ui;
use config::Config;
pub use config::Settings;

static INVOCATION: OnceLock<Invocation> = OnceLock::new();

/// How the process was started.
struct Invocation {
    /// Without the configuration's defaults.
    command: Command,
    arguments: Vec<OsString>,
    config: Config,
    /// The one that `--env` or its variable names.
    environment: Option<String>,
    settings: Settings,
    /// What the innermost command was given.
    matches: ArgMatches,
}

/// The options as they are in one of the configuration's environments.
pub struct Environment<T> {
    /// `None` for a file that has none.
    pub name: Option<String>,
    pub settings: Settings,
    pub global: Global,
    pub options: T,
}

// Whatever may hold a password is taken as plain text, because clap echoes a value that it refuses.
#[derive(Args)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Global {
    /// A YAML file of options, pools, vars and environments. Flags and variables win over it
    #[arg(long, global = true, env = "DATATASK_CONFIG", value_name = "FILE")]
    config: Option<OsString>,
    /// Which of that file's environments to use
    #[arg(long, global = true, env = "DATATASK_ENV", value_name = "NAME")]
    env: Option<String>,
    /// Work through the API of this `datatask serve`, with its files, store and executors
    #[arg(
        long,
        global = true,
        env = "DATATASK_SERVER",
        hide_env_values = true,
        value_name = "URL"
    )]
    server: Option<String>,
    /// A file with the token to send to that server, or for `serve` to ask for; or set DATATASK_TOKEN
    #[arg(long, global = true, env = "DATATASK_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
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
    /// Serve NAME/... references from a Git repository, or with the NAME `.` all of them (repeatable)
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

impl Global {
    /// A `--state` on the command line wins over a server from a variable or the configuration.
    pub fn server(&self) -> Option<&str> {
        let server = self.server.as_deref().filter(|url| !url.is_empty());
        server.filter(|_| is_typed("server") || !is_typed("state"))
    }
}

/// Reads the process's arguments. Help and mistakes are printed here.
pub fn parse<Cli: Parser>() -> Result<Cli, Exit> {
    let mut command = Cli::command();
    let arguments = order::command_first(&command, std::env::args_os().collect());
    if arguments.iter().any(|argument| argument == "-h") {
        command = without_variables(command);
    }
    let (config, environment, settings) =
        configuration(&command, &arguments).map_err(|failure| {
            if asks_for_json(&arguments) {
                ui::json(&failure.to_json());
            }
            failure.report()
        })?;
    let matches = settings
        .apply_to(command.clone())
        .try_get_matches_from(&arguments);
    let mut matches = matches.map_err(|error| report(&error, &arguments))?;
    let invocation = INVOCATION.get_or_init(|| Invocation {
        command,
        arguments,
        config,
        environment,
        settings,
        matches: innermost(&matches).clone(),
    });
    Cli::from_arg_matches_mut(&mut matches).map_err(|error| report(&error, &invocation.arguments))
}

fn report(error: &clap::Error, arguments: &[OsString]) -> Exit {
    // With no reader left there is nobody to tell.
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Success;
    }
    if asks_for_json(arguments) {
        ui::json(&refusal(error).to_json());
    }
    Exit::Invalid
}

fn refusal(error: &clap::Error) -> Failure {
    let text = error.render().to_string();
    let message = text.split("\n\n").next().unwrap_or_default();
    Failure::invalid(message.trim_start_matches("error: "))
}

/// Reads `--config` and `--env` ahead of the rest, which the file may have to complete.
fn configuration(
    command: &Command,
    arguments: &[OsString],
) -> Result<(Config, Option<String>, Settings), Failure> {
    let lenient = command.clone().ignore_errors(true);
    // Only a call for help or the version fails, and that must not show the file's values.
    let Ok(matches) = lenient.try_get_matches_from(arguments) else {
        return Ok(Default::default());
    };
    let config = match matches.get_one::<OsString>("config") {
        Some(file) if !file.is_empty() => Config::read(file.as_ref(), command)?,
        _ => Config::default(),
    };
    let environment = matches
        .get_one::<String>("env")
        .filter(|name| !name.is_empty())
        .cloned();
    let settings = config.settings(environment.as_deref())?;
    Ok((config, environment, settings))
}

/// What the configuration says for the chosen environment.
pub fn settings() -> Settings {
    INVOCATION
        .get()
        .map(|it| it.settings.clone())
        .unwrap_or_default()
}

/// The command's options in each environment, or in the one that was named. None without a file.
pub fn environments<T: FromArgMatches>() -> Result<Vec<Environment<T>>, Failure> {
    let Some(invocation) = INVOCATION.get().filter(|it| it.config.has_file()) else {
        return Ok(Vec::new());
    };
    let mut names: Vec<_> = invocation.config.environments().map(Some).collect();
    if names.is_empty() || invocation.environment.is_some() {
        names = vec![invocation.environment.as_deref()];
    }
    let read = |name: Option<&str>| {
        let settings = invocation.config.settings(name)?;
        let command = settings.apply_to(invocation.command.clone());
        let refuse = |error| refusal(&error);
        let matches = command
            .try_get_matches_from(&invocation.arguments)
            .map_err(refuse)?;
        Ok(Environment {
            name: name.map(str::to_owned),
            settings,
            global: Global::from_arg_matches(innermost(&matches)).map_err(refuse)?,
            options: T::from_arg_matches(innermost(&matches)).map_err(refuse)?,
        })
    };
    names.into_iter().map(read).collect()
}

/// Keeps the lines of the short help short.
fn without_variables(command: Command) -> Command {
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

/// The values of an option as they were typed: none if it has its default, or comes from a variable
/// or the configuration.
pub fn typed_values(id: &str) -> Vec<String> {
    if let Some(Invocation { matches, .. }) = INVOCATION.get()
        && let Ok(Some(values)) = matches.try_get_raw(id)
        && matches.value_source(id) == Some(ValueSource::CommandLine)
    {
        return values
            .map(|value| value.to_string_lossy().into_owned())
            .collect();
    }
    Vec::new()
}

/// Whether an option is on the command line, rather than a default or a standing setting.
pub fn is_typed(id: &str) -> bool {
    !typed_values(id).is_empty()
}

/// Reads `--json` and its variable alone, from a line that was refused.
fn asks_for_json(arguments: &[OsString]) -> bool {
    let flag = arguments.iter().find(|argument| *argument == "--json");
    let only_global = Global::augment_args(Command::new("datatask"));
    let matches = only_global.no_binary_name(true).try_get_matches_from(flag);
    flag.is_some() || matches.is_ok_and(|matches| matches.get_flag("json"))
}
