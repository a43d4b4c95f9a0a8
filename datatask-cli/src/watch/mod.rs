//! Shows a run as it goes.

mod board;
mod children;
mod chunks;
mod order;
pub mod parts;
mod printer;
pub mod report;
mod stall;
mod waiting;

use std::time::Duration;

use clap::Args;
use datatask_core::{AttemptId, LogLine, RunStatus};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{MissedTickBehavior, interval};

use crate::failure::Result;
use crate::session::{LogSelection, Run, Shape};
use crate::ui;
use chunks::chunks;
use order::HeldEvents;
use printer::Printer;
pub use stall::explaining_stalls;
pub use waiting::until_only_waiting;

const FRAME: Duration = Duration::from_millis(100);
/// Of what each step wrote before the run was taken over.
const EARLIER_LINES: u64 = 10;
/// Of one run's children. The others are shown as these end.
const CHILDREN_AT_ONCE: usize = 16;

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
    pub async fn until_end(self, run: &Run) -> Result<RunStatus> {
        let shown = async {
            if !self.quiet {
                self.show_with_children(run).await?;
            }
            Ok(())
        };
        let (status, shown): (_, Result<()>) = tokio::join!(run.wait(), shown);
        let status = status?;
        if let Err(failure) = shown {
            ui::warning(format_args!(
                "could not show all of the run: {}",
                failure.message()
            ));
        }
        if self.quiet {
            status.warnings().iter().for_each(ui::warning);
        } else {
            report::outcome(&status);
        }
        report::failure(run, &status).await;
        Ok(status)
    }

    async fn show_with_children(self, run: &Run) -> Result<()> {
        let shape = run.shape().await?;
        let steps = children::pipeline_steps(&shape);
        if steps.is_empty() {
            return self.show(run, &shape).await;
        }
        let show_child = |step: String| async move {
            let Some(child) = children::child_of(run, &step).await? else {
                return Ok(());
            };
            Box::pin(self.among_others(true).show_with_children(&child)).await
        };
        let children =
            children::started(run, steps).try_for_each_concurrent(CHILDREN_AT_ONCE, show_child);
        let (own, children) = tokio::join!(self.show(run, &shape), children);
        own.and(children)
    }

    async fn show(self, run: &Run, shape: &Shape) -> Result<()> {
        let mut printer = Printer::new(run, shape, self.among_others, self.is_resumed);
        let selection = LogSelection {
            follow: true,
            tail: self.is_resumed.then_some(EARLIER_LINES),
            ..LogSelection::default()
        };
        let logs = run
            .logs(selection)
            .take(if self.no_logs { 0 } else { usize::MAX });
        let mut logs = chunks(logs, |item| {
            item.as_ref().map_or(0, |(_, line)| line.bytes().len())
        });
        let mut events = chunks(run.events(), |_| 0);
        let mut held = HeldEvents::default();
        let mut frames = interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut has_logs = true;
        let mut has_events = true;
        let mut source: Option<AttemptId> = None;
        let mut last_line = 0;

        while (has_logs || has_events) && !ui::progress_stream().is_closed() {
            tokio::select! {
                chunk = events.recv(), if has_events => {
                    has_events = chunk.is_some();
                    held.extend(chunk.unwrap_or_default())?;
                }
                chunk = logs.recv(), if has_logs => {
                    has_logs = chunk.is_some();
                    for item in chunk.unwrap_or_default() {
                        let (attempt, line): (AttemptId, LogLine) = item?;
                        if source.as_ref() != Some(&attempt) {
                            while !held.has_seen_launch(&attempt) && let Some(chunk) = events.recv().await {
                                held.extend(chunk)?;
                            }
                            printer.events(held.take_until_launch(&attempt));
                            printer.set_source(&attempt);
                            if let Some(last) = source.replace(attempt) {
                                held.note_shown(&last, last_line);
                            }
                        }
                        printer.log(&line);
                        last_line = line.number();
                    }
                    if let Some(attempt) = &source {
                        held.note_shown(attempt, last_line);
                    }
                }
                _ = frames.tick() => {
                    printer.events(held.take_settled(run).await);
                    printer.draw();
                }
            }
            if !has_logs {
                printer.events(held.take_all());
            }
        }
        Ok(())
    }
}
