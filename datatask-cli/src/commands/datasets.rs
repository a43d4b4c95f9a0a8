//! `datatask datasets`.

use clap::Args;
use console::Color;
use datatask_core::{DatasetStatus, DatasetUpdate};
use serde_json::json;

use crate::args::Global;
use crate::failure::{Exit, Failure, Result};
use crate::host::command_line;
use crate::session::{self, Session};
use crate::ui::table::table;
use crate::ui::{self, text};

const UPDATES_SHOWN: usize = 20;

#[derive(Args)]
pub struct Datasets {
    /// Only this one, with its latest updates
    name: Option<String>,
    /// Forget it and its history, for when nothing produces it any more
    #[arg(long, requires = "name")]
    remove: bool,
}

impl Datasets {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| {
            let datasets = session::Datasets(session);
            match self.name.as_deref() {
                Some(name) if self.remove => remove(&datasets, name).await,
                name => list(&datasets, name).await,
            }
        };
        Session::read(global).await?.with(work).await?;
        Ok(Exit::Success)
    }
}

async fn list(datasets: &session::Datasets<'_>, name: Option<&str>) -> Result<()> {
    let all = datasets.list(name).await?;
    if all.is_empty() {
        ui::note("no run has updated a dataset; a step's `produces` names those that it updates");
    }
    let mut history = String::new();
    if let Some(name) = name.filter(|_| !ui::is_json()) {
        let updates = datasets.history(name, UPDATES_SHOWN).await?;
        let headings = ["SCHEDULED", "UPDATED", "RUN", "TARGET", "STEP", "METRICS"];
        history = format!("\n{}", table(headings, updates.iter().map(update_row)));
    }
    ui::result(&all, || {
        let headings = [
            "NAME",
            "ENV",
            "STATE",
            "SCHEDULED",
            "UPDATED",
            "RUN",
            "FROM",
        ];
        table(headings, all.iter().map(row)) + &history
    });
    Ok(())
}

fn row(dataset: &DatasetStatus) -> [String; 7] {
    let state = match dataset.stale_at {
        _ if dataset.stale => "stale",
        Some(_) => "fresh",
        None => "",
    };
    [
        dataset.name.clone(),
        dataset.environment.clone().unwrap_or_default(),
        state.to_owned(),
        text::time(dataset.latest.scheduled_time),
        text::time(dataset.latest.updated_at),
        dataset.latest.run.to_string(),
        dataset.from.join(", "),
    ]
}

fn update_row(update: &DatasetUpdate) -> [String; 6] {
    let metrics = update.metrics.iter();
    let metrics = metrics.map(|(name, value)| format!("{name}={value}"));
    [
        text::time(update.scheduled_time),
        text::time(update.updated_at),
        update.run.to_string(),
        update.target.clone(),
        update.step.clone(),
        Vec::from_iter(metrics).join("; "),
    ]
}

async fn remove(datasets: &session::Datasets<'_>, name: &str) -> Result<()> {
    if !datasets.remove(name).await? {
        let list = command_line(&["datasets"]);
        return Err(Failure::invalid(format!("there is no dataset {name:?}"))
            .hint(format!("to see the datasets: {list}")));
    }
    ui::result(&json!({ "removed": name }), || {
        ui::action_line(Color::Green, "Removed", name)
    });
    Ok(())
}
