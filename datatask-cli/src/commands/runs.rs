//! `datatask runs`.

use std::path::Path;

use clap::Args;
use datatask_core::{RunQuery, RunState, RunSummary};

use crate::args::Global;
use crate::args::values::{self, Pair, Time};
use crate::failure::{Exit, Failure, Result};
use crate::session::{Definitions, Session};
use crate::ui::table::table;
use crate::ui::{self, text};

#[derive(Args)]
pub struct Runs {
    /// Only the runs of this task or pipeline
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// Only runs that are queued, running, succeeded, failed or cancelled (repeatable)
    #[arg(short, long, value_delimiter = ',', value_name = "STATE")]
    status: Vec<RunState>,
    /// Only runs with this label (repeatable)
    #[arg(long, value_parser = values::pair, value_name = "KEY=VALUE")]
    label: Vec<Pair>,
    /// Only runs created at or after this time, or this long ago
    #[arg(long, value_parser = values::time_or_age, value_name = "TIME|DURATION")]
    since: Option<Time>,
    /// Only runs created before this time, or this long ago
    #[arg(long, value_parser = values::time_or_age, value_name = "TIME|DURATION")]
    until: Option<Time>,
    /// At most this many
    #[arg(short = 'n', long, default_value = "100", value_parser = values::count, value_name = "N")]
    limit: usize,
    /// The next page: only runs older than this one
    #[arg(long, value_name = "RUN")]
    before: Option<String>,
}

impl Runs {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        if let Some(word) = global.state.as_deref().and_then(|state| state.to_str())
            && word.parse::<RunState>().is_ok()
            && !Path::new(word).exists()
        {
            let failure = Failure::invalid(format!(
                "--state names the store, and there is no folder `{word}`"
            ));
            return Err(failure.hint(format!(
                "to list the runs that are {word}, use `--status {word}`"
            )));
        }
        // One more shows whether there is another page.
        let mut query = RunQuery::new().limit(self.limit.saturating_add(1));
        if let Some(text) = &self.reference {
            query = query.target(Definitions::open(global)?.stored_name(text).await);
        }
        for &state in &self.status {
            query = query.state(state);
        }
        for (key, value) in &self.label {
            query = query.label(key, value);
        }
        if let Some(time) = self.since {
            query = query.created_from(time.resolve(None));
        }
        if let Some(time) = self.until {
            query = query.created_before(time.resolve(None));
        }

        let work = async |session: &Session| {
            if let Some(run) = &self.before {
                query = query.before_position(session.find(run).await?.summary().await?.position());
            }
            session.runs(query).await
        };
        let mut runs = Session::read(global).await?.with(work).await?;
        let has_more = runs.len() > self.limit;
        runs.truncate(self.limit);

        let headings = [
            "RUN",
            "TARGET",
            "STATE",
            "TRIGGER",
            "BY",
            "SCHEDULED",
            "DURATION",
            "WAITING",
        ];
        ui::result(&runs, || table(headings, runs.iter().map(row)));
        match runs.last() {
            None => ui::note("no runs match"),
            Some(last) if has_more => {
                ui::note(format_args!("for older runs, add `--before {}`", last.id()))
            }
            Some(_) => {}
        }
        Ok(Exit::Success)
    }
}

fn row(run: &RunSummary) -> [String; 8] {
    let duration = run
        .started_at()
        .map(|start| text::elapsed(start, run.finished_at()));
    [
        run.id().to_string(),
        run.target().to_owned(),
        run.state().to_string(),
        match run.parent() {
            Some(parent) => format!("parent {parent}"),
            None => run.trigger().to_string(),
        },
        run.started_by().unwrap_or_default().to_owned(),
        text::time(run.scheduled_time()),
        duration.unwrap_or_default(),
        run.waiting().unwrap_or_default().to_owned(),
    ]
}
