//! Definitions in YAML, `init`, `run --dry-run` and `retry --param`.

use serde_json::json;

use crate::support::*;

#[test]
fn init_writes_a_workspace_that_runs_and_never_overwrites() {
    let project = Project::new();
    let said = project.ok("init 'my jobs'").err;
    project.ok("validate -C 'my jobs'");
    let (_, run) = said.trim().rsplit_once("datatask ").unwrap();
    assert_says(&project.ok(run).out, &[r#"Greeted ["Ada","Grace"]"#]);

    let task = std::fs::read_to_string(project.path("my jobs/hello/greet.task.yaml")).unwrap();
    let (_, schema) = task.lines().next().unwrap().split_once("$schema=").unwrap();
    let schema = std::fs::read(project.path("my jobs/hello").join(schema)).unwrap();
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&schema).unwrap(),
        project.json("schema manifest")
    );

    project.write("hello/daily.pipeline.yaml", "mine");
    assert_says(
        &project.exits(2, "init").err,
        &["daily.pipeline.yaml exists"],
    );
    assert_eq!(
        std::fs::read(project.path("hello/daily.pipeline.yaml")).unwrap(),
        b"mine"
    );
    assert!(!project.path("hello/greet.task.yaml").exists());
}

#[test]
fn the_path_of_a_yaml_file_works_as_its_reference_does() {
    let project = Project::new();
    project.write("a/job.task.yml", "schedule: 0 6 * * *\nscript: 'true'");
    let path = "a/job.task.yml";
    assert_eq!(project.json(&format!("run {path}"))["target"], "a/job");
    assert_eq!(
        column(&project.json(&format!("runs {path}")), "target"),
        ["a/job"]
    );
    for command in [
        "validate",
        "graph",
        "schedule next",
        "schedule pause",
        "backfill --from 2026-03-01 --to 2026-03-02",
    ] {
        project.ok(&format!("{command} ./{path}"));
    }
    project.write("other.yaml", "script: 'true'");
    assert_eq!(
        project.json("run other.yaml --pod-defaults other.yaml")["target"],
        "other"
    );
}

#[test]
fn a_problem_is_shown_with_its_line() {
    let project = Project::new();
    project.write(
        "jobs/a/job.task.yaml",
        "script: 'true'\r\nenv: {DAY: [1]}\r\n",
    );
    for command in ["validate", "run a/job"] {
        assert_says(
            &project.exits(2, &format!("-C jobs {command}")).err,
            &[
                "job.task.yaml:2:7: env.DAY",
                "\n     2 | env: {DAY: [1]}\n       |       ^\n",
            ],
        );
    }
}

const FLOW: &str = r#"
params: {table: orders}
tasks:
  - name: fetch
    manifest: {name: fetch, script: echo rows=3 >> "$DATATASK_OUTPUT"}
  - name: load
    after: [fetch]
    params: {table: "${{ params.table }}", rows: "${{ steps.fetch.outputs.rows }}"}
    manifest:
      name: load
      params: {table: none, rows: 0}
      image: loader:${{ params.table }}
      cmd: [echo, "${{ params.table }}", "${{ params.rows }}"]
      env:
        DAY: ${{ run.scheduled-date - 1d }}
        PASSWORD: {valueFrom: {secretKeyRef: {name: db, key: password}}}
"#;

fn with_flow() -> Project {
    let project = Project::new().env("DATATASK_SECRETS", ".secrets");
    project.write(".secrets/db/password", "hunter2");
    project.write("a/flow.pipeline.yaml", FLOW);
    project
}

#[test]
fn a_dry_run_shows_the_resolved_steps_and_needs_and_creates_nothing() {
    let project = with_flow();
    let line = "run a/flow --dry-run --executor docker -p table=users --scheduled-time 2028-03-01";
    let text = project.ok(line).out;
    assert_says(
        &text,
        &[
            "fetch",
            "load",
            "docker",
            "loader:users",
            "echo users '${{ steps.fetch.outputs.rows }}'",
            "DAY=2028-02-29",
            "PASSWORD from the secret db/password",
        ],
    );
    let document = project.json(line);
    assert_eq!(document["steps"][1]["image"], "loader:users");
    assert!(!format!("{text}{document}").contains("hunter2"));
    assert_eq!(
        column(
            &project.json("run a/flow --dry-run --only fetch")["steps"],
            "name"
        ),
        ["fetch"]
    );
    project.exits(2, "run a/flow --dry-run -p tabel=users");
    assert!(!project.path(".datatask").exists());
}

#[test]
fn a_retry_with_another_param_repeats_the_steps_that_use_it() {
    let project = with_flow();
    project.ok("run a/flow");
    let retry = project.json("retry last --param table=users");
    assert_eq!(retry["params"], json!({"table": "users"}));
    assert_eq!(retry["steps"][0]["kept"], true);
    assert_eq!(project.ok("logs last load").out, "users 3\n");
    assert_says(
        &project.exits(2, "retry last -p tabel=users").err,
        &["tabel"],
    );
}
