use chrono::{DateTime, Utc};
use datatask_core::catalog::MemoryCatalog;
use datatask_core::{Error, Manifest, Pipeline, Plan, RunQuery, RunRequest, Step};
use serde_json::{Value, json};

use crate::support::{World, pipeline, seconds};

fn catalog() -> MemoryCatalog {
    let catalog = MemoryCatalog::new();
    let tasks = [
        ("dated", json!({"params": {"date": null}})),
        (
            "site",
            json!({"type": "deployment", "image-source": "site:1"}),
        ),
        (
            "per-item",
            json!({"env": [{"name": "X", "value": "${{ item }}"}]}),
        ),
        ("elsewhere", json!({"executor": "gpu"})),
    ];
    for (name, mut task) in tasks {
        task["name"] = json!(name);
        catalog
            .insert(name, Manifest::from_json(task.to_string()).unwrap())
            .unwrap();
    }
    catalog
        .insert(
            "nested",
            pipeline(json!({"tasks": [{"name": "a", "do": "ok"}]})),
        )
        .unwrap();
    catalog
}

async fn refusal(request: impl Into<RunRequest>) -> String {
    let world = World::new();
    let engine = world.host().0.catalog(catalog()).start().await.unwrap();
    let error = engine.run(request).await.unwrap_err();
    assert!(matches!(error, Error::Invalid(_)), "{error:?}");
    assert_eq!(engine.runs(&RunQuery::new()).await.unwrap(), []);
    error.to_string()
}

fn tasks(tasks: Value) -> Pipeline {
    pipeline(json!({"tasks": tasks}))
}

#[tokio::test]
async fn what_spans_files_is_refused_with_its_place_before_anything_is_stored() {
    let cases = [
        (
            json!([{"name": "a", "namespacetask": "nested"}]),
            "tasks[0].namespacetask: `nested` is a pipeline",
        ),
        (
            json!([{"name": "a", "namespacetask": "site"}]),
            "type: a deployment never ends",
        ),
        (
            json!([{"name": "a", "namespacetask": "dated"}]),
            "tasks[0].params: the task `dated` requires the param `date`",
        ),
        (
            json!([{"name": "a", "namespacetask": "dated", "params": {"date": "x", "dates": "x"}}]),
            "tasks[0].params.dates: the task `dated` has no such param; did you mean `date`?",
        ),
        (
            json!([{"name": "a", "namespacetask": "per-item"}]),
            "env[0].value: in the step `a`, `item` needs a step with `for-each`",
        ),
        (
            json!([{"name": "a", "namespacetask": "elsewhere"}]),
            "executor: the host has no executor `gpu`",
        ),
        (
            json!([{"name": "a", "do": "ok", "pool": "db"}]),
            "tasks[0].pool: the host declares no pool `db`",
        ),
        (
            json!([{"name": "a", "do": "ok"}, {"name": "b", "do": "${{ steps.a.state }}"}]),
            "tasks[1].env[0].value: `a` is not upstream",
        ),
        (
            json!([{"name": "a", "do": "${{ steps.a.state }}"}]),
            "tasks[0].env[0].value: `a` is not upstream",
        ),
        (
            json!([{"name": "load", "do": "${{ steps.laod.state ?? 'x' }}"}]),
            "tasks[0].env[0].value: there is no step named \"laod\"; did you mean \"load\"?",
        ),
    ];
    for (steps, expected) in cases {
        let message = refusal(tasks(steps)).await;
        assert!(
            message.starts_with(expected) && message.lines().count() == 1,
            "{message}"
        );
    }
}

#[tokio::test]
async fn every_missing_task_is_listed_once() {
    let steps = json!([{"name": "a", "namespacetask": "x"}, {"name": "b", "namespacetask": "x"}, {"name": "c", "namespacetask": "y"}]);
    let message = refusal(tasks(steps)).await;
    let places: Vec<_> = message
        .lines()
        .map(|line| line.split(':').next().unwrap())
        .collect();
    assert_eq!(places, ["tasks[0].namespacetask", "tasks[2].namespacetask"]);
}

#[tokio::test]
async fn a_request_is_checked_against_its_target() {
    let dated = || RunRequest::new("dated").param("date", "x");
    let chained = tasks(
        json!([{"name": "a", "do": "ok"}, {"name": "b", "do": "${{ steps.a.state }}", "dependance": ["a"]}]),
    );
    let cases = [
        (
            RunRequest::new("dated"),
            "params.date: this param is required",
        ),
        (
            dated().param("dat", "x"),
            "params.dat: dated has no such param; did you mean `date`?",
        ),
        (
            dated().param("date", "a\0b"),
            "params.date: no program can be given a NUL",
        ),
        (dated().key(""), "key: make it 1 to 512 bytes"),
        (dated().label("a\0", "b"), "labels: make it 1 to 512 bytes"),
        (dated().only("other"), "there is no step named \"other\""),
        (RunRequest::new("site"), "type: a deployment never ends"),
        (
            RunRequest::new("../dated"),
            "the reference `../dated` could leave the workspace",
        ),
        (
            RunRequest::new(chained).only("b"),
            "tasks[1].env[0].value: `steps.a.state` has no value when this runs alone",
        ),
    ];
    for (request, expected) in cases {
        let message = refusal(request).await;
        assert!(message.starts_with(expected), "{message}");
    }
}

#[tokio::test]
async fn a_value_that_a_step_overrides_is_not_checked_and_a_task_alone_is_valid() {
    let steps = tasks(
        json!([{"name": "a", "namespacetask": "per-item", "env": [{"name": "X", "value": "1"}]}]),
    );
    assert_eq!(
        Plan::load(&catalog(), steps).await.unwrap().steps().len(),
        1
    );
    for reference in ["per-item", "site", "dated"] {
        assert_eq!(
            Plan::load(&catalog(), reference).await.unwrap().target(),
            reference
        );
    }
}

#[tokio::test]
async fn a_long_chain_may_name_its_head_from_every_step() {
    let task = Manifest::builder("t").build().unwrap();
    let later = (1..30_000).map(|step| {
        Step::new(step.to_string(), &task)
            .after([(step - 1).to_string()])
            .env("X", "${{ steps.0.state }}")
    });
    let chain = Pipeline::builder("chain")
        .step(Step::new("0", &task))
        .steps(later)
        .build()
        .unwrap();
    assert_eq!(
        Plan::load(&catalog(), chain).await.unwrap().steps().len(),
        30_000
    );
}

#[tokio::test(start_paused = true)]
async fn editing_the_catalog_changes_no_run_in_flight() {
    let (world, catalog) = (World::new(), MemoryCatalog::new());
    let task = |script| Manifest::builder("t").env("DO", script).build().unwrap();
    catalog.insert("task", task("10s")).unwrap();
    let engine = world
        .host()
        .0
        .catalog(catalog.clone())
        .start()
        .await
        .unwrap();
    let steps = json!([{"name": "a", "namespacetask": "task"}, {"name": "b", "namespacetask": "task", "dependance": ["a"]}]);
    let run = engine.run(tasks(steps)).await.unwrap();
    seconds(1).await;
    catalog.insert("task", task("fail")).unwrap();
    assert!(run.wait().await.unwrap().is_success());
    assert!(
        run.plan()
            .await
            .unwrap()
            .steps()
            .all(|step| *step.manifest() == task("10s"))
    );
}

#[tokio::test]
async fn a_scheduled_time_that_rfc_3339_cannot_write_is_refused() {
    let engine = World::new().engine().await;
    let task = Manifest::builder("task")
        .schedule("@daily")
        .timezone("Pacific/Auckland")
        .env("DAY", "${{ run.scheduled-date }}")
        .build()
        .unwrap();
    let at = |time| engine.run(RunRequest::new(task.clone()).scheduled_time(time));
    let far = DateTime::from_timestamp(1_800_000_000_000, 0).unwrap();
    for time in [DateTime::<Utc>::MAX_UTC, DateTime::<Utc>::MIN_UTC, far] {
        let result = match at(time).await {
            Ok(run) => run.wait().await,
            Err(error) => Err(error),
        };
        assert!(matches!(result, Err(Error::Invalid(_))), "{result:?}");
    }
}

#[tokio::test]
async fn a_param_that_a_task_declares_but_is_not_passed_gets_a_warning() {
    let task = json!({"name": "load", "params": {"day": "x", "own": "y"}});
    let steps = json!([
        {"name": "passed", "manifest": task, "params": {"day": "${{ params.day }}"}},
        {"name": "forgotten", "manifest": task},
    ]);
    let outer = pipeline(json!({"params": {"day": "z"}, "tasks": steps}));
    let status = World::new().run(outer).await;
    let [warning] = status.warnings() else {
        panic!("{:?}", status.warnings());
    };
    assert!(
        warning.starts_with("tasks[1].params: the task `load` keeps its own default for `day`")
    );
}
