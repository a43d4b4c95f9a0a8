//! The decisions that a run's journal holds. An entry is a JSON list of them: a stored format.
//!
//! Every stored name is spelt out, so that renaming something in Rust cannot change it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reported::Reported;
use super::resume::Handover;
use super::{AttemptNumber, NodeId, Parking};
use crate::attempt::Outputs;
use crate::format::Unreadable;
use crate::id::RunId;
use crate::report::DatasetReport;
use crate::state::{Reason, RunState, StepState};

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(i64);

impl Time {
    pub fn to_utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or(DateTime::<Utc>::MAX_UTC)
    }

    /// To the second, for messages.
    pub fn to_text(self) -> String {
        self.to_utc().to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    pub fn after(self, delay: Duration) -> Self {
        Self(
            self.0
                .saturating_add(delay.as_micros().try_into().unwrap_or(i64::MAX)),
        )
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros())
    }
}

/// A step or an instance. The name is here so that events can be read without the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Named(NodeId, Arc<str>);

impl Named {
    pub fn new(node: NodeId, name: Arc<str>) -> Self {
        Self(node, name)
    }

    pub fn node(&self) -> NodeId {
        self.0
    }

    pub fn name(&self) -> &Arc<str> {
        &self.1
    }
}

/// Why a run is being cut short. It only ever escalates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Halt {
    #[serde(rename = "fail-fast")]
    FailFast,
    #[serde(rename = "timeout")]
    Timeout,
    #[serde(rename = "cancel")]
    Cancel,
    #[serde(rename = "force")]
    Force,
}

/// What follows an attempt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Then {
    #[serde(rename = "state")]
    State(StepState),
    #[serde(rename = "retry-at")]
    RetryAt(Time),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Record {
    #[serde(rename = "created")]
    Created {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "target")]
        target: String,
        /// What report prefixes are made from. Unlike the run's id, no job is told it.
        #[serde(rename = "salt", default, skip_serializing_if = "Option::is_none")]
        salt: Option<RunId>,
    },
    #[serde(rename = "warned")]
    Warned {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "message")]
        message: String,
    },
    /// The run left the queue.
    #[serde(rename = "begun")]
    Begun {
        #[serde(rename = "at")]
        at: Time,
    },
    /// A `for-each` step got an instance for each item, numbered after all earlier nodes.
    #[serde(rename = "expanded")]
    Expanded {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "items")]
        items: Vec<Value>,
    },
    /// The intent to launch an attempt.
    #[serde(rename = "launched")]
    Launched {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "n")]
        number: AttemptNumber,
        /// With `resume`: the digest of its inputs.
        #[serde(rename = "inputs", default, skip_serializing_if = "Option::is_none")]
        inputs: Option<String>,
    },
    /// The node's first attempt may build on this, from the run that is retried.
    #[serde(rename = "inherited")]
    Inherited {
        #[serde(rename = "node")]
        node: NodeId,
        #[serde(rename = "handover")]
        handover: Handover,
    },
    /// A step that runs no job began to wait. That is its one attempt, which needs no release.
    #[serde(rename = "parked")]
    Parked {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "parking")]
        parking: Parking,
    },
    /// The node's child will retry this one, of the run that is retried.
    #[serde(rename = "retries-child")]
    RetriesChild {
        #[serde(rename = "node")]
        node: NodeId,
        #[serde(rename = "child")]
        child: RunId,
    },
    /// The node's attempt, which ends next, is a poll that said "not yet".
    #[serde(rename = "polled")]
    Polled {
        #[serde(rename = "node")]
        node: NodeId,
        #[serde(rename = "deadline")]
        deadline: Time,
    },
    /// How far the node's attempt has got. Reports ride on this record because any run may get them,
    /// and release 0.1.0 must still read one of format 1: it refuses an unknown record, but passes
    /// over an unknown key, and makes no event of this one.
    #[serde(rename = "checkpointed")]
    Checkpointed {
        #[serde(rename = "node")]
        node: NodeId,
        /// With reports it is only repeated, and is empty if there is none.
        #[serde(rename = "handle")]
        handle: String,
        #[serde(rename = "reported", default, skip_serializing_if = "Option::is_none")]
        reported: Option<Box<Reported>>,
    },
    /// Why the attempt waits, or that it no longer does.
    #[serde(rename = "waiting")]
    Waiting {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "n")]
        number: AttemptNumber,
        #[serde(rename = "reason")]
        reason: Option<String>,
    },
    #[serde(rename = "started")]
    Started {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "n")]
        number: AttemptNumber,
    },
    /// The attempt has a log.
    #[serde(rename = "logged")]
    Logged {
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "n")]
        number: AttemptNumber,
    },
    #[serde(rename = "ended")]
    Ended(Ended),
    /// The node's last attempt has left nothing behind, or nothing that can be removed.
    #[serde(rename = "released")]
    Released(NodeId),
    /// A step ended other than by an attempt.
    #[serde(rename = "settled")]
    Settled {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "state")]
        state: StepState,
        #[serde(rename = "message", default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    /// A step keeps its success from the run that this one retries.
    #[serde(rename = "kept")]
    Kept {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "outputs")]
        outputs: Outputs,
        #[serde(rename = "masked", default, skip_serializing_if = "BTreeMap::is_empty")]
        masked: BTreeMap<String, String>,
    },
    /// The node reported these, or its step succeeded with them in `produces` or `consumes`.
    #[serde(rename = "updated")]
    Updated {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "datasets")]
        datasets: Vec<DatasetReport>,
    },
    /// A step has ended, and these are all the datasets that it updated.
    #[serde(rename = "produced")]
    Produced {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "step")]
        step: Named,
        #[serde(rename = "datasets")]
        datasets: Vec<String>,
    },
    #[serde(rename = "halted")]
    Halted {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "halt")]
        halt: Halt,
        #[serde(rename = "message")]
        message: String,
    },
    #[serde(rename = "finished")]
    Finished {
        #[serde(rename = "at")]
        at: Time,
        #[serde(rename = "state")]
        state: RunState,
    },
}

/// An attempt's end. One that was never launched has only this record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ended {
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "step")]
    pub step: Named,
    #[serde(rename = "n")]
    pub number: AttemptNumber,
    /// Given if no [`Record::Started`] came before.
    #[serde(rename = "started", default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    #[serde(rename = "reason", default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(rename = "code", default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    #[serde(rename = "message", default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(rename = "outputs", default, skip_serializing_if = "Outputs::is_empty")]
    pub outputs: Outputs,
    /// By key, the secret that was masked in an output.
    #[serde(rename = "masked", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub masked: BTreeMap<String, String>,
    #[serde(rename = "then")]
    pub then: Then,
}

impl Then {
    pub fn retry_at(self) -> Option<Time> {
        match self {
            Self::RetryAt(time) => Some(time),
            Self::State(_) => None,
        }
    }
}

impl Record {
    pub fn encode(records: &[Self]) -> Vec<u8> {
        let mut entry = Vec::with_capacity(records.len() * 112);
        serde_json::to_writer(&mut entry, records)
            .expect("records hold only text, numbers and JSON");
        entry
    }

    pub fn decode(entry: &[u8]) -> Result<Vec<Self>, Unreadable> {
        serde_json::from_slice(entry).map_err(|error| Unreadable::damaged("a run's journal", error))
    }
}
