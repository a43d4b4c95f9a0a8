//! A pipeline written in code.

use std::time::Duration;

use super::{Defaults, Fields, Pipeline, Step};
use crate::definition::Invalid;
use crate::definition::problem::Problems;
use crate::definition::rules::present;

/// Builds a [`Pipeline`], with a method for each key of `pipeline.json`.
///
/// Nothing fails before [`build`](Self::build), which reports every problem at once.
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct PipelineBuilder {
    // Boxed, since a loop that adds steps moves the builder each time round.
    fields: Box<Fields>,
    problems: Problems,
}

impl PipelineBuilder {
    pub(super) fn from_fields(fields: Fields) -> Self {
        Self {
            fields: Box::new(fields),
            problems: Problems::default(),
        }
    }

    /// Checks the pipeline, by the same rules as a file.
    pub fn build(mut self) -> Result<Pipeline, Invalid> {
        let pipeline = self.fields.into_pipeline(&mut self.problems);
        self.problems.finish(pipeline)
    }

    /// Sets `name`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.fields.name = name.into();
        self
    }

    /// Sets `original`.
    pub fn original(mut self, original: impl Into<String>) -> Self {
        self.fields.original = present(original);
        self
    }

    /// Sets one of the `labels`.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.fields.labels.set(key.into(), value.into());
        self
    }

    /// Sets `defaults`.
    pub fn defaults(mut self, defaults: Defaults) -> Self {
        self.fields.defaults = defaults;
        self
    }

    /// Adds a step. Steps may be added in any order.
    pub fn step(mut self, step: Step) -> Self {
        self.fields.steps.push(step);
        self
    }

    /// Adds several steps.
    pub fn steps(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.fields.steps.extend(steps);
        self
    }

    /// Sets `timeout`, for the whole run.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.fields.timeout = Some(timeout);
        self
    }

    /// Sets `max-parallel`: how many steps of a run may be active at once.
    pub fn max_parallel(mut self, steps: u32) -> Self {
        self.fields.max_parallel = Some(steps);
        self
    }

    /// Sets `fail-fast`: whether a failure stops the other branches.
    pub fn fail_fast(mut self, fail_fast: bool) -> Self {
        self.fields.fail_fast = fail_fast;
        self
    }

    /// Sets one of the `outputs` of a step that runs this pipeline, such as to
    /// `${{ steps.load.outputs.rows }}`.
    pub fn output(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let key = key.into();
        self.fields.outputs.retain(|(earlier, _)| *earlier != key);
        self.fields.outputs.push((key, value.into()));
        self
    }

    target_setters!();
}
