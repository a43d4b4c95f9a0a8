//! A piece of work inside one attempt, as hosts see it.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Number;

use crate::state::worded_enum;

worded_enum! {
    /// Where a part stands. It has no bearing on its step's result.
    PartState, "a part state" {
        /// It has not begun.
        Pending = "pending",
        /// It is under way.
        Running = "running",
        /// It did its work.
        Succeeded = "succeeded",
        /// It ended with a warning, as a test does that is allowed to fail.
        Warned = "warned",
        /// It failed.
        Failed = "failed",
        /// It never ran, because something before it failed.
        Blocked = "blocked",
        /// It never ran. A part that is pending when its attempt ends is shown so.
        Skipped = "skipped",
        /// It was stopped. A part that is running when its attempt ends is shown so.
        Cancelled = "cancelled",
    }
}

impl PartState {
    /// Whether the part has ended.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    pub(super) fn after_attempt(self) -> Self {
        match self {
            Self::Pending => Self::Skipped,
            Self::Running => Self::Cancelled,
            ended => ended,
        }
    }
}

/// A piece of work inside one attempt, such as a dbt model: the sum of its [reports](super::PartReport).
///
/// It serialises with a kebab-case key for each method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Part {
    pub(super) id: String,
    pub(super) kind: Option<String>,
    pub(super) state: PartState,
    pub(super) after: Vec<String>,
    pub(super) message: Option<String>,
    pub(super) metrics: BTreeMap<String, Number>,
    pub(super) kept: bool,
    pub(super) started_at: Option<DateTime<Utc>>,
    pub(super) finished_at: Option<DateTime<Utc>>,
}

impl Part {
    /// Its name, unique in its attempt.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What sort of work it is, in the job's own word, such as `model` or `test`.
    pub fn kind(&self) -> Option<&str> {
        self.kind.as_deref()
    }

    /// Where it stands.
    pub fn state(&self) -> PartState {
        self.state
    }

    /// The ids that it comes after, sorted. They are not checked: they may name no part, or form a cycle.
    pub fn after(&self) -> &[String] {
        &self.after
    }

    /// The last message about it, which may have several lines.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// The last value of each of its metrics.
    pub fn metrics(&self) -> &BTreeMap<String, Number> {
        &self.metrics
    }

    /// Whether the job skipped it because an earlier attempt had done it.
    pub fn kept(&self) -> bool {
        self.kept
    }

    /// When it began to run.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.started_at
    }

    /// When it ended.
    pub fn finished_at(&self) -> Option<DateTime<Utc>> {
        self.finished_at
    }
}

/// How many of an attempt's parts are in each state.
///
/// It displays as `38 succeeded, 1 failed`, and serialises as `{"succeeded": 38, "failed": 1}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PartCounts(BTreeMap<PartState, usize>);

impl PartCounts {
    /// How many are in `state`.
    pub fn get(&self, state: PartState) -> usize {
        self.0.get(&state).copied().unwrap_or(0)
    }

    /// How many there are in all.
    pub fn total(&self) -> usize {
        self.0.values().sum()
    }

    /// Each state that some part is in, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (PartState, usize)> {
        self.0.iter().map(|(state, count)| (*state, *count))
    }

    pub(super) fn add(&mut self, state: PartState, count: usize) {
        *self.0.entry(state).or_default() += count;
    }

    pub(super) fn remove_one(&mut self, state: PartState) {
        match self.get(state) {
            0 | 1 => self.0.remove(&state),
            count => self.0.insert(state, count - 1),
        };
    }

    pub(crate) fn after_attempt(&self) -> Self {
        let mut counts = Self::default();
        for (state, count) in self.iter() {
            counts.add(state.after_attempt(), count);
        }
        counts
    }
}

impl fmt::Display for PartCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.iter().map(|(state, count)| format!("{count} {state}"));
        f.pad(&counts.collect::<Vec<_>>().join(", "))
    }
}
