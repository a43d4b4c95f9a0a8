//! Backfills that a server keeps.

use std::fs;

use serde_json::json;

use super::client;
use super::relay::Relay;
use crate::serve::Server;
use crate::support::*;

const DAYS: &str = "backfill a/daily --from 2026-03-01 --to 2026-03-05";

/// Each run notes its day. That of the 2nd then waits for the approval `ask`.
fn daily() -> Project {
    let project = Project::new();
    let note = json!({"env": {"DAY": "${{ run.scheduled-date }}"}});
    project.task("a/note", with(script(r#"echo $DAY >>"$GATES/ran""#), note));
    project.write(
        "a/daily.pipeline.yaml",
        r#"
schedule: "@daily"
tasks:
  - {name: note, task: a/note}
  - {name: ask, approval: {}, after: [note], when: {input: "${{ run.scheduled-date }}", in: [2026-03-02]}}
"#,
    );
    project
}

fn ran(project: &Project) -> String {
    let days = fs::read_to_string(project.path("ran")).unwrap();
    days.replace("2026-03-0", "").replace('\n', "")
}

#[test]
fn a_backfill_outlives_its_server_and_runs_each_tick_once() {
    let project = daily();
    let mut first = Server::start(&project, "--lease 2s");
    let relay = Relay::to(&first);
    let client = client(&relay.url);
    relay.lose_answer_to("POST /api/backfills ");
    let mut backfill = client.start(&format!("{DAYS} --json"));
    backfill.says("to approve it");
    assert!(relay.has_lost_the_answer());
    first.process.kill();
    assert_eq!(ran(&project), "12");

    let second = Server::start(&project, "--lease 2s");
    relay.move_to(&second);
    client.ok("approve last ask");
    let report = backfill.exits(0).json();
    assert_eq!(column(&report["runs"], "state"), ["succeeded"; 4]);
    assert_eq!(ran(&project), "1234");
    let id = report["id"].as_str().unwrap();
    assert_eq!(column(&client.json("backfills list"), "id"), [id]);
    assert_eq!(project.json(&format!("backfills watch {id}")), report);
    assert_eq!(client.json(DAYS), json!({"ticks": [], "runs": []}));
}

#[test]
fn a_backfill_is_left_to_the_server_and_cancelled() {
    let project = daily().env("USER", "ada");
    let server = Server::start(&project, "");
    let client = client(&server.url());
    let started = client.json(&format!("{DAYS} --background"));
    let id = started["id"].as_str().unwrap();
    let mut watch = client.start(&format!("backfills watch {id}"));
    watch.says("(2 of 4)").says("to approve it");
    project.ok(&format!("backfills cancel {id}"));
    assert_says(&watch.exits(1).out, &["Backfilled 1 of 4 ticks"]);
    let listed = client.ok("backfills list").out;
    assert_says(&listed, &[id, "1 of 4 succeeded", "cancelled by local:ada"]);

    let mut again = client.start(&format!("{DAYS} --rerun failed"));
    again.says("to approve it").signal("INT").exits(1);
    assert_eq!(
        column(&client.json("backfills list"), "state"),
        ["cancelled"; 2]
    );
    assert_eq!(ran(&project), "122");
    assert_says(
        &client.exits(2, "backfills watch ../runs").err,
        &["no backfill"],
    );
}
