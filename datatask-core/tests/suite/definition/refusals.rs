//! Files that are refused, and what the author is told.

use datatask_core::definition::ParseOptions;
use datatask_core::{Invalid, Manifest, Pipeline};

/// Exactly one problem, at `path`, that says `words`.
#[track_caller]
fn assert_only(invalid: Invalid, path: &str, words: &str) {
    let [problem] = invalid.problems() else {
        panic!("not one problem at {path}:\n{invalid}")
    };
    assert_eq!(problem.path(), path, "{invalid}");
    assert!(problem.message().contains(words), "{invalid}");
    assert!(problem.line().is_some());
}

/// Steps may leave out their task, to keep the cases short.
fn pipeline(steps: &[&str]) -> Result<Pipeline, Invalid> {
    let steps: Vec<String> = steps
        .iter()
        .map(|keys| format!(r#"{{"namespacetask": "t", {keys}}}"#))
        .collect();
    Pipeline::from_json(format!(
        r#"{{"name": "p", "params": {{"mode": "x"}}, "tasks": [{}]}}"#,
        steps.join(",")
    ))
}

#[test]
fn all_problems_come_at_once_in_the_order_of_the_file() {
    let text = r#"{
  "name": "é", "timezone": "Paris",
  "tasks": [
    {"name": "a", "namespacetask": "../t", "depends_on": ["b"]},
    7,
    {"name": "b", "dependance": ["a", "bulid"], "manifest": {"name": "m", "cpu-limit": 1, "cpu-request": 2}},
    {"name": "build", "namespacetask": "t", "retries": 1, "retries": 2}
  ]
}"#;
    let invalid = ParseOptions::new()
        .file("p.json")
        .pipeline(text.replace('\n', "\r\n"))
        .unwrap_err();
    let expected = "\
p.json:2:16: timezone: `Paris` is not a time zone; did you mean `Europe/Paris`?
p.json:4:19: tasks[0].namespacetask: the reference `../t` could leave the workspace; write the folder's path from the workspace, such as `analytics/dbt-run`
p.json:4:44: tasks[0].depends_on: unknown key; did you mean `dependance`?
p.json:5:5: tasks[1]: this is a number; write an object in `{ }`
p.json:6:39: tasks[2].dependance[1]: there is no step named `bulid`; did you mean `build`?
p.json:6:91: tasks[2].manifest.cpu-request: the request of 2 is above the limit of 1; lower it, or raise the limit
p.json:7:59: tasks[3].retries: this key is repeated; keep one";
    assert_eq!(invalid.to_string(), expected);
}

#[test]
fn malformed_json_is_placed_and_explained() {
    let cases: [(&[u8], (usize, usize), &str); 13] = [
        (b" \n", (1, 1), "empty"),
        (
            b"{\"name\": \"t\",\n}",
            (1, 13),
            "a comma follows the last item",
        ),
        (
            b"{\"cmd\": [\"a\", ]}",
            (1, 13),
            "a comma follows the last item",
        ),
        (
            b"{\"name\": \"t\"\n \"cmd\": []}",
            (2, 2),
            "a comma is missing",
        ),
        (b"{\n  // why\n}", (2, 3), "no comments"),
        (b"{'name': 't'}", (1, 2), "double quotes"),
        ("{\"é\": “t”}".as_bytes(), (1, 7), "double quotes"),
        (b"{name: 1}", (1, 2), "write the key in double quotes"),
        (b"{\"name\": \"C:\\data\"}", (1, 14), "for a backslash"),
        (b"{\"name\": \"t\"\n", (1, 13), "ends too soon"),
        (b"{}{}", (1, 3), "more follows"),
        (b"{\n\"name\": \"\xe9\"}", (2, 10), "save the file as UTF-8"),
        (b"\xff\xfe{\0}\0", (1, 1), "save the file as UTF-8"),
    ];
    for (text, (line, column), words) in cases {
        let invalid = Manifest::from_json(text).unwrap_err();
        let problem = &invalid.problems()[0];
        assert_eq!(
            (problem.line(), problem.column()),
            (Some(line), Some(column)),
            "{invalid}"
        );
        assert_only(invalid, "", words);
    }
}

#[test]
fn each_fault_of_a_manifest_is_one_problem_with_its_fix() {
    let long = format!(
        r#""env": [{{"name": "A", "value": "{}"}}]"#,
        "x".repeat(128 * 1024 - 2)
    );
    let deep = format!(r#""x-a": {}{}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (keys, path, words) in [
        (r#""cpuLimit": 1"#, "cpuLimit", "did you mean `cpu-limit`?"),
        (r#""command": []"#, "command", "did you mean `cmd`?"),
        (r#""type": "cron""#, "type", "job, deployment, service"),
        (
            r#""type": "service", "schedule": "@daily""#,
            "schedule",
            "keeps running",
        ),
        (r#""cmd": "dbt run""#, "cmd", "write a list"),
        (r#""cmd": [null, "b"]"#, "cmd[0]", "this is null"),
        (r#""cmd": ["a", "\u0000"]"#, "cmd[1]", "NUL"),
        (r#""cmd": ["a", "\ud800"]"#, "cmd[1]", "surrogate"),
        (r#""image-source": "a b""#, "image-source", "spaces"),
        (r#""memory-limit": "500m""#, "memory-limit", "write `500Mi`"),
        (
            r#""memory-limit": "1Gi", "memory-request": "2G""#,
            "memory-request",
            "above the limit",
        ),
        (r#""cpu-limit": 0"#, "cpu-limit", "leave the key out"),
        (r#""gpu-limit": 0.5"#, "gpu-limit", "whole number"),
        (r#""timeout": "5M""#, "timeout", "not a duration"),
        (r#""timeout": 0"#, "timeout", "leave the key out"),
        (r#""retry-delay": 1e12"#, "retry-delay", "100 years"),
        (r#""container-port": 70000"#, "container-port", "65535"),
        (r#""labels": "app""#, "labels", "key:value"),
        (r#""env": "A=b""#, "env", r#"[{"name": "A""#),
        (r#""env": [{"name": "A=B"}]"#, "env[0].name", "`=`"),
        (
            r#""env": [{"name": "A"}, {"name": "A"}]"#,
            "env[1].name",
            "repeated",
        ),
        (
            r#""env": [{"name": "DATATASK_STEP"}]"#,
            "env[0].name",
            "every attempt",
        ),
        (
            r#""env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}}]"#,
            "env[0].valueFrom.secretKeyRef.key",
            "required",
        ),
        (&long, "env[0].value", "128 KiB"),
        (
            r#""svc-account-secret": "../x""#,
            "svc-account-secret",
            "plain name",
        ),
        (
            r#""volumes": [{"name": "/etc", "path": "/a"}]"#,
            "volumes[0].name",
            "folder of the host",
        ),
        (
            r#""volumes": [{"name": "a", "path": "/a"}, {"name": "b", "path": "/a/"}]"#,
            "volumes[1].path",
            "another volume",
        ),
        (
            r#""published": {"prefix": "docs"}"#,
            "published.prefix",
            "start it with `/`",
        ),
        (r#""kubernetes": []"#, "kubernetes", "an object"),
        (
            r#""kubernetes": {"a": {"b": 1, "b": 2}}"#,
            "kubernetes.a.b",
            "repeated",
        ),
        (&deep, &format!("x-a{}", "[0]".repeat(32)), "32 levels"),
        (
            r#""schedule": "@daily", "params": {"day": null}"#,
            "params.day",
            "give it a default",
        ),
        (
            r#""params": {"a": "${{ params.a }}"}"#,
            "params.a",
            "a default cannot use",
        ),
        (
            r#""params": {"day": ""}, "args": ["${{ params.dya }}"]"#,
            "args[0]",
            "did you mean `day`?",
        ),
        (r#""args": ["${{ run.id"]"#, "args[0]", "never closed"),
        (
            r#""args": ["${{ run.scheduled_time }}"]"#,
            "args[0]",
            "did you mean `run.scheduled-time`?",
        ),
    ] {
        let invalid = Manifest::from_json(format!(r#"{{"name": "t", {keys}}}"#)).expect_err(path);
        assert_only(invalid, path, words);
    }
    assert_only(Manifest::from_json("{}").unwrap_err(), "name", "required");
    assert_only(
        Manifest::from_json(r#"{"name": []}"#).unwrap_err(),
        "name",
        "this is a list",
    );
    assert_only(
        Manifest::from_json("[]").unwrap_err(),
        "",
        "write an object",
    );
}

#[test]
fn each_fault_of_a_step_is_one_problem_with_its_fix() {
    let many = format!(r#""for-each": [{}0]"#, "0,".repeat(10_000));
    for (keys, path, words) in [
        (
            r#""dependence": ["a"]"#,
            "dependence",
            "did you mean `dependance`?",
        ),
        (r#""script": "ls""#, "script", "under `manifest`"),
        (
            r#""env": {"A": "${{ var.target }}"}"#,
            "env.A",
            "did you mean `vars.target`?",
        ),
        (
            r#""env": {"A": "${{ run.previous-scheduled-date }}"}"#,
            "env.A",
            "`run.scheduled-date - 1d`",
        ),
        (r#""dependance": "a""#, "dependance", "write a list"),
        (r#""dependance": [{}]"#, "dependance[0]", "write text"),
        (r#""manifest": {"name": "m"}"#, "manifest", "keep one"),
        (
            r#""run-if-error": true, "run-if": "failure""#,
            "run-if-error",
            "keep one",
        ),
        (
            r#""run-if-error": "yes""#,
            "run-if-error",
            "neither true nor false",
        ),
        (r#""when": {"input": "x"}"#, "when.in", "exactly one"),
        (
            r#""when": {"input": "x", "in": []}"#,
            "when.in",
            "never run",
        ),
        (r#""for-each": "a,b""#, "for-each", "write a list"),
        (&many, "for-each", "10,000"),
        (r#""max-parallel": 2"#, "for-each", "add one"),
        (
            r#""for-each": [], "max-parallel": 0"#,
            "max-parallel",
            "1 or more",
        ),
        (
            r#""params": {"a": "${{ params.mod }}"}"#,
            "params.a",
            "did you mean `mode`?",
        ),
        (
            r#""for-each": [{"k": "${{ nope }}"}]"#,
            "for-each[0].k",
            "not a value",
        ),
    ] {
        let invalid = pipeline(&[&format!(r#""name": "a", {keys}"#)]).expect_err(path);
        assert_only(invalid, &format!("tasks[0].{path}"), words);
    }
}

#[test]
fn an_inline_manifest_sees_only_its_own_params() {
    let text = r#"{"name": "p", "params": {"mode": "x"},
        "tasks": [{"name": "a", "manifest": {"name": "m", "cmd": ["${{ params.mode }}"]}}]}"#;
    assert_only(
        Pipeline::from_json(text).unwrap_err(),
        "tasks[0].manifest.cmd[0]",
        "declare it",
    );
}

#[test]
fn faults_of_the_graph_name_their_steps() {
    let refused = |steps| pipeline(steps).unwrap_err();
    assert_only(refused(&[]), "tasks", "at least one step");
    assert_only(
        refused(&[r#""name": "a""#; 2]),
        "tasks[1].name",
        "tasks[0] is already named `a`",
    );
    assert_only(
        refused(&[r#""name": "a", "dependance": ["a"]"#]),
        "tasks[0].dependance",
        "a -> a",
    );
    assert_only(
        refused(&[r#""name": "a", "for-each": [1]"#, r#""name": "a[0]""#]),
        "tasks[1].name",
        "an instance of `a`",
    );
    let cycle = [
        r#""name": "outside", "dependance": ["a"]"#,
        r#""name": "a", "dependance": ["c"]"#,
        r#""name": "b", "dependance": ["a"]"#,
        r#""name": "c", "dependance": ["b"]"#,
    ];
    assert_only(
        refused(&cycle),
        "tasks[1].dependance",
        ": a -> c -> b -> a;",
    );
}

#[test]
fn a_step_that_could_never_run_is_refused() {
    let (work, tolerated) = (r#""name": "a""#, r#""name": "a", "allow-failure": true"#);
    let alert = r#""name": "alert", "dependance": ["a"], "run-if": "failure""#;
    let never = |steps, path| assert_only(pipeline(steps).unwrap_err(), path, "could never run");
    never(&[r#""name": "a", "run-if": "failure""#], "tasks[0].run-if");
    let only_tolerated = [tolerated, alert];
    never(&only_tolerated, "tasks[1].run-if");
    let after_alert = [work, alert, r#""name": "b", "dependance": ["alert"]"#];
    never(&after_alert, "tasks[2].dependance");

    pipeline(&[work, alert, r#""name": "b", "dependance": ["alert", "a"]"#]).unwrap();
    pipeline(&[
        work,
        alert,
        r#""name": "b", "dependance": ["alert"], "run-if": "failure""#,
    ])
    .unwrap();
}

#[test]
fn a_flood_of_problems_is_cut_short() {
    let invalid = Manifest::from_json(format!(
        r#"{{"name": "t", "cmd": [{}0]}}"#,
        "[],".repeat(5000)
    ))
    .unwrap_err();
    assert_eq!(invalid.problems().len(), 1001);
    assert!(
        invalid
            .to_string()
            .ends_with("there are more problems; mend these first")
    );
}

#[test]
fn more_than_a_million_steps_are_refused_unread() {
    let text = format!(r#"{{"name": "p", "tasks": [{}0]}}"#, "0,".repeat(1_000_000));
    assert_only(Pipeline::from_json(text).unwrap_err(), "tasks", "1,000,000");
}
