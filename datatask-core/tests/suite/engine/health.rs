//! Faults of the host's own parts, which must stay apart and show.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datatask_core::catalog::{CatalogError, Entry, MemoryCatalog};
use datatask_core::executor::Scope;
use datatask_core::{
    Attempt, AttemptId, Catalog, Context, Engine, Executor, ExecutorError, Manifest, Outcome,
    Reference, RunQuery, Schedule, ScheduleRequest, Shutdown,
};

use crate::support::{World, faults, seconds};

/// Once told to, it never answers for a reference that starts with `bad`.
#[derive(Clone, Default)]
struct Hanging(MemoryCatalog, Arc<AtomicBool>);

#[async_trait]
impl Catalog for Hanging {
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
        if self.1.load(Ordering::Relaxed) && reference.as_str().starts_with("bad") {
            std::future::pending::<()>().await;
        }
        self.0.get(reference).await
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        self.0.list().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_catalog_that_hangs_for_some_schedules_leaves_the_others_on_time() {
    let (world, catalog) = (World::new(), Hanging::default());
    for name in (0..10)
        .map(|number| format!("bad{number}"))
        .chain(["good".to_owned()])
    {
        let task = Manifest::builder("task")
            .schedule("* * * * *")
            .build()
            .unwrap();
        catalog.0.insert(name.as_str(), task).unwrap();
    }
    let engine = world.host().0.catalog(catalog.clone()).fire_schedules(true);
    let engine = engine.start().await.unwrap();
    catalog.1.store(true, Ordering::Relaxed);
    seconds(300).await;

    let runs = engine.runs(&RunQuery::new()).await.unwrap();
    assert_eq!(runs.len(), 5);
    for run in runs {
        assert!((run.created_at() - run.scheduled_time().to_utc()).num_milliseconds() < 1000);
    }
    assert!(
        faults(&engine)
            .await
            .contains(&"broken-schedule bad3".to_owned())
    );
    let status = engine.schedules().get("bad3").await.unwrap();
    assert!(status.dropped()[0].reason().contains("does not answer"));

    catalog.1.store(false, Ordering::Relaxed);
    seconds(200).await;
    assert_eq!(faults(&engine).await, [""; 0]);
}

/// Panics when it is next asked for its scope, if told to.
struct Panicky(Arc<AtomicBool>);

#[async_trait]
impl Executor for Panicky {
    async fn run(&self, _: Attempt, _: Context) -> Result<Outcome, ExecutorError> {
        std::future::pending().await
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    fn scope(&self) -> Scope {
        assert!(!self.0.swap(false, Ordering::Relaxed), "oops");
        Scope::new("here")
    }
}

#[tokio::test(start_paused = true)]
async fn a_background_task_that_panics_is_restarted_and_shows_for_a_while() {
    let (world, panics) = (World::new(), Arc::new(AtomicBool::new(false)));
    let host = || Engine::builder(Panicky(panics.clone())).store(world.store.clone());
    let first = host().start().await.unwrap();
    let run = first
        .run(Manifest::builder("a").build().unwrap())
        .await
        .unwrap();
    first.shutdown(Shutdown::Detach).await;
    panics.store(true, Ordering::Relaxed);
    let engine = host().recover(true).start().await.unwrap();
    seconds(5).await;
    assert!(run.summary().await.unwrap().state().is_final());
    assert_eq!(faults(&engine).await, ["task recovery"]);
    seconds(700).await;
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn health_names_an_unavailable_backend_and_store_until_they_are_back() {
    let world = World::new();
    let (engine, store) = world.host();
    let engine = engine.start().await.unwrap();
    world.backend.state().is_away = true;
    store.set_away(true);
    assert_eq!(faults(&engine).await, ["store database", "backend default"]);
    world.backend.state().is_away = false;
    store.set_away(false);
    seconds(2).await;
    assert!(engine.health().await.is_ok());
    store.life.freeze();
    seconds(2).await;
    assert!(engine.check_store().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn health_names_a_schedule_that_cannot_start_runs_or_that_nothing_fires() {
    let world = World::new();
    let editor = world.host().0.pool("wh", 1).start().await.unwrap();
    let task = Manifest::builder("a").pool("wh").build().unwrap();
    let request = ScheduleRequest::new("s", task, Schedule::new("* * * * *").unwrap());
    editor.schedules().put(request).await.unwrap();
    seconds(300).await;
    assert_eq!(faults(&editor).await, ["blocked-schedule s"]);
    let _without_the_pool = world.host().0.fire_schedules(true).start().await.unwrap();
    seconds(60).await;
    assert_eq!(faults(&editor).await, ["broken-schedule s"]);
}
