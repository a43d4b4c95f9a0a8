//! Lost connections, lost answers and servers that are gone.

use serde_json::json;

use super::client;
use super::relay::Relay;
use crate::serve::Server;
use crate::support::*;

const ROUNDS: u32 = 3;
/// More than a page of the API.
const LINES_EACH: u32 = 12_000;

/// Counts from 1, with a pause at each of the gates `1`, `2` and so on.
fn counting() -> Project {
    let project = Project::new();
    let count = format!(
        r#"for round in $(seq {ROUNDS}); do
            seq $((round * {LINES_EACH} - {LINES_EACH} + 1)) $((round * {LINES_EACH}))
            while [ -d "$GATES" ] && [ ! -e "$GATES/$round" ]; do sleep 0.05; done
        done"#
    );
    project.task("a/count", script(&count));
    project.task("a/end", script("echo last words"));
    let steps = json!([
        {"name": "count", "task": "a/count"},
        {"name": "end", "task": "a/end", "after": ["count"]},
    ]);
    project.pipeline("a/both", steps);
    project
}

#[test]
fn progress_and_logs_go_on_through_other_replicas_with_each_line_once() {
    let project = counting();
    let servers = [Server::start(&project, ""), Server::start(&project, "")];
    let relay = Relay::to(&servers[0]);
    let client = client(&relay.url);
    let mut run = client.start("run a/both");
    run.says("Running count");
    let mut logs = client.start("logs last count --follow");
    for round in 1..=ROUNDS {
        let last = format!("{}\n", round * LINES_EACH);
        run.says(&last);
        logs.says(&last);
        relay.move_to(&servers[round as usize % 2]);
        project.open_gate(&round.to_string());
    }

    let numbers = Vec::from_iter((1..=ROUNDS * LINES_EACH).map(|it| it.to_string()));
    assert!(logs.exits(0).out.lines().eq(&numbers));
    let shown = run.exits(0).out;
    let counted = shown.lines().filter_map(|it| it.split_once("count | "));
    assert!(counted.map(|(_, line)| line).eq(&numbers));
    for words in ["Starting", "Running count", "Running end", "last words"] {
        assert_eq!(shown.matches(words).count(), 1, "{words}");
    }
}

#[test]
fn a_command_waits_for_a_server_that_is_killed() {
    let project = Project::new().with_story();
    let steps = json!([
        {"name": "ask", "approval": {"message": "Go?"}},
        {"name": "build", "task": "a/build", "after": ["ask"]},
    ]);
    project.pipeline("a/ask", steps);
    let mut first = Server::start(&project, "--lease 2s");
    let relay = Relay::to(&first);
    let client = client(&relay.url);
    let mut run = client.start("run a/ask");
    run.says("to approve it");
    first.process.kill();
    run.says("trying again");

    let second = Server::start(&project, "--lease 2s");
    relay.move_to(&second);
    client.ok("approve last ask");
    let output = run.exits(0);
    assert_says(&output.out, &["Go?", "built", "succeeded"]);
    assert_eq!(output.out.matches("Starting").count(), 1, "{output:#?}");
    assert_says(&output.err, &["answers again"]);
}

#[test]
fn a_lost_answer_starts_no_second_run_and_repeats_no_decision() {
    let project = Project::new();
    project.pipeline("a/ask", json!([{"name": "ask", "approval": {}}]));
    let server = Server::start(&project, "");
    let relay = Relay::to(&server);
    let client = client(&relay.url);

    relay.lose_answer_to("POST /api/runs ");
    let started = client.ok("run a/ask --detach");
    assert!(relay.has_lost_the_answer());
    assert!(!started.err.contains("nothing was started"), "{started:#?}");
    assert_eq!(column(&project.json("runs"), "target"), ["a/ask"]);

    relay.lose_answer_to("/decide");
    let unsure = client.exits(3, "approve last ask");
    assert_says(&unsure.err, &["may have been made"]);
    client.ok("status last --wait");
}

#[test]
fn a_signal_before_the_answer_cancels_the_run_once_a_limiting_proxy_lets_it() {
    let project = Project::new();
    project.pipeline("a/ask", json!([{"name": "ask", "approval": {}}]));
    let server = Server::start(&project, "");
    let relay = Relay::to(&server);
    relay.limit_after_loss(true);
    relay.lose_answer_to("POST /api/runs ");
    let mut run = client(&relay.url).start("run a/ask --key once");
    run.says("trying again");
    run.signal("TERM");
    run.says("waiting for the server's answer");
    std::thread::sleep(std::time::Duration::from_secs(1));
    relay.limit_after_loss(false);
    assert!(!run.exits(1).err.contains("nothing was started"));
    assert_eq!(column(&project.json("runs"), "state"), ["cancelled"]);
}

#[test]
fn what_cannot_reach_a_server_is_refused() {
    let project = Project::new().with_story();
    let server = Server::start(&project, "");
    let client = client(&server.url());
    for (line, words) in [
        ("run a/build --executor docker", "--executor has no effect"),
        ("run a/build --run-pool db", "--run-pool has no effect"),
        ("run a/build --build", "`datatask build` first"),
        ("list -C .", "--workspace has no effect"),
        ("resume", "takes no server"),
        ("validate --server http://127.0.0.1:1", "takes no server"),
        ("runs --server jobs", "not an address"),
        ("runs --server http://ada:hunter2@127.0.0.1:1", "no user"),
        ("status ../info", "../info"),
        (
            "backfill a/build --from now --to now --background --server ''",
            "give --server",
        ),
    ] {
        let refusal = client.exits(2, line).err;
        assert_says(&refusal, &[words]);
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
    assert_eq!(project.json("runs"), json!([]));

    let elsewhere = client.exits(3, &format!("runs --server {}/other", server.url()));
    assert_says(&elsewhere.err, &["404", "prefix"]);
    let relay = Relay::to(&server);
    drop(server);
    let gone = client.exits(3, &format!("runs --json --server {}", relay.url));
    assert_eq!(gone.json()["error"], "unavailable");
}
