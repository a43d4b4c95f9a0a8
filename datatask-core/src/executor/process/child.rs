//! Follows a program and its process group to their end.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::{Pin, pin};
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, maybe_done};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::watch;
use tokio::time::timeout;

use super::files::Files;
use super::logs;
use super::survivors::Survivors;
use crate::executor::{Attempt, Context, Outcome, Stop};
use crate::{LogStream, Reason};

/// If the pipes stay open for longer than this after the exit, something has left the group.
const PIPES_CLOSE_WITHIN: Duration = Duration::from_millis(100);

/// A program that leads a process group. Dropping it kills the group.
pub struct Child {
    process: tokio::process::Child,
    /// Forgotten once the program is reaped, since its number may then be given to another.
    group: Option<Pid>,
}

pub struct End {
    pub outcome: Outcome,
    pub left_nothing: bool,
}

impl Child {
    pub fn new(process: tokio::process::Child) -> Self {
        let group = process.id().and_then(|id| Pid::from_raw(id as i32));
        Self { process, group }
    }

    pub async fn follow(mut self, attempt: &Attempt, context: &Context, files: &Files) -> End {
        let (abandon, abandoned) = watch::channel(false);
        let (stdout, stderr) = (self.process.stdout.take(), self.process.stderr.take());
        let mut logs = pin!(maybe_done(join(
            logs::copy(stdout, LogStream::Stdout, context, abandoned.clone()),
            logs::copy(stderr, LogStream::Stderr, context, abandoned),
        )));
        let survivors = Survivors::new(attempt.id(), files);

        let mut logs_ended = false;
        let stop = loop {
            tokio::select! {
                biased;
                _ = self.process.wait() => break None,
                stop = context.stop_requested() => break Some(stop),
                () = &mut logs, if !logs_ended => logs_ended = true,
            }
        };
        let stop = stop.filter(|_| matches!(self.process.try_wait(), Ok(None)));
        if stop == Some(Stop::Graceful) {
            tokio::select! {
                () = self.ask_to_stop(attempt, &survivors, logs.as_mut()) => {}
                () = context.kill_requested() => {}
            }
        }
        let group_was_alive = self.kill_group();
        let status = self.process.wait().await;

        let mut left_nothing = stop.is_none()
            && !group_was_alive
            && timeout(PIPES_CLOSE_WITHIN, &mut logs).await.is_ok();
        if !left_nothing {
            // `release` tries again, and reports a failure.
            left_nothing = survivors.kill().await.is_ok();
            abandon.send_replace(true);
            logs.await;
        }
        End {
            outcome: outcome(status, stop.is_some()),
            left_nothing,
        }
    }

    /// Sends the stop signal, and waits out the grace unless all have ended before.
    async fn ask_to_stop(
        &mut self,
        attempt: &Attempt,
        survivors: &Survivors<'_>,
        logs: Pin<&mut impl Future>,
    ) {
        let manifest = attempt.manifest();
        let mut groups = survivors.groups().await.unwrap_or_default();
        groups.extend(self.group);
        for group in groups {
            // One that has just ended needs no signal.
            let _ = kill_process_group(group, signal(manifest.stop_signal()));
        }
        // A shell dies at once, so the pipes tell when its children have finished tidying up.
        let all_ended = logs.then(|_| self.process.wait());
        let _ = timeout(manifest.stop_grace(), all_ended).await;
    }

    /// Says whether there was anything to kill.
    fn kill_group(&mut self) -> bool {
        let kill = |group| kill_process_group(group, Signal::KILL) != Err(rustix::io::Errno::SRCH);
        self.group.take().is_some_and(kill)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill_group();
    }
}

fn signal(name: Option<&str>) -> Signal {
    match name {
        Some("SIGHUP") => Signal::HUP,
        Some("SIGINT") => Signal::INT,
        Some("SIGQUIT") => Signal::QUIT,
        Some("SIGABRT") => Signal::ABORT,
        Some("SIGKILL") => Signal::KILL,
        Some("SIGALRM") => Signal::ALARM,
        Some("SIGUSR1") => Signal::USR1,
        Some("SIGUSR2") => Signal::USR2,
        Some("SIGWINCH") => Signal::WINCH,
        _ => Signal::TERM,
    }
}

fn outcome(status: io::Result<ExitStatus>, was_stopped: bool) -> Outcome {
    let status = match status {
        Ok(status) => status,
        Err(error) => {
            let message = format!("something else in this program took its exit status: {error}");
            return Outcome::failed(Reason::Interrupted, message);
        }
    };
    // As shells and container runtimes report a death by a signal.
    let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    match (was_stopped, status.signal()) {
        (true, _) => Outcome::stopped(),
        (false, Some(_)) => Outcome::failed(Reason::ExitCode, format!("killed by {status}")),
        (false, None) => Outcome::exited(code),
    }
    .with_exit_code(code)
}
