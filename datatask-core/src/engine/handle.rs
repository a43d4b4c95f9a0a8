//! A host's handle on one run.

use std::fmt;
use std::sync::Arc;

use super::driver::Message;
use super::read::{Follower, Loaded};
use super::shared::{End, Held, Shared};
use super::submit::{Submission, host_key};
use super::{Engine, Events, LogPage, LogQuery, Logs, RetryRequest};
use crate::offload::offload;
use crate::run::{Model, Reuse};
use crate::store::{CancelRequest, StoredRun};
use crate::{AttemptId, Error, Plan, RunId, RunStatus, RunSummary, Target, Trigger};

/// One run, whichever engine on the store owns it. Dropping the handle changes nothing.
///
/// ```
/// use datatask_core::{Engine, LogQuery, Manifest, Outcome, RunState, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let executor = from_fn(|_, context| async move {
///     context.log("3 rows have no id").await;
///     Outcome::exited(1)
/// });
/// let engine = Engine::builder(executor).start().await?;
/// let run = engine.run(Manifest::builder("check").build()?).await?;
/// assert_eq!(run.wait().await?.state(), RunState::Failed);
///
/// let mut logs = run.logs(LogQuery::new().step("check").tail(20));
/// while let Some((attempt, line)) = logs.next().await.transpose()? {
///     println!("{}: {}", attempt.step(), line.text());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RunHandle {
    engine: Engine,
    id: RunId,
    held: Option<Arc<Held>>,
}

impl RunHandle {
    pub(super) fn held(engine: Engine, held: Arc<Held>) -> Self {
        Self {
            engine,
            id: held.record.id.clone(),
            held: Some(held),
        }
    }

    pub(super) fn stored(engine: Engine, id: RunId) -> Self {
        Self {
            engine,
            id,
            held: None,
        }
    }

    fn shared(&self) -> &Arc<Shared> {
        self.engine.shared()
    }

    fn follower(&self) -> Follower {
        Follower::new(self.shared().clone(), self.id.clone(), self.held.clone())
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Waits until the run has ended, and this engine has tried to remove what it left. A run that
    /// failed is a status, not an error. It waits out a store that is away. Cancel safe.
    ///
    /// # Errors
    /// The run has been pruned, or the engine was shut down before it ended.
    pub async fn wait(&self) -> Result<RunStatus, Error> {
        let mut follower = self.follower();
        loop {
            if let Some(held) = follower.held()
                && let End::Closed(model) = held.ending().await
            {
                return Ok(self.closed_status(&held, model.clone()).await);
            }
            if follower
                .patiently(|| self.summary())
                .await?
                .state()
                .is_final()
            {
                return follower.patiently(|| self.status()).await;
            }
            follower.changed().await?;
        }
    }

    /// The store is asked only for the run's position, so that pruning cannot lose the result.
    async fn closed_status(&self, held: &Held, model: Arc<Model>) -> RunStatus {
        let stored = self.shared().store.run(&self.id).await.ok().flatten();
        let stored = stored
            .unwrap_or_else(|| StoredRun::new(held.record.clone(), model.progress(), 0, false));
        offload(model.size(), move || model.status(RunSummary::new(stored))).await
    }

    /// Where the run stands, without its steps.
    pub async fn summary(&self) -> Result<RunSummary, Error> {
        self.shared()
            .stored_run(&self.id)
            .await
            .map(RunSummary::new)
    }

    /// Where the run and each of its steps stand, as stored.
    pub async fn status(&self) -> Result<RunStatus, Error> {
        let Loaded { run, model, .. } = self.shared().load(&self.id).await?;
        Ok(offload(model.size(), move || model.status(RunSummary::new(run))).await)
    }

    /// The definitions that it runs, as they were when it was created.
    pub async fn plan(&self) -> Result<Plan, Error> {
        let run = self.shared().stored_run(&self.id).await?;
        Ok(self.shared().load_plan(&run).await?.1)
    }

    /// All its events, from its creation to its end. They are read from the store, so a slow reader
    /// neither misses one nor holds the run up.
    pub fn events(&self) -> Events {
        Events::of_run(self.follower())
    }

    /// The log lines that `query` selects.
    pub fn logs(&self, query: LogQuery) -> Logs {
        Logs::new(self.follower(), query)
    }

    /// Up to `limit` lines of one attempt's log from line `from` on, and no more than a few MiB.
    /// It costs the same anywhere in a log of any size. An unknown attempt has an empty log.
    pub async fn log_page(
        &self,
        step: &str,
        attempt: u32,
        from: u64,
        limit: usize,
    ) -> Result<LogPage, Error> {
        let attempt = AttemptId::new(self.id.clone(), step, attempt);
        LogPage::read(&*self.shared().store, &attempt, from, limit).await
    }

    /// Asks the run's owner to stop its steps gracefully, and then to run its `always` steps. It
    /// returns once the request is stored, and does nothing to a run that has ended.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.request_cancel(CancelRequest::Cancel).await
    }

    /// Like [`cancel`](Self::cancel), but kills every step at once, `always` steps too.
    pub async fn force_cancel(&self) -> Result<(), Error> {
        self.request_cancel(CancelRequest::Force).await
    }

    async fn request_cancel(&self, request: CancelRequest) -> Result<(), Error> {
        if let Some(held) = self.shared().held(&self.id) {
            self.shared().send(Message::Cancel(held.key, request));
        }
        Ok(self
            .shared()
            .store
            .request_cancel(&self.id, request)
            .await?)
    }

    /// Starts a new run with the same params, labels and scheduled time, and the definitions as
    /// they are now. A param that took its default keeps that value, as the results that are kept did.
    ///
    /// It runs every step that did not succeed, `rerun`, `always` and `failure` steps, and
    /// everything downstream of those. The rest keep their results.
    ///
    /// # Errors
    /// [`Error::Conflict`] if this run has not ended; otherwise as [`Engine::run`].
    pub async fn retry(&self) -> Result<RunHandle, Error> {
        self.retry_with(RetryRequest::new()).await
    }

    /// Like [`retry`](Self::retry), with options.
    pub async fn retry_with(&self, request: RetryRequest) -> Result<RunHandle, Error> {
        let key = host_key(request.key)?;
        let Loaded {
            run,
            mut header,
            model,
            ..
        } = self.shared().load(&self.id).await?;
        if !model.state.is_final() {
            let message = format!(
                "run {} is still {}; wait for it, or cancel it first",
                self.id, model.state
            );
            return Err(Error::Conflict(message));
        }
        let target = request
            .target
            .unwrap_or_else(|| Target::refreshed(&model.plan));
        let plan = Plan::load_only(
            self.engine.catalog(),
            target,
            model.plan.sources().only.clone(),
        )
        .await?;
        header
            .params
            .retain(|name, _| plan.definition().params().contains(name));
        (header.trigger, header.retry_of, header.schedule) =
            (Trigger::Retry, Some(self.id.clone()), None);
        let new_plan = plan.clone();
        let reuse = offload(model.size(), move || {
            Reuse::new(&model, &new_plan, request.from.as_deref())
        })
        .await?;
        let labels = run.record.labels;
        self.engine
            .submit(Submission {
                plan,
                header,
                labels,
                key,
                reuse,
                queued: false,
            })
            .await
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunHandle").field(&self.id.as_str()).finish()
    }
}
