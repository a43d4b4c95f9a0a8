//! An embeddable engine for containerised data jobs, pipelines and schedules.
//!
//! A [`Manifest`] describes a task, and a [`Pipeline`] chains tasks into a graph. An [`Engine`]
//! runs either on an [`Executor`], now or on a [`Schedule`], and keeps what happened in a [`Store`].
//!
//! ```
//! use datatask_core::{Engine, Outcome, Pipeline, StepState, from_fn};
//!
//! # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
//! let pipeline = Pipeline::from_json(
//!     r#"{"name": "sessions", "tasks": [
//!         {"name": "test", "manifest": {"name": "dbt test"}},
//!         {"name": "build", "manifest": {"name": "dbt run"}, "dependance": ["test"]}
//!     ]}"#,
//! )?;
//! let engine = Engine::builder(from_fn(|_, _| async { Outcome::exited(1) })).start().await?;
//!
//! let status = engine.run(pipeline).await?.wait().await?;
//! let states: Vec<_> = status.steps().iter().map(|step| step.state()).collect();
//! assert_eq!(states, [StepState::Failed, StepState::Blocked]);
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Run in containers | The crates `datatask-docker` and `datatask-k8s` |
//! | Run your own Rust code | [`Functions`] |
//! | Add a variable to each attempt, measure it or refuse it | [`Executor::around`] |
//! | Survive a restart, or run replicas | The crate `datatask-sql`, and [`EngineBuilder::recover`] |
//! | Load definitions from files or Git | [`catalog`] |
//! | Follow, cancel or retry a run | [`RunHandle`] |
//! | Run on a schedule | [`Schedules`] and [`Backfill`] |
//! | Run a pipeline in another, or wait for a run, a time or a person | [`Step::pipeline`], [`Wait`] and [`Approval`] |
//! | Limit work across replicas, or for each tenant | [`Pools`] |
//! | React to each event, or to the end of each run | [`Subscriptions`] |
//! | Tell someone of failures, late ticks and stale data | [`alert`], and the crate `datatask-notify` |
//! | Stop without harming a step | [`Engine::drain`] |
//! | Test pipelines and schedules | [`testing`] and [`EngineBuilder::simulated_clock`] |
//! | Find out what is wrong | [`Engine::health`] |
//! | Write a backend | [`executor`] and [`store`] |
//! | Schedule steps yourself | [`StateMachine`] |
//!
//! The feature `conformance` exports the suites that every executor and store must pass, and
//! `tracing-layer` a layer that sends a function's `tracing` events to its step's log.

pub mod alert;
pub mod catalog;
pub mod definition;
pub mod executor;
pub mod health;
pub mod report;
pub mod service;
pub mod store;
pub mod testing;

mod attempt;
mod diagram;
mod engine;
mod error;
mod format;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod golden;
mod id;
#[cfg(test)]
mod layers;
mod load;
mod logs;
mod offload;
mod plan;
mod records;
mod run;
mod state;
mod state_machine;
mod sync;
mod ticks;

pub use async_trait::async_trait;
pub use chrono;

pub use catalog::{Catalog, Directory, GitCatalog, MemoryCatalog};
pub use definition::{
    Approval, Definition, Invalid, Manifest, On, Overlap, Pipeline, Reference, RunIf, Schedule,
    Step, Wait,
};
pub use diagram::{Diagram, Drawing, DrawingFormat};
pub use engine::{
    Backfill, BackfillRequest, BackfillState, BackfillStatus, Backfills, DatasetConsumer,
    DatasetStatus, DatasetUpdate, Datasets, Decision, DryRun, Engine, EngineBuilder, Events,
    LastRun, LateTick, LogPage, LogQuery, Logs, PoolStatus, Pools, Rerun, RetryRequest, RunHandle,
    RunRequest, ScheduleRequest, ScheduleStatus, Schedules, Shutdown, Standing, SubscriptionStatus,
    Subscriptions, TriggerStatus, Triggers,
};
pub use error::Error;
#[cfg(unix)]
pub use executor::ProcessExecutor;
pub use executor::{
    Attempt, Context, Executor, ExecutorError, Failure, Functions, Outcome, Outputs, Secrets, Stop,
    Unsupported, from_fn,
};
pub use id::{AttemptId, ParseError, RunId};
pub use load::{CrossCheck, Target};
pub use logs::LogLine;
pub use plan::{Plan, PlannedStep};
pub use run::{
    AttemptStatus, Cause, Event, EventCursor, EventKind, RunStatus, RunSummary, StepLineage,
    StepPreview, StepStatus,
};
pub use state::{LogStream, Reason, RunState, StepState, Trigger};
pub use state_machine::StateMachine;
pub use store::{MemoryStore, RunQuery, Store};
pub use ticks::DroppedTicks;
