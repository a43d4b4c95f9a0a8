//! Shows a run as it goes.

mod board;
mod narrator;
mod order;
pub mod report;

use std::time::Duration;

use clap::Args;
use datatask_core::{AttemptId, Error, LogLine, LogQuery, RunHandle, RunStatus};
use futures_util::StreamExt;
use tokio::time::{MissedTickBehavior, interval};

use crate::failure::Result;
use crate::ui;
use narrator::Narrator;
use order::HeldEvents;

const FRAME: Duration = Duration::from_millis(100);
const EVENTS_AT_ONCE: usize = 1024;
/// A line may be a MiB long.
const LINES_AT_ONCE: usize = 32;
/// Of what each step wrote before the run was taken over.
const EARLIER_LINES: u64 = 10;

#[derive(Args, Clone, Copy)]
pub struct Watch {
    /// Show each step's progress, but not its log
    #[arg(long)]
    no_logs: bool,
    /// Show only warnings and failures
    #[arg(short, long)]
    quiet: bool,
    /// Other runs are shown at the same time, so each line says which it is about.
    #[arg(skip)]
    among_others: bool,
    #[arg(skip)]
    is_resumed: bool,
}

impl Watch {
    pub fn among_others(self, among_others: bool) -> Self {
        Self {
            among_others,
            ..self
        }
    }

    pub fn is_quiet(self) -> bool {
        self.quiet
    }

    pub fn resumed(self) -> Self {
        Self {
            is_resumed: true,
            ..self
        }
    }

    /// Shows `run` until it has ended, then how it did.
    pub async fn until_end(self, run: &RunHandle) -> Result<RunStatus> {
        // Waiting begins at once, so that a slow reader of the output cannot lose the result.
        let shown = async {
            if !self.quiet {
                self.show(run).await?;
            }
            Ok(())
        };
        let (status, shown): (_, Result<(), Error>) = tokio::join!(run.wait(), shown);
        let status = status?;
        if let Err(error) = shown {
            ui::warning(format_args!("could not show all of the run: {error}"));
        }
        match self.quiet {
            true => status.warnings().iter().for_each(ui::warning),
            false => report::outcome(&status),
        }
        report::failure(run, &status).await;
        Ok(status)
    }

    async fn show(self, run: &RunHandle) -> Result<(), Error> {
        let mut narrator = Narrator::new(run, self.among_others, self.is_resumed).await?;
        let query = LogQuery::new().follow(true);
        let query = if self.is_resumed {
            query.tail(EARLIER_LINES)
        } else {
            query
        };
        let mut logs = run.logs(query).ready_chunks(LINES_AT_ONCE);
        let mut events = run.events().ready_chunks(EVENTS_AT_ONCE);
        let mut held = HeldEvents::default();
        let mut frames = interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut has_logs, mut has_events) = (!self.no_logs, true);
        let mut source: Option<AttemptId> = None;

        while (has_logs || has_events) && !ui::progress_stream().is_closed() {
            tokio::select! {
                chunk = events.next(), if has_events => {
                    has_events = chunk.is_some();
                    held.extend(chunk.unwrap_or_default())?;
                }
                chunk = logs.next(), if has_logs => {
                    has_logs = chunk.is_some();
                    for item in chunk.unwrap_or_default() {
                        let (attempt, line): (AttemptId, LogLine) = item?;
                        if source.as_ref() != Some(&attempt) {
                            while !held.has_seen_launch(&attempt) && let Some(chunk) = events.next().await {
                                held.extend(chunk)?;
                            }
                            held.take_until_launch(&attempt).for_each(|event| narrator.tell(&event));
                            narrator.turn_to(&attempt);
                            held.note_line_of(&attempt);
                            source = Some(attempt);
                        }
                        narrator.log(&line);
                    }
                    source.iter().for_each(|attempt| held.note_line_of(attempt));
                }
                _ = frames.tick() => {
                    held.take_settled().for_each(|event| narrator.tell(&event));
                    narrator.draw();
                }
            }
            if !has_logs {
                held.take_all().for_each(|event| narrator.tell(&event));
            }
        }
        Ok(())
    }
}
