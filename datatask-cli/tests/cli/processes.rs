//! Signals, crashes, and several processes on one store.

use std::process::Stdio;

use serde_json::json;

use crate::support::*;

/// `a/slow`: `work` waits at the gate `go`, and the `always` step `tidy` at the gate `tidy`.
fn slow() -> Project {
    let project = Project::new();
    let work = with(
        script(&format!("{}; echo done", wait_at("go"))),
        json!({"interruption-retries": 1, "retry-delay": 0}),
    );
    let steps = json!([
        {"name": "work", "manifest": work},
        {"name": "tidy", "manifest": script(&wait_at("tidy")), "dependance": ["work"], "run-if": "always"},
    ]);
    project.pipeline("a/slow", steps);
    project
}

#[test]
fn a_signal_cancels_and_lets_clean_up_run() {
    for signal in ["INT", "TERM"] {
        let project = slow();
        let mut run = project.start("run a/slow --json");
        run.says("work | waiting")
            .signal(signal)
            .says("tidy | waiting");
        project.open_gate("tidy");
        let status = run.exits(1).json();
        assert_eq!(status["state"], "cancelled");
        assert_eq!(states(&status), "work=cancelled tidy=succeeded");
    }
}

#[test]
fn a_second_signal_kills_the_clean_up_too() {
    let project = slow();
    let mut run = project.start("run a/slow --json");
    run.says("work | waiting")
        .signal("INT")
        .says("tidy | waiting")
        .signal("INT");
    assert_eq!(
        states(&run.exits(1).json()),
        "work=cancelled tidy=cancelled"
    );
}

#[test]
fn another_process_follows_the_log_until_the_step_ends() {
    let project = slow();
    let mut run = project.start("run a/slow");
    run.says("work | waiting");
    let (mut step, mut all) = (
        project.start("logs last work --follow"),
        project.start("logs last -f --json"),
    );
    step.says("waiting");
    project.open_gate("go");
    assert_eq!(step.exits(0).out, "waiting\ndone\n");
    project.open_gate("tidy");
    assert_eq!(
        column(&all.exits(0).json(), "text"),
        ["waiting", "done", "waiting"]
    );
    run.exits(0);
}

#[test]
fn another_process_cancels_and_then_forces() {
    let project = slow();
    let mut run = project.start("run a/slow");
    run.says("work | waiting");
    assert_says(&project.exits(2, "retry last").err, &["still running"]);
    project.ok("cancel last");
    run.says("tidy | waiting");
    assert_eq!(
        states(&project.json("cancel last --force --wait")),
        "work=cancelled tidy=cancelled"
    );
    assert_says(&run.exits(1).err, &["was cancelled"]);
    assert_says(&project.ok("cancel last").err, &["already ended"]);
}

#[test]
fn resume_finishes_the_runs_of_killed_hosts() {
    let project = slow();
    for _ in 0..2 {
        project
            .start("run a/slow --lease 3s")
            .says("work | waiting")
            .kill();
    }
    let mut resume = project.start("resume --json");
    resume.says("Resuming a/slow").says("attempt 2");
    project.open_gate("go");
    project.open_gate("tidy");
    let report = resume.exits(0).json();
    assert_eq!(
        column(&report["resumed"], "state"),
        ["succeeded", "succeeded"]
    );
    assert_eq!(
        report["resumed"][0]["steps"][0]["attempts"][0]["reason"],
        "interrupted"
    );
    assert_says(&project.ok("resume").err, &["nothing to resume"]);
}

#[test]
fn resume_leaves_a_live_engine_its_run_and_says_so() {
    let project = slow();
    let mut run = project.start("run a/slow --lease 10m");
    run.says("work | waiting");
    let output = project.ok("resume --lease 200ms --json");
    assert_says(&output.err, &["leaving run", "its engine is alive"]);
    assert_eq!(column(&output.json()["left-alone"], "target"), ["a/slow"]);
    run.signal("INT")
        .says("tidy | waiting")
        .signal("INT")
        .exits(1);
}

#[test]
fn a_run_with_no_engine_says_what_it_waits_for() {
    let project = Project::new();
    project.task(
        "a/pooled",
        with(script(&wait_at("go")), json!({"pool": "db"})),
    );
    project
        .start("run a/pooled --pool db=1 --lease 3s")
        .says("waiting")
        .kill();
    project.start("status last --wait").says("engine is gone");
    assert_says(&project.ok("runs").out, &["running", "engine is gone"]);
    assert_says(
        &project.ok("resume").err,
        &["leaving run", "engine is gone", "db"],
    );
    assert_says(
        &project.ok("cancel last").err,
        &[
            "nothing has stopped yet",
            "engine is gone",
            "datatask resume",
        ],
    );
    let report = project.exits(1, "resume --pool db=1 --json").json();
    assert_eq!(column(&report["resumed"], "state"), ["cancelled"]);
}

#[test]
fn processes_share_one_sqlite_file_from_its_creation_on() {
    let project = Project::new();
    let items: Vec<_> = (0..40).collect();
    project.pipeline(
        "a/wide",
        json!([{"name": "s", "for-each": items, "max-parallel": 4, "manifest": script("seq 50")}]),
    );
    let mut runs: Vec<_> = (0..4)
        .map(|_| project.start("run a/wide --no-logs"))
        .collect();
    while !runs.iter_mut().all(Running::has_ended) {
        project.ok("runs");
        project.ok("prune --older-than 1h");
    }
    for run in &mut runs {
        assert_eq!(run.exits(0).err, "");
    }
    assert_eq!(column(&project.json("runs"), "state"), ["succeeded"; 4]);
    assert_eq!(project.ok("logs last s").out.lines().count(), 40 * 50);
}

#[test]
fn output_that_nobody_reads_holds_up_neither_the_steps_nor_a_cancel() {
    let project = Project::new();
    let steps = json!([
        {"name": "loud", "manifest": script("seq -f %0100g 20000")},
        {"name": "slow", "manifest": script(&wait_at("go")), "dependance": ["loud"]},
    ]);
    project.pipeline("a/loud", steps);
    let mut command = project.command("run a/loud");
    let run = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it was stored", || project.json("runs") != json!([]));
    project.start("logs last slow --follow").says("waiting");
    assert_eq!(
        states(&project.json("cancel last --wait")),
        "loud=succeeded slow=cancelled"
    );
    let shown = String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap();
    assert_says(&shown, &["0020000\n", "Succeeded loud", "Cancelled slow"]);
}
