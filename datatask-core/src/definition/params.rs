//! The params that a task or pipeline declares.

use std::collections::BTreeMap;

use super::json::{Node, Read, Reader, Shape, WriteKeys};
use super::problem::{At, Problems, quoted};
use super::rules::check_carriable;
use super::template::{self, Expression, Variable};

/// The `params` of a definition: each has a default, or is required.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params(BTreeMap<String, Option<String>>);

impl Params {
    /// Each name with its default, in the order of the names. `None` means required.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Option<&str>)> {
        self.0
            .iter()
            .map(|(name, default)| (name.as_str(), default.as_deref()))
    }

    /// Whether a param of this name is declared.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn declare(&mut self, name: String, default: Option<String>) {
        self.0.insert(name, default);
    }

    /// `may_use` says which values a default can have when it is filled in.
    pub(super) fn check(
        &self,
        is_scheduled: bool,
        may_use: fn(&Variable) -> bool,
        at: &At<'_>,
        problems: &mut Problems,
    ) {
        for (name, default) in self.iter() {
            let at = at.key(name);
            check_name(name, &at, problems);
            if default.is_none() && is_scheduled {
                problems.add(
                    &at,
                    "a schedule or a trigger has no value for a required param; give it a default",
                );
            }
            let default = default.unwrap_or_default();
            check_carriable(default, 0, &at, problems);
            for expression in template::expressions(default) {
                match expression {
                    Err(message) => problems.add(&at, message),
                    Ok(Expression { variable, .. }) if !may_use(&variable) => problems.add(
                        &at,
                        format_args!(
                            "a default cannot use {}; write that where the param is used",
                            quoted(&variable.to_string())
                        ),
                    ),
                    Ok(_) => {}
                }
            }
        }
    }

    pub(super) fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        map.optional("params", Some(&self.0).filter(|params| !params.is_empty()))
    }
}

/// A name that both `${{ params.NAME }}` and `NAME=VALUE` can spell.
pub(super) fn check_name(name: &str, at: &At<'_>, problems: &mut Problems) {
    if name.is_empty()
        || !name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    {
        problems.add(
            at,
            format_args!(
                "{} cannot name a param; write letters, digits, `-`, `_` and `.`",
                quoted(name)
            ),
        );
    }
}

impl Read for Params {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let params = reader.members(node, at)?.into_iter().map(|member| {
            let has_default = member.value.shape() != Shape::Null;
            let default = has_default.then(|| {
                String::read(member.value, &at.key(&member.key), reader).unwrap_or_default()
            });
            (member.key.into_owned(), default)
        });
        Some(Self(params.collect()))
    }
}
