use datatask_core::definition::Overlap;
use datatask_core::{
    BackfillRequest, Engine, Manifest, Rerun, RunQuery, RunRequest, RunState, Schedule,
    ScheduleRequest, Trigger,
};
use futures_util::future::poll_immediate;
use serde_json::json;

use super::schedules::ticks;
use crate::support::{World, pipeline, seconds};

fn hourly(from: &str, to: &str, script: &str) -> BackfillRequest {
    let task = Manifest::builder("task")
        .schedule("@hourly")
        .param("tenant", "acme")
        .env("DO", script);
    let time = |time| format!("2026-12-01T{time}:00Z").parse().unwrap();
    BackfillRequest::new(task.build().unwrap(), time(from)..time(to))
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

#[tokio::test(start_paused = true)]
async fn a_tick_is_done_only_for_the_same_params() {
    let engine = World::new().engine().await;
    let request = |script| hourly("00:00", "03:00", script);
    assert_eq!(run_all(&engine, request("fail")).await, 3);
    let globex = || request("ok").param("tenant", "globex");
    assert_eq!(run_all(&engine, globex()).await, 3);
    assert_eq!(run_all(&engine, globex().rerun(Rerun::Failed)).await, 0);
    assert_eq!(
        run_all(&engine, request("ok").param("tenant", "acme")).await,
        0
    );
    assert_eq!(engine.runs(&RunQuery::new()).await.unwrap().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_stored_schedule_is_backfilled_by_its_id_with_its_params_and_labels() {
    let engine = World::new().engine().await;
    let task = Manifest::builder("export")
        .param("format", "json")
        .build()
        .unwrap();
    let day = "2026-12-01T00:00:00Z".parse().unwrap().."2026-12-01T02:00:00Z".parse().unwrap();
    for tenant in ["acme", "globex"] {
        let request = ScheduleRequest::new(tenant, task.clone(), Schedule::new("@hourly").unwrap());
        let request = request.param("format", "csv").label("tenant", tenant);
        engine.schedules().put(request).await.unwrap();
        let backfill = BackfillRequest::of_schedule(tenant, day.clone());
        assert_eq!(run_all(&engine, backfill.clone()).await, 2);
        assert_eq!(run_all(&engine, backfill).await, 0);
        let runs = engine
            .runs(&RunQuery::new().label("tenant", tenant))
            .await
            .unwrap();
        assert_eq!(runs.len(), 2);
        assert_eq!(runs[0].params()["format"], "csv");
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_with_an_unknown_pool_is_refused_before_it_begins() {
    let engine = World::new().engine().await;
    let task = Manifest::builder("task")
        .schedule("@hourly")
        .pool("nowhere");
    let day = "2026-12-01T00:00:00Z".parse().unwrap().."2026-12-02T00:00:00Z".parse().unwrap();
    let refusal = engine
        .backfill(BackfillRequest::new(task.build().unwrap(), day))
        .await;
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("no pool `nowhere`")
    );
}

#[tokio::test(start_paused = true)]
async fn live_ticks_go_first_and_none_is_lost_to_a_backfill_however_long_its_runs() {
    for overlap in [Overlap::Queue, Overlap::Skip, Overlap::Replace] {
        let world = World::new();
        let engine = world.host().0.fire_schedules(true).start().await.unwrap();
        let task = |script| Manifest::builder("task").env("DO", script).build().unwrap();
        let schedule = Schedule::new("* * * * *").unwrap().with_overlap(overlap);
        let live = ScheduleRequest::new("s", task("9s"), schedule.clone());
        engine.schedules().put(live).await.unwrap();
        seconds(32).await;
        let past = "2026-12-01T00:00:00Z".parse().unwrap().."2026-12-01T00:03:00Z".parse().unwrap();
        run_all(
            &engine,
            BackfillRequest::new(task("150s"), past).schedule(schedule),
        )
        .await;
        engine.schedules().pause("s").await.unwrap();
        seconds(60).await;

        let mut runs = engine.runs(&RunQuery::new()).await.unwrap();
        assert!(
            runs.iter().all(|run| run.state() == RunState::Succeeded),
            "{overlap}"
        );
        assert!(
            engine
                .schedules()
                .get("s")
                .await
                .unwrap()
                .dropped()
                .is_empty()
        );
        assert_eq!(world.backend.peak(|_| true), 1);
        runs.sort_by_key(|run| run.started_at());
        let order = runs.iter().map(|run| {
            if run.trigger() == Trigger::Backfill {
                'B'
            } else {
                't'
            }
        });
        assert_eq!(order.collect::<String>(), "tBttBtttBttt", "{overlap}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_latest_runs_go_by_scheduled_time() {
    let engine = World::new().engine().await;
    let today = Manifest::builder("task").env("DO", "fail").build().unwrap();
    let today = engine.run(today).await.unwrap();
    today.wait().await.unwrap();
    run_all(&engine, hourly("00:00", "11:00", "ok")).await;
    seconds(3 * 3600).await;
    let latest = engine.latest_runs("task", 3).await.unwrap();
    let times = latest
        .iter()
        .map(|run| run.scheduled_time().format("%d %H").to_string());
    assert_eq!(times.collect::<Vec<_>>(), ["01 00", "01 10", "01 09"]);
    assert_eq!(latest[0].id(), today.id());
}

#[tokio::test(start_paused = true)]
async fn a_changed_default_is_other_work_and_one_that_only_moved_into_a_var_is_not() {
    let engine = World::new()
        .host()
        .0
        .var("model", "v3")
        .start()
        .await
        .unwrap();
    let hour = "2026-12-01T00:00:00Z".parse().unwrap().."2026-12-01T01:00:00Z".parse().unwrap();
    for default in ["v1", "v2", "v3", "${{ vars.model }}"] {
        let task = Manifest::builder("task")
            .schedule("@hourly")
            .param("model", default);
        let task = task.param("run", "${{ run.id }}").build().unwrap();
        run_all(&engine, BackfillRequest::new(task, hour.clone())).await;
    }
    let runs = engine.runs(&RunQuery::new()).await.unwrap();
    let models: Vec<_> = runs.iter().map(|run| &run.params()["model"]).collect();
    assert_eq!(models, ["v3", "v2", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_backfill_does_not_wait_for_ever_for_a_run_that_has_no_engine() {
    let world = World::new();
    let first = world.engine().await;
    let task = Manifest::builder("task").env("DO", "hang").build().unwrap();
    let stranded = first.run(task).await.unwrap();
    first.shutdown(datatask_core::Shutdown::Detach).await;
    let engine = world.engine().await;
    let mut backfill = engine
        .backfill(hourly("00:00", "01:00", "ok"))
        .await
        .unwrap();
    let error = backfill.next().await.unwrap().unwrap_err().to_string();
    assert!(
        error.contains(stranded.id().as_str()) && error.contains("abandon"),
        "{error}"
    );
}
