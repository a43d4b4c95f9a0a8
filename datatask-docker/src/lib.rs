//! Runs DataTask jobs, image builds and services on Docker.
//!
//! | Type | Job |
//! |---|---|
//! | [`DockerExecutor`] | Runs each attempt of an engine in a container |
//! | [`DockerBuilder`] | Builds a task's `code/` folder as its `image-destination`, and pushes it |
//! | [`DockerDeployer`] | Keeps a service's replicas running |
//!
//! All three use the daemon's API alone, so it may be remote, and no `docker` program is needed.

mod build;
mod config;
mod container;
mod daemon;
mod error;
mod executor;
mod image;
mod service;

/// The Docker client that this crate is built on, for hosts that bring their own connection.
pub use bollard;
pub use build::{Build, BuildError, BuildProgress, Built, DockerBuilder};
pub use executor::DockerExecutor;
pub use service::DockerDeployer;
