//! Definitions in YAML.

use datatask_core::definition::{EnvVar, ParseOptions};
use datatask_core::{Definition, Manifest, Pipeline};
use serde_json::json;

const PIPELINE: &str = include_str!("pipeline.yaml");

#[test]
fn a_file_means_what_its_json_does() {
    let script = "umask \"$MODE\"\necho 'tables=[\"a\", \"b\"]' >> \"$DATATASK_OUTPUT\"   # for the next step\n";
    let json = json!({
        "name": "nightly", "schedule": "0 2 L * *", "labels": "team:sales",
        "params": {"version": "1.10", "country": "no"},
        "defaults": {"retries": 2, "env": [{"name": "DAY", "value": "${{ run.scheduled-date }}"}]},
        "x-shell": {"name": "shell", "image": "alpine:3.22", "user": "1000:1000"},
        "tasks": [
            {"name": "list", "manifest": {
                "name": "shell", "image-source": "alpine:3.22", "user": "1000:1000", "script": script,
                "env": [
                    {"name": "MODE", "value": "0027"},
                    {"name": "PORT", "valueFrom": {"secretKeyRef": {"name": "db", "key": "port"}}, "mask": false},
                ],
            }},
            {"name": "load", "namespacetask": "etl/load", "dependance": ["list"], "for-each": ["3.10", "2027-01-31", {"id": 7}]},
            {"name": "alert", "namespacetask": "ops/alert", "dependance": ["load"], "run-if": "failure"},
            {"name": "drop", "namespacetask": "ops/drop", "dependance": ["load"], "run-if": "always"},
        ],
    });
    let expected = Pipeline::from_json(json.to_string()).unwrap();
    for saved in [
        PIPELINE.to_owned(),
        PIPELINE.replace('\n', "\r\n"),
        PIPELINE.trim_end().to_owned(),
        format!("\u{feff}{PIPELINE}"),
        format!("%YAML 1.2\n---\n{PIPELINE}...\n"),
        format!("---\n{PIPELINE}---\n# nothing more\n"),
        PIPELINE.replace("\n\n", " \t\n \t\n"),
        format!("{json:#}"),
    ] {
        assert_eq!(
            Pipeline::from_yaml(&saved).as_ref(),
            Ok(&expected),
            "{saved}"
        );
    }
}

#[test]
fn a_scalar_stays_as_typed() {
    for typed in [
        "no",
        "NO",
        "on",
        "True",
        "true",
        "Null",
        "1.10",
        "0755",
        "0x1F",
        "1e3",
        "1_000",
        "+1",
        "-0",
        ".5",
        "1.",
        ".inf",
        "22:22",
        "2027-01-31",
        "123456789012345678901234567890",
        "a#b",
        "C:\\new",
        "é \"x\"",
        "<<",
    ] {
        let manifest =
            Manifest::from_yaml(format!("name: m\nargs:\n- {typed}\nenv:\n  A: {typed}\n"))
                .unwrap();
        assert_eq!(manifest.args(), [typed]);
        assert_eq!(manifest.env(), [EnvVar::new("A", typed)]);
    }
    let typed = Manifest::from_yaml(
        "{name: m, init: True, x-a: [1, '1', !!str 1, true, no, ~, {1: 2, null: 3}]}",
    )
    .unwrap();
    assert!(typed.init());
    assert_eq!(
        typed.extension("x-a"),
        Some(&json!([1, "1", "1", true, "no", null, {"1": 2, "null": 3}]))
    );
}

#[test]
fn a_merge_yields_to_own_keys_and_to_earlier_sources() {
    let text = "
name: m
x-a: &a {k: a, only-a: 1}
x-b: &b {<<: *a, k: b, only-b: &two 2}
x-c: {own: 1, <<: [*b, *a, {own: 0, inline: &three 3}], only-b: own, last: [*two, *three]}
x-d: {<<: *a}
x-e: {<<: [], '<<': text}
";
    let manifest = Manifest::from_yaml(text).unwrap();
    let merged =
        json!({"own": 1, "k": "b", "only-a": 1, "only-b": "own", "inline": 3, "last": [2, 3]});
    assert_eq!(manifest.extension("x-c"), Some(&merged));
    assert_eq!(manifest.extension("x-d"), manifest.extension("x-a"));
    assert_eq!(manifest.extension("x-e"), Some(&json!({"<<": "text"})));
}

#[test]
fn problems_have_the_lines_and_columns_of_the_yaml() {
    let text = "\
x-base: &base {task: t, retries: many}
tasks:
  - name: é
    <<: *base
    after: [é2, bulid]   # a slip
  - {name: é2, task: t, env: {DATATASK_STEP: x}}
  - name: build
    task: t
    task: u
timezone: Paris
";
    let options = ParseOptions::new().yaml().file("etl/p.pipeline.yaml");
    let expected = "\
etl/p.pipeline.yaml:4:5: tasks[0].retries: `many` is not a whole number from 0 to 4294967295
etl/p.pipeline.yaml:5:17: tasks[0].after[1]: there is no step named `bulid`; did you mean `build`?
etl/p.pipeline.yaml:6:31: tasks[1].env.DATATASK_STEP: the name `DATATASK_STEP` is set for every attempt; choose another
etl/p.pipeline.yaml:9:5: tasks[2].task: this key is repeated; keep one
etl/p.pipeline.yaml:10:1: timezone: `Paris` is not a time zone; did you mean `Europe/Paris`?";
    for text in [text.to_owned(), text.replace('\n', "\r\n")] {
        assert_eq!(options.pipeline(text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn malformed_yaml_is_placed_and_explained() {
    let deep = format!("x-a: {}", "[".repeat(100_000));
    let nested = format!("x-a:\n  {}b", "- ".repeat(100_000));
    let mut wrong = Vec::new();
    for (text, line, words) in [
        ("# nothing\n", 1, "empty"),
        ("env:\n\tA: b\n", 2, "tab"),
        ("env:\n  A: b\n\tB: c\n", 3, "tab"),
        ("args:\n  - a\n \t- b\n", 3, "tab"),
        ("script: |\n\tls\n", 2, "tab"),
        ("name: a\n\timage: b\n", 2, "tab"),
        ("env:\n\u{a0} A: b\n", 2, "special space"),
        ("name: a\n\0retries: 1\n", 2, "NUL"),
        ("name: a\nname: b\n", 2, "repeated"),
        ("name: a\n<<: {}\n<<: {}\n", 3, "`<<` is repeated"),
        ("name: a\n<<: {pool: a, pool: b}\n", 2, "repeated"),
        ("name: a\n<<: base\n", 2, "takes an object"),
        ("name: a\n---\nname: b\n", 2, "second document"),
        ("name: a\nx-a: &a [*a]\n", 2, "inside the value"),
        ("name: a\nschedule: */5 * * * *\n", 2, "in quotes"),
        ("name: a\nschedule: * * * * *\n", 2, "in quotes"),
        ("name: a\nschedule: @daily\n", 2, "in quotes"),
        ("name: a\nargs: [${{ run.id }}]\n", 2, "in quotes"),
        ("name: a\nenv: {A: ${{ run.id }}}\n", 2, "in quotes"),
        ("name: a\nscript: {{ x }}\n", 2, "in quotes"),
        ("name: a\nscript: echo a: b\n", 2, "in quotes"),
        ("name: a\nscript: ! grep x\n", 2, "in quotes"),
        ("name: a\nscript: \"a\" && b\n", 2, "in quotes"),
        ("name: a\nscript: \"C:\\qx\"\n", 2, "single quotes"),
        ("name: a\nimage: !include x\n", 2, "tag `include`"),
        ("name: a\nscript: 'ls\n", 2, "never closed"),
        ("name: a\nargs: [a, b\npool: c\n", 3, "`[`"),
        ("name: a\n  pool: b\n", 2, "line this key up"),
        ("env:\n    A: b\n  B: c\n", 3, "line it up"),
        (
            "name: a\n<<<<<<< HEAD\npool: b\n=======\n",
            2,
            "merge conflict",
        ),
        ("just words\n", 1, "write an object"),
        (&deep, 1, "nested deeper"),
        (&nested, 2, "nested deeper"),
    ] {
        let said = Definition::from_yaml(text)
            .map(|_| ())
            .map_err(|invalid| invalid.to_string());
        let is_right =
            |said: &String| said.starts_with(&format!("line {line},")) && said.contains(words);
        if !said.as_ref().is_err_and(is_right) {
            wrong.push(format!("{text:.60}: {said:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_alias_bomb_is_refused() {
    for (first, level) in [
        ("[x]", "[@, @, @, @]"),
        ("{}", "{a: {<<: @}, b: {<<: [@]}}"),
    ] {
        let mut text = format!("name: m\nx-0: &a0 {first}\n");
        for depth in 1..60 {
            text += &format!(
                "x-{depth}: &a{depth} {}\n",
                level.replace('@', &format!("*a{} ", depth - 1))
            );
        }
        let message = Manifest::from_yaml(text).unwrap_err().to_string();
        assert!(
            message.contains("aliases expand past the limit"),
            "{message}"
        );
    }
}

#[test]
fn every_step_of_a_large_pipeline_can_merge_an_anchor() {
    let mut text =
        "name: p\nx-base: &base {task: etl/load, retries: 2}\ntasks:\n- {<<: *base, name: 0}\n"
            .to_owned();
    for step in 1..10_000 {
        text += &format!("- {{<<: *base, name: {step}, after: [{}]}}\n", step - 1);
    }
    let pipeline = Pipeline::from_yaml(text).unwrap();
    assert!(pipeline.steps()[9_999].dependencies().eq(["9998"]));
}
