//! `${{ vars.NAME }}` in the names of secrets, volumes and pools.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::problem::{At, Invalid, Problem, Problems, quoted};
use super::rules::{check_resource, is_plain_name};
use super::template::{self, Place, Variable};

/// The values that a host gives its runs, and that no request can set.
pub(crate) type Vars = BTreeMap<String, String>;

/// By the name that a definition gives a secret, the one that a run reads instead.
pub(crate) type SecretAliases = BTreeMap<String, String>;

pub(crate) fn check_aliases(aliases: &SecretAliases) -> Result<(), Invalid> {
    let names = aliases.iter().flat_map(|(name, actual)| [name, actual]);
    let illegal = names.filter(|name| !is_plain_name(name) || name.starts_with('.'));
    let problem = |name: &String| {
        let message = format!(
            "{} is not a plain name; write up to 253 letters, digits, `-`, `_` and `.`, with no `.` first",
            quoted(name)
        );
        Problem::new("secret-alias", message)
    };
    Invalid::unless_empty(illegal.map(problem).collect())
}

pub(super) fn alias(name: &mut String, aliases: &SecretAliases) {
    if let Some(actual) = aliases.get(name) {
        name.clone_from(actual);
    }
}

/// The name of a secret or a volume, as it is written.
pub(super) fn check(name: &str, at: &At<'_>, problems: &mut Problems) {
    let skeleton = Place::ARGUMENT.expand(name, |variable| match variable {
        Variable::Var(_) => Ok(Some("x".into())),
        other => Err(format!(
            "a name cannot use `{other}`, since a request could then choose what is read; use `vars`, which only the host sets"
        )),
    });
    match skeleton {
        Ok(skeleton) => check_resource(&skeleton, at, problems),
        Err(message) => problems.add(at, message),
    }
}

/// The name of a secret or a volume, with its vars filled in.
pub(super) fn fill(name: &mut String, vars: &Vars) -> Result<(), String> {
    if !template::is_template(name) {
        return Ok(());
    }
    let filled = Place::ARGUMENT.expand(name, |variable| match variable {
        Variable::Var(var) => Ok(vars.get(var).map(Cow::from)),
        _ => Ok(None),
    })?;
    if !is_plain_name(&filled) || filled.starts_with('.') {
        return Err(format!(
            "with its vars this is {}, which is not a plain name; give them only letters, digits, `-`, `_` and `.`",
            quoted(&filled)
        ));
    }
    *name = filled.into_owned();
    Ok(())
}

/// Whether a pool's name takes vars or params. Any other `${{` in one has always been mere text.
pub(crate) fn is_pool_template(name: &str) -> bool {
    let is_allowed = |expression: Result<template::Expression, String>| {
        expression.is_ok_and(|it| matches!(it.variable, Variable::Var(_) | Variable::Param(_)))
    };
    template::is_template(name) && template::expressions(name).all(is_allowed)
}
