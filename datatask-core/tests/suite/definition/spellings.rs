//! The shorter ways to write a definition, in either syntax.

use datatask_core::definition::{Defaults, EnvVar, ParseOptions};
use datatask_core::{Manifest, Pipeline, Step};

fn pipeline(keys: &str, step: &str) -> String {
    format!(
        r#"{{"name": "p", {keys} "tasks": [{{"name": "a", "namespacetask": "t"}}, {{"name": "b", {step}}}]}}"#
    )
}

#[test]
fn the_plain_spellings_mean_the_first_ones_and_are_written_as_them() {
    let file = r#"{"name": "p", "labels": "team:sales", "defaults": {"pool": "dw", "env": {"A": 1.10}}, "tasks": [
        {"name": "a", "task": "etl/a", "namespacetask": ""},
        {"name": "b", "after": ["a"], "manifest": {"name": "m", "image": "alpine", "script": "ls", "env": {
            "EMPTY": "", "PORT": {"valueFrom": {"secretKeyRef": {"name": "db", "key": "port"}}, "mask": false}}}}]}"#;
    let task = Manifest::builder("m")
        .image("alpine")
        .script("ls")
        .env("EMPTY", "")
        .env_var(EnvVar::secret("PORT", "db", "port").with_mask(false));
    let built = Pipeline::builder("p")
        .label("team", "sales")
        .defaults(Defaults::new().pool("dw").env("A", "1.10"))
        .step(Step::new("a", "etl/a"))
        .step(Step::new("b", task.build().unwrap()).after(["a"]))
        .build()
        .unwrap();
    assert_eq!(Pipeline::from_json(file).unwrap(), built);
    assert_eq!(built.labels().get("team"), Some("sales"));
    let written = built.to_json();
    for key in ["namespacetask", "dependance", "image-source", "cmd"] {
        assert!(written.contains(&format!("\"{key}\"")), "{written}");
    }
    assert_eq!(Pipeline::from_json(written).unwrap(), built);
}

#[test]
#[cfg(unix)]
fn a_script_gets_its_args_from_one_and_stops_at_the_first_failure() {
    let task = Manifest::builder("m")
        .script("echo \"$1-$2\"\nfalse\necho on")
        .args(["a b", "c"]);
    let task = task.build().unwrap();
    let mut command = std::process::Command::new(&task.cmd()[0]);
    let output = command
        .args(&task.cmd()[1..])
        .args(task.args())
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(1), &b"a b-c\n"[..])
    );

    let refused = Manifest::builder("m")
        .script("echo ${{ params.x }}")
        .build()
        .unwrap_err();
    let paths: Vec<_> = refused
        .problems()
        .iter()
        .map(|problem| problem.path())
        .collect();
    assert_eq!(paths, ["script"]);
}

#[test]
fn a_problem_names_its_key_as_the_file_spells_it() {
    for (keys, step, path, points_at, words) in [
        (
            "",
            r#""task": "../t""#,
            "tasks[1].task",
            r#""task": "."#,
            "leave the workspace",
        ),
        (
            "",
            r#""task": "t", "after": ["a", "c"]"#,
            "tasks[1].after[1]",
            r#""c""#,
            "no step named",
        ),
        (
            "",
            r#""task": "t", "namespacetask": "t""#,
            "tasks[1].task",
            r#""task""#,
            "another spelling",
        ),
        (
            "",
            r#""task": "t", "env": {"A": "", "B=": ""}"#,
            "tasks[1].env.B=",
            r#""B=""#,
            "holds `=`",
        ),
        (
            "",
            r#""task": "t", "env": {"A": "${{ x }}"}"#,
            "tasks[1].env.A",
            r#""A""#,
            "not a value",
        ),
        (
            "",
            r#""task": "t", "env": {"A": null}"#,
            "tasks[1].env.A",
            r#""A""#,
            "no value",
        ),
        (
            "",
            r#""task": "t", "env": {"A": 1, "A": 2}"#,
            "tasks[1].env.A",
            r#""A": 2"#,
            "repeated",
        ),
        (
            "",
            r#""task": "t", "env": {"A": {"secret": 1}}"#,
            "tasks[1].env.A.secret",
            r#""secret""#,
            "valueFrom",
        ),
        (
            "",
            r#""manifest": {"name": "m", "image": "a b"}"#,
            "tasks[1].manifest.image",
            r#""image""#,
            "spaces",
        ),
        (
            "",
            r#""manifest": {"name": "m", "script": "${{ item }}"}"#,
            "tasks[1].manifest.script",
            r#""script""#,
            "`env`",
        ),
        (
            "",
            r#""manifest": {"name": "m", "script": "a", "cmd": ["a"]}"#,
            "tasks[1].manifest.script",
            r#""script""#,
            "keep one",
        ),
        (
            r#""defaults": {"env": {"A": "${{ params.a }}"}},"#,
            r#""task": "t""#,
            "defaults.env.A",
            r#""A""#,
            "no param",
        ),
        (
            r#""defaults": {"timeout": 0},"#,
            r#""task": "t""#,
            "defaults.timeout",
            r#""timeout""#,
            "no time",
        ),
    ] {
        let text = pipeline(keys, step);
        let invalid = Pipeline::from_json(&text).unwrap_err();
        let [problem] = invalid.problems() else {
            panic!("{invalid}")
        };
        assert_eq!(problem.path(), path);
        assert!(
            text[problem.column().unwrap() - 1..].starts_with(points_at),
            "{invalid}"
        );
        assert!(problem.message().contains(words), "{invalid}");
    }
}

#[test]
fn a_file_that_passed_with_these_keys_unknown_still_means_the_same() {
    let lenient = ParseOptions::new().allow_unknown_keys(true);
    let step = r#""namespacetask": "t", "dependance": ["a"]"#;
    let inline = r#""manifest": {"name": "m", "cmd": ["a"]}"#;
    for (keys, with, without) in [
        ("", &*format!(r#"{step}, "after": ["z"]"#), step),
        ("", &format!(r#"{step}, "task": "other""#), step),
        (
            "",
            r#""namespacetask": "t", "after": "lunch""#,
            r#""namespacetask": "t""#,
        ),
        (
            "",
            r#""namespacetask": "t", "after": ["lunch"]"#,
            r#""namespacetask": "t""#,
        ),
        (
            "",
            r#""namespacetask": "t", "after": ["b"]"#,
            r#""namespacetask": "t""#,
        ),
        ("", &format!(r#"{inline}, "task": "JIRA-12""#), inline),
        (
            "",
            r#""manifest": {"name": "m", "cmd": ["a"], "script": "run.py"}"#,
            inline,
        ),
        (r#""labels": ["daily"],"#, step, step),
        (
            r#""defaults": {"env": {"A": "${{ params.a }}"}},"#,
            step,
            step,
        ),
    ] {
        let parsed = lenient.pipeline(pipeline(keys, with)).unwrap();
        assert_eq!(
            parsed.value(),
            &Pipeline::from_json(pipeline("", without)).unwrap()
        );
        assert!(!parsed.warnings().is_empty(), "{with}");
    }
}
