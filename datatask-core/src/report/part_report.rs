//! One report about a part. Jobs print it and journals hold it, so its JSON is a stored format.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::PartState;

const MAX_ID_BYTES: usize = 1024;
const MAX_FINGERPRINT_BYTES: usize = 256;

/// About what a report, or one entry of its lists, takes beside its text.
const OVERHEAD_BYTES: usize = 32;

/// News of one [`Part`](super::Part), for [`Context::report`](crate::Context::report). It
/// serialises as the object that a program would print.
///
/// What it leaves out stays as earlier reports had it, so a report is safe to repeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct PartReport {
    #[serde(rename = "part")]
    pub(crate) id: String,
    #[serde(rename = "kind", skip_serializing_if = "Option::is_none")]
    pub(super) kind: Option<String>,
    #[serde(rename = "state", skip_serializing_if = "Option::is_none")]
    pub(super) state: Option<PartState>,
    #[serde(rename = "after", skip_serializing_if = "Vec::is_empty")]
    pub(super) after: Vec<String>,
    #[serde(rename = "message", skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    #[serde(rename = "metrics", skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) metrics: BTreeMap<String, Value>,
    #[serde(rename = "fingerprint", skip_serializing_if = "Option::is_none")]
    pub(super) fingerprint: Option<String>,
    #[serde(rename = "kept", skip_serializing_if = "Option::is_none")]
    pub(super) kept: Option<bool>,
    #[serde(rename = "started-at", skip_serializing_if = "Option::is_none")]
    pub(super) started_at: Option<DateTime<Utc>>,
    #[serde(rename = "finished-at", skip_serializing_if = "Option::is_none")]
    pub(super) finished_at: Option<DateTime<Utc>>,
}

impl PartReport {
    /// A report about the part `id`, of 1 to 1,024 bytes. A part that is new is pending.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            ..Self::default()
        }
    }

    /// What sort of work it is, such as `table`.
    pub fn kind(mut self, kind: impl Into<String>) -> Self {
        self.kind = Some(kind.into());
        self
    }

    /// Where it stands now.
    pub fn state(mut self, state: PartState) -> Self {
        self.state = Some(state);
        self
    }

    /// Adds to the parts that it comes after.
    pub fn after(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.after.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Replaces its message. Secrets are masked in it.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Sets a metric. A report whose value is no number is refused.
    pub fn metric(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metrics.insert(name.into(), value.into());
        self
    }

    /// Stands for the part and all that its result depends on, in 1 to 256 bytes with no whitespace.
    /// Once the part has succeeded, an attempt that resumes finds this in
    /// [`Attempt::done`](crate::Attempt::done).
    pub fn fingerprint(mut self, fingerprint: impl Into<String>) -> Self {
        self.fingerprint = Some(fingerprint.into());
        self
    }

    /// Says that it was skipped because an earlier attempt had done it. With no state, it has succeeded.
    pub fn kept(mut self) -> Self {
        self.kept = Some(true);
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if !(1..=MAX_ID_BYTES).contains(&self.id.len()) {
            return Err("`part` must have 1 to 1,024 bytes".to_owned());
        }
        let is_separator = |c: char| c.is_whitespace() || c.is_control();
        if let Some(text) = &self.fingerprint
            && (!(1..=MAX_FINGERPRINT_BYTES).contains(&text.len()) || text.contains(is_separator))
        {
            return Err("`fingerprint` must have 1 to 256 bytes, and no whitespace".to_owned());
        }
        check_metrics(&self.metrics)
    }

    /// What it counts for towards an attempt's limit, in bytes.
    pub(crate) fn size(&self) -> usize {
        let texts = [&self.kind, &self.message, &self.fingerprint];
        let texts = texts.into_iter().flatten().chain([&self.id]);
        let texts = texts.chain(&self.after).chain(self.metrics.keys());
        texts.map(|text| text.len() + OVERHEAD_BYTES).sum()
    }
}

pub(super) fn check_metrics(metrics: &BTreeMap<String, Value>) -> Result<(), String> {
    match metrics.iter().find(|(_, value)| !value.is_number()) {
        Some((name, _)) => Err(format!("the metric `{name}` must be a number")),
        None => Ok(()),
    }
}
