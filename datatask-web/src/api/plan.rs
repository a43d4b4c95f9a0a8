//! A definition with the tasks that it names: as the catalog has them now, or as a run had them.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use datatask_core::definition::{Outline, Problem};
use datatask_core::{Definition, Manifest, Plan, Reference};
use serde::{Deserialize, Serialize};

use super::large_json;
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    pub target: String,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    target: String,
    from_catalog: bool,
    #[serde(flatten)]
    outline: Outline,
    definition: Definition,
    tasks: BTreeMap<Reference, Manifest>,
    steps: Vec<Step>,
    warnings: Vec<Problem>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Step {
    name: String,
    task: Option<Reference>,
    dependencies: Vec<String>,
    run_if: String,
    for_each: bool,
}

pub(super) async fn of_target(
    State(app): State<App>,
    Query(which): Query<Which>,
) -> Result<Response> {
    respond(app.engine.plan(which.target).await?).await
}

pub(super) async fn of_run(Run(run): Run) -> Result<Response> {
    respond(run.plan().await?).await
}

async fn respond(plan: Plan) -> Result<Response> {
    let steps = plan.steps().len();
    large_json(steps, move || document(&plan)).await
}

fn document(plan: &Plan) -> Document {
    let tasks = plan.steps().filter_map(|step| {
        let reference = step
            .reference()
            .filter(|own| Some(*own) != plan.reference())?;
        Some((reference.clone(), step.manifest().clone()))
    });
    let steps = plan.steps().map(|step| Step {
        name: step.name().to_owned(),
        task: step.reference().cloned(),
        dependencies: step.dependencies().map(str::to_owned).collect(),
        run_if: step.run_if().to_string(),
        for_each: step.is_for_each(),
    });
    Document {
        target: plan.target().to_owned(),
        from_catalog: plan.reference().is_some(),
        outline: Outline::of(plan.definition()),
        definition: plan.definition().clone(),
        tasks: tasks.collect(),
        steps: steps.collect(),
        warnings: plan.warnings().to_vec(),
    }
}
