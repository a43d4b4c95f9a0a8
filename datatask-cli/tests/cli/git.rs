//! `--repository`.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn git(project: &Project, line: &str) -> String {
    let mut command = Command::new("git");
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    let output = command
        .args(line.split(' '))
        .current_dir(project.path(".clone"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Pushes `etl/flow`, whose second step prints `word` from its manifest and from a file.
fn push(project: &Project, word: &str) -> String {
    project.write(".clone/say/word", format!("{word}\n"));
    project.task(".clone/say", script(&format!("echo {word}; cat word")));
    let steps = json!([
        {"name": "wait", "manifest": script(&wait_at("go"))},
        {"name": "say", "namespacetask": "etl/say", "dependance": ["wait"]},
    ]);
    project.pipeline(".clone/flow", steps);
    for line in [
        "add .",
        "commit -m change",
        "push ../.remote.git HEAD:refs/heads/main",
    ] {
        git(project, line);
    }
    git(project, "rev-parse HEAD")
}

fn with_remote() -> Project {
    let project = Project::new();
    project.write(".clone/README", "");
    git(&project, "init");
    git(&project, "init --bare ../.remote.git");
    let repository = format!("etl={}#main", project.path(".remote.git").display());
    project.env("DATATASK_REPOSITORY", repository)
}

#[test]
fn a_pushed_commit_changes_the_next_run_but_not_one_in_flight() {
    let project = with_remote();
    let old = push(&project, "old");
    let mut in_flight = project.start("run etl/flow --json");
    in_flight.says("wait | waiting");
    let new = push(&project, "new");
    project.ok("run etl/say");
    assert_eq!(project.ok("logs last script").out, "new\nnew\n");
    assert_says(
        &project.ok("status last").out,
        &["Commit", &format!("etl={new}")],
    );

    project.open_gate("go");
    let output = in_flight.exits(0);
    assert_eq!(output.json()["revisions"], json!({"etl": old}));
    assert_says(&output.err, &["say | old\n", "say | old\n"]);
}

#[test]
fn the_last_good_commit_goes_on_with_a_warning_when_the_remote_is_gone() {
    let project = with_remote();
    push(&project, "old");
    assert_eq!(
        column(&project.json("list"), "target"),
        ["etl/flow", "etl/say"]
    );
    assert!(!project.path(".datatask").exists());
    std::fs::remove_dir_all(project.path(".remote.git")).unwrap();
    let output = project.ok("run etl/say");
    assert_says(&output.out, &["script | old"]);
    assert_says(
        &output.err,
        &["warning: going on with the last good commit"],
    );
    project.exits(3, "run etl/say --git-cache empty");
}

#[test]
fn a_server_picks_up_a_pushed_schedule() {
    let project = with_remote();
    push(&project, "old");
    let mut server = project.start("serve --listen 127.0.0.1:0 --fetch-every 1s");
    server.says("Serving");
    project.task(
        ".clone/nightly",
        with(script("true"), json!({"schedule": "@yearly"})),
    );
    push(&project, "new");
    eventually("the schedule was stored", || {
        project
            .ok("schedule list --repository ''")
            .out
            .contains("etl/nightly")
    });
}

#[test]
fn credentials_in_a_refused_repository_are_not_shown() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://me:hunter22@{}/x.git", server.local_addr().unwrap());
    let output = Project::new().exits(2, &format!("list --json --repository {url}"));
    assert!(!(output.out + &output.err).contains("hunter22"));
}

#[test]
fn a_repository_can_be_the_root_and_a_path_is_still_the_local_file() {
    let project = with_remote().without_env("DATATASK_REPOSITORY");
    project.write(".clone/lib/say.task.yaml", "script: echo pushed");
    push(&project, "unused");
    project.write("lib/say.task.yaml", "script: echo local");
    project.write("etc/datatask.yaml", "repository: ['.=../.remote.git#main']");
    for options in [
        "--repository .=.remote.git#main",
        "--config etc/datatask.yaml",
    ] {
        assert_says(
            &project.ok(&format!("run lib/say {options}")).out,
            &["| pushed"],
        );
        assert_says(
            &project.ok(&format!("run lib/say.task.yaml {options}")).out,
            &["| local"],
        );
    }
}
