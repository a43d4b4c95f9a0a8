//! Commands to suggest, with the options that this one was given.

use clap::{Args, CommandFactory};

use super::Execution;
use crate::args::{Cli, Global};

/// These choose how the output looks, not what is run or read.
const LEFT_OUT: [&str; 3] = ["json", "color", "verbose"];

/// `datatask WORDS`, ready to paste. If it `executes`, it names the same backends too.
pub fn command_line(words: &[&str], executes: bool) -> String {
    let mut wanted = Global::augment_args(clap::Command::new("datatask"));
    if executes {
        wanted = Execution::augment_args(wanted);
    }
    let mut line: Vec<String> = words.iter().map(|word| quoted(word)).collect();
    let given = crate::args::typed_options(Cli::command());
    for arg in wanted
        .get_arguments()
        .filter(|arg| !LEFT_OUT.contains(&arg.get_id().as_str()))
    {
        let name = match arg.get_short() {
            Some(short) => format!("-{short}"),
            None => format!("--{}", arg.get_long().unwrap_or_default()),
        };
        for value in given(arg.get_id().as_str()) {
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
