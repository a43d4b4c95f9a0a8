//! What a job says about its own work.
//!
//! A program reports by printing `$DATATASK_REPORT_PREFIX` and a JSON object on one line. A closure
//! or a function calls [`Context::report`](crate::Context::report).
//!
//! ```
//! use datatask_core::report::{PartReport, PartState};
//! use datatask_core::{Engine, Manifest, from_fn};
//!
//! # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
//! let executor = from_fn(|_, context| async move {
//!     let orders = || PartReport::new("orders");
//!     context.report(orders().state(PartState::Running)).await;
//!     context.report(orders().state(PartState::Succeeded).metric("rows", 99)).await;
//! });
//! let engine = Engine::builder(executor).start().await?;
//! let run = engine.run(Manifest::builder("copy").build()?).await?;
//! run.wait().await?;
//!
//! let parts = run.parts("copy").await?;
//! assert_eq!((parts[0].id(), parts[0].state()), ("orders", PartState::Succeeded));
//! # Ok(()) }
//! ```

mod dataset;
mod line;
mod part;
mod part_report;
mod parts;

pub use dataset::DatasetReport;
pub(crate) use dataset::Subject;
pub(crate) use line::{MARKER, Report};
pub use part::{Part, PartCounts, PartState};
pub use part_report::PartReport;
pub(crate) use parts::{Parts, TimedReport};
