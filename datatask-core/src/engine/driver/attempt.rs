//! The task that sees one attempt through, from its launch to the report of its end.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::poll_immediate;
use tracing::{Span, info_span};

use super::call::{Call, Method};
use super::deadlines::Deadlines;
use super::relay::Relay;
use super::resume;
use crate::definition::AttemptLimits;
use crate::engine::inbox::AttemptEvent;
use crate::executor::{Sieve, Supervisor, Update};
use crate::run::{NodeId, Resumption, Time};
use crate::{Attempt, Context, Executor, LogStream};

const START_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) enum Origin {
    New,
    Inherited {
        handle: Option<String>,
        started_at: Option<Time>,
    },
}

pub(super) struct AttemptTask {
    executor: Arc<dyn Executor>,
    attempt: Attempt,
    pub context: Context,
    supervisor: Supervisor,
    relay: Relay,
    timeout: Option<Duration>,
    start_timeout: Duration,
    first_call: Method,
    pub resumption: Option<Box<Resumption>>,
}

impl AttemptTask {
    /// Boxed, since it is moved several times before it is spawned.
    pub fn new(
        executor: Arc<dyn Executor>,
        attempt: Attempt,
        limits: &AttemptLimits,
        sieve: Sieve,
        relay: Relay,
        origin: Origin,
    ) -> Box<Self> {
        let (first_call, handle, started_at) = match origin {
            Origin::New => (Method::Run, None, None),
            Origin::Inherited { handle, started_at } => (Method::Attach, handle, started_at),
        };
        let (context, supervisor) = Context::resume(handle, None);
        supervisor.use_sieve(sieve);
        if let Some(clock) = relay.outlet.clock.for_attempts() {
            supervisor.use_clock(clock);
        }
        if let Some(time) = started_at {
            supervisor.assume_started(time.to_utc());
        }
        Box::new(Self {
            executor,
            attempt,
            context,
            supervisor,
            relay,
            timeout: limits.timeout,
            start_timeout: limits.start_timeout.unwrap_or(START_TIMEOUT),
            first_call,
            resumption: None,
        })
    }

    pub fn node(&self) -> NodeId {
        self.relay.node
    }

    pub fn span(&self, run: &Span) -> Span {
        let id = self.attempt.id();
        info_span!(parent: run, "attempt", step = id.step(), attempt = id.number())
    }

    /// Also before attaching, since an attempt that has no checkpoint is then launched.
    async fn resume(&mut self, resumption: Resumption) {
        let (store, run) = (&*self.relay.outlet.store, &self.relay.held.record);
        match resume::done(store, run, resumption).await {
            Ok(done) => self.attempt.set_done(done),
            Err(why) if self.first_call == Method::Run => {
                let note = format!("not resuming: {why}");
                self.context.log_now(LogStream::System, &note);
            }
            Err(_) => {}
        }
    }

    pub async fn run(mut self: Box<Self>) {
        if let Some(resumption) = self.resumption.take() {
            Box::pin(self.resume(*resumption)).await;
        }
        let this = &mut *self;
        let (relay, supervisor, id) = (&mut this.relay, &this.supervisor, this.attempt.id());
        let call = Call {
            executor: &*this.executor,
            attempt: &this.attempt,
            context: &this.context,
            supervisor,
        };
        if this.first_call == Method::Attach {
            match Box::pin(relay.resume(id)).await {
                Ok(cursor) => supervisor.assume_log_cursor(cursor),
                Err(error) => {
                    tracing::warn!(attempt = %id, %error, "cannot find where its log ends")
                }
            }
        }
        let mut first = call.ask(this.first_call);
        // An attempt that ends at once is spared the timers and their memory.
        let outcome = match poll_immediate(&mut first).await {
            Some(Ok(Ok(outcome))) => outcome,
            answer => {
                let first = match answer {
                    Some(answer) => std::future::ready(answer).boxed(),
                    None => first.boxed(),
                };
                let deadlines =
                    Deadlines::new(call, this.timeout, this.start_timeout, this.first_call);
                Box::pin(deadlines.supervise(first, relay)).await
            }
        };
        loop {
            if !relay.is_free() {
                Box::pin(relay.send_logs(id)).await;
            }
            match supervisor.try_next_with_reports() {
                Some((logs @ Update::Logs(_), reports)) => relay.pass_on(logs, reports),
                Some(_) => {}
                None => break,
            }
        }
        let started = supervisor.started_at().map(Time::from);
        relay.send(AttemptEvent::Ended(started, supervisor.redact(outcome)));
    }
}
