//! The steps that run no job.

use serde_json::json;

use crate::support::*;

/// `a/export` asks, and then runs `a/story` as a child.
fn project() -> Project {
    let project = Project::new().with_story().env("USER", "ada");
    let steps = json!([
        {"name": "sign-off", "approval": {"message": "Export?"}},
        {"name": "load", "pipeline": "a/story", "after": ["sign-off"]},
    ]);
    project.pipeline("a/export", steps);
    project
}

#[test]
fn a_run_is_approved_shows_its_child_and_is_retried_through_the_parent() {
    let project = project();
    let mut run = project.start("run a/export");
    run.says("Export?").says("to approve it: datatask approve");
    let status = project.ok("status last");
    assert_says(&status.out, &["sign-off", "waiting for approval: Export?"]);
    assert_says(&status.err, &["datatask approve", "sign-off"]);
    assert_says(&project.ok("logs last sign-off").err, &["no job"]);

    project.ok("approve last sign-off --comment fine");
    let late = project.exits(2, "approve last sign-off --reject");
    assert_says(&late.err, &["too late", "local:ada"]);
    let failed = run.exits(1);
    assert_says(&failed.out, &["Starting a/story", "row 3 is bad"]);

    let parent = project.json("status last");
    let outputs = json!({"by": "local:ada", "comment": "fine"});
    assert_eq!(parent["steps"][0]["outputs"], outputs);
    let id = parent["id"].as_str().unwrap();
    let child = parent["steps"][1]["child"].as_str().unwrap();
    assert_says(&failed.err, &["its child run: datatask status", child]);
    assert_says(&project.ok("status last").out, &["load", child]);
    assert_says(&project.ok("logs last load").err, &[child]);
    assert_says(&project.ok("runs").out, &[child, "parent", id]);
    let status = project.ok(&format!("status {child}"));
    assert_says(&status.out, &["Parent", id, "step load"]);
    assert_says(&project.exits(2, &format!("retry {child}")).err, &[id]);

    project.open_gate("mended");
    let mut retry = project.start("retry last");
    retry.says("to approve it");
    project.ok("approve last sign-off");
    retry.exits(0);
}

#[test]
fn a_run_whose_child_waits_is_left_to_another_engine() {
    let project = project();
    project.pipeline(
        "a/outer",
        json!([{"name": "export", "pipeline": "a/export"}]),
    );
    let left = project.ok("run a/outer --detach");
    assert_says(&left.out, &["Detached a/outer", "Detached a/export"]);
    let (_, hint) = left.err.split_once("to let it go on: datatask ").unwrap();
    project.ok(&format!("{} --reject", hint.lines().next().unwrap()));

    let resumed = project.exits(1, "resume --json").json();
    assert_eq!(column(&resumed["resumed"], "target"), ["a/outer"]);
    let child = resumed["resumed"][0]["steps"][0]["child"].as_str().unwrap();
    let status = project.ok(&format!("status {child}"));
    assert_says(&status.out, &["rejected by local:ada"]);
}

#[test]
fn a_graph_and_a_dry_run_say_what_each_step_does() {
    let project = project();
    let steps = json!([
        {"name": "ask", "approval": {"message": "Go?"}},
        {"name": "load", "pipeline": "a/story"},
        {"name": "sales", "wait": {"run": "a/build"}},
        {"name": "settle", "wait": {"for": "10m"}},
    ]);
    project.pipeline("a/all", steps);
    project.ok("validate --executor process");
    let kinds = [
        "(approval)",
        "(pipeline: a/story)",
        "(wait: a/build)",
        "(wait)",
    ];
    assert_says(&project.ok("graph a/all").out, &kinds);
    assert_says(
        &project.ok("graph a/all --format mermaid").out,
        &["pipeline: a#47;story"],
    );
    let lines = [
        "Approval  Go?",
        "Pipeline  a/story",
        "run: a/build",
        "for: 10m",
    ];
    assert_says(&project.ok("run a/all --dry-run").out, &lines);
}

#[test]
fn build_finds_the_tasks_of_a_child() {
    let project = project();
    assert_says(
        &project.exits(2, "build a/export").err,
        &["nothing to build"],
    );
    project.write("a/build/code/Dockerfile", "FROM scratch");
    assert_says(
        &project.exits(2, "build a/export").err,
        &["a/build", "image-destination"],
    );
}

#[test]
fn a_retry_connects_to_the_executor_that_only_a_child_names() {
    let project = Project::new().with_story();
    project.pipeline("a/outer", json!([{"name": "story", "pipeline": "a/story"}]));
    project.exits(1, "run a/outer");
    project.task(
        "a/test",
        with(
            script("true"),
            json!({"executor": "docker", "image": "alpine"}),
        ),
    );
    let retry = project.exits(3, "retry last --executor process,docker");
    assert_says(&retry.err, &["no-docker.sock"]);
}
