//! Copies a container's whole log to its attempt, once.

use std::pin::pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::models::EventMessage;
use bollard::query_parameters::{EventsOptionsBuilder, LogsOptionsBuilder};
use chrono::DateTime;
use datatask_core::executor::LogBatch;
use datatask_core::{ExecutorError, Outcome};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Job;
use crate::container::{LogReader, continues};
use crate::error::{failed_to, refusal};

/// A frame holds at most 16 KiB, which bounds a batch.
const FRAMES_AT_ONCE: usize = 64;
/// A live stream that is this quiet after the container's exit has missed it.
const SILENCE_AFTER_EXIT: Duration = Duration::from_secs(2);
const PAUSE_BEFORE_REOPENING: Duration = Duration::from_secs(5);
/// A history of this length may have lost its beginning.
const EVENTS_KEPT: usize = 256;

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
            let chunk = tokio::select! {
                biased;
                chunk = chunks.next() => chunk,
                () = silence_after(exited) => None,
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

    /// Timestamps are in nanoseconds, and only the frames of one long line share one.
    async fn reached_the_end(&self, container: &str, reading: &Reading) -> bool {
        if reading.problem.is_some() || reading.last_frame.as_ref().is_some_and(continues) {
            return false;
        }
        let options = options().tail("1").build();
        let mut tail = pin!(self.daemon.client.logs(container, Some(options)));
        tail.try_next()
            .await
            .is_ok_and(|last| last == reading.last_frame)
    }

    /// What a container writes while its daemon is down waits in a pipe, and goes with it if it
    /// ends first. Docker leaves no mark of that, so say when it may have happened.
    pub(super) async fn note_unwatched_end(&self, container: &str, outcome: &Outcome) {
        let end = outcome
            .finished_at()
            .and_then(|end| end.timestamp_nanos_opt());
        let shows_it_was_up = |event: &EventMessage| {
            let actor = event.actor.as_ref().and_then(|actor| actor.id.as_deref());
            event.time_nano <= end
                || (actor == Some(container) && event.action.as_deref() == Some("die"))
        };
        let history = self.history().await;
        if history.is_some_and(|events| !events.iter().any(shows_it_was_up)) {
            let note = "Docker has restarted since this container ended: lines written while the \
                        daemon was down, if any, are lost";
            self.note(vec![note.to_owned()]).await;
        }
    }

    /// Every event since the daemon started, if it still has them all.
    async fn history(&self) -> Option<Vec<EventMessage>> {
        let client = &self.daemon.client;
        let now = DateTime::parse_from_rfc3339(&client.info().await.ok()?.system_time?).ok()?;
        let now = format!("{}.{:09}", now.timestamp(), now.timestamp_subsec_nanos());
        let options = EventsOptionsBuilder::new().since("1").until(&now).build();
        let events = client.events(Some(options)).try_collect();
        let events: Vec<_> = timeout(client.timeout(), events).await.ok()?.ok()?;
        (events.len() < EVENTS_KEPT).then_some(events)
    }

    async fn write(&self, mut batch: LogBatch, reader: &LogReader) {
        if !batch.is_empty() {
            batch.set_cursor(reader.cursor());
            self.context.write_logs(batch).await;
        }
    }
}

async fn silence_after(exited: Option<&CancellationToken>) {
    match exited {
        Some(exited) => exited.cancelled().await,
        None => std::future::pending().await,
    }
    sleep(SILENCE_AFTER_EXIT).await;
}
