//! A definition as a list shows it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Definition, On, Schedule};

/// What a person needs to know to pick a definition and start it. It serialises with a key for each field.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// The events after which it runs by itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<On>,
    /// The `labels` in its file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl Outline {
    /// Copies these from `definition`.
    pub fn of(definition: &Definition) -> Self {
        let own = |(name, default): (&str, Option<&str>)| (name.into(), default.map(Into::into));
        let labels = match definition {
            Definition::Pipeline(pipeline) => pipeline.labels(),
            Definition::Manifest(manifest) => manifest.labels(),
        };
        Self {
            kind: match definition {
                Definition::Pipeline(_) => "pipeline".to_owned(),
                Definition::Manifest(manifest) => manifest.kind().to_string(),
            },
            name: definition.name().to_owned(),
            description: definition.description().map(str::to_owned),
            params: definition.params().iter().map(own).collect(),
            schedule: definition.schedule().cloned(),
            triggers: definition.triggers().to_vec(),
            labels: labels
                .iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        }
    }
}
