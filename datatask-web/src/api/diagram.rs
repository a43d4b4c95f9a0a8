//! A definition or a run, drawn as text.

use axum::extract::State;
use axum::response::Response;
use datatask_core::definition::Problem;
use datatask_core::{Drawing, DrawingFormat, Plan, RunStatus};
use serde::{Deserialize, Serialize};

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};
use crate::reads::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OfTarget {
    target: String,
    #[serde(default)]
    format: DrawingFormat,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OfRun {
    #[serde(default)]
    format: DrawingFormat,
}

#[derive(Serialize)]
struct Drawn {
    #[serde(flatten)]
    drawing: Drawing,
    warnings: Vec<Problem>,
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

fn draw(plan: &Plan, status: Option<&RunStatus>, format: DrawingFormat) -> Drawn {
    Drawn {
        drawing: Drawing::new(plan, status, format),
        warnings: plan.warnings().to_vec(),
    }
}
