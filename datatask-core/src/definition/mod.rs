//! Tasks and pipelines as checked values.
//!
//! A [`Manifest`] or a [`Pipeline`] comes from JSON, YAML or a builder. All ways apply the same
//! rules, so an invalid one cannot exist, and all report every problem at once as an [`Invalid`].
//! Nothing here does IO, but for [`TimeZoneRules`]: see [`catalog`](crate::catalog) for finding definitions.

#[macro_use]
mod macros;

pub(crate) mod datasets;
mod duration;
mod either;
mod env;
mod exit_codes;
pub(crate) mod feature;
pub(crate) mod file_name;
mod format;
mod graph;
pub(crate) mod items;
mod json;
mod labels;
mod limits;
mod manifest;
pub(crate) mod names;
mod notes;
mod outline;
mod params;
mod pipeline;
mod priority;
mod problem;
mod published;
mod quantity;
mod reference;
mod rules;
mod schedule;
mod schema;
mod script;
mod shift;
pub(crate) mod template;
mod user;
mod volume;
#[cfg(feature = "yaml")]
pub(crate) mod yaml;

pub use datasets::Produces;
pub use either::Definition;
pub use env::{EnvValue, EnvVar, SecretKeyRef};
pub use json::{ParseOptions, Parsed};
pub use labels::Labels;
pub use manifest::{Kind, Manifest, ManifestBuilder, PullPolicy};
pub use outline::Outline;
pub use params::Params;
pub(crate) use pipeline::WaitFor;
pub use pipeline::{Approval, Defaults, Pipeline, PipelineBuilder, RunIf, Step, Task, Wait};
pub use problem::{Invalid, Problem};
pub use published::Published;
pub use quantity::{Cpu, Memory};
pub use reference::Reference;
pub use schedule::{CatchUp, On, Overlap, Schedule, TimeZoneRules};
pub use user::User;
pub use volume::Volume;

pub(crate) use datasets::DatasetKeys;
pub(crate) use graph::Graph;
pub(crate) use limits::AttemptLimits;
pub(crate) use pipeline::{FUNCTIONS, ForEach, MAX_ITEMS, MAX_STEPS, When};
pub(crate) use priority::PRIORITIES;
pub(crate) use problem::{closest, quoted};
pub(crate) use rules::{MAX_TEXT_BYTES, TOO_DEEP, is_too_deep};
pub(crate) use schedule::Zone;
pub(crate) use shift::Shift;
