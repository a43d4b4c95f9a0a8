//! Creates runs. Those that are asked for at once share a transaction, and so a flush.

use std::slice;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datatask_core::RunId;
use datatask_core::store::{NewRun, StoreError, StoreErrorKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::columns::required;
use super::{Backend, Database, Param, Result, Row, Write, batch};

/// The commits of runs under way wait for no more creations than this.
const MAX_GROUP: usize = 128;

/// A larger plan costs more than a flush does, and is not worth copying.
const MAX_GROUPED_BYTES: usize = 32 << 10;

/// The runs that wait to be created. Each has a task, and the one that holds `writing` serves several.
#[derive(Debug, Default)]
pub(super) struct Queue {
    waiting: Mutex<Vec<Request>>,
    writing: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Request {
    run: NewRun,
    ttl: Duration,
    since: Instant,
    reply: oneshot::Sender<Result<RunId>>,
}

impl Queue {
    fn waiting(&self) -> MutexGuard<'_, Vec<Request>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The oldest requests that share a lease's length, and whose callers have not given up.
    fn next_group(&self) -> Vec<Request> {
        let mut waiting = self.waiting();
        waiting.retain(|request| !request.reply.is_closed());
        let ttl = waiting.first().map(|request| request.ttl);
        let alike = waiting.extract_if(.., |request| Some(request.ttl) == ttl);
        alike.take(MAX_GROUP).collect()
    }
}

impl<B: Backend + 'static> Database<B> {
    pub async fn create_run(self: &Arc<Self>, run: &NewRun, ttl: Duration) -> Result<RunId> {
        if run.plan.len() + run.entry.len() > MAX_GROUPED_BYTES {
            return self.create_alone(run, ttl).await;
        }
        let (reply, answer) = oneshot::channel();
        self.creations.waiting().push(Request {
            run: run.clone(),
            ttl,
            since: Instant::now(),
            reply,
        });
        // In a task, so that a caller who gives up or stops polling holds up no other.
        tokio::spawn(self.clone().create_next_group());
        let crashed = |_| self.backend.error(sqlx::Error::WorkerCrashed);
        answer.await.map_err(crashed)?
    }

    async fn create_next_group(self: Arc<Self>) {
        let _writing = self.creations.writing.lock().await;
        let group = self.creations.next_group();
        let Some(&Request { ttl, since, .. }) = group.first() else {
            return;
        };
        let parts = group.into_iter().map(|one| (one.run, one.reply));
        let (runs, replies): (Vec<_>, Vec<_>) = parts.unzip();
        let ids = self.create_runs(&runs, ttl, since).await;
        for (index, reply) in replies.into_iter().enumerate() {
            let answer = match &ids {
                Ok(ids) => self.id_at(ids, index),
                // Only the run that the database objects to may fail.
                Err(error) if error.kind() == StoreErrorKind::Refused && runs.len() > 1 => {
                    self.create_alone(&runs[index], ttl).await
                }
                Err(error) => Err(StoreError::new(error.kind(), error.to_string())),
            };
            // Its caller may have given up meanwhile.
            let _ = reply.send(answer);
        }
    }

    async fn create_alone(&self, run: &NewRun, ttl: Duration) -> Result<RunId> {
        let ids = self
            .create_runs(slice::from_ref(run), ttl, Instant::now())
            .await?;
        self.id_at(&ids, 0)
    }

    fn id_at(&self, ids: &[RunId], index: usize) -> Result<RunId> {
        required(ids.get(index).cloned()).map_err(|cause| self.backend.error(cause))
    }

    /// For each run, the id of the one that is stored.
    async fn create_runs(
        &self,
        runs: &[NewRun],
        ttl: Duration,
        since: Instant,
    ) -> Result<Vec<RunId>> {
        let batch = batch::new_runs(runs.iter()).map_err(|cause| self.backend.error(cause))?;
        let mut params = Vec::from(batch);
        params.push(Param::ttl(ttl));
        let rows = self.write(Write::CreateRuns { since }, params).await?;
        self.decode(rows, |row| row.parsed(0))
    }
}
