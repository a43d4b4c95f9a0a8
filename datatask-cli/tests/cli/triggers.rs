//! Triggers in `schedule`, `status` and `validate`.

use serde_json::json;

use crate::serve::Server;
use crate::support::*;

/// `a/report` follows the runs of `a/load`, and `a/export` its dataset.
pub fn chain() -> Project {
    let project = Project::new().env("USER", "ada");
    let task = |reference, keys| project.task(reference, with(script("true"), keys));
    task("a/load", json!({"produces": ["raw.orders"]}));
    task("a/report", json!({"triggers": [{"run": "a/load"}]}));
    task("a/export", json!({"triggers": [{"dataset": "raw.orders"}]}));
    project
}

/// The id of the one run of `target`, once it has succeeded.
pub fn only_run(project: &Project, target: &str) -> String {
    let ids = || column(&project.json(&format!("runs {target} -s succeeded")), "id");
    eventually("it ran", || !ids().is_empty());
    assert_eq!(ids().len(), 1);
    ids().remove(0)
}

#[test]
fn a_paused_trigger_keeps_its_place_and_status_names_cause_and_effect() {
    let project = chain();
    assert_says(
        &project.ok("list").out,
        &["a/report", "on a/load succeeded"],
    );
    let unread = [
        "a/export",
        "on raw.orders updated",
        "active",
        "not yet read",
    ];
    assert_says(&project.ok("schedule list").out, &unread);
    let paused = project.json("schedule pause a/report");
    assert_eq!(paused["triggers"], json!([{"run": "a/load"}]));
    let listed = project.ok("schedule list").out;
    assert_says(&listed, &["a/report", "paused by local:ada"]);
    assert!(!listed.contains("changed"), "{listed}");

    let _server = Server::start(&project, "");
    project.ok("run a/load");
    let (load, export) = (only_run(&project, "a/load"), only_run(&project, "a/export"));
    assert_eq!(project.json("runs a/report"), json!([]));
    assert_says(&project.ok("schedule resume a/report").out, &["Resumed"]);
    let report = only_run(&project, "a/report");

    let status = |id: &str| project.ok(&format!("status {id}")).out;
    assert_says(&status(&export), &["Cause", "raw.orders", "a/load", &load]);
    assert_says(&status(&report), &["Cause", "the end of a/load", &load]);
    let effects = [
        "local:ada",
        "Effect",
        "a/export",
        &export,
        "Effect",
        &report,
    ];
    assert_says(&status(&load), &effects);
    let effects = &project.json(&format!("status {load}"))["effects"];
    assert_eq!(*effects, json!([export, report]));
}

#[test]
fn validate_finds_what_is_wrong_between_files() {
    let project = chain();
    assert_eq!(project.ok("validate").err, "");
    let follow = |reference, trigger| {
        project.task(
            reference,
            with(script("true"), json!({"triggers": [trigger]})),
        );
    };
    follow("a/load", json!({"run": "a/report"}));
    follow("a/stray", json!({"run": "a/lode"}));

    let output = project.exits(2, "validate --json");
    assert_eq!(
        output.json()["invalid"],
        json!(["a/load", "a/report", "a/stray"])
    );
    let said = [
        "warning: ",
        "no definition produces `raw.orders`",
        "a/load/manifest.json:1:",
        "cycle",
        "did you mean `a/load`?",
    ];
    assert_says(&output.err, &said);
    assert_says(&project.exits(2, "validate a/report").err, &["cycle"]);
    project.ok("validate a/export");
}
