//! Passes what an executor reports on to the driver.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

use crate::engine::clock::Clock;
use crate::engine::held::{Held, RUN_LOG_BYTES};
use crate::engine::inbox::{AttemptEvent, Inbox, LogRoom, Message, Output};
use crate::engine::lifecycle::Lifecycle;
use crate::executor::{Reports, Update};
use crate::logs::LogBatch;
use crate::run::{LogPlace, NodeId};
use crate::store::LogChunk;
use crate::{AttemptId, Error, Store};

/// For all runs together: more than one run can take, so that a stuck one leaves room for the rest.
const LOG_BYTES_IN_FLIGHT: usize = 2 * RUN_LOG_BYTES;

/// What the relays of all an engine's attempts share.
pub(super) struct Outlet {
    pub inbox: Inbox,
    pub clock: Clock,
    pub store: Arc<dyn Store>,
    lifecycle: Lifecycle,
    log_room: Arc<Semaphore>,
}

impl Outlet {
    pub fn new(store: Arc<dyn Store>, lifecycle: Lifecycle, inbox: Inbox, clock: Clock) -> Self {
        Self {
            inbox,
            clock,
            store,
            lifecycle,
            log_room: Arc::new(Semaphore::new(LOG_BYTES_IN_FLIGHT)),
        }
    }
}

pub(super) struct Relay {
    pub outlet: Arc<Outlet>,
    pub held: Arc<Held>,
    pub node: NodeId,
    lines: u64,
    bytes: u64,
    cursor: Option<String>,
    /// Output that waits for room on the way to the store.
    held_back: Option<(LogBatch, Reports)>,
    /// Closes when the last checkpoint is stored.
    storing: Option<oneshot::Receiver<()>>,
}

impl Relay {
    pub fn new(outlet: Arc<Outlet>, held: Arc<Held>, node: NodeId, last_report: LogPlace) -> Self {
        Self {
            outlet,
            held,
            node,
            lines: last_report.lines,
            bytes: 0,
            cursor: last_report.cursor,
            held_back: None,
            storing: None,
        }
    }

    /// Goes on from the stored log or the last report, whichever came later, and returns its cursor.
    pub async fn resume(&mut self, attempt: &AttemptId) -> Result<Option<String>, Error> {
        let read = || async { Ok(self.outlet.store.last_log_chunk(attempt).await?) };
        if let Some(chunk) = self.outlet.lifecycle.retry_unavailable(read).await? {
            self.bytes = chunk.offset + chunk.data.len() as u64;
            if chunk.lines.end > self.lines {
                self.lines = chunk.lines.end;
                self.cursor = chunk.cursor;
            }
        }
        Ok(self.cursor.clone())
    }

    pub fn send(&self, event: AttemptEvent) {
        self.outlet
            .inbox
            .send(Message::Attempt(self.held.id, self.node, event));
    }

    /// Only while it [`is_free`](Self::is_free).
    pub fn pass_on(&mut self, update: Update, reports: Reports) {
        match update {
            Update::Waiting(reason) => self.send(AttemptEvent::Waiting(reason)),
            Update::Started(time) => self.send(AttemptEvent::Started(time.into())),
            Update::Checkpoint(checkpoint) => {
                let (storing, stored) = oneshot::channel();
                self.storing = Some(stored);
                self.send(AttemptEvent::Checkpoint(checkpoint, storing));
            }
            Update::Logs(batch) => self.held_back = Some((batch, reports)),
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
        let Some((batch, reports)) = &self.held_back else {
            return;
        };
        let size = (batch.size() + reports.bytes).min(RUN_LOG_BYTES) as u32;
        let of_run = self.held.log_room.clone().acquire_many_owned(size).await;
        let of_engine = self.outlet.log_room.clone().acquire_many_owned(size).await;
        if let (Some((batch, reports)), Ok(of_run), Ok(of_engine)) =
            (self.held_back.take(), of_run, of_engine)
        {
            let chunk = self.next_chunk(attempt, batch);
            let output = Box::new(Output { chunk, reports });
            self.send(AttemptEvent::Output(output, LogRoom { of_run, of_engine }));
        }
    }

    fn next_chunk(&mut self, attempt: &AttemptId, batch: LogBatch) -> LogChunk {
        let (lines, offset) = (self.lines..self.lines + u64::from(batch.lines), self.bytes);
        self.lines = lines.end;
        self.bytes += batch.data.len() as u64;
        self.cursor = batch.cursor.or(self.cursor.take());
        LogChunk {
            attempt: attempt.clone(),
            lines,
            offset,
            data: batch.data,
            cursor: self.cursor.clone(),
        }
    }
}
