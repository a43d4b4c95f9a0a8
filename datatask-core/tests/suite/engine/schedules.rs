use std::time::Duration;

use datatask_core::Reference;
use datatask_core::catalog::{CatalogError, Entry, MemoryCatalog};
use datatask_core::definition::{CatchUp, Overlap};
use datatask_core::{Engine, Error, Manifest, RunQuery, Schedule, ScheduleRequest, Shutdown};

use crate::support::{Fault, World, seconds};

fn task(script: &str) -> Manifest {
    Manifest::builder("task").env("DO", script).build().unwrap()
}

fn minutely() -> Schedule {
    Schedule::new("* * * * *").unwrap()
}

/// The world's clock starts at 00:00:30.
async fn firing(world: &World, script: &str, schedule: Schedule) -> Engine {
    let engine = world.host().0.fire_schedules(true).start().await.unwrap();
    engine
        .schedules()
        .put(ScheduleRequest::new("s", task(script), schedule))
        .await
        .unwrap();
    engine
}

/// Such as `00:01=succeeded`, in the order of creation.
pub async fn ticks(engine: &Engine) -> Vec<String> {
    let runs = engine.runs(&RunQuery::new().limit(10_000)).await.unwrap();
    runs.iter()
        .rev()
        .map(|run| format!("{}={}", run.scheduled_time().format("%H:%M"), run.state()))
        .collect()
}

async fn dropped(engine: &Engine) -> Vec<String> {
    let status = engine.schedules().get("s").await.unwrap();
    status
        .dropped()
        .iter()
        .map(|ticks| {
            format!(
                "{}-{}",
                ticks.first().format("%H:%M"),
                ticks.last().format("%H:%M")
            )
        })
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_overlap_policy_deals_with_a_slow_run_as_documented() {
    let cases: [(_, &[&str], &[&str]); 4] = [
        (
            Overlap::Queue,
            &[
                "00:01=succeeded",
                "00:02=cancelled",
                "00:03=running",
                "00:04=queued",
            ],
            &[],
        ),
        (
            Overlap::Skip,
            &["00:01=succeeded", "00:04=running"],
            &["00:02-00:03"],
        ),
        (
            Overlap::Allow,
            &[
                "00:01=succeeded",
                "00:02=running",
                "00:03=running",
                "00:04=running",
            ],
            &[],
        ),
        (
            Overlap::Replace,
            &[
                "00:01=cancelled",
                "00:02=cancelled",
                "00:03=cancelled",
                "00:04=running",
            ],
            &[],
        ),
    ];
    for (overlap, runs, drops) in cases {
        let engine = firing(&World::new(), "150s", minutely().with_overlap(overlap)).await;
        seconds(220).await;
        assert_eq!(ticks(&engine).await, runs, "{overlap}");
        assert_eq!(dropped(&engine).await, drops, "{overlap}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_manual_run_of_the_target_counts_as_active() {
    let engine = firing(&World::new(), "ok", minutely()).await;
    engine.run(task("50s")).await.unwrap();
    seconds(40).await;
    assert_eq!(ticks(&engine).await, ["00:00=running", "00:01=queued"]);
    seconds(13).await;
    assert_eq!(ticks(&engine).await, ["00:00=succeeded", "00:01=succeeded"]);
}

#[tokio::test(start_paused = true)]
async fn ticks_missed_while_no_engine_ran_follow_catch_up() {
    let cases: [(_, &[&str], &[&str]); 3] = [
        (CatchUp::Latest, &["00:03=succeeded"], &["00:01-00:02"]),
        (CatchUp::None, &[], &["00:01-00:03"]),
        (
            CatchUp::All,
            &["00:01=succeeded", "00:02=succeeded", "00:03=succeeded"],
            &[],
        ),
    ];
    for (catch_up, runs, drops) in cases {
        let (world, schedule) = (
            World::new(),
            minutely()
                .with_catch_up(catch_up)
                .with_overlap(Overlap::Allow),
        );
        firing(&world, "2s", schedule.clone())
            .await
            .shutdown(Shutdown::Detach)
            .await;
        seconds(180).await;
        let engine = firing(&world, "2s", schedule).await;
        seconds(20).await;
        assert_eq!(ticks(&engine).await, runs, "{catch_up}");
        assert_eq!(dropped(&engine).await, drops, "{catch_up}");
        assert!(world.backend.peak(|_| true) <= 1);
    }
}

#[tokio::test(start_paused = true)]
async fn catching_up_on_all_stops_at_the_last_thousand() {
    let world = World::new();
    let engine = firing(&world, "hang", minutely().with_catch_up(CatchUp::All)).await;
    seconds(1).await;
    world.clock.set("2027-01-02T00:00:30Z");
    seconds(2).await;
    let runs = ticks(&engine).await;
    assert_eq!(
        (runs.len(), &*runs[0], &*runs[1000]),
        (1001, "07:20=running", "00:00=queued")
    );
    assert_eq!(dropped(&engine).await, ["00:01-07:19"]);
}

#[tokio::test(start_paused = true)]
async fn a_clock_put_back_doubles_no_tick_even_after_pruning() {
    let world = World::new();
    let engine = firing(&world, "ok", minutely()).await;
    seconds(180).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 3);
    world.clock.set("2027-01-01T00:00:40Z");
    seconds(240).await;
    assert_eq!(ticks(&engine).await, ["00:04=succeeded"]);
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_jumps_ahead_and_is_put_right_stalls_nothing() {
    let world = World::new();
    let engine = firing(&world, "ok", minutely()).await;
    seconds(40).await;
    world.clock.set("2028-01-01T12:00:20Z");
    seconds(10).await;
    world.clock.set("2027-01-01T00:01:20Z");
    seconds(110).await;
    assert_eq!(
        ticks(&engine).await,
        [
            "00:01=succeeded",
            "12:00=succeeded",
            "00:02=succeeded",
            "00:03=succeeded"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn neither_a_pause_nor_an_edit_causes_a_catch_up() {
    let world = World::new();
    let all = |expression| {
        Schedule::new(expression)
            .unwrap()
            .with_catch_up(CatchUp::All)
    };
    let engine = firing(&world, "ok", all("0 12 * * *")).await;
    let schedules = engine.schedules();
    seconds(180).await;
    schedules
        .put(ScheduleRequest::new("s", task("ok"), all("* * * * *")))
        .await
        .unwrap();
    seconds(60).await;
    assert_eq!(schedules.pause("s").await.unwrap().next_tick(), None);
    seconds(180).await;
    assert!(
        schedules
            .put(ScheduleRequest::new("s", task("2s"), all("* * * * *")))
            .await
            .unwrap()
            .paused()
    );
    schedules.resume("s").await.unwrap();
    seconds(60).await;
    assert!(schedules.remove("s").await.unwrap());
    seconds(180).await;
    assert_eq!(ticks(&engine).await, ["00:04=succeeded", "00:08=succeeded"]);
    assert!(matches!(
        schedules.pause("s").await,
        Err(Error::NotFound(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_leaves_a_param_unfilled_is_refused() {
    let task = Manifest::builder("task")
        .required_param("customer")
        .build()
        .unwrap();
    let put = World::new()
        .engine()
        .await
        .schedules()
        .put(ScheduleRequest::new("s", task, minutely()))
        .await;
    assert!(
        put.unwrap_err()
            .to_string()
            .starts_with("params.customer: this param is required")
    );
}

#[tokio::test(start_paused = true)]
async fn replicas_give_each_tick_one_run_whichever_commit_one_of_them_dies_at() {
    for (commit, fault) in (1..14).flat_map(|commit| {
        [Fault::CrashBefore, Fault::CrashAfter, Fault::LostReply].map(|fault| (commit, fault))
    }) {
        let world = World::new();
        let (first, store) = world.host();
        store.fail_at(commit, fault);
        let _first = first.fire_schedules(true).start().await.unwrap();
        let second = firing(&world, "ok", minutely()).await;
        let _third = firing(&world, "ok", minutely()).await;
        seconds(240).await;
        assert_eq!(
            ticks(&second).await,
            [
                "00:01=succeeded",
                "00:02=succeeded",
                "00:03=succeeded",
                "00:04=succeeded"
            ]
        );
        assert_eq!(world.backend.started().len(), 4);
    }
}

struct Touchy;

#[async_trait::async_trait]
impl datatask_core::Catalog for Touchy {
    async fn get(&self, _: &Reference) -> Result<Entry, CatalogError> {
        panic!("a fault in the host's catalog")
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        Ok(Vec::new())
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_catalog_stops_no_other_schedule() {
    let (world, sound) = (World::new(), MemoryCatalog::new());
    sound.insert("listed", task("ok")).unwrap();
    let schedules = world
        .host()
        .0
        .catalog(sound)
        .start()
        .await
        .unwrap()
        .schedules();
    schedules
        .put(ScheduleRequest::new("bad", "listed", minutely()))
        .await
        .unwrap();
    schedules
        .put(ScheduleRequest::new("good", task("ok"), minutely()))
        .await
        .unwrap();
    let engine = world
        .host()
        .0
        .catalog(Touchy)
        .fire_schedules(true)
        .start()
        .await
        .unwrap();
    seconds(100).await;
    assert_eq!(ticks(&engine).await, ["00:01=succeeded", "00:02=succeeded"]);
}

#[tokio::test(start_paused = true)]
async fn schedules_with_their_own_overlap_keys_wait_only_for_themselves() {
    let world = World::new();
    let engine = world.host().0.fire_schedules(true).start().await.unwrap();
    for tenant in ["a", "b", "c"] {
        let request =
            ScheduleRequest::new(tenant, task("90s"), minutely().with_overlap(Overlap::Skip));
        engine
            .schedules()
            .put(request.overlap_key(tenant))
            .await
            .unwrap();
    }
    seconds(125).await;
    assert_eq!(ticks(&engine).await, ["00:01=succeeded"; 3]);
    assert_eq!(world.backend.peak(|_| true), 3);
}

#[tokio::test(start_paused = true)]
async fn queued_runs_cost_no_queries_of_their_own_while_nothing_happens() {
    let world = World::new();
    let (engine, store) = world.host();
    let engine = engine.fire_schedules(true).start().await.unwrap();
    for target in 0..50 {
        let task = Manifest::builder(format!("t{target}"))
            .env("DO", "hang")
            .build()
            .unwrap();
        engine.run(task.clone()).await.unwrap();
        let request = ScheduleRequest::new(target.to_string(), task, minutely());
        engine.schedules().put(request).await.unwrap();
    }
    seconds(40).await;
    let queued = RunQuery::new().state(datatask_core::RunState::Queued);
    assert_eq!(engine.runs(&queued).await.unwrap().len(), 50);
    let calls = store.calls();
    seconds(10).await;
    assert!(store.calls() - calls < 100, "{}", store.calls() - calls);
}
