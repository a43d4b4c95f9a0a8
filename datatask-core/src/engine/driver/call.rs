//! Asks an executor about one attempt until it has an outcome.

use backon::BackoffBuilder;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::sleep;

use crate::engine::background::catch_panic;
use crate::engine::lifecycle::outage_backoff;
use crate::executor::Supervisor;
use crate::{Attempt, Context, Executor, ExecutorError, Outcome, Reason};

/// The outer error is the message of a panic.
pub(super) type Answer = Result<Result<Outcome, ExecutorError>, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Run,
    Attach,
}

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub executor: &'a dyn Executor,
    pub attempt: &'a Attempt,
    pub context: &'a Context,
    pub supervisor: &'a Supervisor,
}

impl<'a> Call<'a> {
    pub fn ask(self, method: Method) -> impl Future<Output = Answer> + Send + Unpin + 'a {
        let (attempt, context) = (self.attempt.clone(), self.context.clone());
        let call = futures_util::future::lazy(move |_| match method {
            Method::Run => self.executor.run(attempt, context),
            Method::Attach => self.executor.attach(attempt, context),
        });
        catch_panic(call.flatten())
    }

    /// A two-phase launch that has no checkpoint, and has not started, has left nothing running.
    pub fn may_be_running(self) -> bool {
        self.context.handle().is_some() || self.supervisor.started_at().is_some()
    }

    /// Attaches again after each transient error, and whenever the driver asks.
    pub async fn outcome(self, mut call: BoxFuture<'a, Answer>) -> Outcome {
        let mut delays = outage_backoff().build();
        let mut dropped_because = None;
        loop {
            let answer = tokio::select! {
                biased;
                answer = call => answer,
                reason = self.supervisor.reattach_requested() => {
                    dropped_because = Some(reason);
                    call = self.ask(Method::Attach).boxed();
                    continue;
                }
            };
            match answer {
                Ok(Ok(outcome)) => return self.explain(outcome, dropped_because),
                Ok(Err(error)) if error.is_transient() => self.context.waiting(error.to_string()),
                Ok(Err(error)) => return self.failed(Reason::Interrupted, error.to_string()),
                Err(panic) => {
                    return self
                        .failed(Reason::ExitCode, format!("the executor panicked: {panic}"));
                }
            }
            if self.supervisor.requested_stop().is_some() && !self.may_be_running() {
                return Outcome::stopped();
            }
            sleep(delays.next().unwrap_or_default()).await;
            call = self.ask(Method::Attach).boxed();
        }
    }

    fn failed(self, once_started: Reason, message: String) -> Outcome {
        match self.supervisor.started_at() {
            Some(_) => Outcome::failed(once_started, message),
            None => Outcome::failed(Reason::CannotStart, message),
        }
    }

    fn explain(self, mut outcome: Outcome, dropped_because: Option<&str>) -> Outcome {
        if let Some(reason) = dropped_because
            && outcome.reason == Some(Reason::Interrupted)
            && self.context.handle().is_none()
        {
            outcome.message = Some(reason.to_owned());
        }
        outcome
    }
}
