//! A job's word that it has updated a dataset.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::part_report::check_metrics;
use crate::definition::datasets::{matches, validate_name};
use crate::definition::quoted;

/// News of a dataset, for [`Context::report`](crate::Context::report). It serialises as the object
/// that a program would print.
// Journals hold it, so its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct DatasetReport {
    #[serde(flatten)]
    pub(crate) subject: Subject,
    /// The datasets that it is made from.
    #[serde(rename = "from", default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) from: Vec<String>,
    #[serde(
        rename = "metrics",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub(crate) metrics: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Subject {
    #[serde(rename = "dataset")]
    Dataset(String),
    /// Something outside that reads datasets, such as a dashboard.
    #[serde(rename = "exposure")]
    Exposure(String),
    /// A task or pipeline with a step that only reads datasets. No job reports this.
    #[serde(rename = "target")]
    Target(String),
}

impl DatasetReport {
    /// Says that the dataset `name` has been updated. An entry of the step's `produces` that ends
    /// in `*` must match it.
    pub fn dataset(name: impl Into<String>) -> Self {
        Self::new(Subject::Dataset(name.into()))
    }

    /// Names something outside that reads datasets, such as a dashboard. It only draws lineage.
    pub fn exposure(name: impl Into<String>) -> Self {
        Self::new(Subject::Exposure(name.into()))
    }

    /// Adds to `from`: the datasets that it is made from.
    pub fn made_from(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.from.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets a metric of this update. A report whose value is no number is refused.
    pub fn metric(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metrics.insert(name.into(), value.into());
        self
    }

    /// Keeps what an earlier report of the same subject said, where this one is silent.
    pub(crate) fn fill_from(&mut self, earlier: &Self) {
        if self.from.is_empty() {
            self.from.clone_from(&earlier.from);
        }
        for (name, value) in &earlier.metrics {
            let metric = self.metrics.entry(name.clone());
            metric.or_insert_with(|| value.clone());
        }
    }

    /// The error says why a job whose `produces` has these patterns may not report this.
    pub(crate) fn check(&self, patterns: &[String]) -> Result<(), String> {
        let (name, is_admitted) = match &self.subject {
            Subject::Dataset(name) => (name, patterns.iter().any(|it| matches(it, name))),
            Subject::Exposure(name) => (name, !patterns.is_empty()),
            Subject::Target(name) => (name, false),
        };
        let mut names = std::iter::once(name).chain(&self.from);
        names.try_for_each(|name| validate_name(name))?;
        if !is_admitted {
            return Err(format!(
                "`produces` does not admit {}; only a name that ends in `*`, such as `main.*`, takes reports",
                quoted(name)
            ));
        }
        check_metrics(&self.metrics)
    }

    pub(crate) fn new(subject: Subject) -> Self {
        Self {
            subject,
            from: Vec::new(),
            metrics: BTreeMap::new(),
        }
    }
}

impl Subject {
    pub fn dataset(&self) -> Option<&String> {
        match self {
            Self::Dataset(name) => Some(name),
            Self::Exposure(_) | Self::Target(_) => None,
        }
    }
}
