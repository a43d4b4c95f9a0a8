//! What commands show of a plan. A server sends these, where a local store has the plan itself.

use std::collections::HashMap;

use clap::ValueEnum;
use datatask_core::definition::{Problem, Task};
use datatask_core::{Diagram, Plan, PlannedStep, Reference, RunId, RunStatus, Schedule, StepState};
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
pub struct Drawing {
    target: String,
    run: Option<RunId>,
    steps: Vec<DrawnStep>,
    pub drawing: String,
    #[serde(skip_serializing)]
    pub warnings: Vec<Problem>,
}

#[derive(Deserialize, Serialize)]
struct DrawnStep {
    name: String,
    dependencies: Vec<String>,
    state: Option<StepState>,
}

impl Drawing {
    pub fn of(plan: &Plan, status: Option<&RunStatus>, format: Format) -> Self {
        let mut diagram = Diagram::new(plan);
        let mut states = HashMap::new();
        if let Some(status) = status {
            diagram = diagram.status(status);
            states.extend(status.steps().iter().map(|it| (it.name(), it.state())));
        }
        let step = |step: PlannedStep<'_>| DrawnStep {
            name: step.name().to_owned(),
            dependencies: step.dependencies().map(str::to_owned).collect(),
            state: states.get(step.name()).copied(),
        };
        Self {
            target: plan.target().to_owned(),
            run: status.map(|status| status.id().clone()),
            steps: plan.steps().map(step).collect(),
            drawing: match format {
                Format::Text => diagram.to_text(),
                Format::Mermaid => diagram.to_mermaid(),
                Format::Dot => diagram.to_dot(),
            },
            warnings: plan.warnings().to_vec(),
        }
    }
}
