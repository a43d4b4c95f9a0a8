//! What is refused, and with which exit status.

use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

/// Docker cannot be reached, so status 2 shows that the input was checked first.
#[track_caller]
fn assert_refused(project: &Project, line: &str, words: &[&str]) {
    let output = project.exits(2, &format!("{line} --json"));
    assert_says(&output.err, words);
    assert_eq!(output.json()["error"], "invalid");
    assert!(!project.path(".datatask").exists(), "{line}");
}

fn without_backends() -> Project {
    Project::new()
        .with_story()
        .env("DATATASK_EXECUTOR", "docker")
}

#[test]
fn a_bad_file_is_refused_with_its_name_the_place_and_the_fix() {
    let project = without_backends();
    let step = |name: &str, after: &str| json!({"name": name, "namespacetask": "a/test", "dependance": [after]});
    let plain = |task: &str| json!({"name": "x", "namespacetask": task});
    let pipeline = |steps| json!({"name": "p", "tasks": steps}).to_string();
    let cases: [(&str, String, &[&str]); 10] = [
        ("manifest", "{\n\"name\": \"x\",,\n}".into(), &[":2:"]),
        (
            "manifest",
            r#"{"name": "x", "cpu_limit": 1}"#.into(),
            &["cpu_limit", "`cpu-limit`"],
        ),
        (
            "manifest",
            r#"{"name": "x", "name": "y"}"#.into(),
            &[":1:", "name"],
        ),
        (
            "manifest",
            r#"{"name": "x", "memory-limit": "2 gigs"}"#.into(),
            &["memory-limit", "2 gigs"],
        ),
        (
            "pipeline",
            pipeline(json!([
                step("aa", "cc"),
                step("bb", "aa"),
                step("cc", "bb")
            ])),
            &["cycle", "aa", "bb", "aa"],
        ),
        (
            "pipeline",
            pipeline(json!([plain("a/test"), step("y", "z")])),
            &["tasks[1].dependance[0]", "z"],
        ),
        (
            "pipeline",
            pipeline(json!([plain("a/test"), plain("a/test")])),
            &["tasks[1].name"],
        ),
        (
            "pipeline",
            pipeline(json!([plain("a/tset")])),
            &["tasks[0].namespacetask", "did you mean `a/test`"],
        ),
        (
            "pipeline",
            pipeline(json!([plain("../outside/task")])),
            &["tasks[0].namespacetask", "workspace"],
        ),
        ("pipeline", pipeline(json!([])), &["tasks"]),
    ];
    for (number, (kind, text, words)) in cases.into_iter().enumerate() {
        let file = format!("bad/case{number}/{kind}.json");
        project.write(&file, text);
        let words = [&[&*file], words].concat();
        assert_refused(&project, &format!("run bad/case{number}"), &words);
        assert_says(
            &project.exits(2, &format!("validate bad/case{number}")).err,
            &words,
        );
    }
    assert_eq!(
        project.exits(2, "validate --json").json()["invalid"]
            .as_array()
            .unwrap()
            .len(),
        10
    );
}

#[test]
fn a_bad_request_is_refused_before_any_backend_is_needed() {
    let project = without_backends();
    project.task(
        "a/needy",
        with(script(""), json!({"params": {"day": null}})),
    );
    project.task(
        "a/pooled",
        with(script(""), json!({"pool": "db", "schedule": "@daily"})),
    );
    project.task("a/far", with(script(""), json!({"executor": "kubernetes"})));
    project.task(
        "a/site",
        with(
            script(""),
            json!({"type": "deployment", "image-source": "x:1"}),
        ),
    );
    let cases: &[(&str, &[&str])] = &[
        ("run a/stroy", &["did you mean `a/story`"]),
        ("run a/story --only tset", &["did you mean \"test\""]),
        ("run a/story --param x=1", &["no such param"]),
        ("run a/story --param x", &["NAME=VALUE"]),
        ("run a/needy", &["params.day", "required"]),
        ("run a/pooled", &["no pool `db`"]),
        ("run a/far", &["no executor `kubernetes`"]),
        ("run a/site", &["deploy it"]),
        (
            "run a/story --executor podman",
            &["docker", "kubernetes", "process"],
        ),
        (
            "run a/story --executor docker --executor docker",
            &["twice"],
        ),
        ("run a/story --max-parallel 0", &["--max-parallel"]),
        ("run a/story --lease 1ms", &["lease"]),
        ("run a/story --secrets nowhere", &["nowhere"]),
        ("run a/story --pod-defaults nowhere.json", &["nowhere.json"]),
        ("run a/story --scheduled-time 01/02/2026", &["2027-01-31"]),
        ("run a/story --no-push", &["--build"]),
        ("run a/story -C nowhere", &["nowhere", "not a folder"]),
        ("run a/story --state mysql://db", &["postgres://"]),
        ("run a/story --state a/test/manifest.json", &["is a file"]),
        ("run a/story --repository nonsense", &["etl=https:"]),
        (
            "backfill a/story --from 2026-01-01 --to 2026-01-02",
            &["schedule"],
        ),
        (
            "backfill a/pooled --from 2026-01-02 --to 2026-01-01",
            &["empty"],
        ),
        (
            "backfill a/pooled --from 2026-01-01 --to 2026-01-02",
            &["no pool `db`"],
        ),
        ("build a/test", &["nothing to build"]),
        ("deploy a/test", &["run, not deployed"]),
        ("deploy a/story", &["run, not deployed"]),
        ("deploy a/site --executor process", &["--executor docker"]),
        ("schedule next a/test", &["no schedule"]),
        ("schedule pause a/test", &["no schedule"]),
        ("prune --older-than soon", &["90s"]),
        ("prune --older-than 30", &["unit", "30d"]),
        ("run a/build --retention 30", &["unit", "30d"]),
        ("graph nothing", &["no run nothing", "no task or pipeline"]),
        ("runs --state failed", &["--status failed"]),
        ("status last", &["holds no runs"]),
        ("logs abc", &["holds no runs"]),
        ("retry last", &["holds no runs"]),
        ("cancel last", &["holds no runs"]),
        ("rnu a/story", &["run"]),
    ];
    cases
        .iter()
        .for_each(|(line, words)| assert_refused(&project, line, words));
}

#[test]
fn commands_that_only_read_need_no_backend_and_create_nothing() {
    let project = without_backends();
    for line in ["runs", "schedule list"] {
        assert_eq!(project.json(line), json!([]));
    }
    for line in [
        "list",
        "validate",
        "graph a/story",
        "resume",
        "prune --older-than 1d",
    ] {
        project.json(line);
    }
    assert!(!project.path(".datatask").exists());
}

#[test]
fn a_backend_that_cannot_be_reached_is_status_3() {
    let project = without_backends();
    project.task(
        "a/site",
        with(
            script(""),
            json!({"type": "deployment", "image-source": "x:1"}),
        ),
    );
    for line in [
        "run a/story",
        "deploy a/site",
        "undeploy a/gone",
        "serve --listen 127.0.0.1:0",
    ] {
        for (executor, place) in [
            ("docker", "no-docker.sock"),
            ("kubernetes", "no-kubeconfig"),
        ] {
            let output = project.exits(3, &format!("{line} --executor {executor} --json"));
            assert_eq!(output.json()["error"], "unavailable");
            assert_says(&output.err, &[place]);
        }
    }
    assert!(!project.path(".datatask").exists());
}

#[test]
fn a_store_that_cannot_be_read_is_status_3_and_its_password_is_never_shown() {
    let project = Project::new().with_story();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    std::thread::spawn(move || server.incoming().for_each(drop));
    let project = project.env(
        "DATATASK_STATE",
        format!("postgres://me:hunter22@{address}/runs"),
    );
    for (code, line, words) in [
        (3, "runs", &*address),
        (3, "run a/story", &address),
        (0, "run --help", "DATATASK_STATE"),
    ] {
        let output = project.exits(code, line);
        let said = output.out + &output.err;
        assert!(said.contains(words) && !said.contains("hunter22"), "{said}");
    }

    project.write(
        "damaged/runs.db",
        "not a database, and long enough to show it".repeat(100),
    );
    assert_says(
        &project.exits(3, "runs --state damaged").err,
        &["damaged/runs.db"],
    );
}
