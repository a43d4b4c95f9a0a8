//! Files that are accepted, and what they mean.

use std::time::Duration;

use datatask_core::definition::{Cpu, EnvValue, Memory, ParseOptions, PullPolicy};
use datatask_core::{Definition, Manifest, Pipeline, Reference};
use serde_json::{Value, json};

use super::{MANIFEST, PIPELINE};

fn manifest(keys: &str) -> Manifest {
    Manifest::from_json(format!(r#"{{"name": "t", {keys}}}"#)).unwrap()
}

#[test]
fn every_key_is_written_back_as_it_was_read() {
    for text in [MANIFEST, PIPELINE] {
        let definition = Definition::from_json(text).unwrap();
        let written: Value = serde_json::from_str(&definition.to_json()).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(text).unwrap());
        assert_eq!(
            Definition::from_json(definition.to_json()).unwrap(),
            definition
        );
    }
}

#[test]
fn serde_applies_the_same_rules_as_a_file() {
    for text in [MANIFEST, PIPELINE] {
        let definition = Definition::from_json(text).unwrap();
        let value = serde_json::to_value(&definition).unwrap();
        assert_eq!(
            serde_json::from_value::<Definition>(value).unwrap(),
            definition
        );
    }
    let error =
        serde_json::from_value::<Manifest>(json!({"name": "t", "retries": -1})).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("retries: `-1` is not a whole number"),
        "{error}"
    );
    assert!(serde_json::from_str::<Manifest>(r#"{"name": "a", "name": "b"}"#).is_err());
}

#[test]
fn a_bom_crlf_tabs_escapes_and_key_order_change_nothing() {
    for text in [MANIFEST, PIPELINE] {
        let sorted = serde_json::from_str::<Value>(text).unwrap().to_string();
        let windows = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n\t"));
        let escaped = text
            .replace('é', r"\u00e9")
            .replace('/', r"\/")
            .replace("\"name\"", r#""n\u0061me""#);
        for variant in [sorted, windows, escaped] {
            assert_eq!(Definition::from_json(variant), Definition::from_json(text));
        }
    }
}

#[test]
fn an_empty_or_null_optional_key_is_absent() {
    let full: Value = serde_json::from_str(MANIFEST).unwrap();
    for key in full
        .as_object()
        .unwrap()
        .keys()
        .filter(|key| *key != "name" && !key.starts_with("x-"))
    {
        for blank in ["\"\"", "null"] {
            assert_eq!(
                manifest(&format!("{key:?}: {blank}")),
                Manifest::builder("t").build().unwrap(),
                "{key}"
            );
        }
    }
}

#[test]
fn a_number_or_boolean_works_where_its_text_would_and_the_reverse() {
    for (one, other) in [
        (r#""cpu-limit": 0.5"#, r#""cpu-limit": "500m""#),
        (r#""memory-limit": 1048576"#, r#""memory-limit": "1Mi""#),
        (r#""retries": "3""#, r#""retries": 3.0"#),
        (r#""timeout": 5400"#, r#""timeout": "1h30m""#),
        (r#""timeout": "1.5""#, r#""timeout": "1500ms""#),
        (r#""stop-signal": 2"#, r#""stop-signal": "int""#),
        (
            r#""cmd": ["sleep", 1.10, true]"#,
            r#""cmd": ["sleep", "1.10", "true"]"#,
        ),
        (
            r#""params": {"n": 12345678901234567890123}"#,
            r#""params": {"n": "12345678901234567890123"}"#,
        ),
        (
            r#""labels": " b: 2, a:x:y,""#,
            r#""labels": {"a": "x:y", "b": 2}"#,
        ),
        (
            r#""published": {"bypass_auth": "true"}"#,
            r#""published": {"bypass_auth": true}"#,
        ),
    ] {
        assert_eq!(manifest(one), manifest(other), "{one}");
    }
}

#[test]
fn the_values_of_env_and_params_are_literal() {
    let task = manifest(
        r#""env": [{"name": "A", "value": " x "}, {"name": "B", "value": ""}], "params": {"a": "", "b": null}"#,
    );
    let values: Vec<_> = task
        .env()
        .iter()
        .map(|variable| variable.value().clone())
        .collect();
    assert_eq!(
        values,
        [EnvValue::Text(" x ".into()), EnvValue::Text(String::new())]
    );
    assert!(task.params().iter().eq([("a", Some("")), ("b", None)]));
}

#[test]
fn a_version_in_a_for_each_keeps_its_last_zero() {
    let text = r#"{"name": "p", "tasks": [{"name": "a", "namespacetask": "t", "for-each": [3.9, 3.10, {"v": 3.10}]}]}"#;
    let written = serde_json::to_value(Pipeline::from_json(text).unwrap()).unwrap();
    assert_eq!(
        written["tasks"][0]["for-each"],
        json!([3.9, "3.10", {"v": "3.10"}])
    );
}

#[test]
fn unknown_keys_can_be_warnings_but_repeated_ones_cannot() {
    let lenient = ParseOptions::new().allow_unknown_keys(true);
    let parsed = lenient
        .manifest("{\"name\": \"t\",\n \"colour\": 1, \"stop-grace\": 2}")
        .unwrap();
    assert_eq!(parsed.value().stop_grace(), Duration::from_secs(2));
    let [warning] = parsed.warnings() else {
        panic!("{parsed:?}")
    };
    assert_eq!(
        (warning.path(), warning.line(), warning.column()),
        ("colour", Some(2), Some(2))
    );
    assert!(lenient.manifest(r#"{"name": "t", "name": "u"}"#).is_err());
}

#[test]
fn quantities_are_exact() {
    for (text, millis) in [
        ("0.20", 200),
        ("100m", 100),
        ("1e1", 10_000),
        (".5", 500),
        ("0.0001", 1),
    ] {
        assert_eq!(text.parse::<Cpu>().unwrap().millis(), millis, "{text}");
    }
    for (text, bytes) in [
        ("1.5Gi", 3 << 29),
        ("2G", 2_000_000_000),
        ("129e6", 129_000_000),
        ("1E", 10u64.pow(18)),
    ] {
        assert_eq!(text.parse::<Memory>().unwrap().bytes(), bytes, "{text}");
    }
    for text in [
        "", "-1", "1.2.3", "500MB", "500mi", "8Ei", "0.5", "1,5Gi", "NaN",
    ] {
        assert!(text.parse::<Memory>().is_err(), "{text}");
    }
}

#[test]
fn the_default_pull_policy_is_that_of_kubernetes() {
    for image in ["dbt", "dbt:latest", "host:5000/dbt"] {
        assert_eq!(
            PullPolicy::default_for(image),
            PullPolicy::Always,
            "{image}"
        );
    }
    for image in ["dbt:1", "host:5000/dbt:1", "dbt@sha256:00"] {
        assert_eq!(
            PullPolicy::default_for(image),
            PullPolicy::IfNotPresent,
            "{image}"
        );
    }
}

#[test]
fn a_reference_is_normalised_and_stays_inside() {
    for text in ["a/b", "./a//b/", r"a\b", " a/./b "] {
        assert_eq!(text.parse::<Reference>().unwrap().as_str(), "a/b");
    }
    for text in [
        "",
        "..",
        "a/../../b",
        "/etc",
        r"..\a",
        "C:/a",
        "a/\0",
        &"a".repeat(1025),
    ] {
        assert!(text.parse::<Reference>().is_err(), "{text}");
    }
}

#[test]
fn the_examples_of_the_manual_are_valid_and_it_names_every_key() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/formats.md"))
            .unwrap();
    let examples = manual
        .split("```json")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let examples: Result<Vec<_>, _> = examples.map(Definition::from_json).collect();
    assert_eq!(examples.unwrap().len(), 2);

    let (manifest, pipeline) = (Manifest::json_schema(), Pipeline::json_schema());
    for object in [
        &manifest,
        &pipeline,
        &pipeline["properties"]["tasks"]["items"],
    ] {
        for key in object["properties"].as_object().unwrap().keys() {
            assert!(
                manual.contains(&format!("`{key}`")) || manual.contains(&format!("`{key}.")),
                "{key}"
            );
        }
    }
}

#[test]
fn a_number_deep_in_an_item_keeps_its_spelling() {
    let file = r#"{"name": "p", "tasks": [{"name": "a", "namespacetask": "t", "for-each": [[{"v": 3.10, "n": 2}]]}]}"#;
    let written = serde_json::to_value(Pipeline::from_json(file).unwrap()).unwrap();
    assert_eq!(
        written["tasks"][0]["for-each"].to_string(),
        r#"[[{"n":2,"v":"3.10"}]]"#
    );
}
