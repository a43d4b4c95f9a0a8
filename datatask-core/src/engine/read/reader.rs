//! Answers for any run in the store.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use tokio::sync::futures::Notified;
use tokio::time::sleep;

use super::cache::{Cache, Cached};
use super::follower::{GATHER, POLL};
use super::replay::{Loaded, load_plan};
use crate::engine::actor::Cancellers;
use crate::engine::clock::Clock;
use crate::engine::lifecycle::{Lifecycle, Phase};
use crate::engine::overlap::EVERY_RUN;
use crate::engine::registry::Registry;
use crate::offload::{LARGE, offload};
use crate::report::Part;
use crate::run::{Model, NodeId, Parking, Snapshot};
use crate::store::StoredRun;
use crate::{Error, Plan, RunId, RunQuery, RunStatus, RunSummary, StepLineage, StepStatus, Store};

pub(in crate::engine) struct RunReader {
    pub store: Arc<dyn Store>,
    pub registry: Arc<Registry>,
    pub lifecycle: Lifecycle,
    pub clock: Clock,
    cache: Cache,
}

impl RunReader {
    pub fn new(
        store: Arc<dyn Store>,
        registry: Arc<Registry>,
        lifecycle: Lifecycle,
        clock: Clock,
    ) -> Self {
        Self {
            store,
            registry,
            lifecycle,
            clock,
            cache: Cache::default(),
        }
    }

    pub async fn retry_unavailable<T, F: Future<Output = Result<T, Error>>>(
        &self,
        read: impl FnMut() -> F,
    ) -> Result<T, Error> {
        self.lifecycle.retry_unavailable(read).await
    }

    /// Returns when the feed may have grown. Other engines' commits are not announced.
    pub async fn pause_for_events(&self, committed: Notified<'_>) {
        tokio::select! {
            () = committed => sleep(GATHER).await,
            () = sleep(self.clock.poll(POLL)) => {}
            () = self.lifecycle.reached(Phase::Stopped) => {}
        }
    }

    pub async fn stored_run(&self, id: &RunId) -> Result<StoredRun, Error> {
        self.store.run(id).await?.ok_or_else(|| Error::no_run(id))
    }

    pub async fn summaries(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let runs = self.store.runs(query).await?;
        Ok(runs.into_iter().map(RunSummary::new).collect())
    }

    /// A model of the caller's own.
    pub async fn load(&self, id: &RunId) -> Result<Loaded, Error> {
        Loaded::read(&*self.store, self.stored_run(id).await?).await
    }

    pub async fn plan(&self, id: &RunId) -> Result<Plan, Error> {
        let run = self.stored_run(id).await?;
        if let Some(cached) = &*self.cache.slot(id).lock().await {
            return Ok(cached.loaded.model.plan.clone());
        }
        Ok(load_plan(&*self.store, &run).await?.1)
    }

    pub async fn status(&self, id: &RunId) -> Result<RunStatus, Error> {
        let status = self.inspect(id, |Cached { loaded, steps }| {
            let model = &loaded.model;
            steps.take_if(|(sequence, _)| *sequence != loaded.sequence);
            let (_, steps) =
                steps.get_or_insert_with(|| (loaded.sequence, Snapshot::of(model).steps()));
            Snapshot::status(model, RunSummary::new(loaded.run.clone()), steps.clone())
        });
        let mut status = status.await?;
        status.cancelled_by = Cancellers(&*self.store).of(&status).await?;
        if status.state().is_final() {
            let retries = self.retries(status.summary()).await?;
            status.retries = retries.iter().map(|run| run.id().clone()).collect();
        }
        Ok(status)
    }

    pub async fn step(&self, id: &RunId, name: &str) -> Result<StepStatus, Error> {
        Ok(self.parked_step(id, name).await?.2)
    }

    /// A step, with what it waits for if it is parked.
    pub async fn parked_step(
        &self,
        id: &RunId,
        name: &str,
    ) -> Result<(NodeId, Option<Parking>, StepStatus), Error> {
        let step = self.inspect_step(id, name, |model, node| {
            let status = Snapshot::of(model).step(node);
            (node, model.parking(node).cloned(), status)
        });
        step.await
    }

    /// Those of one attempt, or else of the latest.
    pub async fn parts(
        &self,
        id: &RunId,
        step: &str,
        attempt: Option<u32>,
    ) -> Result<Vec<Part>, Error> {
        let parts = self.inspect_step(id, step, move |model, node| {
            Snapshot::of(model).parts(node, attempt)
        });
        parts.await?.ok_or_else(|| {
            let number = attempt.unwrap_or_default();
            Error::NotFound(format!("the step {step:?} has no attempt {number}"))
        })
    }

    async fn inspect_step<T: Send + 'static>(
        &self,
        id: &RunId,
        name: &str,
        look: impl FnOnce(&Model, NodeId) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let name = name.to_owned();
        let found = self.inspect(id, move |cached| {
            let model = &cached.loaded.model;
            let missing = || Error::NotFound(model.plan.no_such_step(&name));
            Ok(look(model, model.find(&name).ok_or_else(missing)?))
        });
        found.await?
    }

    pub async fn lineage(&self, id: &RunId, step: &str) -> Result<StepLineage, Error> {
        self.inspect_step(id, step, StepLineage::new).await
    }

    /// Oldest first. They are found by the target and the scheduled time that they share with it.
    pub async fn retries(&self, run: &RunSummary) -> Result<Vec<RunSummary>, Error> {
        let time = run.scheduled_time().to_utc();
        let query = RunQuery::new()
            .target(run.target())
            .scheduled_from(time)
            .scheduled_before(time + TimeDelta::microseconds(1))
            .created_from(run.created_at() - TimeDelta::hours(1))
            .limit(1000);
        let mut runs = self.summaries(&query).await?;
        runs.retain(|other| other.retry_of() == Some(run.id()));
        runs.reverse();
        Ok(runs)
    }

    /// Stores list by creation, so ever longer stretches back from `now` are read until one has enough.
    pub async fn latest(
        &self,
        target: &str,
        count: usize,
        now: DateTime<Utc>,
    ) -> Result<Vec<RunSummary>, Error> {
        let of_target = RunQuery::new().target(target);
        let mut runs = self.summaries(&of_target.clone().limit(count)).await?;
        // A run for a time to come counts as of its creation, or it would hide every later one.
        let time = |run: &RunSummary| run.scheduled_time().to_utc().min(run.created_at());
        // None of the latest is earlier than the earliest of any others as many.
        let floor = runs.iter().map(time).min();
        if let Some(floor) = floor.filter(|_| runs.len() == count) {
            let mut span = TimeDelta::hours(1);
            loop {
                let from = now
                    .checked_sub_signed(span)
                    .map_or(floor, |it| it.max(floor));
                let query = of_target.clone().scheduled_from(from).limit(EVERY_RUN);
                runs = self.summaries(&query).await?;
                runs.retain(|run| time(run) >= from);
                if runs.len() >= count || from == floor {
                    break;
                }
                span = span * 16;
            }
        }
        runs.sort_by_key(|run| (time(run), run.position()));
        runs.reverse();
        runs.truncate(count);
        Ok(runs)
    }

    /// Brings the run's shared model up to date, and looks at it.
    async fn inspect<T: Send + 'static>(
        &self,
        id: &RunId,
        look: impl FnOnce(&mut Cached) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let slot = self.cache.slot(id);
        let mut guard = slot.lock().await;
        let run = self.stored_run(id).await?;
        let mut cached = match guard.take() {
            Some(Cached { loaded, steps }) => Cached {
                loaded: Loaded { run, ..loaded }.catch_up(&*self.store).await?,
                steps,
            },
            None => Cached {
                loaded: Loaded::read(&*self.store, run).await?,
                steps: None,
            },
        };
        let size = cached.loaded.model.weight();
        let (result, cached) = offload(size, move || (look(&mut cached), cached)).await;
        if size >= LARGE {
            *guard = Some(cached);
            self.cache.keep(&slot);
        }
        Ok(result)
    }
}
