//! A dashboard and JSON API for DataTask, as an axum [`Router`](axum::Router) that a host mounts.
//!
//! ```
//! use datatask_core::{Directory, Engine, from_fn};
//! use datatask_web::Dashboard;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = Engine::builder(from_fn(|_, _| async {}))
//!     .catalog(Directory::new("workspace"))
//!     .start()
//!     .await?;
//!
//! let app: axum::Router =
//!     axum::Router::new().nest_service("/jobs", Dashboard::new(engine).into_router());
//! # Ok(()) }
//! ```
//!
//! The pages are then at `/jobs`, the API at `/jobs/api`, and its OpenAPI document at
//! `/jobs/api/openapi.json`. All that the pages need is compiled in.
//!
//! Starting a run executes code. Before anyone else can reach the router, give it a
//! [token](Dashboard::token), [users](Dashboard::user), a [proxy](Dashboard::proxy) or
//! [your own authentication](Dashboard::authenticate).

mod api;
mod assets;
mod dashboard;
mod error;
mod extract;
mod graph;
mod guard;
mod health;
mod index;
mod logs;
mod overview;
mod pages;
mod people;
mod reads;
mod services;
mod survey;

pub use dashboard::Dashboard;
pub use people::{ParseError, Proxy, Role, TokenHash, User};
