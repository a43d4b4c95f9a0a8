//! All that a trial saw.

use std::fmt;

use chrono::{DateTime, Utc};

use crate::executor::{Outcome, Reports, Update};
use crate::report::{DatasetReport, Part, Parts};
use crate::{LogLine, LogStream};

/// What an executor has reported of one attempt: what an engine would have stored.
#[derive(Clone, Default)]
pub struct Record {
    pub(super) handle: Option<String>,
    pub(super) log_cursor: Option<String>,
    pub(super) checkpoints: Vec<String>,
    pub(super) transient_errors: Vec<String>,
    /// The outcome, or the text of a permanent error.
    pub(super) end: Option<Result<Outcome, String>>,
    pub(super) parts: Parts,
    pub(super) datasets: Vec<DatasetReport>,
    /// Why marked lines were left in the log.
    pub(super) refusals: Vec<String>,
    waiting: Vec<String>,
    started_at: Option<DateTime<Utc>>,
    lines: Vec<LogLine>,
}

impl Record {
    /// How the attempt ended.
    ///
    /// # Panics
    /// It has not ended, or the executor returned a permanent error.
    #[track_caller]
    pub fn outcome(&self) -> &Outcome {
        match &self.end {
            Some(Ok(outcome)) => outcome,
            _ => panic!("the attempt has no outcome: {self:#?}"),
        }
    }

    /// The permanent error that the executor returned in place of an outcome.
    pub fn error(&self) -> Option<&str> {
        self.end.as_ref()?.as_ref().err().map(String::as_str)
    }

    /// The transient errors, after each of which the trial attached again.
    pub fn transient_errors(&self) -> &[String] {
        &self.transient_errors
    }

    /// The handles that the executor asked to store, whether or not they were.
    pub fn checkpoints(&self) -> &[String] {
        &self.checkpoints
    }

    /// The last handle that was stored.
    pub fn handle(&self) -> Option<&str> {
        self.handle.as_deref()
    }

    /// The reasons to wait that were given, in order.
    pub fn waiting(&self) -> &[String] {
        &self.waiting
    }

    /// When the program started, if the executor said that it had.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.started_at
    }

    /// The whole log. Line numbers are not meaningful.
    pub fn lines(&self) -> &[LogLine] {
        &self.lines
    }

    /// The lines of one stream, as text.
    pub fn text(&self, stream: LogStream) -> Vec<String> {
        let lines = self.lines.iter().filter(|line| line.stream() == stream);
        lines.map(|line| line.text().into_owned()).collect()
    }

    /// The lines of standard output, as text.
    pub fn stdout(&self) -> Vec<String> {
        self.text(LogStream::Stdout)
    }

    /// The parts that the job has reported, each as it last was.
    pub fn parts(&self) -> Vec<Part> {
        self.parts.list(None)
    }

    pub(super) fn note(&mut self, update: &Update, reports: Reports) {
        for report in &reports.parts {
            self.parts.add(report);
        }
        self.datasets.extend(reports.datasets);
        self.refusals.extend(reports.refusals);
        match update {
            Update::Waiting(reason) => self.waiting.push(reason.clone()),
            Update::Started(time) => self.started_at = self.started_at.or(Some(*time)),
            Update::Checkpoint(checkpoint) => self.checkpoints.push(checkpoint.handle().to_owned()),
            Update::Logs(batch) => {
                self.lines.extend(batch.lines());
                self.log_cursor = batch.cursor.clone().or(self.log_cursor.take());
            }
        }
    }
}

/// Shows only the end of the log, which may be huge.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last = self.lines[self.lines.len().saturating_sub(10)..].iter();
        let last: Vec<_> = last.map(|line| format!("{:.200}", line.text())).collect();
        f.debug_struct("Record")
            .field("end", &self.end)
            .field("started_at", &self.started_at)
            .field("waiting", &self.waiting)
            .field("checkpoints", &self.checkpoints)
            .field("transient_errors", &self.transient_errors)
            .field("parts", self.parts.counts())
            .field("refusals", &self.refusals)
            .field("line_count", &self.lines.len())
            .field("last_lines", &last)
            .finish_non_exhaustive()
    }
}
