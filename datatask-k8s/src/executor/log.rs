//! Copying an attempt's log to its context, from the container's start to its end.

use std::ops::ControlFlow;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::Utc;
use datatask_core::executor::LogBatch;
use datatask_core::{Context, ExecutorError, LogStream};
use kube::api::LogParams;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, Failure};
use crate::logs::Response;

const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();
/// A response that has brought fewer bytes than this was never far behind.
const BUSY: usize = 256 << 10;
const QUIET: Duration = Duration::from_secs(2);
/// About 15 seconds, in which a kubelet can restart.
const LAST_TRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);
/// For what is already on its way from a container whose end will not be seen.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// How far the container has got. The text is its pod's name.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Progress {
    Waiting,
    Running(String),
    Ended(String),
    /// It never ran, or its pod is gone or given up.
    Abandoned,
}

pub(super) struct LogCopier<'a> {
    pub cluster: &'a Cluster,
    pub context: &'a Context,
}

impl LogCopier<'_> {
    /// Returns once the log is drained. It fails only while the API server is unavailable, since a
    /// problem with the log alone must not fail the job.
    pub async fn copy(&self, mut progress: watch::Receiver<Progress>) -> Result<(), ExecutorError> {
        let mut live = None;
        loop {
            let current = progress.borrow_and_update().clone();
            match current {
                Progress::Waiting => changed(&mut progress).await,
                Progress::Running(pod) => live = self.follow(&pod, &mut progress).await,
                Progress::Ended(pod) => return self.drain(&pod, live).await,
                Progress::Abandoned => {
                    let _ = timeout(FLUSH_TIMEOUT, self.exhaust(live)).await;
                    return Ok(());
                }
            }
        }
    }

    /// Follows the log until `progress` changes, and returns the response that is open then.
    async fn follow(
        &self,
        pod: &str,
        progress: &mut watch::Receiver<Progress>,
    ) -> Option<Response> {
        let mut delays = RECONNECT.build();
        loop {
            let opened = tokio::select! {
                opened = self.open(pod, true) => opened,
                () = changed(progress) => return None,
            };
            match opened {
                Ok(mut response) => {
                    let before = response.reader.newest();
                    if self.relay(pod, &mut response, progress).await.is_break() {
                        return Some(response);
                    }
                    if response.reader.newest() != before {
                        delays = RECONNECT.build();
                    }
                }
                Err(failure) => tracing::debug!(pod, %failure, "cannot follow the log"),
            }
            tokio::select! {
                () = sleep(delays.next().unwrap_or_default()) => {}
                () = changed(progress) => return None,
            }
        }
    }

    /// Copies a followed response until it is of no more use, or breaks when `progress` changes.
    async fn relay(
        &self,
        pod: &str,
        response: &mut Response,
        progress: &mut watch::Receiver<Progress>,
    ) -> ControlFlow<()> {
        let (mut copied, mut has_caught_up) = (0, false);
        loop {
            let newest = response.reader.newest();
            let may_be_stuck = copied > BUSY && !has_caught_up;
            tokio::select! {
                batch = response.next() => match batch {
                    Ok(Some(batch)) => {
                        copied = batch.size().saturating_add(copied);
                        self.write(batch).await;
                    }
                    _ => return ControlFlow::Continue(()),
                },
                () = changed(progress) => return ControlFlow::Break(()),
                is_stuck = self.is_stuck_at(pod, newest), if may_be_stuck => {
                    if is_stuck {
                        return ControlFlow::Continue(());
                    }
                    has_caught_up = true;
                }
            }
        }
    }

    /// Whether the log has lines after `newest` that a silent response does not deliver. The
    /// kubelet looks out for rotations only once it has caught up, so it can stay on an old file.
    async fn is_stuck_at(&self, pod: &str, newest: Option<i64>) -> bool {
        loop {
            sleep(QUIET).await;
            if let Some(last) = self.last_timestamp(pod).await {
                if Some(last) <= newest {
                    return false;
                }
                sleep(QUIET).await;
                return true;
            }
        }
    }

    async fn last_timestamp(&self, pod: &str) -> Option<i64> {
        let params = LogParams {
            tail_lines: Some(1),
            ..Default::default()
        };
        let mut response = Response::open(self.cluster, pod, None, params).await.ok()?;
        while response.next().await.ok()?.is_some() {}
        response.reader.newest()
    }

    /// Copies the rest of the log of a container that has ended.
    async fn drain(&self, pod: &str, mut live: Option<Response>) -> Result<(), ExecutorError> {
        // The kubelet takes up to a second to end a followed response, and a fresh one is quicker.
        // But only the followed one can still read a file that has been rotated away or deleted.
        if live.is_some() {
            let cursor = self.context.log_cursor();
            if self.copy_if_seamless(pod).await {
                return Ok(());
            }
            live.take_if(|_| self.context.log_cursor() != cursor);
        }
        let _ = self.exhaust(live).await;

        let mut delays = LAST_TRIES.build();
        let problem = loop {
            let problem = match self.open(pod, false).await {
                Ok(response) => match self.exhaust(Some(response)).await {
                    Ok(()) => return Ok(()),
                    Err(error) => error.to_string(),
                },
                Err(failure) if failure.is_not_found() => return Ok(()),
                Err(failure) if !failure.is_transient() => break failure.to_string(),
                Err(failure) => failure.to_string(),
            };
            self.cluster.check_ready().await?;
            match delays.next() {
                Some(delay) => sleep(delay).await,
                None => break problem,
            }
        };
        let (mut batch, note) = (LogBatch::new(), "the end of the log may be missing");
        let note = format!("{note}: {problem}");
        batch.push(LogStream::System, Utc::now(), note.as_bytes());
        self.context.write_logs(batch).await;
        Ok(())
    }

    /// Whether a fresh response carried on from the cursor to the end of the log.
    async fn copy_if_seamless(&self, pod: &str) -> bool {
        let Ok(mut response) = self.open(pod, false).await else {
            return false;
        };
        loop {
            match response.next().await {
                Ok(Some(batch)) if !response.reader.found_gap() => self.write(batch).await,
                Ok(None) if response.reader.is_seamless() => {
                    self.write(response.reader.finish()).await;
                    return true;
                }
                _ => return false,
            }
        }
    }

    async fn exhaust(&self, response: Option<Response>) -> std::io::Result<()> {
        if let Some(mut response) = response {
            while let Some(batch) = response.next().await? {
                self.write(batch).await;
            }
            self.write(response.reader.finish()).await;
        }
        Ok(())
    }

    async fn open(&self, pod: &str, follow: bool) -> Result<Response, Failure> {
        let params = LogParams {
            follow,
            ..Default::default()
        };
        Response::open(self.cluster, pod, self.context.log_cursor(), params).await
    }

    async fn write(&self, batch: LogBatch) {
        if !batch.is_empty() {
            self.context.write_logs(batch).await;
        }
    }
}

async fn changed(progress: &mut watch::Receiver<Progress>) {
    if progress.changed().await.is_err() {
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests;
