//! The life of an attempt, from its launch to its release or its retry.

use std::time::Duration;

use super::record::{Ended, Halt, Record, Then, Time};
use super::{Effect, Machine};
use crate::{Attempt, AttemptId, Outcome, Outputs, Reason, StepState};

const RETRY_DELAY: Duration = Duration::from_secs(10);
const RETRY_MAX_DELAY: Duration = Duration::from_secs(600);

impl Machine {
    /// Records the intent to launch a ready node. `None` if it has ended meanwhile, or ends now
    /// for want of a value.
    pub fn launch(&mut self, at: Time, node: u32) -> Option<Attempt> {
        if self.model.state_of(node).is_final() {
            return None;
        }
        let n = self.number(node) + 1;
        match self.resolve(node, n) {
            Ok(attempt) => {
                self.record(Record::Launched {
                    at,
                    step: self.model.named(node),
                    n,
                });
                Some(attempt)
            }
            Err(message) => {
                self.leave_gate(node);
                self.refuse(at, node, message);
                self.advance(at);
                None
            }
        }
    }

    /// The attempt that is under way, with its checkpoint and when it started.
    pub fn attachment(&self, node: u32) -> Result<(Attempt, Option<String>, Option<Time>), String> {
        let handle = self
            .model
            .detail(node)
            .and_then(|detail| detail.handle.clone());
        let started_at = self
            .model
            .attempt(node)
            .and_then(|attempt| attempt.started_at);
        Ok((self.resolve(node, self.number(node))?, handle, started_at))
    }

    /// The id of the node's latest attempt.
    pub fn attempt_id(&self, node: u32) -> AttemptId {
        AttemptId::new(
            self.facts.id.clone(),
            self.model.name(node).clone(),
            self.number(node),
        )
    }

    fn number(&self, node: u32) -> u32 {
        self.model.attempt(node).map_or(0, |attempt| attempt.number)
    }

    /// Fails a node without launching it. Trying again would not help.
    pub(super) fn refuse(&mut self, at: Time, node: u32, message: String) {
        self.record(Record::Ended(Ended {
            at,
            step: self.model.named(node),
            n: self.number(node) + 1,
            started: None,
            reason: Some(Reason::BadInput),
            code: None,
            message: Some(message),
            outputs: Outputs::default(),
            then: Then::State(StepState::Failed),
        }));
    }

    pub fn checkpointed(&mut self, node: u32, handle: String) {
        self.record(Record::Checkpointed { node, handle });
    }

    pub fn waiting(&mut self, at: Time, node: u32, reason: Option<String>) {
        if self
            .model
            .detail(node)
            .and_then(|detail| detail.waiting.as_ref())
            != reason.as_ref()
        {
            self.record(Record::Waiting {
                at,
                step: self.model.named(node),
                n: self.number(node),
                reason,
            });
        }
    }

    pub fn started(&mut self, at: Time, node: u32, since: Time) {
        match self
            .model
            .attempt(node)
            .and_then(|attempt| attempt.started_at)
        {
            Some(_) => self.waiting(at, node, None),
            None => self.record(Record::Started {
                at: since,
                step: self.model.named(node),
                n: self.number(node),
            }),
        }
    }

    pub fn logged(&mut self, node: u32) {
        if self
            .model
            .attempt(node)
            .is_some_and(|attempt| !attempt.logged)
        {
            self.record(Record::Logged {
                step: self.model.named(node),
                n: self.number(node),
            });
        }
    }

    /// Returns why the attempt failed, now that the reason for any stop is known.
    pub fn ended(
        &mut self,
        at: Time,
        node: u32,
        started: Option<Time>,
        mut outcome: Outcome,
    ) -> Option<Reason> {
        let then = match outcome.reason {
            None => Then::State(StepState::Succeeded),
            Some(Reason::Cancelled) => {
                if let Some((_, cause)) = &self.model.cause {
                    outcome.message = Some(format!("stopped: {cause}"));
                }
                if self.model.halt == Some(Halt::Timeout) {
                    outcome.reason = Some(Reason::Timeout);
                }
                Then::State(self.state_when_stopped())
            }
            Some(reason) => match self.retry_delay(node, reason) {
                Some(delay) => Then::RetryAt(at.after(delay)),
                None => Then::State(StepState::Failed),
            },
        };
        let start_is_known = self
            .model
            .attempt(node)
            .is_some_and(|attempt| attempt.started_at.is_some());
        self.record(Record::Ended(Ended {
            at: outcome.finished_at.map_or(at, Time::from),
            step: self.model.named(node),
            n: self.number(node),
            started: started.filter(|_| !start_is_known),
            reason: outcome.reason,
            code: outcome.exit_code,
            message: outcome.message,
            outputs: outcome.outputs,
            then,
        }));
        self.effects.push(Effect::Release(node));
        self.leave_gate(node);
        self.advance(at);
        outcome.reason
    }

    /// How long to wait before another attempt, if the one that is ending has earned one.
    fn retry_delay(&mut self, node: u32, reason: Reason) -> Option<Duration> {
        let limits = self.model.plan.limits(self.model.step_of(node));
        let attempt = self.model.attempt(node)?;
        let interruptions = attempt.interruptions + u32::from(reason == Reason::Interrupted);
        let spent = attempt.number - interruptions.min(limits.interruption_retries.unwrap_or(0));
        if reason == Reason::BadInput
            || spent > limits.retries.unwrap_or(0)
            || !self.outlives_halt(node)
        {
            return None;
        }
        let doubling = 2u32.saturating_pow(attempt.number - 1);
        let delay = limits
            .retry_delay
            .unwrap_or(RETRY_DELAY)
            .saturating_mul(doubling);
        let jitter = (delay / 4).mul_f64(self.random.f64());
        // A first delay above the default maximum is meant as written.
        let longest = limits
            .retry_max_delay
            .unwrap_or(RETRY_MAX_DELAY.max(limits.retry_delay.unwrap_or_default()));
        Some(delay.saturating_add(jitter).min(longest))
    }

    /// `failure` is why the attempt's workload can never be removed, which forbids a retry.
    pub fn released(&mut self, at: Time, node: u32, failure: Option<String>) {
        self.record(Record::Released(node));
        let Some(failure) = failure else {
            return self.await_retry(node);
        };
        let message = format!(
            "could not clean up after the step `{}`: {failure}",
            self.model.name(node)
        );
        self.record(Record::Warned { at, message });
        if !self.model.state_of(node).is_final() {
            let message = "not retried, because its last attempt could not be removed".to_owned();
            self.settle(at, node, StepState::Failed, Some(message));
            self.advance(at);
        }
    }

    pub(super) fn await_retry(&mut self, node: u32) {
        if !self.model.state_of(node).is_final()
            && let Some(time) = self.model.detail(node).and_then(|detail| detail.retry_at)
        {
            self.effects.push(Effect::RetryAt(node, time));
        }
    }

    pub fn retry_is_due(&mut self, node: u32) {
        if !self.model.state_of(node).is_final() {
            self.make_ready(node);
        }
    }
}
