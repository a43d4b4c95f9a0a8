//! `--config` and `--env`.

use serde_json::{Value, json};

use crate::support::*;

const FILE: &str = "\
executor: process
url: https://jobs.example.com/
pools: {warehouse: 1}
vars: {target: dev, country: no, version: 1.10}
environments:
  dev:
  prod:
    vars: {target: prod}
";

const SHOW: &str = r#"
pool: warehouse
env:
  ALL: ${{ vars.target }} ${{ vars.country }} ${{ vars.version }} ${{ run.url }}
script: echo "all=$ALL" >> "$DATATASK_OUTPUT"
"#;

fn configured(file: &str) -> Project {
    let project = Project::new().without_env("DATATASK_EXECUTOR");
    project.write("etc/datatask.yaml", file);
    project.write("a/show.task.yaml", SHOW);
    project.env("DATATASK_CONFIG", "etc/datatask.yaml")
}

fn shown(status: &Value) -> &str {
    status["steps"][0]["outputs"]["all"].as_str().unwrap()
}

#[test]
fn an_environment_is_laid_over_the_rest_and_scalars_stay_as_typed() {
    let project = configured(FILE);
    let status = project.json("run a/show");
    let id = status["id"].as_str().unwrap();
    assert_eq!(
        shown(&status),
        format!("dev no 1.10 https://jobs.example.com/runs/{id}")
    );
    assert!(shown(&project.json("--env prod run a/show")).starts_with("prod no 1.10 "));
    assert_says(&project.ok("status last").out, &["Var", "target=prod"]);
    assert_says(
        &project.exits(2, "runs --env prd").err,
        &["no environment `prd`", "dev, prod"],
    );

    project.write(
        "etc/datatask.yaml",
        format!("\u{feff}{FILE}env: prod\n").replace('\n', "\r\n"),
    );
    assert!(shown(&project.json("run a/show")).starts_with("prod no 1.10 "));
    let project = project.env("DATATASK_ENV", "dev");
    assert!(shown(&project.json("run a/show")).starts_with("dev "));
}

#[test]
fn a_run_is_retried_only_in_its_own_environment() {
    let project = configured(FILE).with_story();
    project.exits(1, "run a/story --env prod");
    assert_eq!(project.json("status last")["environment"], "prod");
    for line in ["retry last", "retry last --env dev"] {
        assert_says(&project.exits(2, line).err, &["environment `prod`"]);
    }
    let retry = project.exits(1, "retry last --env prod --json").json();
    assert_eq!(retry["environment"], "prod");
}

#[test]
fn only_its_own_environment_continues_a_run() {
    let project = configured(FILE);
    project.task("a/slow", script(&wait_at("go")));
    let mut run = project.start("run a/slow --env prod --lease 3s");
    run.says("waiting").kill();
    project.start("status last --wait").says("engine is gone");
    assert_says(&project.ok("resume --env dev").err, &["environment `prod`"]);
    assert_eq!(project.json("status last")["state"], "running");
    project.exits(1, "resume --env prod");
    assert_eq!(project.json("status last")["state"], "failed");
}

#[test]
fn a_tick_of_one_environment_is_not_done_for_another() {
    let project = configured(FILE);
    project.write("a/daily.task.yaml", "schedule: 0 0 * * *\nscript: exit 0\n");
    for environment in ["dev", "prod", "prod"] {
        project.ok(&format!(
            "backfill a/daily --from 2026-01-01 --to 2026-01-02 --env {environment}"
        ));
    }
    assert_eq!(
        column(&project.json("runs"), "environment"),
        ["prod", "dev"]
    );
}

#[test]
fn it_is_never_discovered_and_an_environment_needs_it() {
    let project = configured(FILE).without_env("DATATASK_CONFIG");
    project.write("datatask.yaml", FILE);
    assert_says(
        &project.exits(2, "run a/show --executor process").err,
        &["the host"],
    );
    assert_says(&project.exits(2, "runs --env prod").err, &["--config"]);
    assert_says(
        &project.exits(2, "runs --config nowhere.yaml").err,
        &["nowhere.yaml"],
    );
}

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let project = configured(FILE);
    let step = |project: &Project, options| {
        project.json(&format!("run a/show --dry-run {options}"))["steps"][0].clone()
    };
    assert_eq!(step(&project, "")["executor"], "process");
    // The file's other pools stay.
    assert_eq!(step(&project, "--pool other=1")["pool"], "warehouse");
    assert_eq!(step(&project, "--pool warehouse=2")["pool"], "warehouse");
    let project = project.env("DATATASK_EXECUTOR", "kubernetes");
    assert_eq!(step(&project, "")["executor"], "kubernetes");
    assert_eq!(step(&project, "--executor docker")["executor"], "docker");
}

#[test]
fn any_option_can_be_set_and_its_paths_lead_from_the_file() {
    let more = "workspace: ..\nstate: kept\njson: true\nlabel: {team: sales}\nolder-than: 0s\n";
    let project = configured(&format!("{FILE}{more}")).env("DATATASK_STATE", "");
    assert_eq!(
        project.ok("run a/show").json()["labels"],
        json!({"team": "sales"})
    );
    assert!(project.path("etc/kept/runs.db").exists());
    assert_eq!(project.ok("prune").json()["pruned"], 1);
    assert!(!project.ok("run --help").out.contains("etc/kept"));
}

#[test]
fn the_files_executor_moves_no_retry_and_the_hint_names_the_file() {
    let project = configured("environments: {prod: {executor: docker}}")
        .with_story()
        .without_env("DATATASK_CONFIG");
    let failed = project.exits(
        1,
        "run a/story --config etc/datatask.yaml --env prod --executor process",
    );
    let (_, hint) = failed.err.trim().rsplit_once("datatask retry").unwrap();
    assert_says(hint, &["--config etc/datatask.yaml --env prod"]);
    project.open_gate("mended");
    assert_eq!(
        project.json(&format!("retry {hint}"))["executors"],
        json!(["process"])
    );
}

#[test]
fn a_backfill_has_the_vars_and_pools() {
    let project = configured(FILE);
    project.write("a/show.task.yaml", format!("{SHOW}schedule: 0 6 * * *\n"));
    let report = project.json("backfill a/show --from 2026-03-01 --to 2026-03-02 --env prod");
    assert_eq!(report["runs"][0]["vars"]["target"], "prod");
}

#[test]
fn anchors_and_merges_work() {
    let file = format!(
        "x-common: &common {{target: shared, country: fr}}\n{FILE}  test: {{vars: {{<<: *common, country: de}}}}\n"
    );
    assert!(shown(&configured(&file).json("run a/show --env test")).starts_with("shared de 1.10 "));
}

#[test]
fn a_mistake_is_shown_with_its_place_and_its_fix() {
    let mut bomb = "x-0: &0 [a, a, a, a, a, a, a, a, a]\n".to_owned();
    for level in 1..12 {
        bomb += &format!(
            "x-{level}: &{level} [{}]\n",
            format!("*{}, ", level - 1).repeat(9)
        );
    }
    let project = configured("");
    project.ok("runs");
    for (file, pieces) in [
        (
            "executr: process",
            &[":1:1: executr: unknown key", "`executor`"][..],
        ),
        ("max_parallel: 2", &[":1:1:", "`max-parallel`"]),
        (
            "executor: podman",
            &[":1:11: executor:", "docker, kubernetes, process"],
        ),
        (
            "environments:\n  prod:\n    lease: soon",
            &[":3:12: environments.prod.lease:", "`90s`"],
        ),
        ("read-only: yes", &[":1:12:", "`true` or `false`"]),
        ("schedules: no", &[":1:12:", "true, false"]),
        ("url: jobs.example.com", &[":1:6:", "https://"]),
        ("state: [a, b]", &[":1:8:", "one value"]),
        ("state: ~/runs", &[":1:8:", "whole path"]),
        ("vars:\n  target:\n", &["vars.target:", "no value"]),
        ("pools: {db: -1}", &[":1:9:", "from 0"]),
        ("pools: {db: 10001}", &[":1:9:", "10,000"]),
        ("priority: 101", &[":1:11:", "-100 to 100"]),
        ("pools: {\"tenant-*\": 2}", &[":1:9:", "`*`", "`tenant/*`"]),
        ("json: true\njson: false", &[":2:1:", "repeated"]),
        ("vars:\n\ta: b", &[":2:", "tab"]),
        ("json: true\n---\nlease: 1s", &[":3:1:", "second document"]),
        ("- executor", &[":1:1:", "keys with values"]),
        ("vars: {a: !env B}", &[":1:", "tag"]),
        ("config: other.yaml", &[":1:1:", "remove"]),
        (&bomb, &["aliases expand"]),
    ] {
        project.write("etc/datatask.yaml", file);
        let said = project.exits(2, "runs").err;
        assert_says(&said, &["etc/datatask.yaml:"]);
        assert_says(&said, pieces);
    }

    project.write(
        "etc/datatask.yaml",
        "colour: never\ningress-auth: [hunter2]",
    );
    let output = project.exits(2, "runs --json");
    assert_eq!(
        column(&output.json()["problems"], "path"),
        ["colour", "ingress-auth"]
    );
    assert_eq!(output.json()["problems"][1]["line"], 2);
    assert!(!(output.out + &output.err).contains("hunter2"));
}

#[test]
fn validate_checks_pools_executors_and_vars_in_each_environment() {
    let project = configured(
        "\
url: https://jobs.example.com
vars: {country: no, version: 1}
environments:
  dev: {executor: process, pools: {warehouse: 1}, vars: {target: dev}}
  stage: {executor: process, pools: {warehouse: 1}}
  prod: {executor: kubernetes, secrets: /only/in/production, vars: {target: prod}}
",
    );
    project.write("a/local.task.yaml", "executor: process\nscript: 'true'");
    project.write("a/site.task.yaml", "type: deployment\nimage: nginx");
    let output = project.exits(2, "validate --json");
    let report = output.json();
    assert_eq!(report["environments"], json!(["dev", "prod", "stage"]));
    assert_eq!(report["invalid"], json!(["a/local", "a/show"]));
    assert_eq!(
        column(&report["problems"], "environment"),
        ["prod", "prod", "stage"]
    );
    assert_says(
        &output.err,
        &[
            "no executor `process`",
            "`prod`",
            "no pool `warehouse`",
            "`prod`",
            "no var `target`",
            "`stage`",
        ],
    );
    assert_says(
        &project.ok("validate --env dev").out,
        &["3 definitions in dev: no problems"],
    );

    let project = project.without_env("DATATASK_CONFIG");
    project.ok("validate");
    assert_says(
        &project.exits(2, "validate a/local --executor docker").err,
        &["no executor"],
    );
}
