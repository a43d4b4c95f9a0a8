//! `datatask list`.

use clap::Args;
use datatask_core::definition::{Outline, Problem};
use datatask_core::{Error, Plan, Reference, Schedule};
use serde::Serialize;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::Workspace;
use crate::ui;
use crate::ui::table::table;

#[derive(Args)]
pub struct List {}

/// Its keys are those of the HTTP API's catalog.
#[derive(Serialize)]
struct Item {
    target: Reference,
    #[serde(flatten)]
    outline: Option<Outline>,
    problems: Vec<Problem>,
}

impl List {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let catalog = workspace.snapshot().await?;
        let mut items = Vec::new();
        for target in catalog.list().await? {
            let (outline, problems) = match Plan::load(&*catalog, &target).await {
                Ok(plan) => (Some(Outline::of(plan.definition())), Vec::new()),
                Err(Error::Invalid(invalid)) => (None, invalid.problems().to_vec()),
                // It has gone since it was listed.
                Err(Error::NotFound(_)) => continue,
                Err(error) => return Err(error.into()),
            };
            items.push(Item {
                target,
                outline,
                problems,
            });
        }
        if items.is_empty() {
            ui::note(workspace.is_empty_message());
        }
        let headings = ["REFERENCE", "KIND", "SCHEDULE", "DESCRIPTION"];
        ui::result(&items, || {
            fitted(table(headings, items.iter().map(Item::row)))
        });
        Ok(Exit::Success)
    }
}

/// On a terminal, a long description is cut rather than wrapped.
fn fitted(table: String) -> String {
    let Some((_, width)) = console::Term::stdout().size_checked() else {
        return table;
    };
    let cut = |line| console::truncate_str(line, width.into(), "…") + "\n";
    table.lines().map(cut).collect()
}

impl Item {
    fn row(&self) -> [String; 4] {
        let outline = self.outline.as_ref();
        let schedule = outline.and_then(|outline| outline.schedule.as_ref());
        let timing =
            |schedule: &Schedule| format!("{} {}", schedule.expression(), schedule.timezone());
        let about = match outline {
            Some(outline) => outline.description.clone(),
            None => self.problems.first().map(Problem::to_string),
        };
        let about = about.unwrap_or_default();
        [
            self.target.to_string(),
            outline
                .map_or("invalid", |outline| &outline.kind)
                .to_owned(),
            schedule.map(timing).unwrap_or_default(),
            about.lines().next().unwrap_or_default().to_owned(),
        ]
    }
}
