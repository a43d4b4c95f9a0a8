//! Lets any option come before the command.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Moves the command's words to the front. Left to itself, clap takes a command's own options only
/// after it, and of a repeated global option keeps only the values on one side of it.
pub fn command_first(root: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut command = root;
    let mut front = 1;
    let mut next = 1;
    while command.has_subcommands()
        && let Some(word) = arguments.get(next).and_then(|word| word.to_str())
    {
        if let Some(subcommand) = command.find_subcommand(word) {
            arguments[front..=next].rotate_right(1);
            command = subcommand;
            front += 1;
        } else if !word.starts_with('-') || word == "--" {
            break;
        } else if takes_next_word(root, word) {
            next += 1;
        }
        next += 1;
    }
    arguments
}

fn takes_next_word(command: &Command, option: &str) -> bool {
    let is_named = |arg: &&Arg| match option.strip_prefix("--") {
        Some(long) => arg.get_long() == Some(long),
        None => arg
            .get_short()
            .is_some_and(|short| option == format!("-{short}")),
    };
    let mut named = command.get_arguments().filter(is_named);
    named.any(|arg| arg.get_action().takes_values())
        || (command.get_subcommands()).any(|subcommand| takes_next_word(subcommand, option))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reordered(line: &str) -> String {
        let words = line.split(' ').map(OsString::from).collect();
        let root = Command::new("d")
            .arg(Arg::new("workspace").short('C'))
            .arg(
                Arg::new("json")
                    .long("json")
                    .action(clap::ArgAction::SetTrue),
            )
            .subcommand(Command::new("run").arg(Arg::new("executor").long("executor")))
            .subcommands(["logs", "status"].map(Command::new));
        let words = command_first(&root, words);
        words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn a_value_that_reads_like_a_command_stays_a_value() {
        assert_eq!(
            reordered("d -C run --json logs status"),
            "d logs -C run --json status"
        );
        assert_eq!(
            reordered("d --executor process run a"),
            "d run --executor process a"
        );
        assert_eq!(
            reordered("d --state=x nonsense run"),
            "d --state=x nonsense run"
        );
    }
}
