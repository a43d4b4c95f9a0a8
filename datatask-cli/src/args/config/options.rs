//! The file's keys and values, judged by the definitions of the commands' own options.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, ArgAction, Command};

use super::yaml::{Mistake, Node, Place, Value};

/// Each option's values, by its flag's name.
pub type OptionValues = BTreeMap<String, Vec<OsString>>;

/// The options of all commands, by their flags' names. Several commands may have one name.
pub struct Options<'a>(BTreeMap<&'a str, Vec<&'a Arg>>);

impl<'a> Options<'a> {
    pub fn of(root: &'a Command) -> Self {
        let mut options = BTreeMap::<_, Vec<_>>::new();
        let mut commands = vec![root];
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands());
            for arg in command.get_arguments() {
                if let Some(name) = arg.get_long() {
                    options.entry(name).or_default().push(arg);
                }
            }
        }
        Self(options)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().copied()
    }

    /// The words that `node` gives to the option `name`, with their paths led from `folder`.
    /// `None` if there is no such option.
    pub fn read(
        &self,
        name: &str,
        node: &Node,
        folder: &Path,
    ) -> Option<Result<Vec<OsString>, Mistake>> {
        let mut args = self.0.get(name)?.iter();
        Some(args.try_fold(Vec::new(), |_, arg| read(arg, node, folder)))
    }
}

fn read(arg: &Arg, node: &Node, folder: &Path) -> Result<Vec<OsString>, Mistake> {
    let words = words(node, is_list(arg))?;
    // That is how a flag says "none", where leaving it out means "any".
    if words.is_empty() && check(arg, "").is_ok() {
        return Ok(vec![OsString::new()]);
    }
    let mut values = Vec::new();
    for (place, word) in &words {
        for piece in word.split(|character| Some(character) == arg.get_value_delimiter()) {
            let value = if arg.get_action().takes_values() {
                check(arg, piece).and_then(|()| led_from(folder, arg, piece))
            } else {
                boolean(piece)
            };
            values.push(value.map_err(|why| Mistake::new(*place, why))?);
        }
    }
    Ok(values)
}

fn is_list(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Append)
}

/// An object stands for a list of `KEY=VALUE`.
pub fn words(node: &Node, is_list: bool) -> Result<Vec<(Place, String)>, Mistake> {
    let mut words = Vec::new();
    match &node.value {
        Value::List(items) if is_list => {
            for item in items {
                words.push((item.place, text(item)?.to_owned()));
            }
        }
        Value::Map(members) if is_list => {
            for member in members {
                words.push((
                    member.place,
                    format!("{}={}", member.key, text(&member.node)?),
                ));
            }
        }
        _ => words.push((node.place, text(node)?.to_owned())),
    }
    Ok(words)
}

pub fn text(node: &Node) -> Result<&str, Mistake> {
    let why = match &node.value {
        Value::Text(text) => return Ok(text),
        Value::Null => {
            r#"there is no value; write one, `""` for the empty text, or remove the key"#
        }
        Value::List(_) | Value::Map(_) => "write one value here; if it is text, put it in quotes",
    };
    Err(Mistake::new(node.place, why))
}

fn boolean(word: &str) -> Result<OsString, String> {
    match word.to_ascii_lowercase().as_str() {
        word @ ("true" | "false") => Ok(word.into()),
        _ => Err("write `true` or `false`".to_owned()),
    }
}

/// Runs the option's own parser. The error leaves the value out, since it may hold a password.
fn check(arg: &Arg, word: &str) -> Result<(), String> {
    let alone = Arg::new("value")
        .long("value")
        .value_parser(arg.get_value_parser().clone());
    let command = Command::new("option").no_binary_name(true).arg(alone);
    let Err(error) = command.try_get_matches_from([format!("--value={word}")]) else {
        return Ok(());
    };
    let possible = arg.get_possible_values();
    let possible: Vec<_> = possible.iter().map(|value| value.get_name()).collect();
    Err(match error.source() {
        _ if !possible.is_empty() => format!("write one of: {}", possible.join(", ")),
        Some(why) => why.to_string(),
        None => "it is empty; write a value, or remove the key".to_owned(),
    })
}

/// The name that an option gives its value in the help says whether that holds a path.
fn led_from(folder: &Path, arg: &Arg, word: &str) -> Result<OsString, String> {
    let is_path = |text: &str| !text.split('/').next().unwrap_or_default().contains(':');
    let value_name = arg.get_value_names().and_then(<[_]>::first);
    let start = match value_name.map(|name| name.as_str()) {
        Some("FILE" | "FOLDER") => Some(0),
        Some("FOLDER|URL") => is_path(word).then_some(0),
        Some("NAME=URL[#REVISION]") => word
            .find('=')
            .map(|at| at + 1)
            .filter(|&at| is_path(&word[at..])),
        _ => None,
    };
    let Some((prefix, path)) = start
        .filter(|&at| at < word.len())
        .map(|at| word.split_at(at))
    else {
        return Ok(word.into());
    };
    if path == "~" || path.starts_with("~/") {
        return Err(
            "only a shell expands `~`; write the whole path, or one from this file's folder"
                .to_owned(),
        );
    }
    let mut value = OsString::from(prefix);
    value.push(folder.join(path));
    Ok(value)
}

/// Makes `values` the defaults of every command's options, so that flags and variables win.
pub fn with_defaults(command: Command, values: &OptionValues) -> Command {
    let set = |mut arg: Arg| {
        let Some(values) = arg.get_long().and_then(|name| values.get(name)) else {
            return arg;
        };
        if values.is_empty() {
            return arg;
        }
        // A template that passes on a variable which is not set must not hide the file's value.
        let variable = arg.get_env().and_then(std::env::var_os);
        if variable.is_some_and(|value| value.is_empty()) && !is_list(&arg) {
            arg = arg.env(None::<&str>);
        }
        // clap keeps defaults for the life of the process.
        let kept =
            |value: &OsString| -> &'static OsStr { Box::leak(value.clone().into_boxed_os_str()) };
        arg.default_values(values.iter().map(kept)).required(false)
    };
    command
        .mut_args(set)
        .mut_subcommands(|command| with_defaults(command, values))
}
