//! `runs`, `status`, `logs` and `prune`.

use serde_json::json;

use crate::support::*;

#[test]
fn runs_are_filtered_and_paged_newest_first() {
    let project = Project::new().with_story();
    project.ok("run a/build --label team=x");
    project.exits(1, "run a/test --label team=y");
    project.exits(1, "run a/story --label team=x");
    let targets =
        |options: &str| column(&project.json(&format!("runs {options}")), "target").join(" ");
    assert_eq!(targets(""), "a/story a/test a/build");
    assert_eq!(targets("./a/test"), "a/test");
    assert_eq!(targets("--status succeeded,running"), "a/build");
    assert_eq!(targets("--status failed --label team=x"), "a/story");
    assert_eq!(targets("--since 1h --until now"), "a/story a/test a/build");
    assert_eq!(targets("--until 1h"), "");

    let page = project.ok("runs --limit 2");
    assert_says(&page.out, &["RUN", "a/story", "failed", "a/test"]);
    assert_eq!(targets(page.err.split('`').nth(1).unwrap()), "a/build");
    assert!(project.json("runs")[0].get("steps").is_none());
}

#[test]
fn a_run_is_found_by_a_prefix_of_its_id() {
    let project = Project::new().with_story();
    let status = project.exits(1, "run a/story --json").json();
    let prefix = &status["id"].as_str().unwrap()[..3];
    let shown = project.ok(&format!("status {prefix}")).out;
    assert_says(
        &shown,
        &[
            "a/story", "failed", "test", "failed", "code 7", "build", "blocked",
        ],
    );
    project.exits(1, &format!("status {prefix} --wait"));
    assert_says(&project.exits(2, "status uuuuuu").err, &["no run uuuuuu"]);
}

#[test]
fn logs_are_bare_for_a_step_and_labelled_for_a_run() {
    let project = Project::new();
    let flaky =
        script(r#"printf 'try %s \033[1m\377\n' $DATATASK_ATTEMPT; [ $DATATASK_ATTEMPT = 2 ]"#);
    project.task(
        "a/flaky",
        with(flaky, json!({"retries": 1, "retry-delay": "0s"})),
    );
    assert_says(
        &project.ok("run a/flaky").out,
        &["Retrying script", "attempt 2"],
    );

    assert_eq!(
        project.command("logs last script").output().unwrap().stdout,
        b"try 2 \x1b[1m\xff\n"
    );
    assert!(
        project
            .ok("logs last script --attempt 1")
            .out
            .starts_with("try 1")
    );
    assert_says(
        &project.ok("logs last --timestamps").out,
        &["script | 20", "Z try 1", "script #2 | 20", "Z try 2"],
    );
    let lines = project.json("logs last");
    assert_eq!(
        (column(&lines, "step").len(), &lines[1]["attempt"]),
        (2, &json!(2))
    );
    assert_eq!(project.json("logs last --tail 0"), json!([]));
    for (line, words) in [
        ("logs last scrpit", "did you mean"),
        ("logs last script --attempt 3", "no attempt 3"),
    ] {
        let error = project.exits(2, &format!("{line} --json")).json();
        assert_says(error["message"].as_str().unwrap(), &[words]);
    }
}

#[test]
fn a_log_past_its_limit_keeps_its_head_and_tail() {
    let project = Project::new();
    project.task("a/loud", script("seq -f %01000g 8000"));
    project.ok("run a/loud --quiet --max-log-mib 1");
    let log = project.ok("logs last script").out;
    assert_says(&log, &["0001\n", "were cut", "8000\n"]);
    assert!(log.len() < 4 << 20);
}

#[test]
fn old_runs_are_pruned_on_request_or_by_retention() {
    let project = Project::new().with_story();
    project.ok("run a/build");
    project.ok("run a/build --retention 1d");
    assert_eq!(project.json("prune --older-than 1h"), json!({"pruned": 0}));
    assert_says(&project.ok("prune --older-than 0s").out, &["Pruned 2 runs"]);
    let first = project.json("run a/build")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    project.ok("run a/build --retention 1ms");
    assert!(!column(&project.json("runs"), "id").contains(&first));
}

#[test]
fn an_empty_log_says_why() {
    let project = Project::new().with_story();
    project.exits(1, "run a/story");
    let output = project.ok("logs last build");
    assert_eq!(output.out, "");
    assert_says(&output.err, &["the step is blocked"]);
}

#[test]
fn a_key_that_finds_an_earlier_run_says_that_nothing_was_started() {
    let project = Project::new().with_story();
    let is_reused = || {
        project
            .ok("run a/build --key k")
            .err
            .contains("nothing was started")
    };
    assert_eq!([is_reused(), is_reused()], [false, true]);
}

#[test]
fn a_failure_that_was_allowed_is_told_from_one_that_was_not() {
    let project = Project::new().with_story();
    let steps = json!([
        {"name": "lint", "namespacetask": "a/test", "allow-failure": true},
        {"name": "test", "namespacetask": "a/test"},
    ]);
    project.write(
        "a/both/pipeline.json",
        json!({"name": "both", "tasks": steps}).to_string(),
    );
    let output = project.exits(1, "run a/both");
    assert_says(&output.out, &["1 failed (allowed), 1 failed"]);
    assert!(!output.err.contains("step `lint`"));
    let steps = &project.json("status last")["steps"];
    assert_eq!(
        (&steps[0]["failure-allowed"], &steps[1]["failure-allowed"]),
        (&json!(true), &json!(null))
    );
}

#[test]
fn a_store_of_format_1_is_pruned_and_stays_in_its_format() {
    use datatask_core::store::ValueWrite;
    use datatask_core::{Engine, Manifest, Shutdown, Store, from_fn};

    let project = Project::new();
    project.write(".datatask/.gitignore", "*");
    let open =
        || datatask_sql::SqliteStore::open_without_upgrade(project.path(".datatask/runs.db"));
    block_on(async {
        let store = open().await.unwrap();
        let builder = Engine::builder(from_fn(|_, _| async {})).store(store.clone());
        let engine = builder.start().await.unwrap();
        let run = engine.run(Manifest::builder("old").build().unwrap()).await;
        run.unwrap().wait().await.unwrap();
        engine.shutdown(Shutdown::Detach).await;
        store.close().await;
    });
    assert_eq!(project.json("prune --older-than 0s")["pruned"], 1);
    let write = [ValueWrite::new("a", 0, Some(Vec::new()))];
    let refusal = block_on(async { open().await.unwrap().write_values(&write).await });
    assert_says(&refusal.unwrap_err().to_string(), &["format 1"]);
}
