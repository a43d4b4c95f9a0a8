//! Random pipelines that trigger and wait for each other, with a crash at every commit.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use datatask_core::{
    Engine, EventCursor, EventKind, RunId, RunQuery, RunRequest, RunSummary, Trigger,
};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{alone, seeds};
use crate::support::{Fault, World, catalog, seconds};

const PIPELINES: usize = 4;

/// Each `pN` produces `dN`, itself or in a child, and follows some of those before it.
fn pipelines(seed: u64) -> Value {
    let mut random = Rng::with_seed(seed);
    let mut pipelines = json!({});
    for index in 0..PIPELINES {
        let job = json!({"name": "job", "do": "300ms", "produces": [format!("d{index}")]});
        pipelines[format!("child{index}")] = json!({"tasks": [job]});
        let sub = json!({"name": "sub", "pipeline": format!("child{index}")});
        let mut steps = vec![if random.bool() { job } else { sub }];
        if random.u8(..3) == 0 {
            steps.push(json!({"name": "last", "do": "1s fail"}));
        }
        let mut triggers = Vec::new();
        if index > 0 {
            steps.push(json!({"name": "wait", "wait": {"dataset": "d0"}}));
            let earlier = random.usize(..index);
            triggers.push(json!({"dataset": format!("d{earlier}")}));
            let state = if random.bool() { "succeeded" } else { "failed" };
            triggers.push(json!({"run": format!("p{}", index - 1), "state": state}));
        }
        let overlap = if random.bool() { "queue" } else { "allow" };
        pipelines[format!("p{index}")] =
            json!({"tasks": steps, "triggers": triggers, "overlap": overlap});
    }
    pipelines
}

/// Returns how many commits the first engine made. The second joins it halfway.
async fn story(pipelines: &Value, fault: Option<(usize, Fault)>) -> usize {
    let world = World::new();
    let host = || {
        let (host, store) = world.host();
        (
            host.catalog(catalog(pipelines.clone()))
                .lease(Duration::from_secs(3)),
            store,
        )
    };
    let outside = host().0.start().await.unwrap();
    outside.schedules().sync().await.unwrap();
    let (first, store) = host();
    if let Some((commit, fault)) = fault {
        store.fail_at(commit, fault);
    }
    let _first = first.fire_schedules(true).start().await.unwrap();
    for day in ["2026-06-01T00:00:00Z", "2026-06-02T00:00:00Z"] {
        let time: DateTime<Utc> = day.parse().unwrap();
        outside
            .run(RunRequest::new("p0").scheduled_time(time))
            .await
            .unwrap();
        sleep(Duration::from_millis(200)).await;
    }
    seconds(3).await;
    let _second = host().0.fire_schedules(true).start().await.unwrap();
    let mut quiet = 0;
    while quiet < 3 {
        seconds(2).await;
        let open = outside.runs(&RunQuery::new().open()).await.unwrap();
        quiet = if open.is_empty() { quiet + 1 } else { 0 };
    }
    check(pipelines, &outside).await;
    assert!(world.backend.is_clean());
    store.commits()
}

async fn check(pipelines: &Value, engine: &Engine) {
    let runs = engine.runs(&RunQuery::new().limit(1000)).await.unwrap();
    let run = |id: &RunId| runs.iter().find(|it| it.id() == id).unwrap();
    let mut explained = BTreeSet::new();
    let mut events = engine.events_after(EventCursor::START);
    while let Ok(event) = timeout(Duration::from_millis(1), events.next()).await {
        let event = event.unwrap().unwrap();
        let cause = run(event.run());
        let (entry, step) = match event.kind() {
            EventKind::RunFinished { state, .. } => {
                (json!({"run": cause.target(), "state": state}), None)
            }
            EventKind::StepProduced { step, datasets, .. } => {
                (json!({"dataset": datasets[0]}), Some(step))
            }
            _ => continue,
        };
        for target in (1..PIPELINES).map(|index| format!("p{index}")) {
            if !pipelines[&target]["triggers"]
                .as_array()
                .unwrap()
                .contains(&entry)
            {
                continue;
            }
            let is_candidate = |it: &&RunSummary| {
                it.target() == target && it.scheduled_time() == cause.scheduled_time()
            };
            let is_its = |it: &&RunSummary| {
                it.triggered_by()
                    .is_some_and(|by| by.run == *cause.id() && by.step.as_ref() == step)
            };
            let own = Vec::from_iter(runs.iter().filter(is_candidate).filter(is_its));
            let is_folded = pipelines[&target]["overlap"] == "queue"
                && runs
                    .iter()
                    .filter(is_candidate)
                    .any(|it| it.started_at() >= Some(event.time()));
            assert!(
                own.len() == 1 || (own.is_empty() && is_folded),
                "{target}: {event:?}"
            );
            explained.extend(own.iter().map(|it| it.id()));
        }
    }
    let triggered = runs.iter().filter(|it| it.trigger() == Trigger::Event);
    assert_eq!(explained, triggered.map(RunSummary::id).collect());
    assert!(explained.len() >= 2 * (PIPELINES - 1));
    assert_eq!(engine.datasets().list().await.unwrap().len(), PIPELINES);
}

#[test]
fn a_fault_at_any_commit_loses_no_event_and_doubles_no_run() {
    let faults = [Fault::CrashBefore, Fault::LostReply, Fault::LateReply];
    for seed in seeds(2) {
        let pipelines = pipelines(seed);
        let play = |fault| alone(&pipelines, format!("{fault:?}"), story(&pipelines, fault));
        for commit in 1..=play(None) {
            play(Some((commit, Fault::CrashAfter)));
            play(Some((commit, faults[commit % faults.len()])));
        }
    }
}
