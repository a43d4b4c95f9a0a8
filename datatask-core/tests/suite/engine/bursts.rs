//! Many schedules that are due at once.

use std::collections::BTreeMap;

use datatask_core::catalog::{CatalogError, Entry, MemoryCatalog};
use datatask_core::definition::Overlap;
use datatask_core::{
    Catalog, Engine, Manifest, Reference, RunQuery, Schedule, ScheduleRequest, async_trait,
};

use crate::support::{Fault, World, seconds};

const TENANTS: usize = 600;

fn task(name: &str, script: &str) -> Manifest {
    Manifest::builder(name).env("DO", script).build().unwrap()
}

fn minutely() -> Schedule {
    Schedule::new("* * * * *").unwrap()
}

/// One target, with a schedule for each tenant. The world's clock starts at 00:00:30.
async fn put_tenants(engine: &Engine, script: &str) {
    for tenant in (0..TENANTS).map(|number| number.to_string()) {
        let request = ScheduleRequest::new(&tenant, task("export", script), minutely());
        let schedules = engine.schedules();
        schedules.put(request.overlap_key(tenant)).await.unwrap();
    }
}

/// How many runs of a target there are of each time and state, such as `00:01=running`.
async fn counts(engine: &Engine, target: &str) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    let query = RunQuery::new().target(target).limit(10_000);
    for run in engine.runs(&query).await.unwrap() {
        let tick = format!("{}={}", run.scheduled_time().format("%H:%M"), run.state());
        *counts.entry(tick).or_default() += 1;
    }
    counts.into_iter().collect()
}

fn each(ticks: &[&str]) -> Vec<(String, usize)> {
    Vec::from_iter(ticks.iter().map(|tick| (tick.to_string(), TENANTS)))
}

#[tokio::test(start_paused = true)]
async fn they_are_fired_in_a_few_commits_and_again_at_their_next_tick() {
    let world = World::new();
    let (builder, store) = world.host();
    let engine = builder.fire_schedules(true).start().await.unwrap();
    put_tenants(&engine, "ok").await;
    seconds(50).await;
    assert_eq!(counts(&engine, "export").await, each(&["00:01=succeeded"]));
    assert!(store.commits() < TENANTS / 6, "{}", store.commits());
    seconds(60).await;
    let both = each(&["00:01=succeeded", "00:02=succeeded"]);
    assert_eq!(counts(&engine, "export").await, both);
}

#[tokio::test(start_paused = true)]
async fn replicas_give_each_one_run_whichever_of_their_replies_is_lost() {
    for (commit, fault) in [(2, Fault::LostReply), (3, Fault::CrashAfter)] {
        let world = World::new();
        let ((first, store), (second, _)) = (world.host(), world.host());
        let _first = first.fire_schedules(true).start().await.unwrap();
        let second = second.fire_schedules(true).start().await.unwrap();
        put_tenants(&second, "ok").await;
        store.fail_at(store.commits() + commit, fault);
        seconds(80).await;
        assert_eq!(counts(&second, "export").await, each(&["00:01=succeeded"]));
    }
}

#[tokio::test(start_paused = true)]
async fn overlap_holds_among_them_and_with_the_runs_that_are_active() {
    let engine = World::new()
        .host()
        .0
        .fire_schedules(true)
        .start()
        .await
        .unwrap();
    put_tenants(&engine, "ok").await;
    for (id, target) in [("a", "shared"), ("b", "shared"), ("c", "busy")] {
        let schedule = minutely().with_overlap(Overlap::Queue);
        let request = ScheduleRequest::new(id, task(target, "100s"), schedule);
        engine.schedules().put(request).await.unwrap();
    }
    engine.run(task("busy", "100s")).await.unwrap();
    seconds(50).await;
    let once = |ticks: [&str; 2]| ticks.map(|tick| (tick.to_owned(), 1));
    let shared = once(["00:01=queued", "00:01=running"]);
    assert_eq!(counts(&engine, "shared").await, shared);
    let busy = once(["00:00=running", "00:01=queued"]);
    assert_eq!(counts(&engine, "busy").await, busy);
}

struct Hanging;

#[async_trait]
impl Catalog for Hanging {
    async fn get(&self, _: &Reference) -> Result<Entry, CatalogError> {
        std::future::pending().await
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        Ok(Vec::new())
    }
}

#[tokio::test(start_paused = true)]
async fn one_whose_catalog_hangs_holds_up_no_other_and_shows_in_health() {
    let (world, sound) = (World::new(), MemoryCatalog::new());
    sound.insert("listed", task("listed", "ok")).unwrap();
    let editor = world.host().0.catalog(sound).start().await.unwrap();
    let request = ScheduleRequest::new("hangs", "listed", minutely());
    editor.schedules().put(request).await.unwrap();
    put_tenants(&editor, "ok").await;

    let builder = world.host().0.catalog(Hanging).fire_schedules(true);
    let engine = builder.start().await.unwrap();
    seconds(31).await;
    let stored = counts(&engine, "export").await;
    assert_eq!(
        stored.iter().map(|(_, count)| count).sum::<usize>(),
        TENANTS
    );
    seconds(15).await;
    let faults = crate::support::faults(&engine).await;
    assert_eq!(faults, ["broken-schedule hangs"]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_takes_one_tick_at_a_time_fires_them_all() {
    let (builder, store) = World::new().host();
    store.predate_values();
    let engine = builder.fire_schedules(true).start().await.unwrap();
    for name in (0..120).map(|number| format!("task-{number}")) {
        let request = ScheduleRequest::new(&name, task(&name, "ok"), minutely());
        engine.schedules().put(request).await.unwrap();
    }
    seconds(50).await;
    let runs = engine.runs(&RunQuery::new().limit(1000)).await.unwrap();
    assert_eq!(runs.len(), 120);
}
