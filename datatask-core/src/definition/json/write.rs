//! Writing definitions back, with only the keys that were set.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

pub(in crate::definition) trait WriteKeys: SerializeMap {
    fn optional(&mut self, key: &str, value: Option<impl Serialize>) -> Result<(), Self::Error> {
        value.map_or(Ok(()), |value| self.serialize_entry(key, &value))
    }

    fn list(&mut self, key: &str, items: &[impl Serialize]) -> Result<(), Self::Error> {
        self.optional(key, Some(items).filter(|items| !items.is_empty()))
    }

    fn flag(&mut self, key: &str, value: bool) -> Result<(), Self::Error> {
        self.optional(key, value.then_some(true))
    }
}

impl<M: SerializeMap> WriteKeys for M {}

/// Pairs that serialise as an object, in their order.
pub(in crate::definition) struct Entries<'a, K, V>(pub &'a [(K, V)]);

impl<K: Serialize, V: Serialize> Serialize for Entries<'_, K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

const CANNOT_FAIL: &str = "every key of a definition is text";

pub(in crate::definition) fn to_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(CANNOT_FAIL)
}

/// As a file holds it: indented, with a final line break.
pub(in crate::definition) fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect(CANNOT_FAIL) + "\n"
}
