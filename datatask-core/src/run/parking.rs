//! What a step that runs no job waits for. It is part of the journal: a stored format.

use std::collections::BTreeMap;

use chrono::SecondsFormat;
use serde::{Deserialize, Serialize};

use super::Time;
use super::values::Values;
use crate::attempt::Outcome;
use crate::definition::template::Place;
use crate::definition::{Task, Wait, WaitFor};
use crate::id::RunId;
use crate::plan::Pairing;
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
    #[serde(rename = "run")]
    Run(Period),
}

/// The runs of a producer that are for some stretch of scheduled times.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Period {
    #[serde(rename = "target")]
    pub target: String,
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

impl Parking {
    /// For a node whose turn comes `now`. The error is a value that cannot be used.
    pub(super) fn new(values: Values<'_>, now: Time) -> Result<Self, String> {
        let plan = &values.model.plan;
        let step = values.model.step_of(values.node);
        let expand = |key: &str, text| {
            let text = values.expand(&Place::VALUE, text);
            text.map_err(|message| format!("{key}: {message}"))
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
                    Awaited::Run(Period {
                        target: pairing.producer.to_string(),
                        from: window.start.into(),
                        before: window.end.into(),
                        environment: values.model.environment.clone(),
                    })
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
            Awaited::Run(period) => Some(period),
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
            Awaited::Time(time) => format!("waiting until {}", time_text(*time)),
            Awaited::Approval(Some(message)) => format!("waiting for approval: {message}"),
            Awaited::Approval(None) => "waiting for approval".to_owned(),
            Awaited::Run(Period {
                target,
                from,
                before,
                ..
            }) => format!(
                "waiting for a run of {target} scheduled between {} and {}",
                time_text(*from),
                time_text(*before)
            ),
            Awaited::Child(id) => format!("waiting for its child run {id}"),
        }
    }

    pub fn timed_out(&self) -> Outcome {
        let when = time_text(self.deadline.unwrap_or_default());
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

pub(super) fn time_text(time: Time) -> String {
    time.to_utc().to_rfc3339_opts(SecondsFormat::Secs, true)
}
