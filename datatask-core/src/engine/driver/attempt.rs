//! The task that sees one attempt through its executor, and owns its deadlines.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, poll_immediate};
use humantime::format_duration;
use tokio::time::{Instant, sleep, sleep_until};

use super::relay::Relay;
use super::{News, Run, deadline, patient_backoff};
use crate::engine::shared::Shared;
use crate::executor::{Supervisor, Update};
use crate::run::Time;
use crate::{Attempt, Context, Executor, ExecutorError, Outcome, Reason, Stop};

const START_TIMEOUT: Duration = Duration::from_secs(600);

/// How long past its grace an executor may take over a stop, before its attempt is given up.
const TIME_TO_STOP: Duration = Duration::from_secs(60);
const TIME_TO_KILL: Duration = Duration::from_secs(20);

pub(super) enum Origin {
    New,
    Inherited {
        handle: Option<String>,
        started_at: Option<Time>,
    },
}

pub(super) struct Job {
    executor: Arc<dyn Executor>,
    attempt: Attempt,
    pub context: Context,
    supervisor: Supervisor,
    relay: Relay,
    timeout: Option<Duration>,
    start_timeout: Duration,
    is_inherited: bool,
}

/// A deadline of the attempt's own that asked it to stop.
#[derive(Clone, Copy)]
enum Missed {
    Start,
    Timeout(Duration),
}

type Answer = Result<Result<Outcome, ExecutorError>, Box<dyn Any + Send>>;

impl Job {
    /// Boxed, since it is moved several times on the way to its task.
    pub fn new(
        shared: Arc<Shared>,
        run: &Run,
        node: u32,
        attempt: Attempt,
        origin: Origin,
    ) -> Box<Self> {
        let limits = run
            .machine
            .model
            .plan
            .limits(run.machine.model.step_of(node));
        let is_inherited = matches!(origin, Origin::Inherited { .. });
        let (context, supervisor) = match origin {
            Origin::New => Context::new(),
            Origin::Inherited { handle, started_at } => {
                let (context, supervisor) = Context::resume(handle, None);
                started_at
                    .into_iter()
                    .for_each(|time| supervisor.assume_started(time.to_utc()));
                (context, supervisor)
            }
        };
        Box::new(Self {
            executor: run.executor(node).clone(),
            attempt,
            context,
            supervisor,
            relay: Relay::new(shared, run.held.key, node),
            timeout: limits.timeout,
            start_timeout: limits.start_timeout.unwrap_or(START_TIMEOUT),
            is_inherited,
        })
    }

    pub fn node(&self) -> u32 {
        self.relay.node
    }

    pub async fn run(mut self: Box<Self>) {
        let Self {
            ref executor,
            ref attempt,
            ref context,
            ref supervisor,
            ref mut relay,
            timeout,
            start_timeout,
            is_inherited,
        } = *self;
        let call = Call {
            executor: &**executor,
            attempt,
            context,
            supervisor,
        };
        if is_inherited {
            match Box::pin(relay.resume(attempt.id())).await {
                Ok(cursor) => supervisor.assume_log_cursor(cursor),
                Err(error) => {
                    tracing::warn!(attempt = %attempt.id(), %error, "cannot find where its log ends")
                }
            }
        }
        let mut first = call.ask(is_inherited);
        // An attempt that ends at once is spared the timers and their memory.
        let outcome = match poll_immediate(&mut first).await {
            Some(Ok(Ok(outcome))) => outcome,
            Some(answer) => {
                let first = std::future::ready(answer).boxed();
                Box::pin(call.supervise(first, relay, timeout, start_timeout, is_inherited)).await
            }
            None => {
                Box::pin(call.supervise(first.boxed(), relay, timeout, start_timeout, is_inherited))
                    .await
            }
        };
        loop {
            if !relay.is_free() {
                Box::pin(relay.send_logs(attempt.id())).await;
            }
            match supervisor.try_next() {
                Some(logs @ Update::Logs(_)) => relay.pass_on(logs),
                Some(_) => {}
                None => break,
            }
        }
        relay.tell(News::Ended(
            supervisor.started_at().map(Time::from),
            supervisor.redact(outcome),
        ));
    }
}

#[derive(Clone, Copy)]
struct Call<'a> {
    executor: &'a dyn Executor,
    attempt: &'a Attempt,
    context: &'a Context,
    supervisor: &'a Supervisor,
}

impl<'a> Call<'a> {
    fn ask(self, attach: bool) -> impl Future<Output = Answer> + Send + Unpin + 'a {
        let (attempt, context) = (self.attempt.clone(), self.context.clone());
        let call = futures_util::future::lazy(move |_| match attach {
            true => self.executor.attach(attempt, context),
            false => self.executor.run(attempt, context),
        });
        AssertUnwindSafe(call.flatten()).catch_unwind()
    }

    /// A two-phase launch that has no checkpoint, and has not started, has left nothing running.
    fn may_be_running(self) -> bool {
        self.context.handle().is_some() || self.supervisor.started_at().is_some()
    }

    /// Attaches again after each transient error.
    async fn persist(self, first: BoxFuture<'a, Answer>) -> Outcome {
        let (mut answer, mut delays) = (first.await, patient_backoff().build());
        loop {
            let started = self.supervisor.started_at().is_some();
            match answer {
                Ok(Ok(outcome)) => return outcome,
                Ok(Err(error)) if error.is_transient() => self.context.waiting(error.to_string()),
                Ok(Err(error)) => {
                    return Outcome::failed(
                        if started {
                            Reason::Interrupted
                        } else {
                            Reason::CannotStart
                        },
                        error.to_string(),
                    );
                }
                Err(panic) => {
                    return Outcome::failed(
                        if started {
                            Reason::ExitCode
                        } else {
                            Reason::CannotStart
                        },
                        panic_message(&*panic),
                    );
                }
            }
            if self.supervisor.requested_stop().is_some() && !self.may_be_running() {
                return Outcome::stopped();
            }
            sleep(delays.next().unwrap_or_default()).await;
            answer = self.ask(true).await;
        }
    }

    async fn supervise(
        self,
        first: BoxFuture<'a, Answer>,
        relay: &mut Relay,
        timeout: Option<Duration>,
        start_timeout: Duration,
        is_inherited: bool,
    ) -> Outcome {
        let mut work = std::pin::pin!(self.persist(first));
        // A new attempt is timed from when we hear of its start, since the backend's clock may differ.
        let time_limit = |started_at: chrono::DateTime<Utc>| {
            let spent = (Utc::now() - started_at)
                .to_std()
                .ok()
                .filter(|_| is_inherited)
                .unwrap_or_default();
            timeout.map(|timeout| {
                (
                    deadline(timeout.saturating_sub(spent)),
                    Missed::Timeout(timeout),
                )
            })
        };
        let mut started = self.supervisor.started_at().filter(|_| is_inherited);
        let mut limit = started.map_or(Some((deadline(start_timeout), Missed::Start)), time_limit);
        let (mut missed, mut stop, mut give_up_at) = (None, None, None::<Instant>);
        let outcome = loop {
            let (is_free, waits_for_store) = (relay.is_free(), relay.waits_for_store());
            // Waiting for the store is not failing to start, so that deadline stands still.
            let paused_at =
                (waits_for_store && matches!(limit, Some((_, Missed::Start)))).then(Instant::now);
            tokio::select! {
                biased;
                outcome = &mut work => break outcome,
                stronger = self.supervisor.stop_stronger_than(stop) => {
                    stop = Some(stronger);
                    let grace = self.attempt.manifest().stop_grace().saturating_add(TIME_TO_STOP);
                    give_up_at = Some(deadline(if stronger == Stop::Kill { TIME_TO_KILL } else { grace }));
                }
                () = at(limit.map(|(time, _)| time)), if stop.is_none() && paused_at.is_none() => {
                    missed = limit.take().map(|(_, missed)| missed);
                    match missed {
                        Some(Missed::Timeout(_)) => self.supervisor.stop(Stop::Graceful),
                        _ => {
                            self.supervisor.stop_unless_started();
                            give_up_at = Some(deadline(TIME_TO_STOP));
                        }
                    }
                }
                () = at(give_up_at) => {
                    if stop.is_some() || !self.may_be_running() {
                        tracing::warn!(attempt = %self.attempt.id(), "its executor did not stop it in time");
                        break Outcome::stopped();
                    }
                    give_up_at = None;
                }
                update = self.supervisor.next(), if is_free => {
                    if let (Update::Started(time), None) = (&update, started) {
                        (started, limit) = (Some(*time), time_limit(*time));
                    }
                    relay.pass_on(update);
                }
                () = relay.wait_for_store(self.attempt.id()), if waits_for_store => {}
            }
            if let (Some(paused_at), Some((time, Missed::Start))) = (paused_at, &mut limit) {
                *time += paused_at.elapsed();
            }
        };
        self.explain(outcome, missed, stop, start_timeout)
    }

    /// Names the deadline that a stop was for. The run's machine explains any other stop.
    fn explain(
        self,
        mut outcome: Outcome,
        missed: Option<Missed>,
        stop: Option<Stop>,
        start_timeout: Duration,
    ) -> Outcome {
        let (reason, message) = match missed.filter(|_| outcome.reason == Some(Reason::Cancelled)) {
            Some(Missed::Timeout(timeout)) => (
                Reason::Timeout,
                format!("timed out after {}", format_duration(timeout)),
            ),
            Some(Missed::Start) if stop.is_none() => {
                let why = self
                    .supervisor
                    .reason_to_wait()
                    .map(|why| format!(": {why}"))
                    .unwrap_or_default();
                (
                    Reason::CannotStart,
                    format!(
                        "did not start within {}{why}",
                        format_duration(start_timeout)
                    ),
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

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("the executor panicked: {}", text.unwrap_or("no message"))
}
