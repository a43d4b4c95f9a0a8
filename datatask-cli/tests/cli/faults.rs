//! `doctor`, and the ways out of faults that never pass.

use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::support::*;

/// Its one run has lost its engine, whose scope was `old`, in the middle of a step.
fn stranded() -> Project {
    let project = Project::new().without_env("DATATASK_EXECUTOR");
    project.task("a/slow", script(&wait_at("go")));
    let mut run = project.start("run a/slow --executor process --scope old --lease 3s");
    run.says("waiting").kill();
    project.start("status last --wait").says("engine is gone");
    project
}

fn faults(project: &Project, options: &str) -> Value {
    let report = project.exits(1, &format!("doctor --json {options}")).json();
    assert_eq!(report["ok"], false);
    report["faults"].clone()
}

#[test]
fn doctor_finds_nothing_wrong_with_a_new_workspace_and_creates_nothing() {
    let project = Project::new().with_story();
    assert_says(
        &project.ok("doctor").out,
        &[
            "no store yet",
            "process",
            "3 definitions",
            "Time zones 20",
            "built in",
            "no faults",
        ],
    );
    assert_eq!(column(&faults(&project, "--state typo"), "kind"), ["store"]);
    assert!(!project.path(".datatask").exists() && !project.path("typo").exists());
    project.ok("run a/build");
    assert_eq!(project.json("doctor")["faults"], json!([]));
}

#[test]
fn doctor_reports_every_fault_at_once_each_with_its_fix() {
    let project = Project::new().with_story();
    project.write("a/test/manifest.json", "{");
    let garbage = "not a database".repeat(100);
    project.write(".datatask/runs.db", &garbage);
    let options = "--executor docker,kubernetes,process";
    let found = faults(&project, options);
    let mut kinds = column(&found, "kind");
    kinds.dedup();
    assert_eq!(kinds, ["backend", "store", "broken-definition"]);
    assert_eq!(column(&found, "subject")[..2], ["docker", "kubernetes"]);
    assert_says(
        &project.exits(1, &format!("doctor {options}")).out,
        &[
            "backend: docker",
            "Fix",
            "runs.db",
            "Fix",
            "a/test/manifest.json",
            "Fix",
        ],
    );
    assert_eq!(
        std::fs::read_to_string(project.path(".datatask/runs.db")).unwrap(),
        garbage
    );
}

#[test]
fn doctor_reports_time_zone_rules_that_cannot_be_read() {
    let project = Project::new().env("DATATASK_ZONEINFO", "nowhere");
    assert_eq!(column(&faults(&project, ""), "kind"), ["time-zones"]);
}

#[test]
fn doctor_reports_a_repository_that_cannot_be_read() {
    let project = Project::new();
    assert_eq!(
        column(&faults(&project, "--repository gone=./nowhere"), "kind"),
        ["catalog"]
    );
}

#[test]
fn a_run_that_no_engine_can_take_is_found_and_abandoned_with_no_flag() {
    let project = stranded();
    let found = faults(&project, "--executor process");
    assert_eq!(column(&found, "kind"), ["stranded-run"]);
    assert_says(&column(&found, "fix")[0], &["cancel --abandon"]);

    let asked = project.ok("cancel last");
    assert_says(
        &asked.err,
        &["nothing has stopped yet", "resume --executor process"],
    );
    let (_, abandon) = asked.err.trim().rsplit_once("datatask ").unwrap();
    assert_says(abandon, &["cancel --abandon"]);
    let output = project.ok(&format!("{abandon} --json"));
    assert_says(&output.err, &["Abandoned a/slow", "warning:", "may"]);
    assert_eq!(output.json()["state"], "cancelled");
    project.ok("doctor --executor process");
    assert_says(&project.ok("cancel last --abandon").err, &["already ended"]);
}

#[test]
fn an_engine_of_the_same_scope_takes_the_run() {
    let project = stranded();
    let resume = |scope: &str| format!("resume --executor process --scope {scope} --json");
    assert_says(
        &project.ok(&resume("new")).err,
        &["leaving run", "--abandon"],
    );
    let report = project.exits(1, &resume("old")).json();
    assert_eq!(
        report["resumed"][0]["steps"][0]["attempts"][0]["reason"],
        "interrupted"
    );
}

#[test]
fn a_run_with_a_damaged_journal_is_abandoned_and_pruned() {
    let project = stranded();
    block_on(async {
        let url = format!("sqlite://{}", project.path(".datatask/runs.db").display());
        let mut database = SqliteConnection::connect(&url).await.unwrap();
        let damage = sqlx::query("UPDATE journal SET entry = CAST('[{x' AS BLOB)");
        damage.execute(&mut database).await.unwrap();
        database.close().await.unwrap();
    });
    project.exits(3, "status last");
    let found = faults(&project, "--executor process --scope old");
    assert_eq!(column(&found, "kind"), ["stranded-run"]);
    assert_says(&project.exits(3, "cancel last").err, &["cancel --abandon"]);

    let output = project.ok("cancel last --abandon --json");
    assert_says(&output.err, &["warning:", "may remain"]);
    assert_eq!(output.json()["state"], "cancelled");
    assert_says(output.json()["warnings"][0].as_str().unwrap(), &["unread"]);
    assert_eq!(project.json("prune --older-than 0s")["pruned"], 1);
}

#[test]
fn a_run_with_a_live_engine_is_not_abandoned() {
    let project = Project::new();
    project.task("a/slow", script(&wait_at("go")));
    let mut run = project.start("run a/slow --lease 10m");
    run.says("waiting");
    let refused = project.exits(2, "cancel last --abandon --lease 200ms");
    assert_says(&refused.err, &["live engine"]);
    project.open_gate("go");
    run.exits(0);
}
