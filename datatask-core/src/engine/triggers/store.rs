//! Reads and edits the triggers in a store.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::stored::{Progress, Spec, Stored, is_trigger, record_id};
use crate::engine::clock::Clock;
use crate::engine::overlap::ActiveRun;
use crate::engine::read::Feed;
use crate::engine::schedules::WITHDRAWN;
use crate::format::Unreadable;
use crate::health::{Fault, FaultKind};
use crate::run::Time;
use crate::store::{ScheduleRecord, StoreError};
use crate::{Definition, Error, EventCursor, Invalid, Overlap, Reference, Store};

/// An engine that fires triggers moves their cursors far more often.
const UNATTENDED_AFTER: Duration = Duration::from_mins(30);
const GAP_SHOWS_FOR: Duration = Duration::from_hours(24);

pub(in crate::engine) struct TriggerStore {
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    /// Signalled when this engine edits one.
    pub edited: Arc<Notify>,
}

/// What a file says of its triggers.
pub(in crate::engine) struct Declared {
    /// `None` if the file cannot be read, so its triggers stay as they were.
    pub definition: Option<Definition>,
    pub invalid: Option<Invalid>,
}

impl TriggerStore {
    pub(super) async fn get(&self, target: &str) -> Result<Option<Stored>, Error> {
        let record = self.store.schedule(&record_id(target)).await?;
        Ok(record.as_ref().map(Stored::decode).transpose()?)
    }

    pub async fn records(&self) -> Result<Vec<ScheduleRecord>, StoreError> {
        let mut records = self.store.schedules().await?;
        records.retain(is_trigger);
        Ok(records)
    }

    /// Replaces a spec with what `edit` makes of the present one, unless that is `None`. A damaged
    /// record counts as none.
    pub(super) async fn edit(
        &self,
        target: &str,
        edit: impl Fn(Option<&Spec>) -> Option<Spec>,
    ) -> Result<Option<Stored>, Error> {
        loop {
            let record = self.store.schedule(&record_id(target)).await?;
            let old = match record.as_ref().map(Stored::decode).transpose() {
                Err(Unreadable::Damaged { .. }) => None,
                old => old?,
            };
            let old_spec = old.as_ref().map(|old| &old.spec);
            let Some(spec) = edit(old_spec).filter(|spec| Some(spec) != old_spec) else {
                return Ok(old);
            };
            let head = EventCursor::after_entry(self.store.feed(0, 0).await?.head);
            let now = self.clock.now();
            let mut progress = old.map_or_else(
                || Progress {
                    gap: record.is_some().then_some(now),
                    ..Progress::new(head, now)
                },
                |old| old.progress,
            );
            progress.follow(&spec.triggers, head);
            let stored = Stored {
                target: target.to_owned(),
                version: record.map_or(0, |it| it.version),
                spec,
                progress,
            };
            if self.store.put_schedule(&stored.encode()).await? {
                self.edited.notify_one();
                return Ok(Some(stored));
            }
        }
    }

    pub(super) async fn remove(&self, target: &str) -> Result<(), StoreError> {
        self.store.remove_schedule(&record_id(target)).await?;
        self.edited.notify_one();
        Ok(())
    }

    /// Makes the `stored` triggers those that are `declared`, by target.
    pub async fn sync(
        &self,
        stored: &[ScheduleRecord],
        declared: &BTreeMap<String, Declared>,
        listed: &[Reference],
    ) -> Result<(), Error> {
        let mut stored = self.without_lapsed(stored).await?;
        for (target, declared) in declared {
            let edit = |old: Option<&Spec>| {
                let mut spec = declared
                    .definition
                    .as_ref()
                    .map(Spec::of)
                    .or(old.cloned())?;
                spec.paused = old.is_some_and(|old| old.paused);
                spec.paused_by = old.and_then(|old| old.paused_by.clone());
                spec.missing_since = None;
                spec.problem = declared.invalid.as_ref().map(Invalid::to_string);
                Some(spec)
            };
            let old = match stored.remove(target).map(Stored::decode) {
                Some(Err(Unreadable::Newer(_))) => continue,
                old => old.and_then(Result::ok).map(|old| old.spec),
            };
            if edit(old.as_ref()).is_some_and(|new| Some(new) != old) {
                self.edit(target, edit).await?;
            }
        }
        for record in stored.values() {
            if !matches!(Stored::decode(record), Err(Unreadable::Newer(_))) {
                let has_file = listed.iter().any(|it| it.as_str() == record.target);
                self.withdraw(&record.target, has_file).await?;
            }
        }
        Ok(())
    }

    /// Removes those that have lapsed, and gives the rest by target.
    async fn without_lapsed<'a>(
        &self,
        records: &'a [ScheduleRecord],
    ) -> Result<HashMap<&'a String, &'a ScheduleRecord>, StoreError> {
        let mut kept = HashMap::new();
        for record in records {
            if Stored::decode(record).is_ok_and(|it| it.spec.has_lapsed(self.clock.now())) {
                self.remove(&record.target).await?;
            } else {
                kept.insert(&record.target, record);
            }
        }
        Ok(kept)
    }

    /// A checkout or a deploy may take a file away for a moment, so its pause and its place are kept.
    async fn withdraw(&self, target: &str, has_file: bool) -> Result<(), Error> {
        let edit = |old: Option<&Spec>| {
            let mut spec = old?.clone();
            if spec.paused {
                spec.withdrawn = true;
                spec.problem = Some(WITHDRAWN.to_owned());
            } else {
                spec.missing_since.get_or_insert(self.clock.now());
            }
            Some(spec)
        };
        let stored = self.edit(target, edit).await?;
        if stored.is_none_or(|it| has_file && !it.spec.paused) {
            self.remove(target).await?;
        }
        Ok(())
    }

    /// When the oldest event happened that some trigger has yet to read.
    pub async fn oldest_pending(&self) -> Result<Option<Time>, StoreError> {
        let records = self.records().await?;
        let readable = records.iter().filter_map(|it| Stored::decode(it).ok());
        let readable = readable.filter(|it| !it.spec.has_lapsed(self.clock.now()));
        match readable.map(|it| it.progress.cursor).min() {
            Some(cursor) => Feed::time_after(&*self.store, cursor).await,
            None => Ok(None),
        }
    }

    /// The triggers that start no runs, given the active runs that are stranded.
    pub async fn faults(&self, stranded: &[ActiveRun]) -> Result<Vec<Fault>, StoreError> {
        let mut faults = Vec::new();
        for record in self.records().await? {
            match Stored::decode(&record) {
                Ok(stored) if stored.spec.paused || stored.spec.missing_since.is_some() => {}
                Ok(stored) => faults.extend(self.fault_of(&stored, stranded).await?),
                Err(error) => faults.push(Fault::new(
                    FaultKind::BrokenSchedule,
                    &record.target,
                    error.to_string(),
                    "upgrade, or else restart an engine that fires schedules",
                )),
            }
        }
        Ok(faults)
    }

    async fn fault_of(
        &self,
        stored: &Stored,
        stranded: &[ActiveRun],
    ) -> Result<Option<Fault>, StoreError> {
        let Stored {
            target,
            spec,
            progress,
            ..
        } = stored;
        let fault = |kind, message: &str, fix| Ok(Some(Fault::new(kind, target, message, fix)));
        if let Some(problem) = &spec.problem {
            let fix = "mend its definition; its triggers keep their place until then";
            return fault(FaultKind::BrokenSchedule, problem, fix);
        }
        let now = self.clock.now();
        if let Some(gap) = progress.gap.filter(|gap| now.since(*gap) < GAP_SHOWS_FOR) {
            let message = format!(
                "at {} its triggers found that events were pruned or damaged before they read them",
                gap.to_text()
            );
            let fix = "start the runs that are missing by hand, and keep runs for longer; this shows for a day";
            return fault(FaultKind::BrokenSchedule, &message, fix);
        }
        let blocks = |run: &&ActiveRun| run.target == *target && run.overlap_key.is_none();
        if let Some(run) = stranded
            .iter()
            .find(blocks)
            .filter(|_| spec.overlap != Overlap::Allow)
        {
            let message = format!(
                "its triggered runs wait for run {}, which has no engine",
                run.id
            );
            return fault(
                FaultKind::BlockedSchedule,
                &message,
                "resume that run, or abandon it",
            );
        }
        if now.since(progress.moved_at) > UNATTENDED_AFTER
            && let Some(time) = Feed::time_after(&*self.store, progress.cursor).await?
            && now.since(time) > UNATTENDED_AFTER
        {
            let message = format!("its triggers have read no event since {}", time.to_text());
            let fix = "start an engine that fires schedules (datatask serve), or pause it";
            return fault(FaultKind::BlockedSchedule, &message, fix);
        }
        Ok(None)
    }
}
