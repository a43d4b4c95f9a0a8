//! Passes what an executor reports on to the driver.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{Message, News};
use crate::engine::shared::{LOG_BYTES_IN_FLIGHT, Shared};
use crate::executor::Update;
use crate::logs::LogBatch;
use crate::store::LogChunk;
use crate::{AttemptId, Error};

pub(super) struct Relay {
    pub shared: Arc<Shared>,
    pub key: u64,
    pub node: u32,
    lines: u64,
    bytes: u64,
    cursor: Option<String>,
    /// Lines that wait for room on the way to the store.
    held_back: Option<LogBatch>,
    /// Closes when the last checkpoint is stored.
    storing: Option<oneshot::Receiver<()>>,
}

impl Relay {
    pub fn new(shared: Arc<Shared>, key: u64, node: u32) -> Self {
        Self {
            shared,
            key,
            node,
            lines: 0,
            bytes: 0,
            cursor: None,
            held_back: None,
            storing: None,
        }
    }

    /// Goes on from the stored log, and returns its cursor.
    pub async fn resume(&mut self, attempt: &AttemptId) -> Result<Option<String>, Error> {
        let last = self
            .shared
            .patiently(|| async { Ok(self.shared.store.last_log_chunk(attempt).await?) })
            .await?;
        if let Some(chunk) = last {
            (self.lines, self.bytes, self.cursor) = (
                chunk.lines.end,
                chunk.offset + chunk.data.len() as u64,
                chunk.cursor,
            );
        }
        Ok(self.cursor.clone())
    }

    pub fn tell(&self, news: News) {
        self.shared
            .send(Message::Attempt(self.key, self.node, news));
    }

    /// Only while it [`is_free`](Self::is_free).
    pub fn pass_on(&mut self, update: Update) {
        match update {
            Update::Waiting(reason) => self.tell(News::Waiting(reason)),
            Update::Started(time) => self.tell(News::Started(time.into())),
            Update::Checkpoint(checkpoint) => {
                let (storing, stored) = oneshot::channel();
                self.storing = Some(stored);
                self.tell(News::Checkpoint(checkpoint, storing));
            }
            Update::Logs(batch) => self.held_back = Some(batch),
        }
    }

    pub fn is_free(&self) -> bool {
        self.held_back.is_none()
    }

    /// Whether the executor may be held up by the store, over its logs or its checkpoint.
    pub fn waits_for_store(&self) -> bool {
        !self.is_free() || self.storing.is_some()
    }

    /// Returns when one of those waits is over. Cancel safe.
    pub async fn wait_for_store(&mut self, attempt: &AttemptId) {
        if !self.is_free() {
            self.send_logs(attempt).await;
        } else if let Some(stored) = &mut self.storing {
            let _ = stored.await;
            self.storing = None;
        }
    }

    /// Sends the lines that were held back, once there is room. Cancel safe.
    pub async fn send_logs(&mut self, attempt: &AttemptId) {
        let Some(size) = self.held_back.as_ref().map(LogBatch::size) else {
            return;
        };
        let room = self
            .shared
            .log_room
            .clone()
            .acquire_many_owned(size.min(LOG_BYTES_IN_FLIGHT) as u32)
            .await;
        if let (Some(batch), Ok(room)) = (self.held_back.take(), room) {
            self.send_chunk(attempt, batch, room);
        }
    }

    fn send_chunk(&mut self, attempt: &AttemptId, batch: LogBatch, room: OwnedSemaphorePermit) {
        let (lines, offset) = (self.lines..self.lines + u64::from(batch.lines), self.bytes);
        (self.lines, self.bytes) = (lines.end, offset + batch.data.len() as u64);
        self.cursor = batch.cursor.or(self.cursor.take());
        let chunk = LogChunk {
            attempt: attempt.clone(),
            lines,
            offset,
            data: batch.data,
            cursor: self.cursor.clone(),
        };
        self.tell(News::Logs(Box::new(chunk), room));
    }
}
