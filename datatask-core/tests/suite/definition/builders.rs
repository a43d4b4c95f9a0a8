//! Definitions written in code.

use std::time::Duration;

use datatask_core::definition::{Overlap, RunIf};
use datatask_core::{Manifest, Pipeline, Step};
use serde_json::json;

use super::{MANIFEST, PIPELINE};

#[test]
fn a_builder_and_a_file_give_equal_pipelines() {
    let built = Pipeline::builder("p")
        .overlap(Overlap::Skip)
        .schedule("@daily")
        .step(Step::new(
            "a",
            Manifest::builder("m")
                .cmd(["true"])
                .label("k", "a,b")
                .build()
                .unwrap(),
        ))
        .step(
            Step::new("b", "x/y")
                .after(["a"])
                .run_if(RunIf::Always)
                .retry_delay(Duration::new(90_061, 2_000_003)),
        )
        .build()
        .unwrap();
    let file = r#"{"name": "p", "schedule": "@daily", "overlap": "skip", "tasks": [
        {"name": "a", "manifest": {"name": "m", "cmd": ["true"], "labels": {"k": "a,b"}}},
        {"name": "b", "namespacetask": "x/y", "dependance": ["a"], "run-if": "always", "retry-delay": "25h1m1s2ms3ns"}]}"#;
    assert_eq!(Pipeline::from_json(file).unwrap(), built);
    assert_eq!(Pipeline::from_json(built.to_json()).unwrap(), built);
}

#[test]
fn a_definition_survives_its_own_builder() {
    let manifest = Manifest::from_json(MANIFEST).unwrap();
    assert_eq!(manifest.to_builder().build().unwrap(), manifest);
    let pipeline = Pipeline::from_json(PIPELINE).unwrap();
    assert_eq!(pipeline.to_builder().build().unwrap(), pipeline);
}

#[test]
fn builders_report_every_problem_at_once() {
    let manifest = Manifest::builder("")
        .cpu_limit("lots")
        .env("A=", "b")
        .extension("mine", json!(1))
        .build()
        .unwrap_err();
    let paths: Vec<_> = manifest
        .problems()
        .iter()
        .map(|problem| problem.path())
        .collect();
    assert_eq!(paths, ["cpu-limit", "name", "env[0].name", "mine"]);

    let pipeline = Pipeline::builder("p")
        .schedule("often")
        .step(Step::new("a", "../t").after(["b"]))
        .build()
        .unwrap_err();
    let paths: Vec<_> = pipeline
        .problems()
        .iter()
        .map(|problem| problem.path())
        .collect();
    assert_eq!(
        paths,
        [
            "schedule",
            "tasks[0].namespacetask",
            "tasks[0].dependance[0]"
        ]
    );
}

/// Declared last step first, so that it has to be sorted.
fn chain(length: u32) -> impl Iterator<Item = Step> {
    let task: datatask_core::Reference = "t".parse().unwrap();
    (1..=length).map(move |number| {
        Step::new(number.to_string(), &task)
            .after((number < length).then(|| (number + 1).to_string()))
    })
}

#[test]
fn a_chain_of_a_million_steps_needs_no_deep_stack() {
    let pipeline = Pipeline::builder("p")
        .steps(chain(1_000_000))
        .build()
        .unwrap();
    assert_eq!(pipeline.steps().len(), 1_000_000);
    let one_more = pipeline
        .to_builder()
        .step(Step::new("more", "t"))
        .build()
        .unwrap_err();
    assert!(one_more.to_string().contains("limit of 1,000,000 steps"));
}

#[test]
fn a_long_cycle_is_printed_in_full() {
    let mut steps: Vec<Step> = chain(50_000).collect();
    let last = steps.pop().unwrap().after(["1"]);
    let message = Pipeline::builder("p")
        .steps(steps)
        .step(last)
        .build()
        .unwrap_err()
        .to_string();
    assert_eq!(message.matches(" -> ").count(), 50_000);
}
