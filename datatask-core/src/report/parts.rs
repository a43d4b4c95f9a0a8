//! Adds an attempt's reports up to its parts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Part, PartCounts, PartReport, PartState};

/// Well under what a variable can carry.
const MAX_DONE_BYTES: usize = 100 << 10;

/// A report with the time of its line. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TimedReport(
    #[serde(with = "chrono::serde::ts_microseconds")] pub DateTime<Utc>,
    pub PartReport,
);

/// The parts of one attempt, in the order in which they were first reported.
#[derive(Clone, Default)]
pub(crate) struct Parts {
    entries: Vec<Entry>,
    positions: HashMap<String, usize>,
    counts: PartCounts,
    /// The size of all its reports together.
    bytes: usize,
}

#[derive(Clone)]
struct Entry {
    id: String,
    kind: Option<String>,
    state: PartState,
    after: BTreeSet<String>,
    message: Option<String>,
    metrics: BTreeMap<String, Number>,
    fingerprint: Option<String>,
    kept: bool,
    started_at: Option<DateTime<Utc>>,
    finished_at: Option<DateTime<Utc>>,
}

impl Parts {
    pub fn add(&mut self, TimedReport(time, report): &TimedReport) {
        self.bytes += report.size();
        let position = self.positions.get(&report.id).copied();
        let position = position.unwrap_or_else(|| self.insert(&report.id));
        let entry = &mut self.entries[position];
        self.counts.remove_one(entry.state);
        entry.update(*time, report);
        self.counts.add(entry.state, 1);
    }

    fn insert(&mut self, id: &str) -> usize {
        let position = self.entries.len();
        self.entries.push(Entry::pending(id));
        self.positions.insert(id.to_owned(), position);
        self.counts.add(PartState::Pending, 1);
        position
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.id.as_str())
    }

    pub fn counts(&self) -> &PartCounts {
        &self.counts
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `attempt_end` is when the attempt ended, if it has.
    pub fn list(&self, attempt_end: Option<DateTime<Utc>>) -> Vec<Part> {
        let parts = self.entries.iter().map(|entry| entry.to_part(attempt_end));
        parts.collect()
    }

    /// The value of `DATATASK_DONE`. A fingerprint that an unfinished part shares is left out.
    pub fn done(&self) -> String {
        let fingerprints = |is_done| {
            let entries = self
                .entries
                .iter()
                .filter(move |it| it.is_done() == is_done);
            entries.filter_map(|entry| entry.fingerprint.as_deref())
        };
        let mut left_out: HashSet<_> = fingerprints(false).collect();
        let mut done = String::new();
        for fingerprint in fingerprints(true).filter(|it| left_out.insert(it)) {
            if done.len() + fingerprint.len() > MAX_DONE_BYTES {
                break;
            }
            done.extend([fingerprint, " "]);
        }
        done.pop();
        done
    }
}

impl Entry {
    fn pending(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            kind: None,
            state: PartState::Pending,
            after: BTreeSet::new(),
            message: None,
            metrics: BTreeMap::new(),
            fingerprint: None,
            kept: false,
            started_at: None,
            finished_at: None,
        }
    }

    fn update(&mut self, time: DateTime<Utc>, report: &PartReport) {
        let implied = (report.kept == Some(true)).then_some(PartState::Succeeded);
        if let Some(state) = report.state.or(implied).filter(|it| *it != self.state) {
            self.state = state;
            self.finished_at = state.is_final().then_some(time);
            if state == PartState::Running {
                self.started_at.get_or_insert(time);
            }
        }
        self.started_at = report.started_at.or(self.started_at);
        self.finished_at = report.finished_at.or(self.finished_at);
        self.kept = report.kept.unwrap_or(self.kept);
        self.kind = report.kind.clone().or(self.kind.take());
        self.message = report.message.clone().or(self.message.take());
        self.fingerprint = report.fingerprint.clone().or(self.fingerprint.take());
        self.after.extend(report.after.iter().cloned());
        for (name, value) in &report.metrics {
            if let Some(number) = value.as_number() {
                self.metrics.insert(name.clone(), number.clone());
            }
        }
    }

    fn is_done(&self) -> bool {
        match self.state {
            PartState::Succeeded => true,
            PartState::Warned | PartState::Skipped => self.kept,
            _ => false,
        }
    }

    fn to_part(&self, attempt_end: Option<DateTime<Utc>>) -> Part {
        let cut_short_at = attempt_end.filter(|_| self.state == PartState::Running);
        Part {
            id: self.id.clone(),
            kind: self.kind.clone(),
            state: attempt_end.map_or(self.state, |_| self.state.after_attempt()),
            after: self.after.iter().cloned().collect(),
            message: self.message.clone(),
            metrics: self.metrics.clone(),
            kept: self.kept,
            started_at: self.started_at,
            finished_at: self.finished_at.or(cut_short_at),
        }
    }
}
