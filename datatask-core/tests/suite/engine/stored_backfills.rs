use datatask_core::store::ValueWrite;
use datatask_core::{
    BackfillRequest, BackfillState, BackfillStatus, Engine, EngineBuilder, Manifest, MemoryCatalog,
    Rerun, RunQuery, RunState, Shutdown, Store,
};

use super::schedules::ticks;
use crate::support::{FaultyStore, World, faults, seconds};

fn task(script: &str) -> Manifest {
    let task = Manifest::builder("task").schedule("@hourly");
    task.env("DO", script).build().unwrap()
}

fn catalog(script: &str) -> MemoryCatalog {
    let catalog = MemoryCatalog::new();
    catalog.insert("task", task(script)).unwrap();
    catalog
}

fn hours(count: u32) -> BackfillRequest {
    let time = |hour| format!("2026-12-01T{hour:02}:00:00Z").parse().unwrap();
    BackfillRequest::new("task", time(0)..time(count))
}

fn server(world: &World, script: &str) -> (EngineBuilder, FaultyStore) {
    let (builder, store) = world.host();
    (builder.catalog(catalog(script)).recover(true), store)
}

async fn ended(engine: &Engine, id: &str) -> BackfillStatus {
    for _ in 0..1000 {
        let status = engine.backfills().get(id).await.unwrap();
        if status.state != BackfillState::Running && status.active.is_empty() {
            return status;
        }
        seconds(1).await;
    }
    panic!("{:?}", engine.backfills().get(id).await);
}

#[tokio::test(start_paused = true)]
async fn it_runs_by_itself_oldest_first_and_counts_its_runs() {
    let world = World::new();
    let engine = world
        .host()
        .0
        .catalog(catalog("fail"))
        .start()
        .await
        .unwrap();
    let started = engine
        .acting_as("ada")
        .backfills()
        .start(hours(3))
        .await
        .unwrap();
    assert_eq!(
        (started.total, started.started_by.as_deref()),
        (3, Some("ada"))
    );

    let status = ended(&engine, &started.id).await;
    assert_eq!(
        (status.state, status.failed, status.total),
        (BackfillState::Failed, 3, 3)
    );
    assert_eq!(
        ticks(&engine).await,
        ["00:00=failed", "01:00=failed", "02:00=failed"]
    );
    assert_eq!(world.backend.peak(|_| true), 1);
    let labelled = RunQuery::new().label("backfill", &started.id);
    let runs = engine.runs(&labelled).await.unwrap();
    assert_eq!(
        Vec::from_iter(runs.iter().map(|it| it.started_by())),
        [Some("ada"); 3]
    );

    let again = engine.backfills().start(hours(3)).await.unwrap();
    assert_eq!((again.state, again.total), (BackfillState::Succeeded, 0));
    assert_eq!(engine.backfills().list().await.unwrap(), [again, status]);
}

/// With `Rerun::All`, a tick that was claimed twice would get two runs.
#[tokio::test(start_paused = true)]
async fn replicas_that_die_at_any_time_run_each_tick_once_within_the_limit() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = World::new();
        let mut replicas = Vec::new();
        for _ in 0..3 {
            let (builder, store) = server(&world, "7s");
            store.set_slow(true);
            replicas.push((builder.start().await.unwrap(), store));
        }
        let request = hours(20).rerun(Rerun::All).max_runs(2);
        let id = replicas[0].0.backfills().start(request).await.unwrap().id;
        for (_, store) in &replicas[..2] {
            tokio::time::sleep(std::time::Duration::from_millis(random.u64(..30_000))).await;
            store.life.freeze();
        }
        let status = ended(&replicas[2].0, &id).await;
        assert_eq!((status.succeeded, status.total), (20, 20), "seed {seed}");
        assert_eq!(ticks(&replicas[2].0).await.len(), 20, "seed {seed}");
        assert_eq!(world.backend.peak(|_| true), 2, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_after_a_restart_but_only_in_its_own_environment() {
    let world = World::new();
    let start = async |name| {
        let builder = server(&world, "10s").0.environment(name);
        builder.start().await.unwrap()
    };
    let first = start("prod").await;
    let id = first.backfills().start(hours(4)).await.unwrap().id;
    seconds(15).await;
    first.shutdown(Shutdown::Detach).await;

    let other = start("dev").await;
    seconds(100).await;
    assert_eq!(other.backfills().get(&id).await.unwrap().started, 2);
    let abandoned = other.runs(&RunQuery::new().state(RunState::Running)).await;
    let run = other.get_run(abandoned.unwrap()[0].id()).await.unwrap();
    run.abandon().await.unwrap();
    seconds(100).await;
    assert_eq!(faults(&other).await, [format!("backfill {id}")]);
    assert_eq!(ended(&start("prod").await, &id).await.succeeded, 3);
    seconds(10).await;
    assert_eq!(faults(&other).await, [""; 0]);
    assert_eq!(world.backend.started().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_from_any_engine_stops_it_and_its_runs() {
    let world = World::new();
    let engine = server(&world, "hang").0.start().await.unwrap();
    let id = engine
        .backfills()
        .start(hours(9).max_runs(2))
        .await
        .unwrap()
        .id;
    seconds(5).await;
    let other = world.engine().await;
    other
        .acting_as("grace")
        .backfills()
        .cancel(&id)
        .await
        .unwrap();

    let status = ended(&engine, &id).await;
    assert_eq!(
        (status.state, status.cancelled, status.total),
        (BackfillState::Cancelled, 2, 9)
    );
    let again = engine
        .acting_as("ada")
        .backfills()
        .cancel(&id)
        .await
        .unwrap();
    assert_eq!(again.cancelled_by.as_deref(), Some("grace"));
    seconds(100).await;
    assert_eq!(ticks(&engine).await, ["00:00=cancelled", "01:00=cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn it_gives_way_to_a_live_run_and_says_so() {
    let engine = server(&World::new(), "60s").0.start().await.unwrap();
    let live = engine.run("task").await.unwrap();
    let id = engine.backfills().start(hours(1)).await.unwrap().id;
    seconds(30).await;
    let status = engine.backfills().get(&id).await.unwrap();
    assert_eq!(status.started, 0);
    assert!(status.waiting.unwrap().contains(live.id().as_str()));
    assert_eq!(ended(&engine, &id).await.state, BackfillState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn a_missing_definition_shows_in_health_until_it_is_back() {
    let world = World::new();
    let first = server(&world, "10s").0.start().await.unwrap();
    let id = first.backfills().start(hours(3)).await.unwrap().id;
    seconds(5).await;
    first.shutdown(Shutdown::Detach).await;

    let catalog = MemoryCatalog::new();
    let builder = world.host().0.catalog(catalog.clone()).recover(true);
    let engine = builder.start().await.unwrap();
    seconds(60).await;
    assert_eq!(faults(&engine).await, [format!("backfill {id}")]);
    let problem = engine.backfills().get(&id).await.unwrap().problem;
    assert!(problem.unwrap().contains("task"));

    catalog.insert("task", task("ok")).unwrap();
    let status = ended(&engine, &id).await;
    assert_eq!((status.succeeded, status.problem), (3, None));
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_one_shows_in_health_until_it_is_cancelled() {
    let world = World::new();
    let damaged = ValueWrite::new("backfill:running:x", 0, Some(b"{".to_vec()));
    world.store.write_values(&[damaged]).await.unwrap();
    let engine = server(&world, "ok").0.start().await.unwrap();
    let id = engine.backfills().start(hours(2)).await.unwrap().id;
    assert_eq!(ended(&engine, &id).await.succeeded, 2);
    assert_eq!(faults(&engine).await, ["backfill x"]);
    engine.backfills().cancel("x").await.unwrap_err();
    seconds(1).await;
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_key_starts_it_once_and_only_the_last_hundred_are_kept() {
    let engine = server(&World::new(), "ok").0.start().await.unwrap();
    let backfills = engine.backfills();
    let request = hours(2).rerun(Rerun::All).key("order-1");
    let id = backfills.start(request.clone()).await.unwrap().id;
    let status = ended(&engine, &id).await;
    assert_eq!(backfills.start(request).await.unwrap(), status);

    for _ in 0..100 {
        seconds(1).await;
        backfills.start(hours(2)).await.unwrap();
    }
    assert_eq!(backfills.list().await.unwrap().len(), 100);
    assert!(backfills.get(&id).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn what_could_not_be_carried_on_is_refused() {
    let world = World::new();
    let engine = server(&world, "ok").0.start().await.unwrap();
    let day = "2026-12-01T00:00:00Z".parse().unwrap().."2026-12-02T00:00:00Z".parse().unwrap();
    for (request, expected) in [
        (BackfillRequest::new(task("ok"), day), "a reference"),
        (hours(2).max_runs(101), "limit of 100"),
        (hours(2).param("x", "y"), "no such param"),
    ] {
        let error = engine.backfills().start(request).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    assert_eq!(engine.backfills().list().await.unwrap(), []);

    let (builder, store) = server(&world, "ok");
    store.predate_values();
    let old = builder.start().await.unwrap();
    assert!(old.backfills().start(hours(2)).await.is_err());
    assert_eq!(old.backfills().list().await.unwrap(), []);
}
