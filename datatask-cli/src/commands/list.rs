//! `datatask list`.

use clap::Args;
use datatask_core::definition::{Outline, Problem};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::session::{Definitions, Listed};
use crate::ui::table::table;
use crate::ui::{self, text};

#[derive(Args)]
pub struct List {}

impl List {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let definitions = Definitions::fetch(global).await?;
        let items = definitions.list().await?;
        if items.is_empty() {
            ui::note(definitions.is_empty_message());
        }
        let headings = ["REFERENCE", "KIND", "SCHEDULE", "DESCRIPTION"];
        ui::result(&items, || fitted(table(headings, items.iter().map(row))));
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

fn row(item: &Listed) -> [String; 4] {
    let outline = item.outline.as_ref();
    let timing = |outline: &Outline| match &outline.schedule {
        Some(schedule) => format!("{} {}", schedule.expression(), schedule.timezone()),
        None => text::triggers(&outline.triggers),
    };
    let about = match outline {
        Some(outline) => outline.description.clone(),
        None => item.problems.first().map(Problem::to_string),
    };
    let about = about.unwrap_or_default();
    [
        item.target.to_string(),
        outline
            .map_or("invalid", |outline| &outline.kind)
            .to_owned(),
        outline.map(timing).unwrap_or_default(),
        about.lines().next().unwrap_or_default().to_owned(),
    ]
}
