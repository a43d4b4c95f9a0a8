//! Bounds the memory of reads that cost as much as a run or a definition is large.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::error::{Cause, Result};

const READS_AT_ONCE: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// How many MiB of documents may be on their way to clients. Those under one do not count.
const UNSENT_MIB: usize = 128;

/// A document about more steps than this is written off the runtime's threads.
const MANY_STEPS: usize = 500;

/// A few reads run at once, and only one of each subject. So the readers of one large run queue
/// behind each other, and leave the other slots to everyone else.
pub(crate) struct HeavyReads {
    slots: Arc<Semaphore>,
    subjects: Mutex<HashMap<String, Weak<Semaphore>>>,
    unsent: Arc<Semaphore>,
}

impl HeavyReads {
    pub fn new() -> Self {
        Self {
            slots: Arc::new(Semaphore::new(READS_AT_ONCE)),
            subjects: Mutex::default(),
            unsent: Arc::new(Semaphore::new(UNSENT_MIB)),
        }
    }

    /// Does `read` in its turn. What it returns should be small.
    pub async fn run<T: Send + 'static>(
        &self,
        subject: &str,
        read: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (result, _turn) = self.run_and_keep_turn(subject, read).await?;
        Ok(result)
    }

    /// Does `read` in its turn, and responds with its JSON once few enough responses are unsent.
    pub async fn respond(
        &self,
        subject: &str,
        read: impl Future<Output = Result<Document>> + Send + 'static,
    ) -> Result<Response> {
        let (mut document, _turn) = self.run_and_keep_turn(subject, read).await?;
        let mib = (document.json.len() >> 20).min(UNSENT_MIB);
        if mib > 0 {
            document.unsent = Some(acquire(self.unsent.clone(), mib as u32).await?);
        }
        Ok(document.into_response())
    }

    async fn run_and_keep_turn<T: Send + 'static>(
        &self,
        subject: &str,
        read: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit)> {
        let turn = acquire(self.queue_of(subject), 1).await?;
        let slot = acquire(self.slots.clone(), 1).await?;
        // Work on another thread goes on if the client leaves, so the slot must stay with it.
        let task = tokio::spawn(async move {
            let _slot = slot;
            Ok((read.await?, turn))
        });
        task.await?
    }

    fn queue_of(&self, subject: &str) -> Arc<Semaphore> {
        let mut subjects = self.subjects.lock().unwrap_or_else(PoisonError::into_inner);
        subjects.retain(|_, queue| queue.strong_count() > 0);
        if let Some(queue) = subjects.get(subject).and_then(Weak::upgrade) {
            return queue;
        }
        let queue = Arc::new(Semaphore::new(1));
        subjects.insert(subject.to_owned(), Arc::downgrade(&queue));
        queue
    }
}

async fn acquire(semaphore: Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit> {
    match timeout(LONGEST_WAIT, semaphore.acquire_many_owned(count)).await {
        Ok(Ok(permit)) => Ok(permit),
        _ => Err(Cause::Busy.because("the server is busy with other large reads; try again later")),
    }
}

/// JSON whose size grows with a number of steps.
pub(crate) struct Document {
    json: Vec<u8>,
    /// Freed with the bytes, when the last is sent or the connection closes.
    unsent: Option<OwnedSemaphorePermit>,
}

impl Document {
    pub async fn new<T: Serialize>(
        steps: usize,
        value: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Self> {
        let write = move || serde_json::to_vec(&value());
        let json = if steps <= MANY_STEPS {
            write()
        } else {
            tokio::task::spawn_blocking(write).await?
        };
        let json = json.map_err(|error| Cause::Internal.because(error.to_string()))?;
        Ok(Self { json, unsent: None })
    }
}

impl AsRef<[u8]> for Document {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl IntoResponse for Document {
    fn into_response(self) -> Response {
        (
            [(header::CONTENT_TYPE, "application/json")],
            Bytes::from_owner(self),
        )
            .into_response()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::http::StatusCode;
    use tokio::task::JoinHandle;
    use tokio::time::sleep;

    use super::*;

    /// Starts a read of each subject that never ends, and counts those that have begun.
    async fn endless(
        reads: &Arc<HeavyReads>,
        subjects: Vec<String>,
    ) -> (usize, Vec<JoinHandle<Result<()>>>) {
        let begun = Arc::new(AtomicUsize::new(0));
        let mut requests = Vec::new();
        for subject in subjects {
            let (reads, begun) = (reads.clone(), begun.clone());
            let read = async move {
                begun.fetch_add(1, Ordering::Relaxed);
                std::future::pending().await
            };
            requests.push(tokio::spawn(async move { reads.run(&subject, read).await }));
        }
        sleep(Duration::from_secs(1)).await;
        (begun.load(Ordering::Relaxed), requests)
    }

    async fn respond(reads: &HeavyReads, mib: usize) -> Response {
        let document = Document {
            json: vec![0; mib << 20],
            unsent: None,
        };
        reads
            .respond("run", async { Ok(document) })
            .await
            .into_response()
    }

    #[tokio::test(start_paused = true)]
    async fn twenty_readers_of_one_run_take_one_slot() {
        let reads = Arc::new(HeavyReads::new());
        let (begun, _requests) = endless(&reads, vec!["large".into(); 20]).await;
        assert_eq!(begun, 1);
        assert_eq!(respond(&reads, 0).await.status(), StatusCode::OK);
    }

    #[tokio::test(start_paused = true)]
    async fn few_reads_run_at_once_even_after_their_clients_leave() {
        let reads = Arc::new(HeavyReads::new());
        let (begun, requests) = endless(&reads, (0..20).map(|run| run.to_string()).collect()).await;
        assert_eq!(begun, READS_AT_ONCE);
        for request in requests {
            request.abort();
        }
        assert_eq!(
            respond(&reads, 0).await.status(),
            StatusCode::SERVICE_UNAVAILABLE
        );
    }

    #[tokio::test(start_paused = true)]
    async fn unread_responses_hold_up_only_large_ones() {
        let reads = HeavyReads::new();
        let unread = respond(&reads, UNSENT_MIB + 1).await;
        assert_eq!(unread.status(), StatusCode::OK);
        assert_eq!(respond(&reads, 0).await.status(), StatusCode::OK);
        assert_eq!(
            respond(&reads, 1).await.status(),
            StatusCode::SERVICE_UNAVAILABLE
        );
        drop(unread);
        assert_eq!(respond(&reads, 1).await.status(), StatusCode::OK);
    }
}
