//! One attempt's time to start, to run and to stop.

use std::time::Duration;

use chrono::{DateTime, Utc};
use humantime::format_duration;
use tokio::time::{Instant, sleep_until};

use super::deadline;
use crate::executor::Supervisor;
use crate::{Attempt, Outcome, Reason, Stop};

/// How long past its grace an executor may take over a stop, before its attempt is given up.
const TIME_TO_STOP: Duration = Duration::from_secs(60);
const TIME_TO_KILL: Duration = Duration::from_secs(20);

pub(super) struct Deadlines<'a> {
    supervisor: &'a Supervisor,
    timeout: Option<Duration>,
    start_timeout: Duration,
    grace: Duration,
    is_inherited: bool,
    has_started: bool,
    /// That of the start, and then that of the timeout.
    limit: Option<Instant>,
    missed: Option<Missed>,
    stop: Option<Stop>,
    give_up_at: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Missed {
    Start,
    Timeout(Duration),
}

impl<'a> Deadlines<'a> {
    pub fn new(
        supervisor: &'a Supervisor,
        attempt: &Attempt,
        timeout: Option<Duration>,
        start_timeout: Duration,
        is_inherited: bool,
    ) -> Self {
        let mut deadlines = Self {
            supervisor,
            timeout,
            start_timeout,
            grace: attempt.manifest().stop_grace(),
            is_inherited,
            has_started: false,
            limit: Some(deadline(start_timeout)),
            missed: None,
            stop: None,
            give_up_at: None,
        };
        if let Some(time) = supervisor.started_at() {
            deadlines.started(time);
        }
        deadlines
    }

    /// Also said when a running attempt can be followed again, and so can at last be stopped.
    pub fn started(&mut self, time: DateTime<Utc>) {
        if let Some(Stop::Graceful) = self.stop {
            self.stopping(Stop::Graceful);
        }
        if !std::mem::replace(&mut self.has_started, true) {
            // A new attempt is timed from when we hear of its start, since the backend's clock may differ.
            let spent = (Utc::now() - time)
                .to_std()
                .ok()
                .filter(|_| self.is_inherited);
            self.limit = self
                .timeout
                .map(|timeout| deadline(timeout.saturating_sub(spent.unwrap_or_default())));
        }
    }

    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    pub fn stopping(&mut self, stop: Stop) {
        self.stop = Some(stop);
        self.give_up_at = Some(deadline(match stop {
            Stop::Graceful => self.grace.saturating_add(TIME_TO_STOP),
            Stop::Kill => TIME_TO_KILL,
        }));
    }

    /// Waiting for the store is not failing to start, so that deadline stands still meanwhile.
    pub fn limit_reached(&self, waits_for_store: bool) -> impl Future<Output = ()> + use<> {
        at(self
            .limit
            .filter(|_| self.stop.is_none() && (self.has_started || !waits_for_store)))
    }

    pub fn waited_for_store(&mut self, time: Duration) {
        if !self.has_started {
            self.limit = self.limit.map(|limit| limit + time);
        }
    }

    pub fn enforce(&mut self) {
        self.limit = None;
        match self.timeout.filter(|_| self.has_started) {
            Some(timeout) => {
                self.missed = Some(Missed::Timeout(timeout));
                self.supervisor.stop(Stop::Graceful);
            }
            None => {
                self.missed = Some(Missed::Start);
                self.supervisor.stop_unless_started();
                self.give_up_at = Some(deadline(TIME_TO_STOP));
            }
        }
    }

    pub fn patience_ended(&self) -> impl Future<Output = ()> + use<> {
        at(self.give_up_at)
    }

    /// An executor that says why it waits is not hung, and its job may well have succeeded. Only a
    /// forced cancel gives such an attempt up.
    pub fn gives_up(&mut self, may_be_running: bool) -> bool {
        self.give_up_at = Some(deadline(TIME_TO_STOP));
        match self.stop {
            _ if !may_be_running => true,
            Some(Stop::Kill) => true,
            Some(Stop::Graceful) => self.supervisor.reason_to_wait().is_none(),
            None => false,
        }
    }

    /// Names the deadline that a stop was for. The run's machine explains any other stop.
    pub fn explain(&self, mut outcome: Outcome) -> Outcome {
        let (reason, message) = match self
            .missed
            .filter(|_| outcome.reason == Some(Reason::Cancelled))
        {
            Some(Missed::Timeout(timeout)) => (
                Reason::Timeout,
                format!("timed out after {}", format_duration(timeout)),
            ),
            Some(Missed::Start) if self.stop.is_none() => {
                let why = self
                    .supervisor
                    .reason_to_wait()
                    .map(|why| format!(": {why}"));
                let within = format_duration(self.start_timeout);
                (
                    Reason::CannotStart,
                    format!("did not start within {within}{}", why.unwrap_or_default()),
                )
            }
            _ => return outcome,
        };
        (outcome.reason, outcome.message) = (Some(reason), Some(message));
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
