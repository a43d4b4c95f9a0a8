//! What a reference can lead to.

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::schedule::Timing;
use super::{
    Defaults, Invalid, Manifest, On, Overlap, Params, ParseOptions, Parsed, Pipeline, Schedule,
    Zone,
};

/// A task or a pipeline. It serialises as `{"manifest": …}` or `{"pipeline": …}`.
///
/// There is one variant for each kind of file, and no release adds another: a new kind of task is a
/// new [`Manifest::kind`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Definition {
    /// One task.
    Manifest(Manifest),
    /// A graph of tasks.
    Pipeline(Pipeline),
}

impl Definition {
    /// Reads the text of either kind of file: one with a `tasks` key is a pipeline.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        ParseOptions::new().definition(json).map(Parsed::into_value)
    }

    /// Its `name`.
    pub fn name(&self) -> &str {
        match self {
            Self::Manifest(manifest) => manifest.name(),
            Self::Pipeline(pipeline) => pipeline.name(),
        }
    }

    /// Its `description`.
    pub fn description(&self) -> Option<&str> {
        match self {
            Self::Manifest(manifest) => manifest.description(),
            Self::Pipeline(pipeline) => pipeline.description(),
        }
    }

    /// The params that a run of it takes.
    pub fn params(&self) -> &Params {
        match self {
            Self::Manifest(manifest) => manifest.params(),
            Self::Pipeline(pipeline) => pipeline.params(),
        }
    }

    /// When it runs by itself.
    pub fn schedule(&self) -> Option<&Schedule> {
        self.timing().schedule()
    }

    /// Its `deadline`: how long after each tick it is late, unless it has succeeded.
    pub fn deadline(&self) -> Option<Duration> {
        self.timing().deadline
    }

    /// Its `triggers`: the events after which it runs by itself.
    pub fn triggers(&self) -> &[On] {
        &self.timing().triggers
    }

    pub(crate) fn overlap(&self) -> Overlap {
        self.timing().overlap()
    }

    /// Its `timezone`, if it has that key.
    pub(crate) fn zone(&self) -> Option<&Zone> {
        self.timing().zone()
    }

    fn timing(&self) -> &Timing {
        match self {
            Self::Manifest(manifest) => manifest.timing(),
            Self::Pipeline(pipeline) => pipeline.timing(),
        }
    }

    /// A pipeline's `defaults`. A task by itself has none.
    pub(crate) fn defaults(&self) -> &Defaults {
        static NONE: LazyLock<Defaults> = LazyLock::new(Defaults::new);
        match self {
            Self::Manifest(_) => &NONE,
            Self::Pipeline(pipeline) => pipeline.defaults(),
        }
    }

    /// The text of its `manifest.json` or `pipeline.json`.
    pub fn to_json(&self) -> String {
        match self {
            Self::Manifest(manifest) => manifest.to_json(),
            Self::Pipeline(pipeline) => pipeline.to_json(),
        }
    }
}

impl From<Manifest> for Definition {
    fn from(manifest: Manifest) -> Self {
        Self::Manifest(manifest)
    }
}

impl From<Pipeline> for Definition {
    fn from(pipeline: Pipeline) -> Self {
        Self::Pipeline(pipeline)
    }
}
