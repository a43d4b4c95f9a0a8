//! Copies a container's whole log to its attempt, once.

use std::pin::pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::LogsOptionsBuilder;
use datatask_core::executor::LogBatch;
use datatask_core::{ExecutorError, Outcome};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Job;
use super::history::restarted_since;
use crate::container::{LogReader, continues};
use crate::error::{failed_to, refusal};

/// A frame holds at most 16 KiB, which bounds a batch.
const FRAMES_AT_ONCE: usize = 64;
/// A live stream that is this quiet after a new line, or the container's exit, has missed it.
const DELIVERY_TIME: Duration = Duration::from_secs(2);
const PAUSE_BEFORE_REOPENING: Duration = Duration::from_secs(5);

/// One reading of the log, from its start.
struct Reading {
    reader: LogReader,
    last_frame: Option<LogOutput>,
    /// Why the daemon could give no more.
    problem: Option<String>,
}

fn options() -> LogsOptionsBuilder {
    LogsOptionsBuilder::new()
        .stdout(true)
        .stderr(true)
        .timestamps(true)
}

impl Job<'_> {
    /// Returns once `exited` is signalled and every line is written. Only a lost connection is an
    /// error: a log that the daemon cannot read never fails a job.
    pub(super) async fn copy_logs(
        &self,
        container: &str,
        exited: &CancellationToken,
    ) -> Result<(), ExecutorError> {
        let mut live = None;
        while !exited.is_cancelled() {
            live = Some(self.read(container, Some(exited)).await?);
            let _ = timeout(PAUSE_BEFORE_REOPENING, exited.cancelled()).await;
        }
        // Docker 20.10 can end a live stream short of the lines written just before an exit.
        let mut reading = match live {
            Some(live) if self.reached_the_end(container, &live).await => live,
            _ => self.read(container, None).await?,
        };
        let mut batch = LogBatch::new();
        reading.reader.finish(&mut batch);
        self.write(batch, &reading.reader).await;
        let note = |problem| format!("Docker could not give the rest of this log: {problem}");
        self.note(reading.problem.iter().map(note).collect()).await;
        Ok(())
    }

    /// With `exited`, it follows a running container.
    async fn read(
        &self,
        container: &str,
        exited: Option<&CancellationToken>,
    ) -> Result<Reading, ExecutorError> {
        let mut reading = Reading {
            reader: LogReader::after(self.context.log_cursor().as_deref()),
            last_frame: None,
            problem: None,
        };
        let options = options().follow(exited.is_some()).build();
        let frames = self.daemon.client.logs(container, Some(options));
        let mut chunks = pin!(frames.ready_chunks(FRAMES_AT_ONCE));
        while reading.problem.is_none() {
            let chunk = if let Some(exited) = exited {
                tokio::select! {
                    biased;
                    chunk = chunks.next() => chunk,
                    () = silence_after(exited) => None,
                    () = self.stalled(container, reading.last_frame.as_ref()) => None,
                }
            } else {
                let chunk = timeout(self.daemon.client.timeout(), chunks.next()).await;
                chunk.unwrap_or_else(|_| Some(vec![Err(Error::RequestTimeoutError)]))
            };
            let Some(chunk) = chunk else { break };
            let mut batch = LogBatch::new();
            for frame in chunk {
                reading.problem = match frame {
                    Ok(frame) => {
                        let frame = reading.last_frame.insert(frame);
                        reading.reader.push(&mut batch, frame).err()
                    }
                    Err(error) => match refusal(&error) {
                        Some(message) => Some(message.to_owned()),
                        None => return Err(failed_to("read the container's log", &error)),
                    },
                };
                if reading.problem.is_some() {
                    break;
                }
            }
            self.write(batch, &reading.reader).await;
        }
        Ok(reading)
    }

    /// Returns when a live stream that has been silent since `last_frame` is known to be dead.
    async fn stalled(&self, container: &str, last_frame: Option<&LogOutput>) {
        loop {
            sleep(self.daemon.idle_limit()).await;
            let newest = self.newest_frame(container).await;
            if newest.is_ok_and(|newest| newest.as_ref() != last_frame) {
                return sleep(DELIVERY_TIME).await;
            }
        }
    }

    /// Timestamps are in nanoseconds, and only the frames of one long line share one.
    async fn reached_the_end(&self, container: &str, reading: &Reading) -> bool {
        if reading.problem.is_some() || reading.last_frame.as_ref().is_some_and(continues) {
            return false;
        }
        let newest = self.newest_frame(container).await;
        newest.is_ok_and(|newest| newest == reading.last_frame)
    }

    async fn newest_frame(&self, container: &str) -> Result<Option<LogOutput>, Error> {
        let options = options().tail("1").build();
        let mut tail = pin!(self.daemon.client.logs(container, Some(options)));
        self.daemon.next_part(&mut tail).await
    }

    /// What a container writes while its daemon is down waits in a pipe, and goes with it if it
    /// ends first. Docker leaves no mark of that, so say when it may have happened.
    pub(super) async fn note_unwatched_end(&self, container: &str, outcome: &Outcome) {
        if restarted_since(&self.daemon.client, container, outcome.finished_at()).await {
            let note = "Docker has restarted since this container ended: lines written while the \
                        daemon was down, if any, are lost";
            self.note(vec![note.to_owned()]).await;
        }
    }

    async fn write(&self, mut batch: LogBatch, reader: &LogReader) {
        if !batch.is_empty() {
            batch.set_cursor(reader.cursor());
            self.context.write_logs(batch).await;
        }
    }
}

async fn silence_after(exited: &CancellationToken) {
    exited.cancelled().await;
    sleep(DELIVERY_TIME).await;
}
