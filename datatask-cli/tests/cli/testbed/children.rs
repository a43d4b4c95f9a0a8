//! Ten tables go through one child pipeline, with one slot for them all.

use serde_json::{Value, json};

use super::{BUSYBOX, Bed};
use crate::support::*;

fn ten_tables(executor: &'static str) {
    let bed = Bed::new(executor);
    let project = &bed.project;
    let write_child = |bad_table: &str| {
        let job = |script: &str| {
            let env = json!({"TABLE": "${{ params.table }}"});
            json!({"name": "t", "image": BUSYBOX, "script": script, "params": {"table": null}, "env": env, "labels": {"test": bed.name}})
        };
        let params = json!({"table": "${{ params.table }}"});
        let child = json!({"name": "load", "params": {"table": null}, "tasks": [
            {"name": "copy", "manifest": job("true"), "params": params},
            {"name": "check", "manifest": job(&format!(r#"[ "$TABLE" != {bad_table} ]"#)), "params": params, "after": ["copy"]},
        ]});
        project.write("lib/load/pipeline.json", child.to_string());
    };
    let tables = Vec::from_iter((0..10).map(|index| format!("t{index}")));
    let step = json!({"name": "load", "pipeline": "lib/load", "for-each": tables, "params": {"table": "${{ item }}"}});
    project.pipeline("a/all", json!([step]));
    // The steps that ran a container in the children of a run, such as `t3 check=failed`.
    let work_of = |parent: &Value| {
        let mut work = Vec::new();
        let steps = parent["steps"].as_array().unwrap();
        for child in steps
            .iter()
            .filter(|it| it["kept"] != true)
            .filter_map(|it| it["child"].as_str())
        {
            let child = project.json(&format!("status {child}"));
            for step in child["steps"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["kept"] != true)
            {
                let [table, name, state] =
                    [&child["params"]["table"], &step["name"], &step["state"]]
                        .map(|it| it.as_str().unwrap());
                work.push(format!("{table} {name}={state}"));
            }
        }
        work
    };

    write_child("t3");
    let failed = project.exits(1, "run a/all --max-parallel 1 --json").json();
    let (passed, rest): (Vec<_>, Vec<_>) = work_of(&failed)
        .into_iter()
        .partition(|it| it.ends_with("succeeded"));
    assert_eq!(
        (passed.len(), rest),
        (19, vec!["t3 check=failed".to_owned()])
    );

    write_child("none");
    let id = failed["id"].as_str().unwrap();
    let retried = project.json(&format!("retry {id} --max-parallel 1"));
    assert_eq!(work_of(&retried), ["t3 check=succeeded"]);
    eventually("nothing is left", || bed.leftovers().is_empty());
}

#[test]
#[ignore = "needs the testbed"]
fn one_of_ten_tables_fails_and_a_retry_repeats_only_its_step_on_docker() {
    ten_tables("docker");
}

#[test]
#[ignore = "needs the testbed"]
fn one_of_ten_tables_fails_and_a_retry_repeats_only_its_step_on_kubernetes() {
    ten_tables("kubernetes");
}
