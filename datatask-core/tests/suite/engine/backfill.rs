use datatask_core::{BackfillRequest, Engine, Manifest, Rerun, RunRequest};
use futures_util::future::poll_immediate;
use serde_json::json;

use super::schedules::ticks;
use crate::support::{World, pipeline};

fn hourly(from: &str, to: &str, script: &str) -> BackfillRequest {
    let task = Manifest::builder("task")
        .schedule("@hourly")
        .param("do", "ok")
        .env("DO", "${{ params.do }}");
    let time = |time| format!("2026-12-01T{time}:00Z").parse().unwrap();
    BackfillRequest::new(task.build().unwrap(), time(from)..time(to)).param("do", script)
}

async fn run_all(engine: &Engine, request: BackfillRequest) -> usize {
    let (mut backfill, mut runs) = (engine.backfill(request).await.unwrap(), Vec::new());
    while let Some(run) = backfill.next().await {
        runs.push(run.unwrap());
    }
    for run in &runs {
        run.wait().await.unwrap();
    }
    runs.len()
}

#[tokio::test(start_paused = true)]
async fn a_backfill_runs_the_ticks_that_have_no_run_oldest_first_and_one_at_a_time() {
    let world = World::new();
    let engine = world.engine().await;
    assert_eq!(run_all(&engine, hourly("00:30", "02:00", "fail")).await, 1);
    assert_eq!(run_all(&engine, hourly("00:00", "03:00", "ok")).await, 2);
    assert_eq!(
        run_all(&engine, hourly("00:00", "03:00", "ok").rerun(Rerun::Failed)).await,
        1
    );
    assert_eq!(
        ticks(&engine).await,
        [
            "01:00=failed",
            "00:00=succeeded",
            "02:00=succeeded",
            "01:00=succeeded"
        ]
    );
    assert_eq!(world.backend.peak(|_| true), 1);
    assert_eq!(
        run_all(
            &engine,
            hourly("00:00", "03:00", "ok").rerun(Rerun::All).max_runs(2)
        )
        .await,
        3
    );
    assert_eq!(world.backend.peak(|_| true), 2);
}

#[tokio::test(start_paused = true)]
async fn two_backfills_at_once_share_their_runs() {
    let world = World::new();
    let (first, second, request) = (
        world.engine().await,
        world.engine().await,
        hourly("00:00", "05:00", "ok"),
    );
    tokio::join!(run_all(&first, request.clone()), run_all(&second, request));
    assert_eq!(world.backend.started().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_backfill_that_could_not_work_is_refused_when_it_is_planned() {
    let engine = World::new().engine().await;
    let years = "2020-01-01T00:00:00Z".parse().unwrap().."2026-01-01T00:00:00Z".parse().unwrap();
    let unscheduled = BackfillRequest::new(Manifest::builder("task").build().unwrap(), years);
    let cases = [
        (unscheduled.clone(), "there is none"),
        (
            unscheduled.schedule("* * * * *".parse().unwrap()),
            "limit of 100,000 ticks",
        ),
        (hourly("02:00", "01:00", "ok"), "is empty"),
        (
            hourly("01:00", "02:00", "ok").param("x", "y"),
            "no such param",
        ),
    ];
    for (request, expected) in cases {
        assert!(
            engine
                .backfill(request)
                .await
                .unwrap_err()
                .to_string()
                .contains(expected),
            "{expected}"
        );
    }
}

#[tokio::test]
async fn planning_a_long_backfill_lets_other_tasks_run() {
    let engine = World::new().engine().await;
    let request = hourly("00:00", "23:00", "ok").schedule("* * * * *".parse().unwrap());
    let mut planning = std::pin::pin!(engine.backfill(request));
    assert!(poll_immediate(&mut planning).await.is_none());
    assert_eq!(planning.await.unwrap().ticks().len(), 23 * 60);
}

#[tokio::test(start_paused = true)]
async fn ticks_that_are_not_due_are_left_to_the_schedule() {
    let world = World::new();
    world.clock.set("2026-12-01T02:00:00Z");
    let engine = world.engine().await;
    assert_eq!(run_all(&engine, hourly("00:00", "09:00", "ok")).await, 3);
    let early = engine.backfill(hourly("03:00", "09:00", "ok")).await;
    assert!(early.unwrap_err().to_string().contains("in the future"));
}

#[tokio::test(start_paused = true)]
async fn a_run_of_one_step_does_not_stand_for_its_tick() {
    let engine = World::new().engine().await;
    let steps = json!([{"name": "a", "do": "ok"}, {"name": "b", "do": "ok"}]);
    let daily = pipeline(json!({"schedule": "@daily", "tasks": steps}));
    let [from, to]: [chrono::DateTime<chrono::Utc>; 2] =
        ["2026-03-02T00:00:00Z", "2026-03-03T00:00:00Z"].map(|time| time.parse().unwrap());
    let part = RunRequest::new(daily.clone())
        .only("a")
        .scheduled_time(from);
    let status = engine.run(part).await.unwrap().wait().await.unwrap();
    assert_eq!(status.summary().only(), Some("a"));
    assert_eq!(
        run_all(&engine, BackfillRequest::new(daily, from..to)).await,
        1
    );
}
