//! Follows a started container to its end, stopping it on request.

use std::pin::pin;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::ContainerState;
use bollard::query_parameters::KillContainerOptionsBuilder;
use chrono::{DateTime, Utc};
use datatask_core::{ExecutorError, Outcome, Reason, Stop};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Job;
use super::handle::{Handle, Phase};
use crate::container::{Container, state};
use crate::error::{CONFLICT, Fault, NOT_FOUND, failed_to, status};

/// A stop does not wait longer than this for a store that is unavailable.
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(2);

impl Job<'_> {
    pub(super) async fn follow(
        &self,
        handle: &Handle,
        container: &Container,
    ) -> Result<Outcome, Fault> {
        let at_first = state(container);
        self.context
            .started_at(time(&at_first.started_at).unwrap_or_else(Utc::now));
        let exited = CancellationToken::new();
        let result = async {
            let mut was_stopped = handle.phase == Phase::Stopping;
            if at_first.running == Some(true) {
                self.wait_or_stop(handle, container, &mut was_stopped)
                    .await?;
            }
            exited.cancel();
            let outputs = self.daemon.read_output_file(&handle.container).await?;
            Ok((was_stopped, outputs))
        };
        let ((was_stopped, outputs), ()) =
            tokio::try_join!(result, self.copy_logs(&handle.container, &exited))?;
        // Last, so that outputs and logs which went with the container do not pass for empty.
        let at_last = state(&self.inspect(handle).await?);
        if at_last.running == Some(true) {
            return Err(ExecutorError::transient("Docker stopped watching the container").into());
        }
        Ok(outcome(&at_last, was_stopped, outputs))
    }

    async fn wait_or_stop(
        &self,
        handle: &Handle,
        container: &Container,
        was_stopped: &mut bool,
    ) -> Result<(), ExecutorError> {
        let mut exit = pin!(self.wait(&handle.container));
        let stop = tokio::select! {
            biased;
            exited = &mut exit => return exited,
            stop = self.context.stop_requested() => stop,
        };
        // A job that tidies up and exits 0 must not pass for a success after a restart.
        let checkpoint = self.context.checkpoint(handle.in_phase(Phase::Stopping));
        timeout(CHECKPOINT_PATIENCE, checkpoint)
            .await
            .unwrap_or(Ok(()))?;
        if stop == Stop::Graceful {
            // The manifest's signal, or else the image's.
            let signal = container
                .config
                .as_ref()
                .and_then(|c| c.stop_signal.as_deref());
            let signal = signal.filter(|name| !name.is_empty()).unwrap_or("SIGTERM");
            *was_stopped |= self.signal(&handle.container, signal).await?;
            tokio::select! {
                biased;
                exited = &mut exit => return exited,
                () = sleep(self.attempt.manifest().stop_grace()) => {}
                () = self.context.kill_requested() => {}
            }
        }
        *was_stopped |= self.signal(&handle.container, "SIGKILL").await?;
        exit.await
    }

    /// Asks again now and then, since the network may have dropped the idle connection.
    async fn wait(&self, container: &str) -> Result<(), ExecutorError> {
        let answer = loop {
            let mut waiting = pin!(self.daemon.client.wait_container(container, None));
            match timeout(self.daemon.idle_limit(), waiting.next()).await {
                Ok(answer) => break answer,
                // Unlike the wait, this fails when the daemon has stopped answering.
                Err(_) => {
                    let found = self.daemon.inspect(container).await?;
                    if found.is_none_or(|found| state(&found).running != Some(true)) {
                        return Ok(());
                    }
                }
            }
        };
        match answer {
            // The client reports any exit code but 0 as an error.
            None | Some(Ok(_) | Err(Error::DockerContainerWaitError { .. })) => Ok(()),
            Some(Err(error)) if status(&error) == Some(NOT_FOUND) => Ok(()),
            Some(Err(error)) => Err(failed_to("wait for the container", &error)),
        }
    }

    /// Says whether the container was still running.
    async fn signal(&self, container: &str, signal: &str) -> Result<bool, ExecutorError> {
        let options = KillContainerOptionsBuilder::new().signal(signal).build();
        match self
            .daemon
            .client
            .kill_container(container, Some(options))
            .await
        {
            Ok(()) => Ok(true),
            Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => Ok(false),
            Err(error) => Err(failed_to("stop the container", &error)),
        }
    }
}

fn outcome(state: &ContainerState, was_stopped: bool, outputs: Option<Vec<u8>>) -> Outcome {
    let code = state
        .exit_code
        .and_then(|code| i32::try_from(code).ok())
        .unwrap_or(-1);
    let mut outcome = if was_stopped {
        Outcome::stopped()
    } else if state.oom_killed == Some(true) {
        // Whatever the code: a script may carry on after the kernel kills its child.
        let message = "a process was killed for lack of memory: raise `memory-limit`";
        Outcome::failed(Reason::OutOfMemory, message)
    } else if code == 0 && outputs.is_none() {
        let message = "$DATATASK_OUTPUT was removed or replaced: append to it instead";
        Outcome::failed(Reason::BadOutput, message)
    } else {
        Outcome::exited(code)
    };
    if let Some(finished_at) = time(&state.finished_at) {
        outcome = outcome.with_finished_at(finished_at);
    }
    (outcome.with_exit_code(code)).with_output_file(&outputs.unwrap_or_default())
}

/// Docker writes the year 1 for a time that has not come.
fn time(text: &Option<String>) -> Option<DateTime<Utc>> {
    let time = DateTime::parse_from_rfc3339(text.as_deref()?).ok()?;
    (time.timestamp() > 0).then(|| time.to_utc())
}
