//! What commands show of a plan. A server sends these, where a local store has the plan itself.

use clap::ValueEnum;
use datatask_core::definition::{Problem, Task};
use datatask_core::{Drawing, DrawingFormat, Plan, PlannedStep, Reference, RunStatus, Schedule};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Shape {
    pub target: String,
    pub schedule: Option<Schedule>,
    pub steps: Vec<StepShape>,
    pub warnings: Vec<Problem>,
}

/// With what it does in place of a job, as its file has it.
#[derive(Default, Deserialize)]
pub struct StepShape {
    pub name: String,
    pub pipeline: Option<Reference>,
    pub wait: Option<Value>,
    pub approval: Option<Value>,
}

impl Shape {
    pub fn of(plan: &Plan) -> Self {
        Self {
            target: plan.target().to_owned(),
            schedule: plan.definition().schedule().cloned(),
            steps: plan.steps().map(StepShape::of).collect(),
            warnings: plan.warnings().to_vec(),
        }
    }
}

impl StepShape {
    fn of(step: PlannedStep<'_>) -> Self {
        let mut shape = Self {
            name: step.name().to_owned(),
            ..Self::default()
        };
        match step.task() {
            Task::Pipeline(reference) => shape.pipeline = Some(reference.clone()),
            Task::Wait(wait) => shape.wait = Some(json!(wait)),
            Task::Approval(approval) => shape.approval = Some(json!(approval)),
            _ => {}
        }
        shape
    }
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Text,
    Mermaid,
    Dot,
}

/// The document of `datatask graph`.
#[derive(Deserialize, Serialize)]
pub struct Drawn {
    #[serde(flatten)]
    pub drawing: Drawing,
    #[serde(skip_serializing)]
    pub warnings: Vec<Problem>,
}

impl Drawn {
    pub fn of(plan: &Plan, status: Option<&RunStatus>, format: Format) -> Self {
        let format = match format {
            Format::Text => DrawingFormat::Text,
            Format::Mermaid => DrawingFormat::Mermaid,
            Format::Dot => DrawingFormat::Dot,
        };
        Self {
            drawing: Drawing::new(plan, status, format),
            warnings: plan.warnings().to_vec(),
        }
    }
}
