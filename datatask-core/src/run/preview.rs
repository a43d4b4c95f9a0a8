//! What each step of a run would be given.

use serde::Serialize;

use super::values::Values;
use super::{Header, Model};
use crate::definition::EnvVar;
use crate::id::RunId;
use crate::plan::Plan;

/// A step as a [dry run](crate::DryRun::preview) sees it. A value that only a real run can know, such
/// as an output, stays as its `${{ }}`. It serialises with a key for each method.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StepPreview {
    name: String,
    executor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    command: Vec<String>,
    env: Vec<EnvVar>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl StepPreview {
    pub(crate) fn of_steps(plan: Plan, header: &Header) -> Vec<Self> {
        let model = Model::new(plan, header);
        let facts = header.facts(RunId::random(), model.plan.target());
        let preview = |step| {
            let values = Values {
                model: &model,
                facts: &facts,
                params: &header.params,
                node: super::NodeId::from(step),
                is_preview: true,
            };
            let mut preview = Self {
                name: model.plan.step(step).name().to_owned(),
                executor: header
                    .needs
                    .executor_of(&model.plan.task(step).manifest)
                    .to_owned(),
                pool: model.plan.pool(step).map(str::to_owned),
                ..Self::default()
            };
            if model.plan.task_id(step).is_none() {
                preview.executor.clear();
                return preview;
            }
            match values.inputs(step) {
                Ok(inputs) => {
                    preview.image = inputs.image;
                    preview.command = [inputs.cmd, inputs.args].concat();
                    preview.env = inputs.env;
                }
                Err(bad) => preview.problem = Some(bad.to_string()),
            }
            preview
        };
        model.plan.step_ids().map(preview).collect()
    }

    /// The step's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its executor. Empty for a step that runs no job.
    pub fn executor(&self) -> &str {
        &self.executor
    }

    /// Its pool.
    pub fn pool(&self) -> Option<&str> {
        self.pool.as_deref()
    }

    /// Its image.
    pub fn image(&self) -> Option<&str> {
        self.image.as_deref()
    }

    /// Its `cmd`, followed by its `args`.
    pub fn command(&self) -> &[String] {
        &self.command
    }

    /// Its variables. A secret is a reference, never a value.
    pub fn env(&self) -> &[EnvVar] {
        &self.env
    }

    /// Why it would fail as `bad-input`. It then has no image, command or variables.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
