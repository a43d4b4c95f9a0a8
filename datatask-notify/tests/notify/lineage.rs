use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use datatask_core::{
    Attempt, Context, Engine, Manifest, MemoryCatalog, MemoryStore, Outcome, Pipeline, RunHandle,
    RunRequest, from_fn,
};
use datatask_notify::{Namespace, OpenLineage};
use serde_json::{Value, json};

use crate::receiver::Receiver;

/// Does what its task's name says, and gives its variables of OpenLineage as outputs.
async fn job(attempt: Attempt, context: Context) -> Outcome {
    match attempt.manifest().name() {
        "fail" => return Outcome::exited(3),
        "hang" => drop(context.stop_requested().await),
        "flaky" if attempt.id().number() == 1 => return Outcome::exited(1),
        "dbt" => {
            context
                .report(json!({"dataset": "main.stg", "from": ["s3://lake/raw/orders"]}))
                .await;
            let orders =
                json!({"dataset": "main.orders", "from": ["main.stg"], "metrics": {"rows": 99}});
            context.report(orders).await;
        }
        _ => {}
    }
    let mut outcome = Outcome::exited(0);
    for name in ["CONTEXT", "PARENT_ID", "ROOT_PARENT_ID"] {
        if let Some(value) = attempt.var(&format!("OPENLINEAGE_{name}")) {
            outcome = outcome.with_output(name, value);
        }
    }
    outcome
}

fn step(name: &str, task: &str, mut more: Value) -> Value {
    more["name"] = json!(name);
    more["manifest"] = json!({"name": task});
    more
}

/// Starts `sales/daily`, whose steps may run `lib/load`.
async fn start(receiver: &Receiver, steps: Value) -> RunHandle {
    let catalog = MemoryCatalog::new();
    let child = json!([step("copy", "ok", json!({}))]);
    for (reference, steps) in [("sales/daily", steps), ("lib/load", child)] {
        let pipeline = Pipeline::from_json(json!({"name": "p", "tasks": steps}).to_string());
        catalog.insert(reference, pipeline.unwrap()).unwrap();
    }
    let namespace = Namespace::new("data").unwrap();
    let builder = Engine::builder(namespace.pass_to_jobs(from_fn(job))).catalog(catalog);
    let engine = builder.start().await.unwrap();
    let service = OpenLineage::new(&receiver.url, namespace)
        .unwrap()
        .api_key("k3y")
        .unwrap();
    service
        .dataset_namespace("duckdb://wh")
        .subscribe(&engine, "lineage")
        .await
        .unwrap();
    let time: chrono::DateTime<chrono::Utc> = "2020-01-31T05:00:00Z".parse().unwrap();
    engine
        .run(RunRequest::new("sales/daily").scheduled_time(time))
        .await
        .unwrap()
}

/// The events of each job, up to the end of `sales.daily`.
struct Jobs(BTreeMap<String, Vec<Value>>);

impl Jobs {
    async fn receive(receiver: &mut Receiver) -> Self {
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        loop {
            let request = receiver.next().await;
            assert_eq!(request.uri, "/api/v1/lineage");
            assert_eq!(request.headers["authorization"], "Bearer k3y");
            let event = request.json();
            let name = event["job"]["name"].as_str().unwrap().to_owned();
            let is_last = name == "sales.daily" && event["eventType"] != "START";
            jobs.entry(name).or_default().push(event);
            if is_last {
                return Self(jobs);
            }
        }
    }

    fn story(&self) -> Vec<String> {
        let line = |(name, events): (&String, &Vec<Value>)| {
            let types = events.iter().map(|it| it["eventType"].as_str().unwrap());
            format!("{name} {}", Vec::from_iter(types).join(" "))
        };
        self.0.iter().map(line).collect()
    }

    fn last(&self, job: &str) -> &Value {
        self.0[job].last().unwrap()
    }

    fn id(&self, job: &str) -> &str {
        self.last(job)["run"]["runId"].as_str().unwrap()
    }

    fn facet(&self, job: &str, name: &str) -> &Value {
        &self.last(job)["run"]["facets"][name]
    }
}

#[tokio::test]
async fn each_run_and_step_that_ran_starts_and_ends_once_under_its_parent() {
    let mut receiver = Receiver::start().await;
    let steps = json!([
        step("flaky", "flaky", json!({"retries": 1, "retry-delay": 0})),
        step("each", "ok", json!({"for-each": [1, 2]})),
        {"name": "child", "pipeline": "lib/load"},
        {"name": "nap", "wait": {"for": "10ms"}},
        step("bad", "fail", json!({})),
        step("blocked", "ok", json!({"after": ["bad"]})),
        step("lacking", "ok", json!({"after": ["flaky"], "env": {"A": "${{ steps.flaky.outputs.none }}"}})),
    ]);
    let _run = start(&receiver, steps).await;
    let jobs = Jobs::receive(&mut receiver).await;

    assert_eq!(
        jobs.story(),
        [
            "lib.load START COMPLETE",
            "lib.load.copy START COMPLETE",
            "sales.daily START FAIL",
            "sales.daily.bad START FAIL",
            "sales.daily.child START COMPLETE",
            "sales.daily.each START COMPLETE",
            "sales.daily.each[*] START START COMPLETE COMPLETE",
            "sales.daily.flaky START COMPLETE",
            "sales.daily.lacking START FAIL",
            "sales.daily.nap START COMPLETE",
        ]
    );
    for (job, parent) in [
        ("lib.load.copy", "lib.load"),
        ("lib.load", "sales.daily.child"),
        ("sales.daily.child", "sales.daily"),
        ("sales.daily.each[*]", "sales.daily.each"),
    ] {
        let facet = jobs.facet(job, "parent");
        assert_eq!(facet["job"], json!({"namespace": "data", "name": parent}));
        assert_eq!(facet["run"]["runId"], jobs.id(parent));
        assert_eq!(facet["root"]["run"]["runId"], jobs.id("sales.daily"));
        assert_eq!(
            jobs.facet(job, "nominalTime")["nominalStartTime"],
            "2020-01-31T05:00:00Z"
        );
    }
    assert_eq!(
        jobs.facet("sales.daily.bad", "errorMessage")["message"],
        "exited with code 3"
    );
    assert_eq!(
        jobs.facet("sales.daily", "errorMessage")["message"],
        "step bad: exited with code 3"
    );
}

#[tokio::test]
async fn a_step_ends_with_the_datasets_that_it_read_and_wrote() {
    let mut receiver = Receiver::start().await;
    let steps = json!([
        step(
            "dbt",
            "dbt",
            json!({"produces": ["main.*", "done"], "consumes": ["rates"]})
        ),
        step(
            "bad",
            "fail",
            json!({"produces": ["never"], "consumes": ["rates"]})
        ),
    ]);
    let _run = start(&receiver, steps).await;
    let jobs = Jobs::receive(&mut receiver).await;

    let names = |job: &str, key: &str| {
        let datasets = jobs.last(job)[key].as_array().unwrap().iter();
        Vec::from_iter(
            datasets.map(|it| format!("{} {}", it["namespace"], it["name"]).replace('"', "")),
        )
    };
    assert_eq!(
        names("sales.daily.dbt", "inputs"),
        ["duckdb://wh rates", "s3://lake raw/orders"]
    );
    assert_eq!(
        names("sales.daily.dbt", "outputs"),
        [
            "duckdb://wh done",
            "duckdb://wh main.orders",
            "duckdb://wh main.stg"
        ]
    );
    let orders = &jobs.last("sales.daily.dbt")["outputs"][1];
    assert_eq!(orders["outputFacets"]["outputStatistics"]["rowCount"], 99);
    assert_eq!(names("sales.daily.bad", "inputs"), ["duckdb://wh rates"]);
    assert_eq!(names("sales.daily.bad", "outputs"), [""; 0]);
}

#[tokio::test]
async fn a_job_is_given_its_step_as_a_parent_unless_it_names_another() {
    let mut receiver = Receiver::start().await;
    let own = json!({"env": {"OPENLINEAGE_PARENT_ID": "mine"}});
    let run = start(
        &receiver,
        json!([step("a", "ok", json!({})), step("own", "ok", own)]),
    )
    .await;
    let jobs = Jobs::receive(&mut receiver).await;

    let outputs = json!(run.step("a").await.unwrap().outputs());
    let id = |job| format!("data/{job}/{}", jobs.id(job));
    assert_eq!(outputs["PARENT_ID"], id("sales.daily.a"));
    assert_eq!(outputs["ROOT_PARENT_ID"], id("sales.daily"));
    let context: Value = serde_json::from_str(outputs["CONTEXT"].as_str().unwrap()).unwrap();
    assert_eq!(context["parent"]["run"]["runId"], jobs.id("sales.daily.a"));
    assert_eq!(
        context["parent"]["root"],
        jobs.facet("sales.daily.a", "parent")["root"]
    );
    assert_eq!(
        json!(run.step("own").await.unwrap().outputs()),
        json!({"PARENT_ID": "mine"})
    );
}

#[tokio::test]
async fn an_event_that_is_not_taken_is_sent_again_and_a_cancel_aborts() {
    let mut receiver = Receiver::start().await;
    receiver.answer(StatusCode::SERVICE_UNAVAILABLE);
    let steps = json!([
        step("a", "hang", json!({})),
        step("b", "ok", json!({"after": ["a"]}))
    ]);
    let run = start(&receiver, steps).await;
    assert_eq!(receiver.next().await.body, receiver.next().await.body);
    assert_eq!(receiver.next().await.json()["job"]["name"], "sales.daily.a");
    run.cancel().await.unwrap();
    let jobs = Jobs::receive(&mut receiver).await;
    assert_eq!(jobs.story(), ["sales.daily ABORT", "sales.daily.a ABORT"]);
}

#[tokio::test]
async fn the_runs_of_another_environment_are_left_out() {
    let (mut receiver, store) = (Receiver::start().await, Arc::new(MemoryStore::new()));
    let start = async |name| {
        let builder = Engine::builder(from_fn(job)).store(store.clone());
        builder.environment(name).start().await.unwrap()
    };
    let (dev, prod) = (start("dev").await, start("prod").await);
    let service = OpenLineage::new(&receiver.url, Namespace::new("data").unwrap()).unwrap();
    service.subscribe(&prod, "lineage").await.unwrap();
    for (engine, name) in [(dev, "trial"), (prod, "load")] {
        let run = engine.run(Manifest::builder(name).build().unwrap()).await;
        run.unwrap().wait().await.unwrap();
    }
    assert_eq!(receiver.next().await.json()["job"]["name"], "load");
}
