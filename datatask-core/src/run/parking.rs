//! What a step that runs no job waits for. It is part of the journal: a stored format.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};

use serde::{Deserialize, Serialize};

use super::Time;
use super::values::Values;
use crate::attempt::Outcome;
use crate::definition::template::Place;
use crate::definition::{Task, Wait, WaitFor};
use crate::id::RunId;
use crate::plan::{Pairing, Window};
use crate::state::Reason;

const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parking {
    #[serde(rename = "for")]
    pub awaited: Awaited,
    /// When the step times out.
    #[serde(rename = "deadline", default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Awaited {
    #[serde(rename = "time")]
    Time(Time),
    /// With its message.
    #[serde(rename = "approval")]
    Approval(Option<String>),
    /// The id is chosen first, so that the child is created once, however often that is tried.
    #[serde(rename = "child")]
    Child(RunId),
    #[serde(rename = "data")]
    Data(Period),
}

/// The runs or updates that are for some stretch of scheduled times. For a dataset that is the
/// consumer's own [`Window`], since only its updates tell whether its producer has a schedule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Period {
    #[serde(flatten)]
    pub source: Source,
    #[serde(rename = "from")]
    pub from: Time,
    #[serde(rename = "before")]
    pub before: Time,
    /// The consumer's. Runs of another environment have loaded other data.
    #[serde(
        rename = "environment",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub environment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Source {
    #[serde(rename = "target")]
    Runs(String),
    #[serde(rename = "dataset")]
    Dataset(String),
}

impl Parking {
    /// For a node whose turn comes `now`. The error is a value that cannot be used.
    pub(super) fn new(values: Values<'_>, now: Time) -> Result<Self, String> {
        let plan = &values.model.plan;
        let step = values.model.step_of(values.node);
        let expand = |key: &str, text| {
            let text = values.expand(&Place::VALUE, text);
            text.map_err(|message| format!("{key}: {message}"))
        };
        let data = |source, window: Range<DateTime<Utc>>| {
            Awaited::Data(Period {
                source,
                from: window.start.into(),
                before: window.end.into(),
                environment: values.model.environment.clone(),
            })
        };
        let awaited = match plan.step(step).task() {
            Task::Wait(wait) => match wait.what() {
                WaitFor::Duration(duration) => Awaited::Time(now.after(*duration)),
                WaitFor::Time(text) => {
                    let time = Wait::parse_time(&expand("wait.until", text)?);
                    Awaited::Time(
                        time.map_err(|message| format!("wait.until: {message}"))?
                            .into(),
                    )
                }
                WaitFor::Run(_) => {
                    let pairing = Pairing::of(plan, step).ok_or("the plan lacks its producer")?;
                    let window = pairing.window(values.facts);
                    let window =
                        window.map_err(|message| format!("wait.run: its time {message}"))?;
                    data(Source::Runs(pairing.producer.to_string()), window)
                }
                WaitFor::Dataset(name) => {
                    let window = Window::of(values.facts, wait.offset());
                    let window =
                        window.map_err(|message| format!("wait.dataset: its time {message}"))?;
                    data(Source::Dataset(name.clone()), window.0)
                }
            },
            Task::Approval(approval) => {
                let message = approval
                    .message()
                    .map(|text| expand("approval.message", text));
                let start = |text: &str| text.chars().take(MAX_MESSAGE_CHARS).collect();
                Awaited::Approval(message.transpose()?.as_deref().map(start))
            }
            _ => {
                child_params(values)?;
                Awaited::Child(RunId::random())
            }
        };
        Ok(Self {
            awaited,
            deadline: plan.patience(step).map(|patience| now.after(patience)),
        })
    }

    pub fn child(&self) -> Option<&RunId> {
        match &self.awaited {
            Awaited::Child(id) => Some(id),
            _ => None,
        }
    }

    pub fn period(&self) -> Option<&Period> {
        match &self.awaited {
            Awaited::Data(period) => Some(period),
            _ => None,
        }
    }

    /// When it ends if nobody ends it sooner, and whether it then succeeds.
    pub fn due(&self) -> Option<(Time, bool)> {
        match (&self.awaited, self.deadline) {
            (Awaited::Time(time), deadline) if deadline.is_none_or(|it| *time <= it) => {
                Some((*time, true))
            }
            (_, deadline) => Some((deadline?, false)),
        }
    }

    pub fn describe(&self) -> String {
        match &self.awaited {
            Awaited::Time(time) => format!("waiting until {}", time.to_text()),
            Awaited::Approval(Some(message)) => format!("waiting for approval: {message}"),
            Awaited::Approval(None) => "waiting for approval".to_owned(),
            Awaited::Data(period) => {
                let (from, before) = (period.from.to_text(), period.before.to_text());
                match &period.source {
                    Source::Runs(target) => format!(
                        "waiting for a run of {target} scheduled between {from} and {before}"
                    ),
                    Source::Dataset(name) => format!("waiting for the dataset {name} for {before}"),
                }
            }
            Awaited::Child(id) => format!("waiting for its child run {id}"),
        }
    }

    pub fn timed_out(&self) -> Outcome {
        let when = self.deadline.unwrap_or_default().to_text();
        Outcome::failed(
            Reason::Timeout,
            format!("timed out at {when}, {}", self.describe()),
        )
    }
}

/// What a `pipeline` step passes to its child.
pub(super) fn child_params(values: Values<'_>) -> Result<BTreeMap<String, String>, String> {
    let step = values.model.plan.step(values.model.step_of(values.node));
    let mut params = BTreeMap::new();
    for (name, text) in step.get_params() {
        let value = values.expand(&Place::VALUE, text);
        let value = value.map_err(|message| format!("params.{name}: {message}"))?;
        params.insert(name.clone(), value.into_owned());
    }
    Ok(params)
}
