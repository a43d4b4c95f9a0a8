//! An executor for a backend of your own: here, a stand-in for a warehouse that runs queries.
//!
//! Because it launches in two phases, a second engine picks up the query that the first one left,
//! and nothing runs twice. `cargo run --example own_executor`

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datatask_core::{
    Attempt, AttemptId, Context, Engine, Error, EventKind, Executor, ExecutorError, Manifest,
    MemoryStore, Outcome, Reason, RunStatus, Shutdown, Unsupported,
};
use futures_util::TryStreamExt;

struct Queries(Warehouse);

#[async_trait]
impl Executor for Queries {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.attach(attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let name = attempt.id().workload_name();
        // With no checkpoint it has never started, so launching is safe.
        if context.handle().is_none() {
            self.0.prepare(&name);
            context.checkpoint(&name).await?;
        }
        loop {
            let is_stopping = context.stop().is_some();
            match self.0.state(&name) {
                None => return Ok(Outcome::failed(Reason::Interrupted, "it was deleted")),
                // One that has ended keeps its true outcome, even if a stop was requested.
                Some(Query::Done) => return Ok(Outcome::success()),
                Some(_) if is_stopping => {
                    self.0.delete(&name);
                    return Ok(Outcome::stopped());
                }
                Some(Query::Prepared) => self.0.start(&name, &attempt.args().join(" ")),
                Some(Query::Running { .. }) => context.started(),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        self.0.delete(&attempt.workload_name());
        Ok(())
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        match manifest.args() {
            [] => Err(Unsupported::new("args", "give the query to run")),
            _ => Ok(()),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let warehouse = Warehouse::default();
    let status = run_across_a_restart(&warehouse).await?;
    let started = &warehouse.lock().started;
    println!("the run {}; the warehouse ran {started:?}", status.state());
    Ok(())
}

async fn run_across_a_restart(warehouse: &Warehouse) -> Result<RunStatus, Error> {
    let store = MemoryStore::new();
    let engine = || Engine::builder(Queries(warehouse.clone())).store(store.clone());

    let first = engine().start().await?;
    let task = Manifest::builder("tidy").args(["VACUUM events"]).build()?;
    let run = first.run(task).await?;
    let mut events = run.events();
    while let Some(event) = events.try_next().await? {
        if matches!(event.kind(), EventKind::AttemptStarted { .. }) {
            break;
        }
    }
    first.shutdown(Shutdown::Detach).await;

    let second = engine().recover(true).start().await?;
    second.find_run(run.id().as_str()).await?.wait().await
}

/// Stands for the client of a remote service, whose queries outlive the program that started them.
#[derive(Clone, Default)]
struct Warehouse(Arc<Mutex<Server>>);

#[derive(Default)]
struct Server {
    queries: HashMap<String, Query>,
    started: Vec<String>,
}

#[derive(Clone, Copy)]
enum Query {
    Prepared,
    Running { until: Instant },
    Done,
}

impl Warehouse {
    fn lock(&self) -> MutexGuard<'_, Server> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn prepare(&self, name: &str) {
        self.lock().queries.insert(name.into(), Query::Prepared);
    }

    fn start(&self, name: &str, sql: &str) {
        let until = Instant::now() + Duration::from_secs(1);
        let mut server = self.lock();
        server.queries.insert(name.into(), Query::Running { until });
        server.started.push(sql.into());
    }

    fn state(&self, name: &str) -> Option<Query> {
        self.lock().queries.get(name).map(|query| match query {
            Query::Running { until } if *until <= Instant::now() => Query::Done,
            other => *other,
        })
    }

    fn delete(&self, name: &str) {
        self.lock().queries.remove(name);
    }
}

#[tokio::test]
async fn the_query_outlives_a_restart_and_runs_once() {
    let warehouse = Warehouse::default();
    assert!(run_across_a_restart(&warehouse).await.unwrap().is_success());
    assert_eq!(warehouse.lock().started, ["VACUUM events"]);
}
