//! `datatask logs`.

use clap::Args;
use datatask_core::{AttemptId, LogLine, RunStatus, StepStatus};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::session::{LogSelection, Run, Session};
use crate::ui;
use crate::ui::lines::{LineWriter, attempt_label};
use crate::ui::screen::Stream;
use crate::watch::explaining_stalls;

#[derive(Args)]
pub struct Logs {
    /// An id, a unique prefix, or `last`
    run: String,
    /// Only this step's latest attempt; a for-each step stands for all its instances
    step: Option<String>,
    /// Go on with new lines until the step or the run has ended
    #[arg(short, long)]
    follow: bool,
    /// Only the attempt with this number
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    attempt: Option<u32>,
    /// Start from the last N lines of each attempt
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u64>,
    /// Put its time before each line
    #[arg(short, long)]
    timestamps: bool,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    step: &'a str,
    attempt: u32,
    #[serde(flatten)]
    line: &'a LogLine,
}

impl Logs {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| {
            let run = session.find(&self.run).await?;
            explaining_stalls(&run, self.print(&run)).await
        };
        Session::read(global).await?.with(work).await?;
        Ok(Exit::Success)
    }

    async fn print(&self, run: &Run) -> Result<()> {
        let mut out = LineWriter::new(Stream::Out).timestamps(self.timestamps);
        if ui::is_json() {
            return self.print_list(run, &mut out).await;
        }
        let mut source = None;
        let mut is_empty = true;
        let print = |out: &mut LineWriter, attempt: AttemptId, line: LogLine| {
            if self.step.is_none() && source.as_ref() != Some(&attempt) {
                out.label(&attempt_label(&attempt));
                source = Some(attempt);
            }
            out.log(&line);
            is_empty = false;
        };
        self.each_line(run, &mut out, print).await?;
        if is_empty && self.tail != Some(0) {
            ui::note(self.why_empty(&run.status().await?));
        }
        Ok(())
    }

    fn why_empty(&self, status: &RunStatus) -> String {
        let step = self.step.as_ref().and_then(|name| status.step(name));
        if let Some(child) = step.and_then(StepStatus::child) {
            return format!("this step runs a pipeline; its logs are in run {child}");
        }
        match (step, status.summary().retry_of()) {
            (Some(step), Some(earlier)) if step.kept() => {
                format!("this step's result was kept; its log is in run {earlier}")
            }
            (Some(step), _) if step.attempts().is_empty() => {
                format!("no log: the step is {}", step.state())
            }
            (Some(step), _) if step.attempts().iter().all(|it| it.launched_at().is_none()) => {
                "no log: the step has launched no job".to_owned()
            }
            _ => "no log lines match".to_owned(),
        }
    }

    /// The list is written as it is read. An error on the way is its last item.
    async fn print_list(&self, run: &Run, out: &mut LineWriter) -> Result<()> {
        let mut is_empty = true;
        let print = |out: &mut LineWriter, attempt: AttemptId, line: LogLine| {
            let line = JsonLine {
                step: attempt.step(),
                attempt: attempt.number(),
                line: &line,
            };
            out.text(if is_empty { "[\n" } else { ",\n" });
            is_empty = false;
            out.text(serde_json::to_vec(&line).unwrap_or_default());
        };
        let result = self.each_line(run, out, print).await;
        match (&result, is_empty) {
            (Ok(()), true) => out.text("[]\n"),
            (Ok(()), false) => out.text("\n]\n"),
            (Err(_), true) => {}
            (Err(failure), false) => out.text(format!(",\n{}\n]\n", failure.to_json())),
        }
        result
    }

    async fn each_line(
        &self,
        run: &Run,
        out: &mut LineWriter,
        mut print: impl FnMut(&mut LineWriter, AttemptId, LogLine),
    ) -> Result<()> {
        let mut logs = run.logs(LogSelection {
            step: self.step.clone(),
            attempt: self.attempt,
            tail: self.tail,
            follow: self.follow,
        });
        while !Stream::Out.is_closed() {
            let item = match logs.next().now_or_never() {
                Some(item) => item,
                None => {
                    out.flush();
                    if Stream::Out.is_closed() {
                        break;
                    }
                    logs.next().await
                }
            };
            let Some((attempt, line)) = item.transpose()? else {
                break;
            };
            print(out, attempt, line);
        }
        Ok(())
    }
}
