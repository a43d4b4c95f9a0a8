//! An embeddable engine for containerised data jobs, pipelines and schedules.

pub mod catalog;
pub mod definition;
pub mod executor;
pub mod service;
pub mod store;

mod engine;
mod error;
#[cfg(test)]
mod fuzz;
mod id;
mod logs;
mod offload;
mod plan;
mod run;
mod state;
mod ticks;
mod versioned;

pub use catalog::{Catalog, Directory};
pub use definition::{Definition, Invalid, Manifest, Pipeline, Reference, Schedule, Step};
pub use engine::{
    Backfill, BackfillRequest, Engine, EngineBuilder, Events, LogPage, LogQuery, Logs, Rerun,
    RetryRequest, RunHandle, RunRequest, ScheduleRequest, ScheduleStatus, Schedules, Shutdown,
};
pub use error::Error;
#[cfg(unix)]
pub use executor::ProcessExecutor;
pub use executor::{
    Attempt, Context, Executor, ExecutorError, Outcome, Outputs, Stop, Unsupported, from_fn,
};
pub use id::{AttemptId, ParseError, RunId};
pub use logs::LogLine;
pub use plan::{Plan, PlannedStep, Target};
pub use run::{
    AttemptStatus, Event, EventCursor, EventKind, RunStatus, RunSummary, StateMachine, StepStatus,
};
pub use state::{LogStream, Reason, RunState, StepState, Trigger};
pub use store::{MemoryStore, RunQuery, Store};
pub use ticks::DroppedTicks;
