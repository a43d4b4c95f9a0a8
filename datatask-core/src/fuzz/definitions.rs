use fastrand::Rng;
use serde_json::{Value, json};

use super::{assert_printable, fuzz, mutated, mutated_text, pick};
use crate::Definition;
use crate::definition::ParseOptions;

const FILES: [&str; 2] = [
    include_str!("../../tests/suite/definition/manifest.json"),
    include_str!("../../tests/suite/definition/pipeline.json"),
];

const TOKENS: [&str; 22] = [
    "\"", "\\", ",", ":", "{", "}", "[", "]", " ", ".", "/", "-", "0", "9", "e9", "null", "${{",
    "}}", "x-", "\\u0000", "\\ud800", "\\n",
];

#[test]
fn a_definition_reads_back_as_itself_or_is_refused_with_a_place() {
    let files = FILES.map(|file| serde_json::from_str::<Value>(file).unwrap());
    fuzz(1500, |rng| {
        let text = if rng.bool() {
            mutated(rng, &FILES, &TOKENS)
        } else {
            let mut file = files[rng.usize(..2)].clone();
            for _ in 0..rng.usize(1..=3) {
                let replacement = replacement(rng, &file);
                reshape(rng, &mut file, replacement);
            }
            format!("{file:#}").into_bytes()
        };
        check(&text, rng.bool())
    });
}

fn check(text: &[u8], is_lenient: bool) -> bool {
    let shown = String::from_utf8_lossy(text);
    let plain =
        serde_json::from_slice::<Value>(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    match ParseOptions::new()
        .allow_unknown_keys(is_lenient)
        .definition(text)
    {
        Ok(parsed) => {
            assert!(
                plain.is_ok() || !parsed.warnings().is_empty(),
                "accepted what is not JSON: {shown}"
            );
            let definition = parsed.into_value();
            assert_eq!(
                Definition::from_json(definition.to_json()).as_ref(),
                Ok(&definition),
                "{shown}"
            );
            let rebuilt: Definition = match &definition {
                Definition::Manifest(manifest) => manifest.to_builder().build().unwrap().into(),
                Definition::Pipeline(pipeline) => pipeline.to_builder().build().unwrap().into(),
            };
            assert_eq!(rebuilt, definition);
            true
        }
        Err(invalid) => {
            let lines: Vec<&str> = shown.split('\n').collect();
            let places = invalid
                .problems()
                .iter()
                .map(|problem| problem.line().zip(problem.column()).unwrap());
            assert!(
                places.clone().is_sorted() && !invalid.problems().is_empty(),
                "{invalid}"
            );
            for (problem, (line, column)) in invalid.problems().iter().zip(places) {
                assert_printable(&problem.to_string());
                assert!(
                    column <= lines[line - 1].chars().count() + 1,
                    "{problem} in {shown}"
                );
                assert!(
                    plain.is_err() || !problem.message().starts_with("not valid JSON"),
                    "{problem} in {shown}"
                );
            }
            false
        }
    }
}

/// An odd value, or a part of the file from elsewhere.
fn replacement(rng: &mut Rng, file: &Value) -> Value {
    if rng.bool() {
        let odd = json!([null, "", " ", 0, -1, 0.1, 1e300, u64::MAX, true, [], [[]], {}, {"": {"": 1}}, "a:b", "load"]);
        return odd[rng.usize(..15)].clone();
    }
    let mut part = file;
    while rng.u8(..8) > 0 {
        let children: Vec<&Value> = match part {
            Value::Array(items) if !items.is_empty() => items.iter().collect(),
            Value::Object(entries) if !entries.is_empty() => entries.values().collect(),
            _ => break,
        };
        part = pick(rng, &children);
    }
    part.clone()
}

fn reshape(rng: &mut Rng, value: &mut Value, replacement: Value) {
    match value {
        Value::Array(items) if !items.is_empty() && rng.u8(..8) > 0 => {
            let index = rng.usize(..items.len());
            reshape(rng, &mut items[index], replacement);
        }
        Value::Object(entries) if !entries.is_empty() && rng.u8(..16) > 0 => {
            let key = rng.choice(entries.keys()).unwrap().clone();
            match rng.u8(..8) {
                0 => drop(entries.remove(&key)),
                1 => drop(entries.insert(mutated_text(rng, &[&key], &TOKENS), replacement)),
                _ => reshape(rng, &mut entries[&key], replacement),
            }
        }
        Value::String(text) if rng.bool() => *text = mutated_text(rng, &[text], &TOKENS),
        _ => *value = replacement,
    }
}
