//! The rules that values of several keys follow.

use serde_json::Value;

use super::Params;
use super::problem::{At, Problems, quoted};
use super::template::{self, Expression, Variable};

/// Linux refuses an argument, or a `NAME=VALUE`, that takes more than this with its final NUL.
pub(crate) const MAX_TEXT_BYTES: usize = 128 * 1024;

/// How deep the lists and objects of free-form JSON may be nested.
pub(super) const MAX_DEPTH: usize = 32;
pub(crate) const TOO_DEEP: &str = "nested deeper than the limit of 32 levels; flatten it";

/// In builders as in files, an empty value for an optional key means that it is absent.
pub(super) fn present(text: impl Into<String>) -> Option<String> {
    Some(text.into()).filter(|text| !text.is_empty())
}

/// The `name` of a task or pipeline.
pub(super) fn check_title(name: &str, at: &At<'_>, problems: &mut Problems) {
    if name.trim().is_empty() {
        problems.add(
            at,
            "a name is required; add one, such as `\"name\": \"load\"`",
        );
    } else {
        check_carriable(name, 0, at, problems);
    }
}

/// Text that reaches a program, after `prefix` bytes of its own argument or variable.
pub(super) fn check_carriable(text: &str, prefix: usize, at: &At<'_>, problems: &mut Problems) {
    if text.contains('\0') {
        problems.add(
            at,
            "this holds a NUL, which no program can be given; remove it",
        );
    } else if prefix + text.len() >= MAX_TEXT_BYTES {
        problems.add(
            at,
            "over the limit of 128 KiB; put the text in a file, and pass its address",
        );
    }
}

/// The name of a secret, a key, a volume or an account. Backends put it in paths and URLs.
pub(super) fn check_resource(name: &str, at: &At<'_>, problems: &mut Problems) {
    if name.is_empty() {
        problems.add(at, "this is required; add it");
    } else if !is_plain_name(name) {
        problems.add(
            at,
            format_args!(
                "{} is not a plain name; write up to 253 letters, digits, `-`, `_` and `.`",
                quoted(name)
            ),
        );
    }
}

pub(super) fn is_plain_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=253).contains(&name.len())
        && name != "."
        && !name.starts_with("..")
        && name.bytes().all(is_legal)
}

/// A name that only has to be shown and compared.
pub(super) fn check_printable(name: &str, at: &At<'_>, problems: &mut Problems) {
    if name.contains(char::is_control) {
        problems.add(
            at,
            format_args!("{} holds a control character; remove it", quoted(name)),
        );
    }
}

pub(super) fn check_depth(value: &Value, at: &At<'_>, problems: &mut Problems) {
    if is_too_deep(value) {
        problems.add(at, TOO_DEEP);
    }
}

pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(entries) => room > 0 && entries.values().all(|item| fits(item, room - 1)),
            _ => true,
        }
    }
    !fits(value, MAX_DEPTH)
}

const DECLARE_PARAM: &str = "declare it in `params` (a task has its own, which its step's `params` can set from the pipeline's)";

/// Every `${{ }}` in `text` is well formed, and names no param but those `declared`.
pub(super) fn check_template(text: &str, declared: &Params, at: &At<'_>, problems: &mut Problems) {
    for expression in template::expressions(text) {
        match expression {
            Err(message) => problems.add(at, message),
            Ok(Expression {
                variable: Variable::Param(name),
                ..
            }) if !declared.contains(&name) => {
                let names = declared.iter().map(|(name, _)| name);
                let fix = problems.suggest(&name, names, DECLARE_PARAM);
                problems.add(
                    at,
                    format_args!("there is no param named {}; {fix}", quoted(&name)),
                );
            }
            Ok(_) => {}
        }
    }
}

/// The texts of a manifest or a step that hold `${{`, each with its key path.
#[derive(Default)]
pub(super) struct Templates<'a>(pub Vec<(String, &'a str)>);

impl<'a> Templates<'a> {
    pub fn add(&mut self, at: &At<'_>, text: Option<&'a str>) {
        if let Some(text) = text.filter(|text| template::is_template(text)) {
            self.0.push((at.to_string(), text));
        }
    }

    pub fn add_secret_names(&mut self, at: &At<'_>, env: &'a [super::EnvVar]) {
        for (index, variable) in env.iter().enumerate() {
            if let super::EnvValue::Secret(secret) = variable.value() {
                self.add(&at.key("env").index(index), Some(secret.name()));
            }
        }
    }

    pub fn add_env(&mut self, env: &'a [super::EnvVar]) {
        for (index, variable) in env.iter().enumerate() {
            self.add(
                &At::Root.key("env").index(index).key("value"),
                variable.text(),
            );
        }
    }
}
