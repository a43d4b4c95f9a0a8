//! A diagram as a document, for a host to print or to send.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Diagram;
use crate::plan::{Plan, PlannedStep};
use crate::{RunId, RunStatus, StepState};

/// The language that a [`Drawing`] is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DrawingFormat {
    /// As [`Diagram::to_text`] writes it.
    #[default]
    Text,
    /// As [`Diagram::to_mermaid`] writes it.
    Mermaid,
    /// As [`Diagram::to_dot`] writes it.
    Dot,
}

/// A [`Diagram`] with the steps that it shows. It serialises as `{target, run, steps, drawing}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drawing {
    target: String,
    run: Option<RunId>,
    steps: Vec<DrawnStep>,
    drawing: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct DrawnStep {
    name: String,
    dependencies: Vec<String>,
    state: Option<StepState>,
}

impl Drawing {
    /// Draws `plan`, with the states of a run of it if there is a `status`.
    pub fn new(plan: &Plan, status: Option<&RunStatus>, format: DrawingFormat) -> Self {
        let diagram = Diagram { plan, status };
        let steps = status.iter().flat_map(|status| status.steps());
        let states = HashMap::<_, _>::from_iter(steps.map(|it| (it.name(), it.state())));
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
                DrawingFormat::Text => diagram.to_text(),
                DrawingFormat::Mermaid => diagram.to_mermaid(),
                DrawingFormat::Dot => diagram.to_dot(),
            },
        }
    }

    /// The diagram itself.
    pub fn text(&self) -> &str {
        &self.drawing
    }
}
