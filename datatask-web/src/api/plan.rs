//! A definition with the tasks that it names: as the catalog has them now, or as a run had them.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use datatask_core::definition::{Outline, Problem, Task};
use datatask_core::{Approval, Definition, Manifest, Plan, Reference, Wait};
use serde::{Deserialize, Serialize};

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};
use crate::reads::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    pub target: String,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Description {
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
    #[serde(flatten)]
    no_job: Option<NoJob>,
}

/// What a step does in place of a job, under the key that it has in a file.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum NoJob {
    Pipeline(Reference),
    Wait(Wait),
    Approval(Approval),
}

impl NoJob {
    fn of(task: &Task) -> Option<Self> {
        match task {
            Task::Pipeline(reference) => Some(Self::Pipeline(reference.clone())),
            Task::Wait(wait) => Some(Self::Wait(wait.clone())),
            Task::Approval(approval) => Some(Self::Approval(approval.clone())),
            _ => None,
        }
    }
}

pub(super) async fn of_target(
    State(app): State<App>,
    Query(Which { target }): Query<Which>,
) -> Result<Response> {
    let subject = target.clone();
    let read = async move { document(app.engine.plan(target).await?).await };
    app.catalog_reads.respond(&subject, read).await
}

pub(super) async fn of_run(State(app): State<App>, Run(run): Run) -> Result<Response> {
    let id = run.id().clone();
    let read = async move { document(run.plan().await?).await };
    app.run_reads.respond(id.as_str(), read).await
}

async fn document(plan: Plan) -> Result<Document> {
    let steps = plan.steps().len();
    Document::new(steps, move || describe(&plan)).await
}

fn describe(plan: &Plan) -> Description {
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
        no_job: NoJob::of(step.task()),
    });
    Description {
        target: plan.target().to_owned(),
        from_catalog: plan.reference().is_some(),
        outline: Outline::of(plan.definition()),
        definition: plan.definition().clone(),
        tasks: tasks.collect(),
        steps: steps.collect(),
        warnings: plan.warnings().to_vec(),
    }
}
