//! Holds one attempt to its time to start, to run and to stop.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use humantime::format_duration;
use tokio::time::{Instant, sleep_until};

use super::call::{Answer, Call, Method};
use super::relay::Relay;
use crate::engine::clock::deadline;
use crate::executor::Update;
use crate::{Outcome, Reason, Stop};

/// How long past its grace an executor may take over a stop, before its attempt is given up.
const TIME_TO_STOP: Duration = Duration::from_secs(60);
const TIME_TO_KILL: Duration = Duration::from_secs(20);

pub(super) struct Deadlines<'a> {
    call: Call<'a>,
    timeout: Option<Duration>,
    start_timeout: Duration,
    first_call: Method,
    phase: Phase,
    /// When the present phase runs out.
    ends_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    /// It missed its `start-timeout`, and is stopped unless it turns out to have started.
    Late,
    Running,
    /// With the timeout that it is stopped for, if any.
    Stopping(Stop, Option<Duration>),
}

impl<'a> Deadlines<'a> {
    pub fn new(
        call: Call<'a>,
        timeout: Option<Duration>,
        start_timeout: Duration,
        first_call: Method,
    ) -> Self {
        let mut deadlines = Self {
            call,
            timeout,
            start_timeout,
            first_call,
            phase: Phase::Starting,
            ends_at: Some(deadline(start_timeout)),
        };
        if let Some(time) = call.supervisor.started_at() {
            deadlines.on_started(time);
        }
        deadlines
    }

    /// Follows the call that has begun as `first` to its outcome, passing its updates on.
    pub async fn supervise(mut self, first: BoxFuture<'a, Answer>, relay: &mut Relay) -> Outcome {
        let Call {
            supervisor,
            attempt,
            ..
        } = self.call;
        let mut work = std::pin::pin!(self.call.outcome(first));
        let outcome = loop {
            let (is_free, waits_for_store) = (relay.is_free(), relay.waits_for_store());
            // Waiting for the store is not failing to start, so that deadline stands still meanwhile.
            let paused_at = (waits_for_store && self.phase == Phase::Starting).then(Instant::now);
            tokio::select! {
                biased;
                outcome = &mut work => break outcome,
                stop = supervisor.stop_stronger_than(self.stop()) => self.on_stop(stop),
                () = at(self.ends_at), if paused_at.is_none() => {
                    if self.gives_up() {
                        tracing::warn!(attempt = %attempt.id(), "its executor did not stop it in time");
                        break Outcome::stopped();
                    }
                    self.on_deadline();
                }
                (update, reports) = supervisor.next_with_reports(), if is_free => {
                    if let Update::Started(time) = update {
                        self.on_started(time);
                    }
                    relay.pass_on(update, reports);
                }
                () = relay.wait_for_store(attempt.id()), if waits_for_store => {}
            }
            if let (Some(since), Phase::Starting) = (paused_at, self.phase) {
                self.ends_at = self.ends_at.map(|time| time + since.elapsed());
            }
        };
        self.explain(outcome)
    }

    fn stop(&self) -> Option<Stop> {
        match self.phase {
            Phase::Stopping(stop, _) => Some(stop),
            _ => None,
        }
    }

    fn on_started(&mut self, time: DateTime<Utc>) {
        match self.phase {
            Phase::Starting | Phase::Late => {
                // A new attempt is timed from when we hear of its start, since the backend's clock may differ.
                let spent = match self.first_call {
                    Method::Run => Duration::ZERO,
                    Method::Attach => (self.call.supervisor.now() - time)
                        .to_std()
                        .unwrap_or_default(),
                };
                self.phase = Phase::Running;
                self.ends_at = self.timeout.map(|it| deadline(it.saturating_sub(spent)));
            }
            // Its backend is available again, so the grace begins only now.
            Phase::Stopping(Stop::Graceful, _) => self.on_stop(Stop::Graceful),
            Phase::Running | Phase::Stopping(Stop::Kill, _) => {}
        }
    }

    fn on_stop(&mut self, stop: Stop) {
        let timed_out = match self.phase {
            Phase::Stopping(_, timed_out) => timed_out,
            _ => None,
        };
        self.phase = Phase::Stopping(stop, timed_out);
        let grace = self.call.attempt.manifest().stop_grace();
        self.ends_at = Some(deadline(match stop {
            Stop::Graceful => grace.saturating_add(TIME_TO_STOP),
            Stop::Kill => TIME_TO_KILL,
        }));
    }

    fn on_deadline(&mut self) {
        match self.phase {
            Phase::Starting => {
                self.call.supervisor.stop_unless_started();
                self.phase = Phase::Late;
                self.ends_at = Some(deadline(TIME_TO_STOP));
            }
            Phase::Running => {
                self.call.supervisor.stop(Stop::Graceful);
                self.phase = Phase::Stopping(Stop::Graceful, self.timeout);
                self.on_stop(Stop::Graceful);
            }
            Phase::Late | Phase::Stopping(..) => self.ends_at = Some(deadline(TIME_TO_STOP)),
        }
    }

    /// Whether to stop waiting for the executor, now that the phase has run out. One that says why it
    /// waits is not hung, and its job may well have succeeded: only a forced cancel gives that up.
    fn gives_up(&self) -> bool {
        match self.phase {
            Phase::Starting | Phase::Running => false,
            _ if !self.call.may_be_running() => true,
            Phase::Late => false,
            Phase::Stopping(Stop::Graceful, _) => self.call.supervisor.reason_to_wait().is_none(),
            Phase::Stopping(Stop::Kill, _) => true,
        }
    }

    /// Names the deadline that a stop was for. The run's machine explains any other stop.
    fn explain(&self, mut outcome: Outcome) -> Outcome {
        if outcome.reason != Some(Reason::Cancelled) {
            return outcome;
        }
        match self.phase {
            Phase::Stopping(_, Some(timeout)) => {
                outcome.reason = Some(Reason::Timeout);
                outcome.message = Some(format!("timed out after {}", format_duration(timeout)));
            }
            Phase::Late | Phase::Running if self.call.supervisor.start_was_overdue() => {
                let within = format_duration(self.start_timeout);
                outcome.reason = Some(Reason::CannotStart);
                outcome.message = Some(match self.call.supervisor.reason_to_wait() {
                    Some(why) => format!("did not start within {within}: {why}"),
                    None => format!("did not start within {within}"),
                });
            }
            _ => {}
        }
        outcome
    }
}

/// Never, if there is no time.
async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
