//! The datasets that one step of a run has read and written.

use std::collections::{BTreeMap, BTreeSet};

use super::{Model, NodeId};

/// The datasets that a step has read and written so far, with its instances and in all its attempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepLineage {
    read: BTreeSet<String>,
    written: BTreeMap<String, Option<u64>>,
}

impl StepLineage {
    pub(crate) fn new(model: &Model, node: NodeId) -> Self {
        let step = model.step_of(node);
        let mut read = BTreeSet::from_iter(model.plan.datasets(step).consumes().cloned());
        let mut written = BTreeMap::new();
        for report in model.updated.reports(step) {
            if let Some(name) = report.subject.dataset() {
                let rows = report.metrics.get("rows").and_then(|rows| rows.as_u64());
                written.insert(name.clone(), rows);
                read.extend(report.from.iter().cloned());
            }
        }
        read.retain(|name| !written.contains_key(name));
        Self { read, written }
    }

    /// Its `consumes` and the `from` of its reports, less what it has written. Ordered by name.
    pub fn read(&self) -> impl Iterator<Item = &str> {
        self.read.iter().map(String::as_str)
    }

    /// Those that it has updated, ordered by name.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.written.keys().map(String::as_str)
    }

    /// The metric `rows` of its last report of a dataset, if that is a whole number.
    pub fn rows(&self, dataset: &str) -> Option<u64> {
        *self.written.get(dataset)?
    }
}
