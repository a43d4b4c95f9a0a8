//! How an approval or a wait ends. Whoever stores its ruling first has ended it, even its own timeout.

use serde::{Deserialize, Serialize};

use crate::definition::Problem;
use crate::engine::read::RunReader;
use crate::engine::shared_state;
use crate::engine::submission::check_name;
use crate::run::{NodeId, Parking, Time};
use crate::{Error, Invalid, Outcome, Reason, RunId, StepStatus};

pub(super) const PREFIX: &str = "decision:";

/// With `by`, it must fit in a step's outputs.
const MAX_COMMENT_BYTES: usize = 2000;

/// A person's answer to an approval, for [`RunHandle::decide`](crate::RunHandle::decide).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    approves: bool,
    by: String,
    comment: String,
}

impl Decision {
    /// The step succeeds. `by` is who decided, as the host knows them.
    pub fn approve(by: impl Into<String>) -> Self {
        Self {
            approves: true,
            by: by.into(),
            comment: String::new(),
        }
    }

    /// The step fails.
    pub fn reject(by: impl Into<String>) -> Self {
        Self {
            approves: false,
            ..Self::approve(by)
        }
    }

    /// Adds a comment of up to 2,000 bytes.
    pub fn comment(mut self, comment: impl Into<String>) -> Self {
        self.comment = comment.into();
        self
    }

    pub(in crate::engine) async fn store(
        self,
        reader: &RunReader,
        run: &RunId,
        step: &str,
    ) -> Result<(), Error> {
        self.check()?;
        shared_state::require(&*reader.store)?;
        let (node, parking, status) = reader.parked_step(run, step).await?;
        let parking = parking.filter(|parking| parking.child().is_none());
        let parking = parking.ok_or_else(|| not_decidable(&status))?;
        let now = reader.clock.now();
        let (store, key) = (&*reader.store, key(run, node));
        if let Some(due) = parking.due().filter(|(time, _)| *time <= now) {
            let stored = shared_state::read(store, &key).await?;
            let earlier = stored.as_ref().map(shared_state::decode).transpose()?;
            return Err(earlier.unwrap_or(Ruling::by_itself(due)).came_first(step));
        }
        let ruling = Ruling {
            at: now,
            succeeds: self.approves,
            by: Some(self.by),
            comment: self.comment,
        };
        let is_first = store
            .write_values(&[shared_state::put(&key, 0, &ruling)])
            .await?
            .is_some();
        if !is_first && let Some(earlier) = shared_state::read(store, &key).await? {
            return Err(shared_state::decode::<Ruling>(&earlier)?.came_first(step));
        }
        // A ruling is deleted once its step has ended by it, so an earlier one may have come and gone.
        let (_, still_parked, status) = reader.parked_step(run, step).await?;
        if is_first && (still_parked.is_some() || ruling.has_ended(&status)) {
            return Ok(());
        }
        if is_first {
            shared_state::remove(store, &key).await?;
        }
        Err(not_decidable(&status))
    }

    fn check(&self) -> Result<(), Invalid> {
        check_name("by", &self.by)?;
        if self.comment.len() > MAX_COMMENT_BYTES || self.comment.contains('\0') {
            let message = "make it at most 2,000 bytes of text";
            return Err(Invalid::new(vec![Problem::new("comment", message)]));
        }
        Ok(())
    }
}

/// A stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Ruling {
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "succeeds")]
    succeeds: bool,
    /// `None` if its time came.
    #[serde(rename = "by")]
    by: Option<String>,
    #[serde(rename = "comment")]
    comment: String,
}

impl Ruling {
    /// The one that is made if nobody makes another before its time.
    pub fn by_itself((at, succeeds): (Time, bool)) -> Self {
        Self {
            at,
            succeeds,
            by: None,
            comment: String::new(),
        }
    }

    pub fn outcome(&self, parking: &Parking) -> Outcome {
        let Some(by) = &self.by else {
            return if self.succeeds {
                Outcome::success()
            } else {
                parking.timed_out()
            };
        };
        let outcome = match (self.succeeds, self.comment.as_str()) {
            (true, _) => Outcome::success(),
            (false, "") => Outcome::failed(Reason::Rejected, format!("rejected by {by}")),
            (false, why) => Outcome::failed(Reason::Rejected, format!("rejected by {by}: {why}")),
        };
        let outcome = outcome
            .with_output("by", by)
            .with_output("comment", &self.comment);
        outcome.with_finished_at(self.at.to_utc())
    }

    fn has_ended(&self, step: &StepStatus) -> bool {
        let is_by_it = |attempt: &crate::AttemptStatus| {
            attempt.finished_at() == Some(self.at.to_utc())
                && attempt.reason().is_none() == self.succeeds
        };
        step.outputs().get("by") == self.by.as_deref() && step.attempts().iter().any(is_by_it)
    }

    fn came_first(&self, step: &str) -> Error {
        let what = match (&self.by, self.succeeds) {
            (Some(by), true) => format!("{by} has approved it"),
            (Some(by), false) => format!("{by} has rejected it"),
            (None, true) => "its wait is over".to_owned(),
            (None, false) => "it has timed out".to_owned(),
        };
        Error::Conflict(format!(
            "it is too late to decide the step `{step}`: {what}"
        ))
    }
}

pub(super) fn key(run: &RunId, node: NodeId) -> String {
    format!("{PREFIX}{run}:{node}")
}

pub(super) fn run_of(key: &str) -> Option<RunId> {
    key.strip_prefix(PREFIX)?.split_once(':')?.0.parse().ok()
}

fn not_decidable(step: &StepStatus) -> Error {
    let (name, state) = (step.name(), step.state());
    Error::Conflict(match step.outputs().get("by") {
        Some(by) if state.is_final() => {
            format!("it is too late to decide the step `{name}`: it has {state}, as {by} decided")
        }
        _ if state.is_final() => {
            format!("it is too late to decide the step `{name}`: it has ended as {state}")
        }
        _ => format!("the step `{name}` is {state}, and waits for no decision now"),
    })
}

#[cfg(test)]
crate::golden::pin!("decision": Ruling);
