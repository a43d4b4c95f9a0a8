//! The parts that a run's attempts have reported.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::record::{Named, Time};
use super::{AttemptNumber, NodeId};
use crate::report::{PartCounts, Parts, TimedReport};

/// Some reports of a running attempt. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reported {
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "step")]
    pub step: Named,
    #[serde(rename = "n")]
    pub number: AttemptNumber,
    #[serde(rename = "parts")]
    pub parts: Vec<TimedReport>,
    /// With these reports. They are here so that events can be read without the earlier ones.
    #[serde(rename = "counts")]
    pub counts: PartCounts,
    #[serde(rename = "log")]
    pub log: LogPlace,
}

/// How far an attempt's output had been read. Reports make no log chunk, which would hold this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LogPlace {
    /// How many lines its log had.
    #[serde(rename = "lines")]
    pub lines: u64,
    #[serde(rename = "cursor", default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

#[derive(Default)]
pub(crate) struct AttemptParts {
    pub parts: Parts,
    /// As of its last report.
    pub log: LogPlace,
}

/// Only attempts that have reported take room here.
#[derive(Default)]
pub(super) struct RunParts {
    attempts: HashMap<(NodeId, AttemptNumber), AttemptParts>,
    reports: usize,
}

impl Reported {
    pub(super) fn is_of_same_attempt(&self, other: &Self) -> bool {
        (self.step.node(), self.number) == (other.step.node(), other.number)
    }

    pub(super) fn append(&mut self, later: Self) {
        self.at = later.at;
        self.parts.extend(later.parts);
        self.counts = later.counts;
        self.log = later.log;
    }
}

impl RunParts {
    /// Returns all the parts of that attempt.
    pub fn add(&mut self, reported: &Reported) -> &Parts {
        let key = (reported.step.node(), reported.number);
        let attempt = self.attempts.entry(key).or_default();
        for report in &reported.parts {
            attempt.parts.add(report);
        }
        attempt.log.clone_from(&reported.log);
        self.reports += reported.parts.len();
        &attempt.parts
    }

    pub fn get(&self, node: NodeId, number: AttemptNumber) -> Option<&AttemptParts> {
        self.attempts.get(&(node, number))
    }

    pub fn reports(&self) -> usize {
        self.reports
    }
}
