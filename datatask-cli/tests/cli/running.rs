//! `run` and `retry`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn a_failure_names_the_step_the_reason_its_last_lines_and_a_retry_that_works() {
    let project = Project::new().with_story();
    let failed = project.exits(1, "run a/story --executor process --state 'my state'");
    let story = [
        "Running test",
        "test | 1\n",
        "test | row 3 is bad",
        "Failed test",
        "Blocked build",
        "1 failed, 1 blocked",
    ];
    assert_says(&failed.out, &story);
    assert_says(
        &failed.err,
        &[
            "step `test` failed",
            "code 7",
            "exit-code",
            "| 40\n",
            "| row 3 is bad",
        ],
    );
    assert!(!failed.err.contains("| 1\n") && !(failed.out + &failed.err).contains('\x1b'));

    project.open_gate("mended");
    let (_, retry) = failed.err.trim().rsplit_once("datatask ").unwrap();
    assert_says(retry, &["retry ", "--state 'my state'"]);
    assert_says(
        &project.ok(retry).out,
        &["Succeeded test", "build | built", "Succeeded build"],
    );
}

#[test]
fn with_json_the_output_is_the_runs_status_and_progress_goes_to_standard_error() {
    let project = Project::new().with_story();
    let output = project.exits(1, "--json run a/story");
    let status = output.json();
    assert_eq!(
        (&status["target"], &status["state"]),
        (&json!("a/story"), &json!("failed"))
    );
    assert_eq!(states(&status), "test=failed build=blocked");
    let attempt = &status["steps"][0]["attempts"][0];
    assert_eq!(
        (&attempt["reason"], &attempt["exit-code"]),
        (&json!("exit-code"), &json!(7))
    );
    assert_says(&output.err, &["test | row 3 is bad"]);
    assert_eq!(project.json("status last"), status);
}

#[test]
fn a_retry_keeps_what_succeeded_unless_told_where_to_start() {
    let project = Project::new().with_story();
    project.open_gate("mended");
    let first = project.json("run a/story");
    let second = project.json("retry last --from build");
    assert_eq!(second["retry-of"], first["id"]);
    assert_eq!(second["steps"][0]["kept"], true);
    assert_eq!(second["steps"][1]["attempts"][0]["number"], 1);
    assert_eq!(second["steps"][1]["outputs"], json!({"rows": "42"}));
    let refused = project.exits(2, "retry last --from biuld --executor docker");
    assert_says(&refused.err, &["did you mean \"build\""]);
}

#[test]
fn params_a_scheduled_time_and_secrets_reach_the_step_as_they_are() {
    let project = Project::new();
    project.write("vault/db/password", "hunter22");
    let env = json!([
        {"name": "WORD", "value": "${{ params.word }}"},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
    ]);
    let more = json!({"params": {"word": "none"}, "env": env, "schedule": "@daily", "timezone": "Europe/Paris"});
    project.task(
        "a/say",
        with(
            script(r#"printf '%s\n' "$WORD" $DATATASK_SCHEDULED_TIME ${#PASSWORD}"#),
            more,
        ),
    );
    project.ok(
        "run a/say --param 'word=a=b,$(c) ${{ d }}' --scheduled-time 2026-07-01 --secrets vault",
    );
    assert_eq!(
        project.ok("logs last script").out,
        "a=b,$(c) ${{ d }}\n2026-07-01T00:00:00+02:00\n8\n"
    );
}

#[test]
fn only_runs_one_step_and_so_does_its_retry() {
    let project = Project::new().with_story();
    assert_eq!(
        states(&project.json("run a/story --only build")),
        "build=succeeded"
    );
    assert_eq!(states(&project.json("retry last")), "build=succeeded");
}

#[test]
fn a_path_names_a_definition_inside_or_outside_the_workspace() {
    let project = Project::new();
    project.task("work/a/inside", script("true"));
    project.task("elsewhere", script("true"));
    assert_eq!(
        project.json("-C work run work/a/inside/manifest.json")["target"],
        "a/inside"
    );
    assert_eq!(project.json("-C work run ./elsewhere")["target"], "script");
    assert_eq!(
        column(&project.json("-C work runs ./elsewhere"), "target"),
        ["script"]
    );
    assert!(project.path("work/.datatask/runs.db").exists());
}

#[test]
fn options_and_variables_work_on_either_side_of_the_command() {
    let project = Project::new()
        .env("DATATASK_WORKSPACE", "w")
        .env("DATATASK_JSON", "1");
    let step = |pool| json!({"name": pool, "pool": pool, "manifest": script("true")});
    project.pipeline("w/a/pools", json!([step("x"), step("y")]));
    let status = project
        .ok("--pool x=1 --state s run a/pools --pool y=1 --max-parallel 1")
        .json();
    assert_eq!(
        project.env("DATATASK_STATE", "s").ok("status last").json(),
        status
    );
}

#[test]
fn a_repeated_key_returns_the_same_run() {
    let project = Project::new().with_story();
    assert_eq!(
        project.json("run a/build --key k")["id"],
        project.json("run a/build --key k")["id"]
    );
}

#[test]
fn each_steps_lines_come_after_its_start_and_before_the_next_steps() {
    let project = Project::new();
    let step = |n: usize| {
        let after: Vec<_> = n
            .checked_sub(1)
            .map(|last| format!("s{last}"))
            .into_iter()
            .collect();
        json!({"name": format!("s{n}"), "dependance": after, "manifest": script("echo hi")})
    };
    project.pipeline("a/chain", (0..30).map(step).collect());
    let lines = (0..30).flat_map(|n| [format!("Running s{n}\n"), format!("s{n} | hi\n")]);
    let lines: Vec<_> = lines.collect();
    assert_says(
        &project.ok("run a/chain").out,
        &lines.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    assert!(!project.ok("run a/chain --no-logs").out.contains("| hi"));
    assert_eq!(project.ok("run a/chain --quiet").out, "");
}

#[test]
fn a_reader_that_leaves_stops_neither_the_run_nor_the_command() {
    let project = Project::new();
    project.task("a/loud", script("seq 100000"));
    for line in [
        "run a/loud",
        "logs last",
        "logs last --json",
        "completions bash",
    ] {
        let mut command = project.command(line);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{line}: {output:?}"
        );
    }
    assert_eq!(project.ok("logs last script --tail 1").out, "100000\n");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_lost_to_a_full_disk_is_an_error() {
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let output = Project::new()
        .command("schema manifest")
        .stdout(full)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        &["cannot write to standard output"],
    );
}

#[test]
fn control_characters_in_names_and_values_are_shown_as_escapes() {
    let project = Project::new();
    let hostile = "a\u{1b}[2J\r\u{202e}b";
    let more = json!({"name": hostile, "description": hostile, "params": {"p": hostile}, "cmd": [hostile]});
    project.task("a/odd", with(script(""), more));
    for (code, line) in [
        (1, "run a/odd"),
        (0, "status last"),
        (0, "list"),
        (0, "graph last"),
    ] {
        let output = project.exits(code, line);
        assert!(output.out.contains(r"\u{202e}b"), "{output:?}");
        assert!(
            !(output.out + &output.err).contains(['\x1b', '\r', '\u{202e}']),
            "{line}"
        );
    }
}
