//! A job's word that it has updated a dataset.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

/// It is read from a report's line, and is part of the journal: a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DatasetReport {
    #[serde(flatten)]
    pub subject: Subject,
    /// The datasets that it is made from.
    #[serde(rename = "from", default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    #[serde(
        rename = "metrics",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub metrics: BTreeMap<String, Number>,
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
    pub fn new(subject: Subject) -> Self {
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
