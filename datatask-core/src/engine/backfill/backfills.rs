//! Starts, reads and cancels stored backfills.

use std::fmt;

use sha2::{Digest, Sha256};

use super::request::Subject;
use super::stored::{End, LABEL, Order, PREFIX, Progress, RUNNING, Record, Stored};
use super::{BackfillRequest, BackfillStatus};
use crate::engine::lifecycle::Phase;
use crate::engine::overlap::EVERY_RUN;
use crate::engine::shared_state;
use crate::engine::submission::{check_name, check_time};
use crate::id::hex;
use crate::store::{CancelRequest, StoreErrorKind};
use crate::{Engine, Error, Invalid, RunId, RunQuery, Store, Trigger};

/// Engines poll each backfill that runs, and each of its active runs.
const MAX_RUNNING: usize = 100;
const MAX_RUNS_AT_ONCE: usize = 100;

/// The backfills in an engine's store. They run as a [`Backfill`](crate::Backfill) does, with no
/// caller to drive them.
///
/// The engine that started one carries it on, and so does every engine of the same environment that
/// [recovers](crate::EngineBuilder::recover). Each tick gets one run, however many there are.
///
/// ```
/// use datatask_core::{BackfillRequest, Engine, Manifest, MemoryCatalog, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let catalog = MemoryCatalog::new();
/// catalog.insert("report", Manifest::builder("report").schedule("@daily").build()?)?;
/// let engine = Engine::builder(from_fn(|_, _| async {})).catalog(catalog).start().await?;
/// let week = "2026-03-02T00:00:00Z".parse()?.."2026-03-09T00:00:00Z".parse()?;
///
/// let backfill = engine.backfills().start(BackfillRequest::new("report", week)).await?;
/// assert_eq!(engine.backfills().get(&backfill.id).await?.total, 7);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Backfills(pub(in crate::engine) Engine);

impl Backfills {
    fn store(&self) -> &dyn Store {
        &*self.0.0.reader.store
    }

    /// Stores a backfill of a reference or of a stored schedule, and returns at once.
    ///
    /// # Errors
    /// As [`Engine::backfill`], or the target is not from the catalog, over 100 runs at once are asked
    /// for, or 100 backfills are running.
    pub async fn start(&self, request: BackfillRequest) -> Result<BackfillStatus, Error> {
        let parts = &self.0.0;
        shared_state::require(self.store())?;
        parts.lifecycle.refuse_from(Phase::Closing)?;
        check(&request)?;
        let id = request.key.as_ref().map_or_else(
            || RunId::random().to_string(),
            |key| hex(&Sha256::digest(key)[..10]),
        );
        if Stored::find(self.store(), &id).await?.is_none() {
            self.create(&id, request).await?;
        }
        parts.backfills.adopt(&id);
        self.get(&id).await
    }

    async fn create(&self, id: &str, request: BackfillRequest) -> Result<(), Error> {
        let parts = &self.0.0;
        if self.store().values_with_prefix(RUNNING).await?.len() >= MAX_RUNNING {
            let message = "100 backfills are running, which is the limit; cancel one, or wait";
            return Err(Error::Conflict(message.to_owned()));
        }
        let request = request.label(LABEL, id);
        let now = parts.admission.clock.utc();
        let planned = parts.backfills.planner.plan(request.clone(), now).await?;
        parts.admission.require_executor()?;
        let schedule_id = match request.subject {
            Subject::Schedule(id) => Some(id),
            Subject::Target(_) if planned.plan.reference().is_some() => None,
            Subject::Target(_) => {
                let message = "another engine could not find this definition; backfill a reference \
                    or a stored schedule, or drive it yourself with `Engine::backfill`";
                return Err(Invalid::because(message).into());
            }
        };
        let resources = &parts.admission.resources;
        let order = Order {
            id: id.to_owned(),
            target: planned.plan.target().to_owned(),
            schedule_id,
            schedule: planned.spec.schedule,
            from: request.range.start,
            to: request.range.end,
            params: request.params,
            labels: request.labels,
            rerun: request.rerun,
            max_runs: request.max_runs,
            environment: resources.environment.clone(),
            executor: resources.default_executor().map(str::to_owned),
            created_at: now,
            by: self.0.actor().map(str::to_owned),
        };
        let progress = Progress {
            left: planned.ticks.len(),
            end: planned.ticks.is_empty().then(|| End::by_itself(now)),
            ..Progress::default()
        };
        // If this loses a race, the winner had the same key.
        Stored::new(order).save(self.store(), progress).await?;
        Ok(())
    }

    /// The backfill with this id.
    pub async fn get(&self, id: &str) -> Result<BackfillStatus, Error> {
        self.status(self.find(id).await?.record).await
    }

    /// Those that are running and the last 100 that ended, newest first.
    pub async fn list(&self) -> Result<Vec<BackfillStatus>, Error> {
        let mut all = Vec::new();
        if self.store().keeps_values() {
            for stored in Stored::all(self.store(), PREFIX).await? {
                all.push(self.status(stored.record).await?);
            }
        }
        Ok(all)
    }

    /// Starts no more of its runs, and [cancels](crate::RunHandle::cancel) those that are active.
    /// It does nothing to a backfill that ran to its end.
    ///
    /// # Errors
    /// [`Error::NotFound`], also after removing one whose record is damaged.
    pub async fn cancel(&self, id: &str) -> Result<BackfillStatus, Error> {
        self.stop(id, CancelRequest::Cancel).await
    }

    /// Like [`cancel`](Self::cancel), but kills every step at once.
    pub async fn force_cancel(&self, id: &str) -> Result<BackfillStatus, Error> {
        self.stop(id, CancelRequest::Force).await
    }

    async fn stop(&self, id: &str, how: CancelRequest) -> Result<BackfillStatus, Error> {
        self.mark_cancelled(id).await?;
        let open = RunQuery::new().open().label(LABEL, id).limit(EVERY_RUN);
        for run in self.0.runs(&open).await? {
            // A retry has the label too, and is no part of the backfill.
            if run.trigger() == Trigger::Backfill {
                let run = self.0.handle(run.id().clone());
                match how {
                    CancelRequest::Force => run.force_cancel().await?,
                    _ => run.cancel().await?,
                }
            }
        }
        self.get(id).await
    }

    async fn mark_cancelled(&self, id: &str) -> Result<(), Error> {
        loop {
            let mut stored = match self.find(id).await {
                Err(error) if error.store_kind() == Some(StoreErrorKind::Corrupt) => {
                    shared_state::remove(self.store(), &format!("{RUNNING}{id}")).await?;
                    return Ok(());
                }
                stored => stored?,
            };
            if stored.record.progress.end.is_some() {
                return Ok(());
            }
            let progress = Progress {
                end: Some(End {
                    at: self.0.0.admission.clock.utc(),
                    is_cancel: true,
                    by: self.0.actor().map(str::to_owned),
                }),
                waiting: None,
                problem: None,
                ..stored.record.progress.clone()
            };
            if stored.save(self.store(), progress).await? {
                return Ok(());
            }
        }
    }

    async fn find(&self, id: &str) -> Result<Stored, Error> {
        let missing = || Error::NotFound(format!("there is no backfill {id:?}"));
        if !self.store().keeps_values() || check_name("id", id).is_err() {
            return Err(missing());
        }
        Stored::find(self.store(), id).await?.ok_or_else(missing)
    }

    async fn status(&self, mut record: Record) -> Result<BackfillStatus, Error> {
        record.progress.count_ended_runs(self.store()).await?;
        Ok(BackfillStatus::new(record))
    }
}

fn check(request: &BackfillRequest) -> Result<(), Invalid> {
    if let Some(key) = &request.key {
        check_name("key", key)?;
    }
    check_time(request.range.start)?;
    check_time(request.range.end)?;
    if request.max_runs > MAX_RUNS_AT_ONCE {
        let message = "over the limit of 100 runs at once in a stored backfill";
        return Err(Invalid::because(message));
    }
    Ok(())
}

impl fmt::Debug for Backfills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backfills").finish_non_exhaustive()
    }
}
