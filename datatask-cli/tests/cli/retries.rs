//! Where a retry runs, and what is said of keys and of other retries.

use serde_json::json;

use crate::support::*;

#[test]
fn a_retry_stays_on_its_executor_unless_the_command_line_moves_it() {
    let project = Project::new().with_story().without_env("DATATASK_EXECUTOR");
    let failed = project.exits(1, "run a/story --executor process");
    let (_, hint) = failed.err.trim().rsplit_once("datatask ").unwrap();
    assert!(!hint.contains("--executor"), "{hint}");
    assert_eq!(
        project.exits(1, &format!("{hint} --json")).json()["executors"],
        json!(["process"])
    );

    let project = project.env("DATATASK_EXECUTOR", "kubernetes");
    assert_says(
        &project.exits(3, "retry last --executor docker").err,
        &["Docker"],
    );
    project.open_gate("mended");
    assert_eq!(project.json("retry last")["executors"], json!(["process"]));
}

#[test]
fn status_names_the_executor_the_retries_and_why_a_step_did_not_run() {
    let project = Project::new().with_story();
    let id = |line| {
        project.exits(1, line).json()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (first, second) = (id("run a/story --json"), id("retry last --json"));
    assert_says(
        &project.ok(&format!("status {first}")).out,
        &[
            "Retried by",
            &second,
            "Executor",
            "process",
            "not run, because test failed",
        ],
    );
}

#[test]
fn a_key_that_was_used_for_another_target_is_warned_of_once() {
    let project = Project::new().with_story();
    project.ok("run a/build --key k");
    for options in ["", "--quiet", "--json"] {
        let said = project.ok(&format!("run a/test --key k {options}")).err;
        assert_eq!(said.matches("nothing was started").count(), 1, "{said}");
        assert_says(&said, &["warning:", "a/build, not of a/test"]);
    }
}

#[test]
fn a_second_active_retry_is_warned_of_once() {
    let project = Project::new();
    project.task("a/job", script("false"));
    let failed = project.exits(1, "run a/job --json").json();
    let retry = format!("retry {}", failed["id"].as_str().unwrap());
    project.task("a/job", script(&wait_at("go")));
    let mut first = project.start(&retry);
    first.says("waiting");
    project.task("a/job", script("true"));
    for options in ["", "--quiet"] {
        let said = project.ok(&format!("{retry} {options}")).err;
        assert_eq!(said.matches("also retries").count(), 1, "{said}");
    }
    project.open_gate("go");
    assert_eq!(first.exits(0).err, "");
}
