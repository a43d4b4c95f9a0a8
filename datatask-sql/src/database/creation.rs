//! Creates runs. Those that are asked for at once share a transaction, and so a flush.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datatask_core::RunId;
use datatask_core::store::{NewRun, StoreError};
use tokio::sync::oneshot;

use super::columns::required;
use super::{Backend, Database, Param, Result, Row, Write, batch};

/// The commits of runs under way wait for no more creations than this.
const MOST_AT_ONCE: usize = 128;

/// A larger plan costs more than a flush does, and is not worth copying.
const MOST_SHARED_BYTES: usize = 32 << 10;

/// The runs that wait to be created. Each has a task, and the one with the turn serves several.
#[derive(Debug, Default)]
pub(super) struct Line {
    waiting: Mutex<Vec<Request>>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Request {
    run: NewRun,
    ttl: Duration,
    reply: oneshot::Sender<Result<RunId>>,
}

impl Line {
    fn waiting(&self) -> MutexGuard<'_, Vec<Request>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The oldest requests that share a lease's length, and whose callers have not given up.
    fn next_group(&self) -> Option<(Vec<Request>, Duration)> {
        let mut waiting = self.waiting();
        waiting.retain(|request| !request.reply.is_closed());
        let ttl = waiting.first()?.ttl;
        let alike = waiting.extract_if(.., |request| request.ttl == ttl);
        Some((alike.take(MOST_AT_ONCE).collect(), ttl))
    }
}

impl<B: Backend + 'static> Database<B> {
    pub async fn create_run(self: &Arc<Self>, run: &NewRun, ttl: Duration) -> Result<RunId> {
        let error = |cause| self.0.error(cause);
        if run.plan.len() + run.entry.len() > MOST_SHARED_BYTES {
            let ids = self.create_runs(std::slice::from_ref(run), ttl).await?;
            return required(ids.into_iter().next()).map_err(error);
        }
        let (run, (reply, answer)) = (run.clone(), oneshot::channel());
        self.1.waiting().push(Request { run, ttl, reply });
        // In a task, so that a caller who gives up or stops polling holds up no other.
        tokio::spawn(self.clone().create_next_group());
        answer
            .await
            .map_err(|_| error(sqlx::Error::WorkerCrashed))?
    }

    async fn create_next_group(self: Arc<Self>) {
        let _turn = self.1.turn.lock().await;
        let Some((group, ttl)) = self.1.next_group() else {
            return;
        };
        let parts = group.into_iter().map(|one| (one.run, one.reply));
        let (runs, replies): (Vec<_>, Vec<_>) = parts.unzip();
        let ids = self.create_runs(&runs, ttl).await;
        for (index, reply) in replies.into_iter().enumerate() {
            let answer = match &ids {
                Ok(ids) => required(ids.get(index).cloned()).map_err(|cause| self.0.error(cause)),
                Err(error) => Err(StoreError::new(error.kind(), error.to_string())),
            };
            // Its caller may have given up meanwhile.
            let _ = reply.send(answer);
        }
    }

    /// For each run, the id of the one that is stored.
    async fn create_runs(&self, runs: &[NewRun], ttl: Duration) -> Result<Vec<RunId>> {
        let mut params = Vec::from(batch::new_runs(runs).map_err(|cause| self.0.error(cause))?);
        params.push(Param::ttl(ttl));
        let rows = self.0.write(Write::CreateRuns, params).await?;
        self.decode(rows, |row| row.parsed(0))
    }
}
