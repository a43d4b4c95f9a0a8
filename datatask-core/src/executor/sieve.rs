//! Takes an attempt's reports out of its output, whichever executor wrote it.

use std::collections::HashSet;

use memchr::memmem;

use super::Attempt;
use crate::logs::{Frame, LogBatch, Masks, frames};
use crate::report::{DatasetReport, MARKER, PartReport, Parts, Report, TimedReport};

/// With the prefix, and without the newline.
const MAX_LINE_BYTES: usize = 16 << 10;
const MAX_PARTS: usize = 20_000;
/// Of all an attempt's reports, which its run's journal keeps.
const MAX_REPORTED_BYTES: usize = 64 << 20;

/// Later refusals only stay in the log.
const MAX_REFUSALS: usize = 5;
const MAX_REFUSAL_CHARS: usize = 300;

/// What was taken out of some lines. It is stored together with the rest of them, and their cursor.
#[derive(Default)]
pub(crate) struct Reports {
    pub parts: Vec<TimedReport>,
    pub datasets: Vec<DatasetReport>,
    /// Why marked lines were left in the log. An attempt gives each reason once.
    pub refusals: Vec<String>,
    /// The size of the lines that were taken.
    pub bytes: usize,
}

pub(crate) struct Sieve {
    attempt: Attempt,
    part_ids: HashSet<String>,
    reported_bytes: usize,
    refusals: Vec<String>,
}

impl Sieve {
    /// `stored` is what the attempt had reported when it was attached to, and counts towards its limits.
    pub fn new(attempt: Attempt, stored: Option<&Parts>) -> Self {
        let ids = stored.into_iter().flat_map(Parts::ids);
        Self {
            attempt,
            part_ids: ids.map(str::to_owned).collect(),
            reported_bytes: stored.map_or(0, Parts::bytes),
            refusals: Vec::new(),
        }
    }

    pub(super) fn prefix(&self) -> Option<String> {
        self.attempt.report_prefix()
    }

    /// Moves the reports in `batch` to `reports`, and returns the rest, which is not masked yet.
    pub(super) fn sift(
        &mut self,
        batch: LogBatch,
        masks: &Masks,
        reports: &mut Reports,
    ) -> LogBatch {
        let marked = memmem::find(&batch.data, MARKER.as_bytes());
        let Some(prefix) = marked.and_then(|_| self.prefix()) else {
            return batch;
        };
        let mut rest = LogBatch::new();
        for line in frames(&batch.data) {
            if let Some(json) = line.bytes.strip_prefix(prefix.as_bytes()) {
                match self.take(&line, json, masks, reports) {
                    Ok(()) => continue,
                    Err(why) => self.refuse(why, masks, reports),
                }
            }
            rest.push(line.stream, line.time, line.bytes);
        }
        rest.cursor = batch.cursor;
        rest
    }

    fn take(
        &mut self,
        line: &Frame<'_>,
        json: &[u8],
        masks: &Masks,
        reports: &mut Reports,
    ) -> Result<(), String> {
        if line.bytes.len() > MAX_LINE_BYTES {
            return Err("its line is over the limit of 16 KiB; shorten or split it".to_owned());
        }
        match Report::read(json, masks)? {
            Report::Part(report) => {
                self.count_bytes(report.size())?;
                self.count_part(&report)?;
                reports.parts.push(TimedReport(line.time, report));
            }
            Report::Dataset(report) => {
                report.check(self.attempt.patterns())?;
                self.count_bytes(json.len())?;
                reports.datasets.push(report);
            }
        }
        reports.bytes += line.bytes.len();
        Ok(())
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<(), &'static str> {
        if self.reported_bytes + bytes > MAX_REPORTED_BYTES {
            return Err("the attempt is over the limit of 64 MiB of reports; report less often");
        }
        self.reported_bytes += bytes;
        Ok(())
    }

    fn count_part(&mut self, report: &PartReport) -> Result<(), &'static str> {
        if !self.part_ids.contains(&report.id) {
            if self.part_ids.len() >= MAX_PARTS {
                return Err("the attempt is over the limit of 20,000 parts; report larger ones");
            }
            self.part_ids.insert(report.id.clone());
        }
        Ok(())
    }

    fn refuse(&mut self, mut why: String, masks: &Masks, reports: &mut Reports) {
        if self.refusals.len() == MAX_REFUSALS {
            return;
        }
        masks.hide_in_text(&mut why);
        let why: String = why.chars().take(MAX_REFUSAL_CHARS).collect();
        if !self.refusals.contains(&why) {
            self.refusals.push(why.clone());
            reports.refusals.push(why);
        }
    }
}
