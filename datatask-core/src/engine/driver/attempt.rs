//! The task that sees one attempt through, from its launch to the report of its end.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::poll_immediate;

use super::call::Call;
use super::deadlines::Deadlines;
use super::relay::Relay;
use super::{News, Run};
use crate::engine::shared::Shared;
use crate::executor::{Supervisor, Update};
use crate::run::Time;
use crate::{Attempt, Context, Executor};

const START_TIMEOUT: Duration = Duration::from_secs(600);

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
            answer => {
                let first = answer.map_or_else(
                    || first.boxed(),
                    |answer| std::future::ready(answer).boxed(),
                );
                let deadlines =
                    Deadlines::new(supervisor, attempt, timeout, start_timeout, is_inherited);
                Box::pin(call.supervise(first, relay, deadlines)).await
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
