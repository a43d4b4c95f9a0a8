//! A backend, a store and a clock that tests control. They run on tokio's paused time.

mod backend;
mod faulty_store;

use std::time::Duration;

use chrono::{DateTime, Utc};
use datatask_core::definition::EnvValue;
use datatask_core::store::RunWrite;
use datatask_core::{
    Attempt, Engine, EngineBuilder, LogQuery, MemoryStore, Pipeline, RunHandle, RunId, RunRequest,
    RunStatus, Store,
};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

pub use backend::{Backend, Happening, Job};
pub use faulty_store::{Fault, FaultyStore};

/// Whether an engine's process is alive. A dead or frozen one reaches neither store nor backend.
#[derive(Clone)]
pub struct Life(watch::Sender<bool>);

impl Life {
    pub fn new() -> Self {
        Self(watch::Sender::new(true))
    }

    pub fn freeze(&self) {
        self.0.send_replace(false);
    }

    pub fn thaw(&self) {
        self.0.send_replace(true);
    }

    pub async fn frozen(&self) {
        self.0.subscribe().wait_for(|alive| !alive).await.unwrap();
    }

    pub async fn alive(&self) {
        self.0.subscribe().wait_for(|alive| *alive).await.unwrap();
    }
}

/// A wall clock that follows tokio's, and can jump.
#[derive(Clone)]
pub struct Clock(watch::Sender<(DateTime<Utc>, Instant)>);

impl Clock {
    pub fn set(&self, time: &str) {
        self.0.send_replace((time.parse().unwrap(), Instant::now()));
    }

    pub fn now(&self) -> DateTime<Utc> {
        let (time, at) = *self.0.borrow();
        time + at.elapsed()
    }
}

/// All that outlives an engine.
#[derive(Clone)]
pub struct World {
    pub backend: Backend,
    pub store: MemoryStore,
    pub clock: Clock,
}

impl World {
    /// Each step does what its `DO` variable says: see [`Job::parse`].
    pub fn new() -> Self {
        Self::on(Backend::new(|attempt| {
            let script: Vec<_> = attempt.var("DO").unwrap_or_default().split('|').collect();
            Job::parse(script[(attempt.id().number() as usize).min(script.len()) - 1])
        }))
    }

    pub fn on(backend: Backend) -> Self {
        let start = "2027-01-01T00:00:30Z".parse().unwrap();
        let clock = Clock(watch::Sender::new((start, Instant::now())));
        Self {
            backend,
            store: MemoryStore::new().max_closed_runs(100_000),
            clock,
        }
    }

    /// An engine's builder, with its way to the store, which also holds its life.
    pub fn host(&self) -> (EngineBuilder, FaultyStore) {
        let store = FaultyStore::new(self.store.clone(), Life::new());
        let clock = self.clock.clone();
        let builder = Engine::builder(self.backend.executor(store.life.clone()));
        (
            builder.store(store.clone()).clock(move || clock.now()),
            store,
        )
    }

    /// Adds an entry that cannot be read to the journal of a run whose lease has run out.
    pub async fn damage(&self, run: &RunId) {
        let lease = self
            .store
            .claim(run, Duration::ZERO)
            .await
            .unwrap()
            .unwrap();
        let length = self.store.journal(run, 0, 100_000).await.unwrap().len();
        let mut write = RunWrite::new(lease, length as u64);
        write.entry = Some(b"[{x".to_vec());
        assert_eq!(
            self.store.commit(&[write], Duration::ZERO).await.unwrap(),
            [true]
        );
    }

    pub async fn engine(&self) -> Engine {
        self.host().0.start().await.unwrap()
    }

    pub async fn run(&self, pipeline: Pipeline) -> RunStatus {
        self.engine()
            .await
            .run(pipeline)
            .await
            .unwrap()
            .wait()
            .await
            .unwrap()
    }
}

/// A pipeline from its JSON, where a step's `do` is short for an inline task with that `DO`.
pub fn pipeline(mut json: Value) -> Pipeline {
    json["name"] = json!("test");
    for step in json["tasks"].as_array_mut().unwrap() {
        let step = step.as_object_mut().unwrap();
        if let Some(script) = step.remove("do") {
            step.insert("manifest".into(), json!({"name": "job"}));
            step.insert("env".into(), json!([{"name": "DO", "value": script}]));
        }
    }
    Pipeline::from_json(json.to_string()).unwrap()
}

/// A catalog of pipelines, each written as for [`pipeline`].
pub fn catalog(pipelines: Value) -> datatask_core::MemoryCatalog {
    let catalog = datatask_core::MemoryCatalog::new();
    for (reference, json) in pipelines.as_object().unwrap() {
        catalog
            .insert(reference.as_str(), pipeline(json.clone()))
            .unwrap();
    }
    catalog
}

/// Such as `a=failed b=blocked`.
pub fn states(status: &RunStatus) -> String {
    let states = status
        .steps()
        .iter()
        .map(|step| format!("{}={}", step.name(), step.state()));
    states.collect::<Vec<_>>().join(" ")
}

pub async fn log_text(run: &RunHandle, query: LogQuery) -> Vec<String> {
    let (mut logs, mut lines) = (run.logs(query), Vec::new());
    while let Some(item) = logs.next().await {
        lines.push(item.unwrap().1.text().into_owned());
    }
    lines
}

/// The text of one of the variables that the attempt's program gets.
pub fn variable(attempt: &Attempt, name: &str) -> Option<String> {
    let found = attempt.env().into_iter().find(|it| it.name() == name)?;
    match found.value() {
        EnvValue::Text(text) => Some(text.clone()),
        _ => None,
    }
}

pub async fn seconds(count: u64) {
    tokio::time::sleep(Duration::from_secs(count)).await;
}

/// Whether a write's journal entry holds `text`.
pub fn mentions(write: &RunWrite, text: &str) -> bool {
    let entry = write.entry.as_deref().unwrap_or_default();
    String::from_utf8_lossy(entry).contains(text)
}

/// Such as `stranded-run 0123`.
pub async fn faults(engine: &Engine) -> Vec<String> {
    let health = engine.health().await;
    let faults = health.faults().iter();
    faults
        .map(|it| format!("{} {}", it.kind(), it.subject()))
        .collect()
}

pub fn at(target: &str, time: &str) -> RunRequest {
    RunRequest::new(target).scheduled_time(time.parse::<DateTime<Utc>>().unwrap())
}

/// Returns a second after its end, so that whatever follows the run has seen it.
pub async fn finish(engine: &Engine, request: RunRequest) -> RunHandle {
    let run = engine.run(request).await.unwrap();
    run.wait().await.unwrap();
    seconds(1).await;
    run
}
