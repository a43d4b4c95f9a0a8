//! A value that is a secret: written in the file, or kept in a variable or another file.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::failure::{Failure, Result};

#[derive(Clone, PartialEq)]
pub enum Secret {
    Text(String),
    Env(String),
    File(PathBuf),
}

impl Secret {
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Env(name) => Some(name),
            Self::Text(_) | Self::File(_) => None,
        }
    }

    /// Gives its value to `accept`. An error names `key`, and never the value. A path leads from `folder`.
    pub fn read<T, E: fmt::Display>(
        &self,
        folder: &Path,
        key: &str,
        accept: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T> {
        // The name of the variable or file is not shown either, in case it is the secret itself.
        let text = match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Env(name) => std::env::var(name).or(Err("its variable is not set".to_owned())),
            Self::File(file) => std::fs::read_to_string(folder.join(file))
                .map_err(|error| format!("cannot read its file: {error}")),
        };
        let value = text.and_then(|text| {
            accept(text.trim_start_matches('\u{feff}').trim()).map_err(|why| why.to_string())
        });
        value.map_err(|why| Failure::invalid(format!("{key} of the configuration file: {why}")))
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value itself, `{env: NAME}` or `{file: PATH}`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        Ok(Secret::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Secret, A::Error> {
        let entries: [Option<(String, String)>; 2] = [map.next_entry()?, map.next_entry()?];
        match entries {
            [Some((key, name)), None] if key == "env" => Ok(Secret::Env(name)),
            [Some((key, path)), None] if key == "file" => Ok(Secret::File(path.into())),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}
