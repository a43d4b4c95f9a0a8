//! The datasets that jobs report.

use datatask_core::report::DatasetReport;
use datatask_core::testing::Stubs;
use datatask_core::{Engine, EventKind, LogQuery, Manifest, Outcome, RunHandle, from_fn};
use serde_json::json;

use super::{ended, printing};
use crate::support::{Fault, log_text, pipeline, seconds, variable};

fn producer(names: &[&str]) -> Manifest {
    let job = Manifest::builder("job").produces(names.iter().copied());
    job.build().unwrap()
}

/// By the run's events, in order.
async fn updated(run: &RunHandle) -> Vec<String> {
    let (mut events, mut names) = (run.events(), Vec::new());
    while let Some(event) = events.next().await {
        if let EventKind::DatasetsUpdated { datasets, .. } = event.unwrap().kind() {
            names.extend(datasets.iter().cloned());
        }
    }
    names
}

const LINES: [&str; 5] = [
    r#"@{"dataset": "main.a", "from": ["raw.a"], "metrics": {"rows": 9}}"#,
    "between",
    r#"@{"dataset": "main.b", "from": null, "target": "x"}"#,
    r#"@{"exposure": "board", "from": ["main.a"]}"#,
    r#"@{"dataset": "main.a", "from": ["raw.a"], "metrics": {"rows": 9}}"#,
];

#[tokio::test(start_paused = true)]
async fn admitted_reports_count_once_even_if_the_step_fails() {
    let world = printing("fail", LINES);
    let run = ended(world.engine().await, producer(&["main.*", "whole"])).await;
    assert_eq!(updated(&run).await, ["main.a", "main.b"]);
    assert_eq!(run.status().await.unwrap().warnings(), [""; 0]);
    assert_eq!(log_text(&run, LogQuery::new()).await, ["between"]);
}

#[tokio::test(start_paused = true)]
async fn a_bare_repeat_keeps_the_lineage_and_the_metrics() {
    let world = printing("fail", [LINES[0], r#"@{"dataset": "main.a"}"#]);
    let engine = world.engine().await;
    ended(engine.clone(), producer(&["main.*"])).await;
    let dataset = json!(engine.datasets().get("main.a").await.unwrap());
    assert_eq!(dataset["from"], json!(["raw.a"]));
    assert_eq!(dataset["metrics"], json!({"rows": 9}));
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_starts_runs_only_for_what_its_last_attempt_reported() {
    for (code, expected) in [(1, vec!["main.a"]), (0, vec!["main.a", "main.b"])] {
        let executor = from_fn(move |attempt, context| async move {
            context.report(DatasetReport::dataset("main.a")).await;
            if attempt.id().number() > 1 {
                return Outcome::exited(code);
            }
            context.report(DatasetReport::dataset("main.b")).await;
            Outcome::exited(1)
        });
        let engine = Engine::builder(executor).start().await.unwrap();
        let job = Manifest::builder("job").produces(["main.*"]).retries(1);
        let run = ended(engine, job.build().unwrap()).await;
        let (mut events, mut produced) = (run.events(), Vec::new());
        while let Some(event) = events.next().await {
            if let EventKind::StepProduced { datasets, .. } = event.unwrap().kind() {
                produced.extend(datasets.iter().cloned());
            }
        }
        assert_eq!(produced, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_counts_while_its_job_still_runs() {
    let executor = from_fn(|_, context| async move {
        let report = DatasetReport::dataset("main.a").made_from(["raw.a"]);
        context.report(report.metric("rows", 9)).await;
        std::future::pending::<()>().await;
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine.run(producer(&["*"])).await.unwrap();
    let mut events = run.events();
    let is_update = |kind: &EventKind| matches!(kind, EventKind::DatasetsUpdated { .. });
    let update = async { while !is_update(events.next().await.unwrap().unwrap().kind()) {} };
    tokio::select! {
        () = update => {}
        () = seconds(5) => panic!("no update"),
    }
}

#[test]
fn a_metric_may_be_a_fraction() {
    let report = DatasetReport::dataset("a").metric("cost", 0.5);
    let printed = json!({"dataset": "a", "metrics": {"cost": 0.5}});
    assert_eq!(json!(report), printed);
}

#[tokio::test(start_paused = true)]
async fn other_reports_are_refused_with_a_warning_and_stay_in_the_log() {
    let cases: [(&[&str], _, _); 8] = [
        (&[], r#"{"dataset": "main.a"}"#, "does not admit"),
        (&["raw.*"], r#"{"dataset": "main.a"}"#, "does not admit"),
        (&["main.a"], r#"{"dataset": "main.a"}"#, "ends in `*`"),
        (&[], r#"{"exposure": "board"}"#, "does not admit"),
        (&["*"], r#"{"dataset": "main.*"}"#, "cannot name a dataset"),
        (&["*"], r#"{"dataset": "a", "from": [""]}"#, "cannot name"),
        (&["*"], r#"{"dataset": 1}"#, "expected a string"),
        (
            &["*"],
            r#"{"dataset": "a", "metrics": {"n": "1"}}"#,
            "number",
        ),
    ];
    for (produces, json, why) in cases {
        let world = printing("fail", [format!("@{json}")]);
        let run = ended(world.engine().await, producer(produces)).await;
        let status = run.status().await.unwrap();
        assert!(
            matches!(status.warnings(), [only] if only.contains(why)),
            "{json}: {:?}",
            status.warnings()
        );
        assert!(log_text(&run, LogQuery::new()).await[0].ends_with(json));
        assert_eq!(updated(&run).await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_that_masking_would_change_is_refused() {
    let executor = from_fn(|_, context| async move {
        context.mask("hunter2");
        context.report(DatasetReport::dataset("hunter2.a")).await;
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = ended(engine, producer(&["*"])).await;
    let status = run.status().await.unwrap();
    assert!(matches!(status.warnings(), [only] if only.contains("`dataset` holds the value")));
    assert_eq!(updated(&run).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_job_is_told_the_patterns_of_its_task_and_its_step() {
    let stubs = Stubs::new();
    let engine = Engine::builder(stubs.clone()).start().await.unwrap();
    let steps = json!({"tasks": [
        {"name": "a", "manifest": {"name": "a", "produces": ["a.*", "whole"]}, "produces": ["b c.*"]},
        {"name": "b", "manifest": {"name": "b", "produces": ["whole"]}, "after": ["a"]},
    ]});
    let run = engine.run(pipeline(steps)).await.unwrap();
    run.wait().await.unwrap();
    let told = stubs.attempts().into_iter();
    let told: Vec<_> = told.map(|it| variable(&it, "DATATASK_PRODUCES")).collect();
    assert_eq!(told, [Some("a.*\nb c.*".to_owned()), None]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_commit_loses_and_repeats_no_update() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for commit in 2..8 {
            let world = printing("60s", LINES);
            let (first, store) = world.host();
            store.fail_at(commit, fault);
            let first = first.start().await.unwrap();
            let run = first.run(producer(&["main.*"])).await.unwrap();
            store.life.frozen().await;
            let engine = world.host().0.recover(true).start().await.unwrap();
            let run = engine.get_run(run.id()).await.unwrap();
            assert_eq!(updated(&run).await, ["main.a", "main.b"], "{commit}");
            assert_eq!(log_text(&run, LogQuery::new()).await, ["between"]);
        }
    }
}
