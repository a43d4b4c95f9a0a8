//! A definition or a run, drawn as text.

use std::collections::HashMap;

use axum::extract::State;
use axum::response::Response;
use datatask_core::definition::Problem;
use datatask_core::{Diagram, Plan, PlannedStep, RunId, RunStatus, StepState};
use serde::{Deserialize, Serialize};

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};
use crate::reads::Document;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    #[default]
    Text,
    Mermaid,
    Dot,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OfTarget {
    target: String,
    #[serde(default)]
    format: Format,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OfRun {
    #[serde(default)]
    format: Format,
}

#[derive(Serialize)]
struct Drawn {
    target: String,
    run: Option<RunId>,
    steps: Vec<Step>,
    drawing: String,
    warnings: Vec<Problem>,
}

#[derive(Serialize)]
struct Step {
    name: String,
    dependencies: Vec<String>,
    state: Option<StepState>,
}

pub(super) async fn of_target(
    State(app): State<App>,
    Query(OfTarget { target, format }): Query<OfTarget>,
) -> Result<Response> {
    let subject = target.clone();
    let read = async move {
        let plan = app.engine.plan(target).await?;
        let steps = plan.steps().len();
        Document::new(steps, move || draw(&plan, None, format)).await
    };
    app.catalog_reads.respond(&subject, read).await
}

pub(super) async fn of_run(
    State(app): State<App>,
    Run(run): Run,
    Query(OfRun { format }): Query<OfRun>,
) -> Result<Response> {
    let id = run.id().clone();
    let read = async move {
        let (plan, status) = (run.plan().await?, run.status().await?);
        let steps = status.steps().len();
        Document::new(steps, move || draw(&plan, Some(&status), format)).await
    };
    app.run_reads.respond(id.as_str(), read).await
}

fn draw(plan: &Plan, status: Option<&RunStatus>, format: Format) -> Drawn {
    let mut diagram = Diagram::new(plan);
    let mut states = HashMap::new();
    if let Some(status) = status {
        diagram = diagram.status(status);
        states.extend(status.steps().iter().map(|it| (it.name(), it.state())));
    }
    let step = |step: PlannedStep<'_>| Step {
        name: step.name().to_owned(),
        dependencies: step.dependencies().map(str::to_owned).collect(),
        state: states.get(step.name()).copied(),
    };
    Drawn {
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
