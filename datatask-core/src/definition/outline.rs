//! A definition as a list shows it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Definition, Schedule};

/// What a person needs to know to pick a definition and start it. It serialises with a key for each field.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Outline {
    /// `pipeline`, or the manifest's [kind](super::Kind).
    pub kind: String,
    /// The `name` in its file.
    pub name: String,
    /// The `description` in its file.
    pub description: Option<String>,
    /// Each param's default, or `None` if it is required.
    pub params: BTreeMap<String, Option<String>>,
    /// When it runs by itself.
    pub schedule: Option<Schedule>,
}

impl Outline {
    /// Copies these from `definition`.
    pub fn of(definition: &Definition) -> Self {
        let own = |(name, default): (&str, Option<&str>)| (name.into(), default.map(Into::into));
        Self {
            kind: match definition {
                Definition::Pipeline(_) => "pipeline".to_owned(),
                Definition::Manifest(manifest) => manifest.kind().to_string(),
            },
            name: definition.name().to_owned(),
            description: definition.description().map(str::to_owned),
            params: definition.params().iter().map(own).collect(),
            schedule: definition.schedule().cloned(),
        }
    }
}
