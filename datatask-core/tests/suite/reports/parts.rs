//! What reports add up to, and how hosts read it.

use std::collections::HashSet;
use std::time::Duration;

use datatask_core::report::{Part, PartReport, PartState};
use datatask_core::testing::Stubs;
use datatask_core::{
    Context, Engine, Error, EventKind, Functions, LogQuery, Manifest, Outcome, RunStatus, from_fn,
};
use serde_json::json;

use super::{ended, job, printing, states};
use crate::support::{World, log_text, pipeline, seconds, variable};

#[tokio::test(start_paused = true)]
async fn later_lines_add_to_earlier_ones_and_stay_out_of_the_log() {
    let world = printing(
        "ok",
        [
            r#"@{"part": "orders", "kind": "model", "after": ["stg"], "metrics": {"rows": 1, "cost": 0.5}}"#,
            "building",
            r#"@ {"part": "orders", "state": "failed", "after": ["raw", "stg"], "kind": null, "new": 1}"#,
            r#"@{"part": "orders", "message": "no", "metrics": {"rows": 99, "bytes": null},
                 "started-at": "2027-01-01T01:00:00+01:00", "finished-at": "2027-01-01T00:00:09Z"}"#,
        ],
    );
    let run = ended(world.engine().await, job()).await;
    let parts = run.parts("job").await.unwrap();
    let expected = json!([{
        "id": "orders", "kind": "model", "state": "failed", "after": ["raw", "stg"], "message": "no",
        "metrics": {"rows": 99, "cost": 0.5}, "kept": false,
        "started-at": "2027-01-01T00:00:00Z", "finished-at": "2027-01-01T00:00:09Z",
    }]);
    assert_eq!(json!(parts), expected);
    assert_eq!(
        serde_json::from_value::<Vec<Part>>(expected).unwrap(),
        parts
    );
    assert_eq!(log_text(&run, LogQuery::new()).await, ["building"]);

    let status = run.status().await.unwrap();
    assert!(status.is_success(), "a part decides nothing");
    assert_eq!(status.warnings(), [""; 0]);
    assert_eq!(json!(status)["steps"][0]["parts"], json!({"failed": 1}));
    assert_eq!(
        serde_json::from_value::<RunStatus>(json!(status)).unwrap(),
        status
    );
}

#[tokio::test(start_paused = true)]
async fn parts_are_live_and_end_with_their_attempt() {
    let executor = from_fn(|_, context| async move {
        let done = || PartReport::new("done");
        context.report(done().state(PartState::Running)).await;
        context.report(PartReport::new("waits")).await;
        seconds(2).await;
        for _ in 0..2 {
            context.report(done().state(PartState::Succeeded)).await;
            seconds(1).await;
        }
        context
            .report(json!({"part": "runs", "state": "running"}))
            .await;
        context.stop_requested().await;
    });
    let clock = World::new().clock;
    let engine = Engine::builder(executor).clock(move || clock.now());
    let run = engine.start().await.unwrap().run(job()).await.unwrap();
    seconds(1).await;
    assert_eq!(
        states(&run.parts("job").await.unwrap()),
        "done=running waits=pending"
    );
    seconds(9).await;
    run.cancel().await.unwrap();
    let status = run.wait().await.unwrap();

    let parts = run.parts("job").await.unwrap();
    assert_eq!(
        states(&parts),
        "done=succeeded waits=skipped runs=cancelled"
    );
    let counts = status.steps()[0].parts().unwrap();
    assert_eq!(counts.to_string(), "1 succeeded, 1 skipped, 1 cancelled");
    assert!(parts[0].started_at() <= parts[0].finished_at());
    assert_eq!(parts[1].finished_at(), None);
    let end = status.steps()[0].attempts()[0].finished_at();
    assert_eq!(parts[2].finished_at(), end);
}

#[tokio::test]
async fn a_repeated_report_changes_nothing() {
    let go_on = std::sync::Arc::new(tokio::sync::Notify::new());
    let told = go_on.clone();
    let executor = from_fn(move |_, context| {
        let told = told.clone();
        async move {
            let report = PartReport::new("a").after(["b"]).metric("rows", 2).kept();
            context.report(&report).await;
            told.notified().await;
            context.report(&report).await;
        }
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine.run(job()).await.unwrap();
    let mut events = run.events();
    while !matches!(
        events.next().await.unwrap().unwrap().kind(),
        EventKind::PartsChanged { .. }
    ) {}
    let first = run.parts("job").await.unwrap();
    assert_eq!(
        (first[0].state(), first[0].kept()),
        (PartState::Succeeded, true)
    );
    go_on.notify_one();
    run.wait().await.unwrap();
    assert_eq!(run.parts("job").await.unwrap(), first);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_parts() {
    let executor = from_fn(|attempt, context| async move {
        let number = attempt.id().number();
        if number < 3 {
            context
                .report(PartReport::new(format!("try {number}")))
                .await;
        }
        Outcome::exited(1)
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = ended(engine, Manifest::builder("job").retries(2).build().unwrap()).await;
    assert_eq!(
        states(&run.attempt_parts("job", 1).await.unwrap()),
        "try 1=skipped"
    );
    assert_eq!(
        states(&run.attempt_parts("job", 2).await.unwrap()),
        "try 2=skipped"
    );
    assert_eq!(run.parts("job").await.unwrap(), []);
    assert_eq!(run.step("job").await.unwrap().parts(), None);
    for missing in [run.attempt_parts("job", 4).await, run.parts("other").await] {
        assert!(matches!(missing, Err(Error::NotFound(_))), "{missing:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn thousands_of_reports_make_few_events() {
    async fn build(context: Context) {
        for state in [PartState::Pending, PartState::Running, PartState::Succeeded] {
            for model in 0..5000 {
                let report = PartReport::new(format!("model.{model}"));
                context.report(report.state(state)).await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    let functions = Functions::new().add("job", build);
    let run = ended(Engine::builder(functions).start().await.unwrap(), job()).await;
    let (mut events, mut counts) = (run.events(), Vec::new());
    while let Some(event) = events.next().await {
        if let EventKind::PartsChanged { parts, .. } = event.unwrap().kind() {
            counts.push(parts.to_string());
        }
    }
    assert_eq!(counts, ["5000 pending", "5000 running", "5000 succeeded"]);
    assert_eq!(run.parts("job").await.unwrap().len(), 5000);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_a_prefix_of_its_own_unless_env_sets_one() {
    let stubs = Stubs::new().fails_first("a", 1);
    let engine = Engine::builder(stubs.clone()).start().await.unwrap();
    let steps = json!({"tasks": [
        {"name": "a", "manifest": {"name": "a"}, "retries": 1},
        {"name": "b", "manifest": {"name": "b"}, "env": {"DATATASK_REPORT_PREFIX": "mine"}},
    ]});
    for _ in 0..2 {
        let run = engine.run(pipeline(steps.clone())).await.unwrap();
        run.wait().await.unwrap();
    }
    let mut prefixes = HashSet::new();
    for attempt in stubs.attempts() {
        let env = attempt.env();
        let set = env
            .iter()
            .filter(|it| it.name() == "DATATASK_REPORT_PREFIX");
        assert_eq!(set.count(), 1);
        let prefix = variable(&attempt, "DATATASK_REPORT_PREFIX").unwrap();
        assert_eq!(prefix == "mine", attempt.id().step() == "b");
        prefixes.insert(prefix);
    }
    assert_eq!(prefixes.len(), 5);
}
