//! The schemas and the parser know the same keys.

use std::collections::BTreeSet;

use datatask_core::{Definition, Manifest, Pipeline};
use serde_json::Value;

use super::{MANIFEST, PIPELINE};

/// Each object of `value` that `schema` gives fixed keys, by JSON pointer, with those keys.
fn objects(
    value: &Value,
    schema: &Value,
    pointer: String,
    found: &mut Vec<(String, BTreeSet<String>)>,
) {
    let schema = schema
        .pointer("/anyOf/0")
        .filter(|_| schema.get("type").is_none())
        .unwrap_or(schema);
    if let (Some(items), Some(schema)) = (value.as_array(), schema.get("items")) {
        for (index, item) in items.iter().enumerate() {
            objects(item, schema, format!("{pointer}/{index}"), found);
        }
    } else if let Some(properties) = schema["properties"].as_object() {
        for (key, child) in value
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| !key.starts_with("x-"))
        {
            objects(child, &properties[key], format!("{pointer}/{key}"), found);
        }
        found.push((pointer, properties.keys().cloned().collect()));
    }
}

#[test]
fn every_object_of_the_schemas_has_the_keys_that_the_parser_offers() {
    for (text, schema, count) in [
        (MANIFEST, Manifest::json_schema(), 7),
        (PIPELINE, Pipeline::json_schema(), 11),
    ] {
        let file: Value = serde_json::from_str(text).unwrap();
        let mut found = Vec::new();
        objects(&file, &schema, String::new(), &mut found);
        assert_eq!(found.len(), count);
        for (pointer, keys) in found {
            let mut file = file.clone();
            file.pointer_mut(&pointer).unwrap()["zzzzzzzz"] = 1.into();
            let message = Definition::from_json(file.to_string())
                .unwrap_err()
                .to_string();
            let offered = message.split_once("write one of ").unwrap().1.split(", ");
            assert_eq!(
                offered.map(str::to_owned).collect::<BTreeSet<_>>(),
                keys,
                "{pointer}"
            );
        }
    }
}
