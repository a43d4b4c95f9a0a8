//! `datatask list`.

use std::collections::BTreeMap;

use clap::Args;
use datatask_core::catalog::CatalogError;
use datatask_core::{Definition, Reference};
use serde::Serialize;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::Workspace;
use crate::ui;
use crate::ui::table::table;

#[derive(Args)]
pub struct List {}

#[derive(Default, Serialize)]
struct Item {
    reference: String,
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    description: Option<String>,
    schedule: Option<String>,
    timezone: Option<String>,
    params: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl List {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let catalog = workspace.snapshot().await?;
        let mut items = Vec::new();
        for reference in catalog.list().await? {
            items.push(match catalog.get(&reference).await {
                Ok(entry) => Item::of(&reference, entry.definition()),
                Err(error @ CatalogError::Unavailable(_)) => return Err(error.into()),
                Err(error) => Item {
                    reference: reference.to_string(),
                    kind: "invalid".to_owned(),
                    problem: Some(error.to_string()),
                    ..Item::default()
                },
            });
        }
        if items.is_empty() {
            ui::note(workspace.is_empty_message());
        }
        let headings = ["REFERENCE", "TYPE", "SCHEDULE", "DESCRIPTION"];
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
    fn of(reference: &Reference, definition: &Definition) -> Self {
        let params = definition.params().iter();
        Self {
            reference: reference.to_string(),
            kind: match definition {
                Definition::Manifest(manifest) => manifest.kind().to_string(),
                Definition::Pipeline(_) => "pipeline".to_owned(),
            },
            name: Some(definition.name().to_owned()),
            description: definition.description().map(str::to_owned),
            schedule: definition
                .schedule()
                .map(|schedule| schedule.expression().to_owned()),
            timezone: definition
                .schedule()
                .map(|schedule| schedule.timezone().to_owned()),
            params: params
                .map(|(name, default)| (name.to_owned(), default.map(str::to_owned)))
                .collect(),
            problem: None,
        }
    }

    fn row(&self) -> [String; 4] {
        let schedule = self.schedule.iter().chain(&self.timezone).cloned();
        let about = self.problem.as_ref().or(self.description.as_ref());
        [
            self.reference.clone(),
            self.kind.clone(),
            schedule.collect::<Vec<_>>().join(" "),
            about
                .and_then(|text| text.lines().next())
                .unwrap_or_default()
                .to_owned(),
        ]
    }
}
