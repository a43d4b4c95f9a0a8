//! A host's handle on one run.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::actor::Cancellers;
use super::admission::EarlierRun;
use super::held::{End, Held};
use super::inbox::Message;
use super::lifecycle::Phase;
use super::overlap::EVERY_RUN;
use super::read::{Follower, RunReader};
use super::takeover::{Fit, Taken};
use super::triggers::CAUSE_LABEL;
use super::{Decision, Engine, Events, LogPage, LogQuery, Logs, RetryRequest};
use crate::offload::offload;
use crate::report::Part;
use crate::run::{Model, Snapshot};
use crate::store::{CancelRequest, StoredRun};
use crate::{
    AttemptId, Error, Plan, RunId, RunQuery, RunState, RunStatus, RunSummary, StepLineage,
    StepStatus, Trigger,
};

const NAME_TIMEOUT: Duration = Duration::from_secs(2);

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
    was_created: bool,
    /// How the request that returned this run differs from the one that created it.
    mismatch: Option<Arc<str>>,
}

impl RunHandle {
    pub(super) fn new(engine: Engine, id: RunId, held: Option<Arc<Held>>) -> Self {
        Self {
            engine,
            id,
            held,
            was_created: false,
            mismatch: None,
        }
    }

    pub(super) fn created(engine: Engine, held: Arc<Held>) -> Self {
        Self {
            was_created: true,
            ..Self::new(engine, held.record.id.clone(), Some(held))
        }
    }

    /// Notes what was asked for by a request whose key this run has.
    pub(super) async fn asked_for(
        mut self,
        target: &str,
        params: &BTreeMap<String, String>,
    ) -> Self {
        let Ok(run) = self.summary().await else {
            return self;
        };
        let differs = |(name, value): &(&String, &String)| run.params().get(*name) != Some(value);
        let difference = if run.target() != target {
            format!("is a run of {}, not of {target}", run.target())
        } else if let Some((name, _)) = params.iter().find(differs) {
            format!("has another value for the param `{name}`")
        } else {
            return self;
        };
        let id = &self.id;
        let warning = format!(
            "nothing was started, because run {id} has the same key, but it {difference}; give each request a key of its own"
        );
        tracing::warn!("{warning}");
        self.mismatch = Some(warning.into());
        self
    }

    fn reader(&self) -> &Arc<RunReader> {
        &self.engine.0.reader
    }

    fn follower(&self) -> Follower {
        Follower::new(self.reader().clone(), self.id.clone(), self.held.clone())
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Whether the request that returned this handle created the run, rather than finding it by its key.
    pub fn was_created(&self) -> bool {
        self.was_created
    }

    /// Waits until the run has ended, and this engine has tried to remove what it left. A run that
    /// failed is a status, not an error. It waits out a store that is unavailable. Cancel safe.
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
            let summary = self.reader().retry_unavailable(|| self.summary()).await?;
            if summary.state().is_final() {
                return self.reader().retry_unavailable(|| self.status()).await;
            }
            follower.changed().await?;
        }
    }

    /// The store is asked only for the run's position, so that pruning cannot lose the result.
    async fn closed_status(&self, held: &Held, model: Arc<Model>) -> RunStatus {
        let stored = self.reader().stored_run(&self.id).await;
        let stored = stored
            .unwrap_or_else(|_| StoredRun::new(held.record.clone(), model.progress(), 0, false));
        let status = offload(model.size(), move || {
            Snapshot::status(
                &model,
                RunSummary::new(stored),
                Snapshot::of(&model).steps(),
            )
        });
        let mut status = status.await;
        let canceller = Cancellers(&*self.reader().store).of(&status).await;
        status.cancelled_by = canceller.unwrap_or_default();
        self.with_mismatch(status)
    }

    fn with_mismatch(&self, mut status: RunStatus) -> RunStatus {
        status
            .warnings
            .extend(self.mismatch.as_deref().map(str::to_owned));
        status
    }

    /// Where the run stands, without its steps.
    pub async fn summary(&self) -> Result<RunSummary, Error> {
        self.reader()
            .stored_run(&self.id)
            .await
            .map(RunSummary::new)
    }

    /// Where the run and each of its steps stand, as stored.
    pub async fn status(&self) -> Result<RunStatus, Error> {
        Ok(self.with_mismatch(self.reader().status(&self.id).await?))
    }

    /// Where one step or instance stands. In a large run, this costs far less than its whole status.
    pub async fn step(&self, name: &str) -> Result<StepStatus, Error> {
        self.reader().step(&self.id, name).await
    }

    /// The runs that triggers started for its events, oldest first.
    pub async fn effects(&self) -> Result<Vec<RunSummary>, Error> {
        let query = RunQuery::new().label(CAUSE_LABEL, self.id.as_str());
        let mut runs = self.reader().summaries(&query.limit(EVERY_RUN)).await?;
        // Their children and retries have the label too.
        runs.retain(|run| run.trigger() == Trigger::Event);
        runs.reverse();
        Ok(runs)
    }

    /// The [parts](crate::report) that the latest attempt of a step or instance has reported, in the
    /// order of their first reports.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the run has no such step.
    pub async fn parts(&self, step: &str) -> Result<Vec<Part>, Error> {
        self.reader().parts(&self.id, step, None).await
    }

    /// Like [`parts`](Self::parts), for the attempt of this number.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the run has no such step, or the step no such attempt.
    pub async fn attempt_parts(&self, step: &str, attempt: u32) -> Result<Vec<Part>, Error> {
        self.reader().parts(&self.id, step, Some(attempt)).await
    }

    /// The datasets that a step has read and written. An instance has those of its whole step.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the run has no such step.
    pub async fn lineage(&self, step: &str) -> Result<StepLineage, Error> {
        self.reader().lineage(&self.id, step).await
    }

    /// The definitions that it runs, as they were when it was created.
    pub async fn plan(&self) -> Result<Plan, Error> {
        self.reader().plan(&self.id).await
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
        LogPage::read(&*self.reader().store, &attempt, from, limit).await
    }

    /// Ends an approval or a wait, from any process. It returns once the decision is stored, and the
    /// run's owner sees it within half a second. Whether the person may decide is for the host to check.
    ///
    /// ```
    /// use datatask_core::{Approval, Decision, Engine, Pipeline, Step, from_fn};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
    /// let sign_off = Step::new("sign-off", Approval::new("Export ${{ run.scheduled-date }}?"));
    /// let run = engine.run(Pipeline::builder("export").step(sign_off).build()?).await?;
    ///
    /// run.decide("sign-off", Decision::approve("ada").comment("The totals match")).await?;
    /// assert!(run.wait().await?.is_success());
    /// assert!(run.decide("sign-off", Decision::reject("grace")).await.is_err());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::Conflict`] if the step is not waiting for one. The first decision wins, even against
    /// the step's timeout, and a later one is told what came first.
    pub async fn decide(&self, step: &str, decision: Decision) -> Result<(), Error> {
        decision.store(self.reader(), &self.id, step).await?;
        self.engine.0.lot.look_now();
        Ok(())
    }

    /// Asks the run's owner to stop its steps gracefully, and then to run its `always` steps. It
    /// returns once the request is stored, and does nothing to a run that has ended.
    ///
    /// A run with no owner is ended at once if that leaves nothing to stop or to run.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.request_cancel(CancelRequest::Cancel).await
    }

    /// Like [`cancel`](Self::cancel), but kills every step at once, `always` steps too.
    pub async fn force_cancel(&self) -> Result<(), Error> {
        self.request_cancel(CancelRequest::Force).await
    }

    async fn request_cancel(&self, request: CancelRequest) -> Result<(), Error> {
        let parts = &self.engine.0;
        self.record_canceller().await;
        let held = parts.registry.get(&self.id);
        if let Some(held) = &held {
            parts.registry.inbox.send(Message::Cancel(held.id, request));
        }
        parts.reader.store.request_cancel(&self.id, request).await?;
        if held.is_none()
            && let Err(error) = self.cancel_if_ownerless(request).await
        {
            tracing::debug!(run = %self.id, %error, "its cancel is left for its next owner");
        }
        Ok(())
    }

    /// A store that cannot take the name must not keep the run going.
    async fn record_canceller(&self) {
        let (reader, actor) = (self.reader(), &self.engine.1);
        let cancellers = Cancellers(&*reader.store);
        let record = cancellers.record(&self.id, actor, reader.clock.now());
        if !matches!(timeout(NAME_TIMEOUT, record).await, Ok(Ok(()))) {
            tracing::warn!(run = %self.id, "could not record who cancelled it");
        }
    }

    async fn cancel_if_ownerless(&self, request: CancelRequest) -> Result<(), Error> {
        let parts = &self.engine.0;
        let _expected = parts.registry.inbox.expect_run();
        parts.lifecycle.refuse_from(Phase::Closing)?;
        let run = parts.reader.stored_run(&self.id).await?;
        if !run.leased
            && run.progress.open
            && parts.takeover.assess(&self.id, Some(request)).await? == Fit::NeedsNothing
            && let Taken::Held(held) = parts
                .takeover
                .take(&self.id, Some(request), Fit::NeedsNothing)
                .await?
        {
            held.ending().await;
        }
        Ok(())
    }

    /// Ends a run that no engine holds as cancelled, whatever it needs and even if it is damaged, and
    /// returns a warning for each workload that may remain. No clean-up step runs.
    ///
    /// It removes the workloads that this engine's executors can reach. It waits up to one lease,
    /// since the owner may have died just now. A run that has been cleaned up is left as it is.
    ///
    /// # Errors
    /// [`Error::Conflict`] if an engine holds the run: cancel it instead.
    pub async fn abandon(&self) -> Result<Vec<String>, Error> {
        let parts = &self.engine.0;
        let term = parts.takeover.term;
        let give_up_at = Instant::now() + term.ttl() + term.poll();
        while parts.reader.stored_run(&self.id).await?.progress.open {
            parts.lifecycle.refuse_from(Phase::Closing)?;
            let message = "the run was abandoned".to_owned();
            if parts.registry.get(&self.id).is_some() || Instant::now() > give_up_at {
                return Err(Error::Conflict(format!(
                    "run {} has a live engine, so it cannot be abandoned; cancel it instead",
                    self.id
                )));
            }
            if !parts.reader.stored_run(&self.id).await?.leased {
                self.record_canceller().await;
            }
            match parts
                .takeover
                .abandon(&self.id, RunState::Cancelled, message)
                .await?
            {
                Some(warnings) => return Ok(warnings),
                None => sleep(term.poll() / 4).await,
            }
        }
        Ok(Vec::new())
    }

    /// Starts a new run with the same params, labels and scheduled time, and the definitions as
    /// they are now. A param that took its default keeps that value, as the results that are kept did.
    ///
    /// It runs every step that did not succeed, `rerun`, `always` and `failure` steps, and
    /// everything downstream of those that run. The rest keep their results. Tasks use the
    /// executors that they used. It has a warning if another retry of this run is still active.
    ///
    /// # Errors
    /// [`Error::Conflict`] if this run has not ended, or is another's child; otherwise as [`Engine::run`].
    pub async fn retry(&self) -> Result<RunHandle, Error> {
        self.retry_with(RetryRequest::new()).await
    }

    /// Like [`retry`](Self::retry), with options.
    pub async fn retry_with(&self, request: RetryRequest) -> Result<RunHandle, Error> {
        let earlier = self.read_back().await?;
        let mut submission = self.engine.0.admission.plan_retry(earlier, request).await?;
        let retries = self.reader().retries(&self.summary().await?).await?;
        if let Some(other) = retries.iter().find(|run| !run.state().is_final()) {
            submission.warnings.push(format!(
                "run {} also retries run {}, and has not ended; cancel one of them, or both do the work",
                other.id(),
                self.id
            ));
        }
        self.engine.submit(submission).await
    }

    pub(super) async fn read_back(&self) -> Result<EarlierRun, Error> {
        Ok(self.reader().load(&self.id).await?.into())
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunHandle").field(&self.id.as_str()).finish()
    }
}
