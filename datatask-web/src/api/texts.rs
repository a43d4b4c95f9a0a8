//! The `params` or `labels` of a body.

use std::collections::{BTreeMap, btree_map};

use serde::Deserialize;
use serde_json::value::RawValue;

/// Names and their values. `null` is none.
#[derive(Default, Deserialize)]
#[serde(from = "Option<BTreeMap<String, Text>>")]
pub(super) struct Texts(BTreeMap<String, String>);

/// As in a definition, a number or a boolean stands for its text, exactly as it was written.
#[derive(Deserialize)]
#[serde(try_from = "Box<RawValue>")]
struct Text(String);

impl TryFrom<Box<RawValue>> for Text {
    type Error = String;

    fn try_from(value: Box<RawValue>) -> Result<Self, String> {
        let json = value.get();
        match json.as_bytes() {
            [b'"', ..] => serde_json::from_str(json)
                .map(Self)
                .map_err(|error| error.to_string()),
            [b'{' | b'[' | b'n', ..] => Err("expected text, a number or a boolean".into()),
            _ => Ok(Self(json.to_owned())),
        }
    }
}

impl From<Option<BTreeMap<String, Text>>> for Texts {
    fn from(pairs: Option<BTreeMap<String, Text>>) -> Self {
        let pairs = pairs.into_iter().flatten();
        Self(pairs.map(|(name, Text(value))| (name, value)).collect())
    }
}

impl IntoIterator for Texts {
    type Item = (String, String);
    type IntoIter = btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
