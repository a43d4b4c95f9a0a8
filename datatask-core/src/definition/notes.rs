//! The keys that any object may carry for people and other tools: `description`, `$schema`, `x-*`.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::json::WriteKeys;
use super::problem::{At, Problems};
use super::rules::check_depth;

/// Kept only to be shown and written back. Boxed, because most objects have none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Notes(Option<Box<Entries>>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Entries {
    schema: Option<String>,
    description: Option<String>,
    extensions: Map<String, Value>,
}

impl Notes {
    pub fn description(&self) -> Option<&str> {
        self.0.as_ref()?.description.as_deref()
    }

    pub fn extension(&self, key: &str) -> Option<&Value> {
        self.0.as_ref()?.extensions.get(key)
    }

    pub fn describe(&mut self, description: String) {
        if !description.is_empty() {
            self.0.get_or_insert_default().description = Some(description);
        }
    }

    pub fn extend(&mut self, key: String, value: Value) {
        self.0.get_or_insert_default().extensions.insert(key, value);
    }

    pub fn set_schema(&mut self, schema: String) {
        if !schema.is_empty() {
            self.0.get_or_insert_default().schema = Some(schema);
        }
    }

    pub fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        let Some(entries) = &self.0 else {
            return Ok(());
        };
        map.optional("$schema", entries.schema.as_ref())?;
        map.optional("description", entries.description.as_ref())?;
        entries
            .extensions
            .iter()
            .try_for_each(|(key, value)| map.serialize_entry(key, value))
    }

    pub fn check(&self, at: &At<'_>, problems: &mut Problems) {
        for (key, value) in self.0.iter().flat_map(|entries| &entries.extensions) {
            if !key.starts_with("x-") {
                problems.add(&at.key(key), "start a key of your own with `x-`");
            }
            check_depth(value, &at.key(key), problems);
        }
    }
}

/// A small object, with its notes.
pub(super) struct Noted<'a, V>(pub &'a [(&'a str, V)], pub &'a Notes);

impl<V: Serialize> Serialize for Noted<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.0
            .iter()
            .try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        self.1.write(&mut map)?;
        map.end()
    }
}
