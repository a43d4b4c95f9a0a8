//! Shows a backfill's runs as they go, and how it ended.

use std::pin::pin;

use console::Color;
use datatask_core::{RunState, RunSummary};
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;

use crate::failure::{Exit, Result};
use crate::session::{Backfills, Run, Session};
use crate::ui::{self, text};
use crate::watch::Watch;

#[derive(Default, Serialize)]
pub struct Report {
    /// That of a stored backfill.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub ticks: Vec<String>,
    pub runs: Vec<RunSummary>,
}

/// Shows each run of `started`, which comes with its tick, and gives them once they have ended.
///
/// After an error no more are asked for, and those under way are seen to their end.
pub async fn show_runs(
    started: impl Stream<Item = Result<(String, Run)>>,
    total: usize,
    at_once: usize,
    watch: Watch,
) -> Result<Vec<RunSummary>> {
    let watch = watch.among_others(at_once > 1);
    let shown = async |run: Run| watch.until_end(&run).await;
    let mut started = pin!(started.enumerate());
    let mut active = FuturesUnordered::new();
    let mut ended = Vec::new();
    let mut result = Ok(());
    let mut has_more = true;
    loop {
        tokio::select! {
            next = started.next(), if has_more && result.is_ok() && active.len() < at_once => match next {
                Some((index, Ok((tick, run)))) => {
                    if !watch.is_quiet() {
                        ui::action(Color::Cyan, "Backfilling", format_args!("{tick} ({} of {total})", index + 1));
                    }
                    active.push(shown(run));
                }
                Some((_, Err(failure))) => result = Err(failure),
                None => has_more = false,
            },
            Some(end) = active.next() => match end {
                Ok(status) => ended.push(status.summary().clone()),
                Err(failure) => result = Err(failure),
            },
            else => break,
        }
    }
    ended.sort_by_key(RunSummary::scheduled_time);
    result.map(|()| ended)
}

/// Shows a stored backfill from its first run to its end. Without `ticks`, it reports those of its runs.
pub async fn show_stored(
    session: &Session,
    id: &str,
    ticks: Option<Vec<String>>,
    watch: Watch,
) -> Result<Exit> {
    let backfills = Backfills(session);
    let status = backfills.get(id).await?;
    let tick_of = |run: &RunSummary| text::time(run.scheduled_time());
    let started = backfills
        .runs(id)
        .and_then(async |run| Ok((tick_of(&run), session.run(run.id().clone()).await?)));
    let runs = show_runs(started, status.total, status.max_runs, watch).await?;
    let status = backfills.get(id).await?;
    let report = Report {
        id: Some(status.id),
        ticks: ticks.unwrap_or_else(|| runs.iter().map(tick_of).collect()),
        runs,
    };
    Ok(report.conclude_with(status.succeeded, status.total))
}

impl Report {
    pub fn conclude(self) -> Exit {
        let has_succeeded = |run: &&RunSummary| run.state() == RunState::Succeeded;
        self.conclude_with(
            self.runs.iter().filter(has_succeeded).count(),
            self.ticks.len(),
        )
    }

    fn conclude_with(&self, succeeded: usize, total: usize) -> Exit {
        let (color, exit) = if succeeded == total {
            (Color::Green, Exit::Success)
        } else {
            (Color::Red, Exit::Failed)
        };
        let ticks = text::counted(total, "tick");
        ui::action(color, "Backfilled", format_args!("{succeeded} of {ticks}"));
        if exit != Exit::Success {
            ui::hint("`datatask backfill` on the same range with `--rerun failed` runs the rest");
        }
        ui::result(self, String::new);
        exit
    }
}
