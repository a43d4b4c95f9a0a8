//! A graph of tasks: what `pipeline.json` holds.

mod approval;
mod builder;
mod check;
mod defaults;
mod json;
mod poll;
mod step;
mod step_builder;
mod task;
mod wait;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::notes::Notes;
use super::schedule::Timing;
use super::{Graph, Labels, Params, Schedule};
pub use approval::Approval;
pub use builder::PipelineBuilder;
pub use defaults::Defaults;
pub(crate) use poll::Poll;
pub(crate) use step::{ForEach, When};
pub use step::{RunIf, Step};
pub use task::Task;
pub use wait::Wait;
pub(crate) use wait::WaitFor;

/// The name of the executor that [`Step::function`] asks for.
pub(crate) const FUNCTIONS: &str = "functions";

/// The most steps that a run may have.
pub(crate) const MAX_STEPS: usize = 1_000_000;
pub(super) const TOO_MANY_STEPS: &str = "over the limit of 1,000,000 steps; split the pipeline";

/// The most items that a `for-each` may have.
pub(crate) const MAX_ITEMS: usize = 10_000;
const TOO_MANY_ITEMS: &str = "over the limit of 10,000 items; give each instance several";

/// Steps and the order between them. Always valid, so free of cycles, and cheap to clone.
///
/// Whether the tasks that it names exist is for a catalog to say, when a run is planned.
///
/// ```
/// use datatask_core::definition::{Pipeline, Step};
///
/// let built = Pipeline::builder("sessions")
///     .step(Step::new("test", "analytics/dbt-test"))
///     .step(Step::new("build", "analytics/dbt-run").after(["test"]))
///     .build()?;
/// assert_eq!(Pipeline::from_json(built.to_json())?, built);
/// # Ok::<(), datatask_core::definition::Invalid>(())
/// ```
#[derive(Clone)]
pub struct Pipeline {
    fields: Arc<Fields>,
    graph: Arc<Graph>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Fields {
    name: String,
    original: Option<String>,
    labels: Labels,
    defaults: Defaults,
    steps: Vec<Step>,
    timeout: Option<Duration>,
    max_parallel: Option<u32>,
    fail_fast: bool,
    priority: Option<i8>,
    params: Params,
    outputs: Vec<(String, String)>,
    timing: Timing,
    notes: Notes,
}

impl Pipeline {
    /// Starts a pipeline. It needs at least one step.
    pub fn builder(name: impl Into<String>) -> PipelineBuilder {
        PipelineBuilder::from_fields(Fields {
            name: name.into(),
            ..Fields::default()
        })
    }

    /// Starts a pipeline from a copy of this one.
    pub fn to_builder(&self) -> PipelineBuilder {
        PipelineBuilder::from_fields(Fields::clone(&self.fields))
    }

    /// `name`.
    pub fn name(&self) -> &str {
        &self.fields.name
    }

    /// `description`.
    pub fn description(&self) -> Option<&str> {
        self.fields.notes.description()
    }

    /// The value of an `x-` key.
    pub fn extension(&self, key: &str) -> Option<&Value> {
        self.fields.notes.extension(key)
    }

    /// `original`, which is only informational.
    pub fn original(&self) -> Option<&str> {
        self.fields.original.as_deref()
    }

    /// `labels`, for its runs.
    pub fn labels(&self) -> &Labels {
        &self.fields.labels
    }

    /// `tasks`, in the order of their declaration.
    pub fn steps(&self) -> &[Step] {
        &self.fields.steps
    }

    /// `params`.
    pub fn params(&self) -> &Params {
        &self.fields.params
    }

    /// `schedule`, with its `timezone`, `overlap` and `catch-up`.
    pub fn schedule(&self) -> Option<&Schedule> {
        self.fields.timing.schedule()
    }

    /// `timeout`, for the whole run.
    pub fn timeout(&self) -> Option<Duration> {
        self.fields.timeout
    }

    /// `max-parallel`: how many steps of a run may be active at once.
    pub fn max_parallel(&self) -> Option<u32> {
        self.fields.max_parallel
    }

    /// `fail-fast`: whether a failure stops the other branches.
    pub fn fail_fast(&self) -> bool {
        self.fields.fail_fast
    }

    /// `priority`, from -100 to 100, for each step whose task has none: higher goes first for a slot.
    pub fn priority(&self) -> Option<i8> {
        self.fields.priority
    }

    /// `outputs`: what a step that runs this pipeline outputs, each key with its text as written.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        let outputs = self.fields.outputs.iter();
        outputs.map(|(key, text)| (key.as_str(), text.as_str()))
    }

    pub(super) fn timing(&self) -> &Timing {
        &self.fields.timing
    }

    pub(crate) fn defaults(&self) -> &Defaults {
        &self.fields.defaults
    }

    pub(crate) fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }
}

impl PartialEq for Pipeline {
    fn eq(&self, other: &Self) -> bool {
        self.fields == other.fields
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({})", super::json::to_line(self))
    }
}
