//! Asks an executor about one attempt until it has an outcome.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use backon::BackoffBuilder;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::deadlines::Deadlines;
use super::patient_backoff;
use super::relay::Relay;
use crate::executor::{Supervisor, Update};
use crate::{Attempt, Context, Executor, ExecutorError, Outcome, Reason};

type Answer = Result<Result<Outcome, ExecutorError>, Box<dyn Any + Send>>;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub executor: &'a dyn Executor,
    pub attempt: &'a Attempt,
    pub context: &'a Context,
    pub supervisor: &'a Supervisor,
}

impl<'a> Call<'a> {
    pub fn ask(self, attach: bool) -> impl Future<Output = Answer> + Send + Unpin + 'a {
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
        let failed = |once_started, message| match self.supervisor.started_at() {
            Some(_) => Outcome::failed(once_started, message),
            None => Outcome::failed(Reason::CannotStart, message),
        };
        loop {
            match answer {
                Ok(Ok(outcome)) => return outcome,
                Ok(Err(error)) if error.is_transient() => self.context.waiting(error.to_string()),
                Ok(Err(error)) => return failed(Reason::Interrupted, error.to_string()),
                Err(panic) => return failed(Reason::ExitCode, panic_message(&*panic)),
            }
            if self.supervisor.requested_stop().is_some() && !self.may_be_running() {
                return Outcome::stopped();
            }
            sleep(delays.next().unwrap_or_default()).await;
            answer = self.ask(true).await;
        }
    }

    pub async fn supervise(
        self,
        first: BoxFuture<'a, Answer>,
        relay: &mut Relay,
        mut deadlines: Deadlines<'_>,
    ) -> Outcome {
        let mut work = std::pin::pin!(self.persist(first));
        let outcome = loop {
            let (is_free, waits_for_store) = (relay.is_free(), relay.waits_for_store());
            let waiting_since = waits_for_store.then(Instant::now);
            tokio::select! {
                biased;
                outcome = &mut work => break outcome,
                stop = self.supervisor.stop_stronger_than(deadlines.stop()) => deadlines.stopping(stop),
                () = deadlines.limit_reached(waits_for_store) => deadlines.enforce(),
                () = deadlines.patience_ended() => {
                    if deadlines.gives_up(self.may_be_running()) {
                        tracing::warn!(attempt = %self.attempt.id(), "its executor did not stop it in time");
                        break Outcome::stopped();
                    }
                }
                update = self.supervisor.next(), if is_free => {
                    if let Update::Started(time) = update {
                        deadlines.started(time);
                    }
                    relay.pass_on(update);
                }
                () = relay.wait_for_store(self.attempt.id()), if waits_for_store => {}
            }
            if let Some(since) = waiting_since {
                deadlines.waited_for_store(since.elapsed());
            }
        };
        deadlines.explain(outcome)
    }
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("the executor panicked: {}", text.unwrap_or("no message"))
}
