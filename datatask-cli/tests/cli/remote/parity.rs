//! A command prints the same, and exits the same, on the store and through a server.

use serde_json::json;

use super::client;
use crate::serve::Server;
use crate::support::*;
use crate::triggers::{chain, only_run};

struct Both {
    project: Project,
    client: Project,
    _server: Server,
}

impl Both {
    fn of(project: Project) -> Self {
        let server = Server::start(&project, "");
        Self {
            project,
            client: client(&server.url()),
            _server: server,
        }
    }

    #[track_caller]
    fn agree(&self, code: i32, lines: &[&str]) {
        for line in lines {
            for line in [line.to_string(), format!("{line} --json")] {
                let (mut here, mut there) = (self.project.start(&line), self.client.start(&line));
                let (here, there) = (here.exits(code), there.exits(code));
                assert_eq!(here.out, there.out, "{line}");
                assert_eq!(here.err, there.err, "{line}");
            }
        }
        assert!(!self.client.path(".datatask").exists());
    }
}

/// Without what differs between two runs: ids and durations.
fn story(output: &Output) -> Vec<String> {
    let text = [&output.out[..], &output.err].concat();
    let words = text
        .split_whitespace()
        .map(|it| it.trim_end_matches([')', ':']));
    let is_duration = |word: &str| word.starts_with(char::is_numeric) && word.ends_with('s');
    let words = words.filter(|word| word.len() != 16 && !is_duration(word));
    words.map(str::to_owned).collect()
}

#[test]
fn definitions_read_the_same() {
    let project = chain().with_story();
    let daily = json!({
        "schedule": "30 2 * * *", "timezone": "Europe/Paris", "params": {"table": "orders"},
        "description": "Loads", "env": {"DAY": "${{ run.scheduled-date }} ${{ params.table }}"},
    });
    project.task("a/daily", with(script("true"), daily));
    let steps = json!([
        {"name": "ask", "approval": {"message": "Go?"}},
        {"name": "settle", "wait": {"for": "10m"}, "after": ["ask"]},
        {"name": "child", "pipeline": "a/story", "after": ["settle"]},
    ]);
    project.pipeline("a/outer", steps);
    project.write("a/broken/manifest.json", "{");
    let both = Both::of(project);
    both.agree(
        0,
        &[
            "list",
            "graph a/outer",
            "graph a/story --format mermaid",
            "schedule next a/daily --after 2026-03-28 --count 3",
            "run a/daily --dry-run --scheduled-time 2026-03-29 -p table=rates",
            "run a/outer --dry-run",
            "backfill a/daily --from 2026-03-28 --to 2026-03-31 --dry-run",
            "backfill --schedule-id a/daily --from 2026-03-28 --to 2026-03-31 --dry-run",
        ],
    );
    both.agree(2, &["schedule next a/story"]);
    for line in [
        "run a/daily -p tabel=rates",
        "run a/broken",
        "run a/missing",
        "graph a/missing",
        "schedule pause a/story",
    ] {
        assert_eq!(
            both.client.exits(2, &format!("{line} --json")).json()["error"],
            "invalid"
        );
    }
    let doctor = both.client.exits(1, "doctor").out;
    assert_says(&doctor, &["broken-definition: a/broken"]);
}

#[test]
fn runs_read_the_same() {
    let project = Project::new().with_story();
    let twice = r#"echo "try $DATATASK_ATTEMPT"; echo é >&2; [ "$DATATASK_ATTEMPT" = 2 ]"#;
    project.task(
        "a/twice",
        with(script(twice), json!({"retries": 1, "retry-delay": 0})),
    );
    let steps = json!([
        {"name": "each", "task": "a/twice", "for-each": ["x", "y"]},
        {"name": "test", "task": "a/test", "after": ["each"]},
        {"name": "build", "task": "a/build", "after": ["test"]},
    ]);
    project.pipeline("a/all", steps);
    project.ok("run a/build --label team=sales --label tier=1");
    project.ok("run a/build --label team=sales");
    project.exits(1, "run a/all --max-parallel 1");
    let both = Both::of(project);
    both.agree(
        0,
        &[
            "runs",
            "runs a/build --limit 1",
            "runs --status failed,cancelled --since 1h",
            "runs --label team=sales --label tier=1",
            "runs --before last",
            "status last",
            "graph last",
            "logs last",
            "logs last each",
            "logs last 'each[0]' --attempt 1 --timestamps",
            "logs last test --tail 3 --follow",
            "logs last build",
            "cancel last",
            "prune --older-than 1h",
        ],
    );
    both.agree(1, &["status last --wait"]);
    both.agree(
        2,
        &[
            "status zzzzzzzz",
            "logs last tset",
            "logs last test --attempt 2",
            "approve last test",
            "retry last --from tset",
        ],
    );
}

#[test]
fn a_run_fails_and_is_retried_the_same() {
    let both = Both::of(Project::new().with_story());
    let here = both.project.exits(1, "run a/story");
    assert_eq!(story(&both.client.exits(1, "run a/story")), story(&here));

    both.project.open_gate("mended");
    let retried = both.client.json("retry last --key again");
    assert_eq!(states(&retried), "test=succeeded build=succeeded");
    assert_eq!(retried, both.project.json("status last"));
    assert_eq!(retried.get("started-by"), None);
    let repeated = both.client.ok("run a/story --key again");
    assert_says(&repeated.err, &["nothing was started"]);

    both.project
        .pipeline("a/outer", json!([{"name": "child", "pipeline": "a/story"}]));
    assert_says(
        &both.client.ok("run a/outer").out,
        &["Starting a/story", "built"],
    );
}

#[test]
fn a_signal_cancels_the_run_on_the_server() {
    let project = Project::new();
    project.task("a/slow", script(&wait_at("never")));
    let both = Both::of(project);
    let mut run = both.client.start("run a/slow");
    run.says("waiting").signal("INT").exits(1);
    assert_eq!(both.project.json("status last")["state"], "cancelled");
}

#[test]
fn schedules_triggers_and_pools_are_the_same() {
    let project = chain();
    project.task(
        "a/yearly",
        with(script("true"), json!({"schedule": "0 0 29 2 *"})),
    );
    let both = Both::of(project);
    both.client.ok("run a/load");
    let load = only_run(&both.project, "a/load");
    only_run(&both.project, "a/export");
    let report = only_run(&both.project, "a/report");
    for line in [
        "schedule pause a/report",
        "schedule pause a/yearly",
        "pool set 'tenant/*' 2",
    ] {
        both.client.ok(line);
        both.agree(0, &[line]);
    }
    both.agree(
        0,
        &[
            &format!("status {load}"),
            &format!("status {report}"),
            "schedule list",
            "schedule resume a/report",
            "schedule resume a/yearly",
            "pool list",
        ],
    );
    both.agree(
        2,
        &[
            "pool remove db",
            "subscription remove billing",
            "subscription skip billing",
        ],
    );
    both.client.ok("pool remove 'tenant/*'");
    assert_eq!(both.project.json("pool list"), json!([]));
    let names = |project: &Project| column(&project.json("subscription list"), "name");
    assert_eq!(names(&both.client), names(&both.project));
}
