//! What someone should be told: a run has failed, a tick is late, a dataset is stale.
//!
//! Each [`Alert`] is raised once, however many replicas there are, and kept in the store until its
//! subscribers have had it. None is raised, and nothing is spent on them, until an engine subscribes.
//! The crate `datatask-notify` has subscribers for webhooks, Slack and Teams.
//!
//! ```
//! use datatask_core::alert::Filter;
//! use datatask_core::{Engine, Manifest, Outcome, from_fn};
//!
//! # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
//! let engine = Engine::builder(from_fn(|_, _| async { Outcome::exited(1) })).start().await?;
//! let (pager, mut paged) = tokio::sync::mpsc::unbounded_channel();
//! engine.alerts().subscribe("pager", Filter::new(), move |alert| {
//!     let pager = pager.clone();
//!     async move { Ok(pager.send(alert.message())?) }
//! }).await?;
//!
//! engine.run(Manifest::builder("export").build()?).await?;
//! assert!(paged.recv().await.is_some_and(|it| it.starts_with("export failed for ")));
//! # Ok(()) }
//! ```
//!
//! # Floods
//!
//! The first alert of a kind about a target is raised at once. Its repeats are held back for 15 minutes,
//! or up to an hour if they go on, and then raised as one whose [`count`](Alert::count) says how many.
//!
//! A subscriber gets ten messages at once, and then one each 30 seconds. When more alerts wait than that
//! allows, it gets them as one of the kind [`Folded`](AlertKind::Folded).

pub use crate::engine::{Alert, AlertKind, AlertStatus, Alerts, Delivery, DeliveryState, Filter};
