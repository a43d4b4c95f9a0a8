//! From options to a catalog, a store, executors and an engine.

mod backends;
mod checker;
mod execution;
mod hints;
mod kubernetes;
mod state;
mod user;
mod workspace;

pub use backends::{Backend, BackendOptions};
pub use checker::Checker;
pub use execution::Execution;
pub use hints::{command_line, executing_command_line};
pub use state::{Host, State};
pub use user::local_user;
pub use workspace::Workspace;
