//! Reads and edits the schedules in a store.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;
use tokio::sync::Notify;

use super::source::Source;
use super::spec::{Spec, Stored, encode};
use crate::definition::Overlap;
use crate::engine::clock::Clock;
use crate::engine::overlap::ActiveRun;
use crate::engine::triggers::is_trigger;
use crate::health::{Fault, FaultKind};
use crate::store::ScheduleRecord;
use crate::ticks::Progress;
use crate::{Error, RunId, Store};

/// A tick that is this late has no engine to fire it.
const OVERDUE: TimeDelta = TimeDelta::minutes(3);

pub(in crate::engine) struct ScheduleStore {
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Clock,
    /// Signalled when this engine edits a schedule.
    pub edited: Arc<Notify>,
}

impl ScheduleStore {
    pub fn new(store: Arc<dyn Store>, clock: Clock) -> Self {
        Self {
            store,
            clock,
            edited: Arc::default(),
        }
    }

    pub async fn get(&self, id: &str) -> Result<Option<Stored>, Error> {
        let record = self.store.schedule(id).await?;
        Ok(record.map(Stored::decode).transpose()?)
    }

    async fn records(&self) -> Result<Vec<ScheduleRecord>, Error> {
        let mut records = self.store.schedules().await?;
        records.retain(|record| !is_trigger(record));
        Ok(records)
    }

    /// Every schedule that this release can read.
    pub(super) async fn list(&self) -> Result<Vec<Stored>, Error> {
        let mut readable = Vec::new();
        for record in self.records().await? {
            match Stored::decode(record) {
                Ok(stored) => readable.push(stored),
                Err(error) => tracing::warn!(%error, "ignoring a schedule"),
            }
            tokio::task::consume_budget().await;
        }
        Ok(readable)
    }

    pub(super) async fn remove(&self, id: &str) -> Result<bool, Error> {
        let removed = self.store.remove_schedule(id).await?;
        self.edited.notify_one();
        Ok(removed)
    }

    /// Replaces a schedule's spec with what `edit` makes of the present one, unless that is `None`.
    /// New times and the end of a pause count from now, so neither causes a catch-up.
    pub(super) async fn edit(
        &self,
        id: &str,
        edit: impl Fn(Option<&Spec>) -> Option<Spec>,
    ) -> Result<Option<Stored>, Error> {
        loop {
            let old = self.get(id).await?;
            let old_spec = old.as_ref().map(|old| &old.spec);
            let spec = edit(old_spec).map(Spec::in_lowest_format);
            let Some(spec) = spec.filter(|spec| Some(spec) != old_spec) else {
                return Ok(old);
            };
            let now = self.clock.utc();
            let restarts = old_spec.is_none_or(|old| !old.has_times_of(&spec));
            let (version, mut progress) =
                old.map_or((0, Progress::new(now)), |old| (old.version, old.progress));
            if restarts {
                progress.skip_to(now);
            }
            let counts_from = progress.counts_from.filter(|_| !restarts).or(Some(now));
            progress.counts_from = spec.deadline.and(counts_from);
            let record = ScheduleRecord {
                id: id.to_owned(),
                target: spec.target.clone(),
                version,
                spec: encode(&spec),
                progress: encode(&progress),
            };
            if self.store.put_schedule(&record).await? {
                self.edited.notify_one();
                return Ok(Some(Stored {
                    id: record.id,
                    version,
                    spec,
                    progress,
                }));
            }
        }
    }

    /// The schedules that start no runs, given the active runs that are stranded.
    pub async fn faults(&self, stranded: &[ActiveRun]) -> Result<Vec<Fault>, Error> {
        let blockers: HashMap<_, _> = stranded
            .iter()
            .map(|run| ((&run.target, &run.overlap_key), &run.id))
            .collect();
        let mut faults = Vec::from_iter(Source::read(&*self.store).await?.faults());
        for record in self.records().await? {
            let id = record.id.clone();
            match Stored::decode(record) {
                Ok(stored) if stored.spec.paused => {}
                Ok(stored) => {
                    let blocker = blockers.get(&(&stored.spec.target, &stored.spec.overlap_key));
                    faults.extend(self.fault_of(&stored, blocker.copied()));
                }
                Err(error) => {
                    let fix = "upgrade, or else remove the schedule and put it again";
                    faults.push(Fault::new(
                        FaultKind::BrokenSchedule,
                        id,
                        error.to_string(),
                        fix,
                    ));
                }
            }
            tokio::task::consume_budget().await;
        }
        Ok(faults)
    }

    fn fault_of(&self, stored: &Stored, blocker: Option<&RunId>) -> Option<Fault> {
        let Stored {
            id, spec, progress, ..
        } = stored;
        // A file is checked again as soon as it changes. Only a tick shows what is wrong with the rest.
        let problem = if spec.from_catalog {
            spec.problem.as_deref()
        } else {
            progress.failure()
        };
        if let Some(problem) = problem {
            let fix = "mend its definition, or pause it; its ticks are dropped until then";
            return Some(Fault::new(FaultKind::BrokenSchedule, id, problem, fix));
        }
        if let Some(run) = blocker.filter(|_| spec.schedule.overlap() != Overlap::Allow) {
            let message = format!("its ticks wait for run {run}, which has no engine");
            let fix = "resume that run, or abandon it";
            return Some(Fault::new(FaultKind::BlockedSchedule, id, message, fix));
        }
        let now = self.clock.utc();
        let tick = progress.next(&spec.schedule, now)?;
        (tick < now - OVERDUE).then(|| {
            let message = format!("its tick at {} was never fired", spec.schedule.local(tick));
            let fix = "start an engine that fires schedules (datatask serve), or pause it";
            Fault::new(FaultKind::BlockedSchedule, id, message, fix)
        })
    }
}
