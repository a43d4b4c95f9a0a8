//! The decisions that a run's journal holds. An entry is a JSON list of them: a stored format.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Outputs, Reason, RunState, StepState};

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(i64);

impl Time {
    pub fn to_utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or(DateTime::<Utc>::MAX_UTC)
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
pub(crate) struct Named(pub u32, pub Arc<str>);

/// Why a run is being cut short. It only ever escalates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Halt {
    FailFast,
    Timeout,
    Cancel,
    Force,
}

/// What follows an attempt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Then {
    State(StepState),
    RetryAt(Time),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Record {
    Created {
        at: Time,
        target: String,
    },
    Warned {
        at: Time,
        message: String,
    },
    /// The run left the queue.
    Begun {
        at: Time,
    },
    /// A `for-each` step got an instance for each item, numbered after all earlier nodes.
    Expanded {
        at: Time,
        step: Named,
        items: Vec<Value>,
    },
    /// The intent to launch attempt `n`.
    Launched {
        at: Time,
        step: Named,
        n: u32,
    },
    Checkpointed {
        node: u32,
        handle: String,
    },
    /// Why the attempt waits, or that it no longer does.
    Waiting {
        at: Time,
        step: Named,
        n: u32,
        reason: Option<String>,
    },
    Started {
        at: Time,
        step: Named,
        n: u32,
    },
    /// The attempt has a log.
    Logged {
        step: Named,
        n: u32,
    },
    Ended(Ended),
    /// The node's last attempt has left nothing behind, or nothing that can be removed.
    Released(u32),
    /// A step ended other than by an attempt.
    Settled {
        at: Time,
        step: Named,
        state: StepState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    /// A step keeps its success from the run that this one retries.
    Kept {
        at: Time,
        step: Named,
        outputs: Outputs,
    },
    Halted {
        at: Time,
        halt: Halt,
        message: String,
    },
    Finished {
        at: Time,
        state: RunState,
    },
}

/// An attempt's end. One that was never launched has only this record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub at: Time,
    pub step: Named,
    pub n: u32,
    /// Given if no [`Record::Started`] came before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Outputs::is_empty")]
    pub outputs: Outputs,
    pub then: Then,
}

impl Record {
    pub fn encode(records: &[Self]) -> Vec<u8> {
        let mut entry = Vec::with_capacity(records.len() * 112);
        serde_json::to_writer(&mut entry, records)
            .expect("records hold only text, numbers and JSON");
        entry
    }

    pub fn decode(entry: &[u8]) -> Result<Vec<Self>, Error> {
        serde_json::from_slice(entry).map_err(|error| Error::corrupt("a run's journal", error))
    }
}
