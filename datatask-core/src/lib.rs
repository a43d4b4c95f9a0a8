//! An embeddable engine for containerised data jobs, pipelines and schedules.

pub mod catalog;
pub mod definition;
pub mod executor;
pub mod service;
pub mod store;

#[cfg(test)]
mod fuzz;
mod id;
mod logs;
mod state;

pub use catalog::{Catalog, Directory};
pub use definition::{Definition, Invalid, Manifest, Pipeline, Reference, Schedule, Step};
#[cfg(unix)]
pub use executor::ProcessExecutor;
pub use executor::{
    Attempt, Context, Executor, ExecutorError, Outcome, Outputs, Stop, Unsupported, from_fn,
};
pub use id::{AttemptId, ParseError, RunId};
pub use logs::LogLine;
pub use state::{LogStream, Reason, RunState, StepState, Trigger};
pub use store::{MemoryStore, RunQuery, Store};
