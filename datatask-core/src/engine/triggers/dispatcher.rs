//! Reads the feed once for all triggers, and fires each that has an event in a task of its own.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::fire::{Hint, Launcher};
use super::occurrence::{Next, Occurrences};
use super::stored::Stored;
use crate::engine::background::catch_panic;
use crate::engine::monitor::Monitor;
use crate::health::{Fault, FaultKind};
use crate::store::ScheduleRecord;
use crate::{Error, EventCursor, On};

const TASK: &str = "triggers";
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// How often the cursors of idle triggers are moved on, so that they hold up no pruning.
const SWEEP_PAUSE: Duration = Duration::from_mins(10);

/// A firing shows in health after the first, and is dropped and tried again after the second.
const SLOW: Duration = Duration::from_secs(60);
const HUNG: Duration = Duration::from_secs(120);

pub(in crate::engine) struct Dispatcher {
    launcher: Arc<Launcher>,
    monitor: Arc<Monitor>,
    records: watch::Receiver<Vec<ScheduleRecord>>,
    /// The triggers that are neither paused nor broken, by target.
    entries: HashMap<String, Entry>,
    /// Each gives where the stored cursor stands, if it dealt with every event.
    tasks: JoinSet<(String, Hint, Option<EventCursor>)>,
    firing: HashSet<String>,
    next_sweep: Instant,
}

struct Entry {
    triggers: Arc<[On]>,
    /// As last seen.
    stored_cursor: EventCursor,
    /// Before this, nothing that it has yet to consume fits it. `None` if nothing does so far.
    due_from: Option<EventCursor>,
}

impl Entry {
    fn mark_due(&mut self, from: EventCursor) {
        self.due_from = Some(self.due_from.map_or(from, |earlier| earlier.min(from)));
    }
}

impl Dispatcher {
    pub fn new(
        launcher: Arc<Launcher>,
        monitor: Arc<Monitor>,
        records: watch::Receiver<Vec<ScheduleRecord>>,
    ) -> Self {
        Self {
            launcher,
            monitor,
            records,
            entries: HashMap::new(),
            tasks: JoinSet::new(),
            firing: HashSet::new(),
            next_sweep: Instant::now(),
        }
    }

    pub async fn keep_firing(mut self) -> Infallible {
        loop {
            if let Err(error) = self.watch().await {
                self.monitor.report(Fault::new(
                    FaultKind::Task,
                    TASK,
                    format!("cannot read the events that triggers follow: {error}"),
                    "mend the store; triggers keep their places until then",
                ));
                sleep(RETRY_DELAY).await;
                continue;
            }
            self.monitor.clear(FaultKind::Task, TASK);
            self.records_changed().await;
        }
    }

    /// Returns once there is no trigger to fire.
    async fn watch(&mut self) -> Result<(), Error> {
        // What was known of the feed may no longer hold, if the store was restored.
        self.tasks.shutdown().await;
        self.firing.clear();
        self.entries.clear();
        self.reload(EventCursor::START);
        let Some(earliest) = self.entries.values().map(|it| it.stored_cursor).min() else {
            return Ok(());
        };
        let reader = self.launcher.reader.clone();
        let head = EventCursor::after_entry(reader.store.feed(0, 0).await?.head);
        let mut occurrences = Occurrences::after(reader.clone(), earliest.min(head));
        while !self.entries.is_empty() {
            let committed = reader.registry.next_commit();
            self.read(&mut occurrences).await?;
            self.monitor.clear(FaultKind::Task, TASK);
            let position = occurrences.position();
            let is_behind = self.sweep(position);
            self.fire_due();
            let mut records = self.records.clone();
            tokio::select! {
                () = reader.pause_for_events(committed) => {}
                () = sleep_until(self.next_sweep), if is_behind => {}
                Some(Ok((target, hint, fired))) = self.tasks.join_next() => self.on_fired(&target, &hint, fired),
                Ok(()) = records.changed() => self.reload(position),
            }
        }
        Ok(())
    }

    async fn records_changed(&mut self) {
        if self.records.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// The feed has been read up to `position`, but not for the triggers that are new or changed.
    fn reload(&mut self, position: EventCursor) {
        let mut known = std::mem::take(&mut self.entries);
        for record in self.records.borrow_and_update().iter() {
            let Some(stored) = Stored::decode(record).ok().filter(|it| it.spec.is_active()) else {
                continue;
            };
            let entry = match known.remove(&stored.target) {
                Some(entry) if entry.triggers[..] == stored.spec.triggers[..] => entry,
                _ => Entry {
                    triggers: stored.spec.triggers.into(),
                    stored_cursor: stored.progress.cursor,
                    due_from: Some(stored.progress.cursor).filter(|cursor| *cursor < position),
                },
            };
            self.entries.insert(stored.target, entry);
        }
        for gone in known.keys() {
            self.monitor.clear(FaultKind::BrokenSchedule, gone);
        }
    }

    async fn read(&mut self, occurrences: &mut Occurrences) -> Result<(), Error> {
        loop {
            let before = occurrences.position();
            let occurrence = match occurrences.next().await? {
                Next::Occurrence(occurrence) => Some(occurrence),
                Next::Gap => None,
                Next::End => return Ok(()),
            };
            let fits = |on: &On| occurrence.as_ref().is_none_or(|it| it.fits(on));
            for entry in self.entries.values_mut() {
                if entry.triggers.iter().any(fits) {
                    entry.mark_due(before);
                }
            }
        }
    }

    /// Says whether some stored cursor is behind.
    fn sweep(&mut self, position: EventCursor) -> bool {
        let mut behind = self
            .entries
            .values_mut()
            .filter(|it| it.stored_cursor < position);
        if Instant::now() < self.next_sweep {
            return behind.next().is_some();
        }
        self.next_sweep = Instant::now() + SWEEP_PAUSE;
        for entry in behind {
            entry.mark_due(position);
        }
        true
    }

    fn fire_due(&mut self) {
        for (target, entry) in &mut self.entries {
            let Some(from) = entry
                .due_from
                .take_if(|_| self.firing.insert(target.clone()))
            else {
                continue;
            };
            let triggers = entry.triggers.clone();
            let firing = Firing {
                launcher: self.launcher.clone(),
                monitor: self.monitor.clone(),
                target: target.clone(),
                hint: Hint { triggers, from },
            };
            self.tasks.spawn(async move {
                let fired = firing.run().await;
                (firing.target, firing.hint, fired)
            });
        }
    }

    fn on_fired(&mut self, target: &str, hint: &Hint, fired: Option<EventCursor>) {
        self.firing.remove(target);
        let Some(entry) = self.entries.get_mut(target) else {
            return self.monitor.clear(FaultKind::BrokenSchedule, target);
        };
        match fired {
            Some(cursor) => entry.stored_cursor = cursor,
            // Also if it was found paused, since it may be resumed before the pause is read here.
            None => entry.mark_due(hint.from),
        }
    }
}

/// One look at one target's triggers. It calls the host's catalog and executors, which may hang or panic.
struct Firing {
    launcher: Arc<Launcher>,
    monitor: Arc<Monitor>,
    target: String,
    hint: Hint,
}

impl Firing {
    /// Unless it is done, it returns only when it is time to try again.
    async fn run(&self) -> Option<EventCursor> {
        let fired = self.fire().await;
        match &fired {
            Ok(_) => self.monitor.clear(FaultKind::BrokenSchedule, &self.target),
            Err(failure) => self.report(failure),
        }
        let cursor = fired.ok().flatten();
        if cursor.is_none() {
            sleep(RETRY_DELAY).await;
        }
        cursor
    }

    async fn fire(&self) -> Result<Option<EventCursor>, String> {
        let hangs = "its catalog or the store does not answer";
        let mut work = pin!(catch_panic(Box::pin(
            self.launcher.fire(&self.target, &self.hint)
        )));
        let mut result = timeout(SLOW, &mut work).await;
        if result.is_err() {
            self.report(hangs);
            result = timeout(HUNG, work).await;
        }
        match result {
            Ok(Ok(fired)) => fired.map_err(|error| error.to_string()),
            Ok(Err(panic)) => Err(format!("its catalog or an executor panicked: {panic}")),
            Err(_) => Err(hangs.to_owned()),
        }
    }

    fn report(&self, failure: &str) {
        self.monitor.report(Fault::new(
            FaultKind::BrokenSchedule,
            &self.target,
            format!("cannot start the runs that its triggers ask for: {failure}"),
            "mend that; its triggers keep their place until then",
        ));
    }
}
