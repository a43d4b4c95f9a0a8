//! Commands to suggest, with the options that this one was given.

use clap::Args;

use super::Execution;
use crate::args::{Global, typed_values};

/// These choose how the output looks, not what is run or read.
const LEFT_OUT: [&str; 3] = ["json", "color", "verbose"];

/// `datatask WORDS`, ready to paste.
pub fn command_line(words: &[&str]) -> String {
    with_options(words, global_options(), &[])
}

/// The same for a command that reaches a run's workloads. It finds the run's executors by itself,
/// and `--executor` would move a retry to another.
pub fn executing_command_line(words: &[&str]) -> String {
    with_options(
        words,
        Execution::augment_args(global_options()),
        &["executor"],
    )
}

fn global_options() -> clap::Command {
    Global::augment_args(clap::Command::new("datatask"))
}

fn with_options(words: &[&str], wanted: clap::Command, except: &[&str]) -> String {
    let mut line: Vec<String> = words.iter().map(|word| quoted(word)).collect();
    for arg in wanted
        .get_arguments()
        .filter(|arg| !LEFT_OUT.contains(&arg.get_id().as_str()))
        .filter(|arg| !except.contains(&arg.get_id().as_str()))
    {
        let name = match arg.get_short() {
            Some(short) => format!("-{short}"),
            None => format!("--{}", arg.get_long().unwrap_or_default()),
        };
        for value in typed_values(arg.get_id().as_str()) {
            line.push(name.clone());
            if arg.get_action().takes_values() {
                let may_hold_password = value.contains("://") && value.contains(['@', '?']);
                line.push(if may_hold_password {
                    "…".to_owned()
                } else {
                    quoted(&value)
                });
            }
        }
    }
    format!("datatask {}", line.join(" "))
}

fn quoted(word: &str) -> String {
    // A shell gives `=` no meaning in an argument, but shlex would quote it.
    let quote = |piece| shlex::try_quote(piece).unwrap_or_default();
    word.split('=').map(quote).collect::<Vec<_>>().join("=")
}
