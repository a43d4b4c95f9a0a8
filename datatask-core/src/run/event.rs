//! What hosts are told of a run as it goes.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::record::{Ended, Named, Record, Then, Time};
use crate::id::{ParseError, RunId};
use crate::report::PartCounts;
use crate::state::{Reason, RunState, StepState};

/// Something that happened in a run, and has been stored.
///
/// It serialises as one object: `run`, `time`, `cursor`, `type` and the fields of its kind.
/// When it is read back, unknown keys are ignored, but an unknown `type` or `reason` is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    run: RunId,
    time: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cursor: Option<EventCursor>,
    #[serde(flatten)]
    kind: EventKind,
}

impl Event {
    /// The run that it happened in.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// When it happened.
    pub fn time(&self) -> DateTime<Utc> {
        self.time
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }

    /// Where [`Engine::events`](crate::Engine::events) resumes after it. Only that stream sets it.
    pub fn cursor(&self) -> Option<EventCursor> {
        self.cursor
    }

    /// The events that `records` stand for, in order.
    pub(crate) fn from_records(run: &RunId, records: Vec<Record>) -> Vec<Self> {
        let mut events = Vec::with_capacity(records.len());
        let mut add = |at: Time, kind| {
            events.push(Self {
                run: run.clone(),
                time: at.to_utc(),
                cursor: None,
                kind,
            })
        };
        for record in records {
            describe(record, &mut add);
        }
        events
    }
}

/// The kinds of [`Event`]. A `step` is a step's or an instance's name, and an `attempt` a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case"
)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum EventKind {
    /// A run of `target` was stored. Always the first event.
    #[non_exhaustive]
    RunCreated { target: String },
    /// The run left the queue.
    #[non_exhaustive]
    RunStarted {},
    /// The run is being cut short, for the reason in `message`.
    #[non_exhaustive]
    RunStopping { message: String },
    /// The run ended in `state`.
    #[non_exhaustive]
    RunFinished { state: RunState },
    /// Something was ignored, or could not be cleaned up.
    #[non_exhaustive]
    Warning { message: String },
    /// A `for-each` step has this many `instances`, from `step[0]` on.
    #[non_exhaustive]
    StepExpanded { step: String, instances: usize },
    /// A step ended in `state`; `kept` if by keeping the success of an earlier run.
    #[non_exhaustive]
    StepFinished {
        step: String,
        state: StepState,
        kept: bool,
    },
    /// A step or an instance updated these `datasets`.
    #[non_exhaustive]
    DatasetsUpdated { step: String, datasets: Vec<String> },
    /// A step that has just ended, in any state, updated these `datasets`. Triggers follow this.
    /// Unless it succeeded, only those that its last attempt reported are named.
    #[non_exhaustive]
    StepProduced { step: String, datasets: Vec<String> },
    /// An attempt was handed to its executor.
    #[non_exhaustive]
    AttemptLaunched { step: String, attempt: u32 },
    /// An attempt cannot start yet, or cannot be followed, for the reason in `message`. For a step that
    /// runs no job this is the first event, and says what it waits for.
    #[non_exhaustive]
    AttemptWaiting {
        step: String,
        attempt: u32,
        message: String,
    },
    /// An attempt's program started.
    #[non_exhaustive]
    AttemptStarted { step: String, attempt: u32 },
    /// A running attempt can be followed again.
    #[non_exhaustive]
    AttemptResumed { step: String, attempt: u32 },
    /// A running attempt has reported on its [parts](crate::RunHandle::parts), which now stand at
    /// these counts. Reports that are stored together make one event.
    #[non_exhaustive]
    PartsChanged {
        step: String,
        attempt: u32,
        parts: PartCounts,
    },
    /// An attempt ended: a success if there is no `reason`. With `retry_at`, another follows.
    #[non_exhaustive]
    AttemptFinished {
        step: String,
        attempt: u32,
        reason: Option<Reason>,
        exit_code: Option<i32>,
        message: Option<String>,
        retry_at: Option<DateTime<Utc>>,
    },
}

fn describe(record: Record, add: &mut impl FnMut(Time, EventKind)) {
    use EventKind::*;
    let name = |step: &Named| step.name().to_string();
    match record {
        Record::Created { at, target, .. } => add(at, RunCreated { target }),
        Record::Warned { at, message } => add(at, Warning { message }),
        Record::Begun { at } => add(at, RunStarted {}),
        Record::Expanded { at, step, items } => add(
            at,
            StepExpanded {
                step: name(&step),
                instances: items.len(),
            },
        ),
        Record::Launched {
            at, step, number, ..
        } => add(
            at,
            AttemptLaunched {
                step: name(&step),
                attempt: number.get(),
            },
        ),
        Record::Parked { at, step, parking } => add(
            at,
            AttemptWaiting {
                step: name(&step),
                attempt: 1,
                message: parking.describe(),
            },
        ),
        Record::Waiting {
            at,
            step,
            number,
            reason: Some(message),
        } => add(
            at,
            AttemptWaiting {
                step: name(&step),
                attempt: number.get(),
                message,
            },
        ),
        Record::Waiting {
            at,
            step,
            number,
            reason: None,
        } => add(
            at,
            AttemptResumed {
                step: name(&step),
                attempt: number.get(),
            },
        ),
        Record::Started { at, step, number } => add(
            at,
            AttemptStarted {
                step: name(&step),
                attempt: number.get(),
            },
        ),
        Record::Ended(Ended {
            at,
            step,
            number,
            started,
            reason,
            code,
            message,
            then,
            ..
        }) => {
            let attempt = number.get();
            if let Some(started) = started {
                add(
                    started,
                    AttemptStarted {
                        step: name(&step),
                        attempt,
                    },
                );
            }
            let retry_at = then.retry_at().map(Time::to_utc);
            add(
                at,
                AttemptFinished {
                    step: name(&step),
                    attempt,
                    reason,
                    exit_code: code,
                    message,
                    retry_at,
                },
            );
            if let Then::State(state) = then {
                add(
                    at,
                    StepFinished {
                        step: name(&step),
                        state,
                        kept: false,
                    },
                );
            }
        }
        Record::Settled {
            at, step, state, ..
        } => add(
            at,
            StepFinished {
                step: name(&step),
                state,
                kept: false,
            },
        ),
        Record::Kept { at, step, .. } => add(
            at,
            StepFinished {
                step: name(&step),
                state: StepState::Succeeded,
                kept: true,
            },
        ),
        Record::Updated { at, step, datasets } => {
            let names = datasets.iter().filter_map(|it| it.subject.dataset());
            let (step, datasets) = (name(&step), Vec::from_iter(names.cloned()));
            if !datasets.is_empty() {
                add(at, DatasetsUpdated { step, datasets });
            }
        }
        Record::Produced { at, step, datasets } => {
            let step = name(&step);
            add(at, StepProduced { step, datasets });
        }
        Record::Halted { at, message, .. } => add(at, RunStopping { message }),
        Record::Finished { at, state } => add(at, RunFinished { state }),
        Record::Checkpointed {
            reported: Some(reported),
            ..
        } => add(
            reported.at,
            PartsChanged {
                step: name(&reported.step),
                attempt: reported.number.get(),
                parts: reported.counts,
            },
        ),
        Record::Checkpointed { .. }
        | Record::Inherited { .. }
        | Record::Logged { .. }
        | Record::Released(_)
        | Record::RetriesChild { .. }
        | Record::Polled { .. } => {}
    }
}

/// A place in a store's feed of events. Keep it as text to go on from there after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EventCursor {
    /// Entries up to this position have been read.
    pub(crate) entry: u64,
    /// So have this many events of the next one, which is at the following position.
    pub(crate) events: usize,
}

impl EventCursor {
    /// Before the oldest event that the store still has.
    pub const START: Self = Self {
        entry: 0,
        events: 0,
    };

    pub(crate) fn after_entry(entry: u64) -> Self {
        Self { entry, events: 0 }
    }
}

impl fmt::Display for EventCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.entry, self.events)
    }
}

impl FromStr for EventCursor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = |(entry, events): (&str, &str)| {
            Some(Self {
                entry: entry.parse().ok()?,
                events: events.parse().ok()?,
            })
        };
        text.split_once('-')
            .and_then(parse)
            .ok_or_else(|| ParseError::new(text, "an event's cursor"))
    }
}

impl From<EventCursor> for String {
    fn from(cursor: EventCursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for EventCursor {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}
