//! The environment of a task.

use std::collections::HashSet;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::json::{Node, Object, Read, Reader, Shape, WriteKeys};
use super::names::{self, SecretAliases, Vars};
use super::notes::{Noted, Notes};
use super::problem::{At, Problems, quoted};
use super::rules::{check_carriable, check_resource};

/// One entry of `env`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnvVar {
    name: String,
    value: EnvValue,
    notes: Notes,
}

/// Where a variable's value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EnvValue {
    /// This text.
    Text(String),
    /// A secret, which the executor resolves.
    Secret(SecretKeyRef),
}

/// Names one key of a secret. It never holds the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretKeyRef {
    name: String,
    key: String,
    mask: bool,
    /// Those of `valueFrom`, and of its `secretKeyRef`.
    notes: [Notes; 2],
}

impl EnvVar {
    /// A variable set to `text`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: EnvValue::Text(text.into()),
            notes: Notes::default(),
        }
    }

    /// A variable set to one key of a secret.
    pub fn secret(
        name: impl Into<String>,
        secret: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        let source = SecretKeyRef {
            name: secret.into(),
            key: key.into(),
            mask: true,
            notes: Default::default(),
        };
        Self {
            name: name.into(),
            value: EnvValue::Secret(source),
            notes: Notes::default(),
        }
    }

    /// Sets `mask` on a secret's variable: `false` for a value that is no secret, such as a port.
    /// Plain text is never masked.
    pub fn with_mask(mut self, mask: bool) -> Self {
        if let EnvValue::Secret(secret) = &mut self.value {
            secret.mask = mask;
        }
        self
    }

    /// The variable's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its value, or where to find it.
    pub fn value(&self) -> &EnvValue {
        &self.value
    }

    pub(crate) fn fill_secret_name(&mut self, vars: &Vars) -> Result<(), String> {
        match &mut self.value {
            EnvValue::Secret(secret) => names::fill(&mut secret.name, vars),
            EnvValue::Text(_) => Ok(()),
        }
    }

    pub(crate) fn alias_secret(&mut self, aliases: &SecretAliases) {
        if let EnvValue::Secret(secret) = &mut self.value {
            names::alias(&mut secret.name, aliases);
        }
    }

    pub(crate) fn secret_name(&self) -> Option<&str> {
        match &self.value {
            EnvValue::Secret(secret) => Some(&secret.name),
            EnvValue::Text(_) => None,
        }
    }

    /// Why no variable can have this name.
    pub(crate) fn name_fault(name: &str) -> Option<&'static str> {
        if name.is_empty() {
            Some("is empty; give the variable a name")
        } else if name.contains(|c: char| c == '=' || c.is_control()) || name.trim() != name {
            Some("holds `=`, a control character or a space at one end; remove it")
        } else if RESERVED.contains(&name) {
            Some("is set for every attempt; choose another")
        } else {
            None
        }
    }

    pub(super) fn is_unmasked_secret(&self) -> bool {
        matches!(&self.value, EnvValue::Secret(secret) if !secret.mask)
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.value {
            EnvValue::Text(text) => Some(text),
            EnvValue::Secret(_) => None,
        }
    }
}

impl SecretKeyRef {
    /// The secret's name: one path segment, never `.` or `..`, in a valid definition.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key within the secret, under the same rule as its name.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// `mask`: whether the executor must hide the value in logs and outputs. True unless set.
    pub fn mask(&self) -> bool {
        self.mask
    }
}

/// The variables that every attempt is given.
const RESERVED: [&str; 6] = [
    "DATATASK_RUN_ID",
    "DATATASK_STEP",
    "DATATASK_ATTEMPT",
    "DATATASK_SCHEDULED_TIME",
    "DATATASK_OUTPUT",
    "DATATASK_SECRET_DIR",
];

pub(super) fn check(env: &[EnvVar], at: &At<'_>, problems: &mut Problems) {
    let mut seen = HashSet::new();
    for (index, EnvVar { name, value, notes }) in env.iter().enumerate() {
        let at = at.index(index);
        let fault = EnvVar::name_fault(name)
            .or_else(|| (env.len() > 1 && !seen.insert(name)).then_some("is repeated; keep one"));
        if let Some(fault) = fault {
            problems.add(
                &at.key("name"),
                format_args!("the name {} {fault}", quoted(name)),
            );
        }
        match value {
            EnvValue::Text(text) => {
                check_carriable(text, name.len() + "=".len(), &at.key("value"), problems)
            }
            EnvValue::Secret(secret) => {
                let from = at.key("valueFrom");
                let at = from.key("secretKeyRef");
                names::check(&secret.name, &at.key("name"), problems);
                check_resource(&secret.key, &at.key("key"), problems);
            }
        }
        notes.check(&at, problems);
    }
}

impl Read for Vec<EnvVar> {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        match node.shape() {
            Shape::List => reader.list(node, at, || EnvVar::new("", "")),
            Shape::Object => {
                // Problems go by index, as in a list, until they are placed.
                let members = reader.members(node, at)?.into_iter().enumerate();
                let env = members.map(|(index, member)| {
                    EnvVar::read_named(&member.key, member.value, &at.index(index), reader)
                        .unwrap_or_else(|| EnvVar::new(member.key, ""))
                });
                Some(env.collect())
            }
            _ => {
                let expected = r#"an object, such as `{"A": "b"}`, or a list, such as `[{"name": "A", "value": "b"}]`"#;
                reader.accept(at, Err(node.instead_of(expected)))
            }
        }
    }
}

impl Read for EnvVar {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        let name = object.get("name").unwrap_or_default();
        Some(Self::read_entry(name, object))
    }
}

impl EnvVar {
    /// From a value of `env` as an object: text, or an entry of the list without its `name`.
    fn read_named(name: &str, node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        match node.shape() {
            Shape::Object => Some(Self::read_entry(
                name.to_owned(),
                Object::open(node, at, reader)?,
            )),
            // Elsewhere a bare `NAME:` passes on the host's value, which must not look as if it worked.
            Shape::Null => reader.accept(
                at,
                Err(r#"the variable has no value; write one in quotes, such as `""` or `"null"`"#),
            ),
            _ => Some(Self::new(name, reader.text(node, at)?)),
        }
    }

    fn read_entry(name: String, mut object: Object<'_, '_>) -> Self {
        if object.has("value") && object.has("valueFrom") {
            object.refuse(
                "valueFrom",
                "a variable has `value` or `valueFrom`; keep one",
            );
        }
        if object.has_new("mask") && !object.has("valueFrom") {
            object.refuse(
                "mask",
                "only a secret is masked; remove this, or use `valueFrom`",
            );
        }
        let text = object.get("value").unwrap_or_default();
        let value = object
            .get("valueFrom")
            .map_or(EnvValue::Text(text), EnvValue::Secret);
        let mask = object.get_new("mask").unwrap_or(true);
        let notes = object.finish();
        Self { name, value, notes }.with_mask(mask)
    }
}

/// From a `valueFrom`.
impl Read for SecretKeyRef {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut from = Object::open(node, at, reader)?;
        if !from.has("secretKeyRef") {
            from.refuse(
                "secretKeyRef",
                r#"this is required; add `"secretKeyRef": {"name": …, "key": …}`"#,
            );
        }
        let secret = from.get_with("secretKeyRef", |node, at, reader| {
            let mut object = Object::open(node, at, reader)?;
            let (name, key) = (object.get("name"), object.get("key"));
            Some((
                name.unwrap_or_default(),
                key.unwrap_or_default(),
                object.finish(),
            ))
        });
        let outer_notes = from.finish();
        secret.map(|(name, key, notes)| Self {
            name,
            key,
            mask: true,
            notes: [outer_notes, notes],
        })
    }
}

impl Serialize for EnvVar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        match &self.value {
            EnvValue::Text(text) => map.serialize_entry("value", text)?,
            EnvValue::Secret(SecretKeyRef {
                name,
                key,
                mask,
                notes: [outer_notes, notes],
            }) => {
                let secret = Noted(&[("name", name), ("key", key)], notes);
                map.serialize_entry(
                    "valueFrom",
                    &Noted(&[("secretKeyRef", secret)], outer_notes),
                )?;
                map.optional("mask", (!mask).then_some(false))?;
            }
        }
        self.notes.write(&mut map)?;
        map.end()
    }
}
