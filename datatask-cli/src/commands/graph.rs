//! `datatask graph`.

use std::collections::HashMap;

use clap::{Args, ValueEnum};
use datatask_core::{Diagram, Error, Plan, PlannedStep, RunId, RunStatus};
use serde_json::{Value, json};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Host, State, Workspace};
use crate::ui;

#[derive(Args)]
pub struct Graph {
    /// A task or pipeline, or else a run
    #[arg(value_name = "REF|RUN")]
    subject: String,
    /// How to draw it
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

impl Graph {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let (plan, status) = self.find(global).await?;
        plan.warnings().iter().for_each(ui::warning);
        let mut diagram = Diagram::new(&plan);
        if let Some(status) = &status {
            diagram = diagram.status(status);
        }

        let drawing = match self.format {
            Format::Text => diagram.to_text(),
            Format::Mermaid => diagram.to_mermaid(),
            Format::Dot => diagram.to_dot(),
        };
        if ui::is_json() {
            ui::json(&document(&plan, status.as_ref(), &drawing));
        } else {
            ui::screen::Stream::Out.write(drawing);
        }
        Ok(Exit::Success)
    }

    async fn find(&self, global: &Global) -> Result<(Plan, Option<RunStatus>)> {
        // What can be an id has no slash, so it is in no repository, and needs no fetch.
        let could_be_run = self.subject.parse::<RunId>().is_ok();
        let workspace = if could_be_run {
            Workspace::open(global)?
        } else {
            Workspace::fetch(global).await?
        };
        let no_definition = match workspace.plan(&self.subject).await {
            Err(Error::NotFound(message)) if could_be_run => message,
            plan => return Ok((plan?, None)),
        };
        let work = async |host: &Host| {
            let run = host.find(&self.subject).await;
            let run = run.map_err(|failure| failure.hint(format!("and {no_definition}")))?;
            Ok((run.plan().await?, Some(run.status().await?)))
        };
        State::read(global).await?.with(work).await
    }
}

fn document(plan: &Plan, status: Option<&RunStatus>, drawing: &str) -> Value {
    let steps = status.into_iter().flat_map(RunStatus::steps);
    let states: HashMap<_, _> = steps.map(|step| (step.name(), step.state())).collect();
    let step = |step: PlannedStep<'_>| {
        json!({
            "name": step.name(),
            "dependencies": step.dependencies().collect::<Vec<_>>(),
            "state": states.get(step.name()),
        })
    };
    json!({
        "target": plan.target(),
        "run": status.map(RunStatus::id),
        "steps": plan.steps().map(step).collect::<Vec<_>>(),
        "drawing": drawing,
    })
}
