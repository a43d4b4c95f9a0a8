//! The command as PID 1, in a PID namespace of its own.

use std::fs;

use serde_json::json;

use crate::support::*;

fn start_as_init(project: &Project, line: &str) -> Running {
    let unshare = ["unshare", "--pid", "--kill-child", "--mount-proc"];
    Running::spawn(project.command_under(&unshare, line))
}

/// Zombies included.
fn children_of(parent: u32) -> Vec<u32> {
    let child = |entry: fs::DirEntry| {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let id = entry.file_name().to_str()?.parse().ok()?;
        status.contains(&format!("PPid:\t{parent}\n")).then_some(id)
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(child)
        .collect()
}

#[test]
#[ignore = "needs root, for a PID namespace"]
fn it_reaps_orphans_and_every_step_keeps_its_exit_code() {
    let project = Project::new();
    let codes: Vec<_> = (1..=100).collect();
    let env = json!([{"name": "CODE", "value": "${{ item }}"}]);
    project.task("a/orphans", script("(true &); (true &); exit $CODE"));
    project.task(
        "a/last",
        script(&format!("echo parent $PPID; {}", wait_at("go"))),
    );
    project.pipeline(
        "a/flow",
        json!([
        {"name": "each", "namespacetask": "a/orphans", "for-each": codes, "env": env},
        {"name": "last", "namespacetask": "a/last", "dependance": ["each"], "run-if": "always"},
        ]),
    );
    let mut run = start_as_init(&project, "run a/flow --json");
    run.says("parent 1\n");
    let init = children_of(run.id())[0];
    eventually("only the last step is left", || {
        children_of(init).len() == 1
    });

    project.open_gate("go");
    let status = run.exits(1).json();
    let instances = status["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["instance-of"] == "each");
    let exits: Vec<_> = instances
        .map(|step| step["attempts"][0]["exit-code"].clone())
        .collect();
    assert_eq!(json!(exits), json!(codes));
}

#[test]
#[ignore = "needs root, for a PID namespace"]
fn each_signal_counts_once_and_exit_statuses_come_through() {
    let project = Project::new();
    let stubborn = format!("trap 'echo asked to stop' TERM; {}", wait_at("never"));
    project.task("a/stubborn", script(&stubborn));
    let mut run = start_as_init(&project, "run a/stubborn");
    run.says("waiting");
    let init = children_of(run.id())[0];
    signal(init, "TERM");
    assert!(
        !run.says("asked to stop")
            .so_far()
            .err
            .contains("killing the steps")
    );
    signal(init, "INT");
    assert_says(&run.exits(1).err, &["was cancelled"]);

    let mut server = start_as_init(&project, "serve --listen 127.0.0.1:0");
    server.says("Serving");
    signal(children_of(server.id())[0], "TERM");
    server.exits(0);
    start_as_init(&project, "run a/missing").exits(2);
}
