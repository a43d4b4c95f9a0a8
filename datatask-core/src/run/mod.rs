//! The rules of one run, as a state machine that does no IO and is told the time.
//!
//! A [`Machine`] decides, and each decision is a [`Record`]. A [`Model`] applies records, the same
//! way whether they are new or read back from a journal, so a change to the rules cannot rewrite an
//! old run.

mod child;
mod datasets;
mod event;
mod gates;
mod group;
mod header;
mod ids;
mod images;
mod items;
mod lineage;
mod machine;
mod model;
mod parking;
mod preview;
mod record;
mod reported;
mod resume;
mod retry;
mod reuse;
mod rules;
mod snapshot;
mod status;
mod summary;
mod values;

pub(crate) use child::Child;
pub(crate) use datasets::Publication;
pub use event::{Event, EventCursor, EventKind};
pub use header::Cause;
pub(crate) use header::{Header, Needs, Producer, Remaining};
pub(crate) use ids::{AttemptNumber, NodeId};
pub use lineage::StepLineage;
pub(crate) use machine::{Attachment, Effect, Machine};
pub(crate) use model::Model;
pub(crate) use parking::{Awaited, Parking, Period, Source};
pub use preview::StepPreview;
pub(crate) use record::{Halt, Named, Record, Then, Time};
pub(crate) use reported::LogPlace;
pub(crate) use resume::Resumption;
pub(crate) use reuse::Reuse;
pub(crate) use snapshot::Snapshot;
pub use status::{AttemptStatus, RunStatus, StepStatus};
pub use summary::RunSummary;
