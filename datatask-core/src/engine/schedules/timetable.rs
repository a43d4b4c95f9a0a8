//! Wakes for the schedules that are due, and fires each in a task of its own, or many in a burst.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::burst::Burst;
use super::fire::{CONCURRENCY, Scheduler, TURN, Wakeup};
use super::spec::Stored;
use crate::Error;
use crate::engine::background::catch_panic;
use crate::engine::monitor::Monitor;
use crate::engine::triggers::is_trigger;
use crate::health::{Fault, FaultKind};
use crate::store::ScheduleRecord;

/// The wall clock is read at least this often, since it can jump and the machine can sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A burst reads every schedule and every active run, which fewer would not repay.
const SMALLEST_BURST: usize = 100;

/// A firing shows in health after the first, and is dropped and tried again after the second.
const SLOW: Duration = Duration::from_secs(10);
const HUNG: Duration = Duration::from_secs(120);

/// When to come back, or what went wrong.
type Fired = Result<Option<DateTime<Utc>>, String>;

pub(in crate::engine) struct Timetable {
    scheduler: Arc<Scheduler>,
    monitor: Arc<Monitor>,
    /// Triggers share the store's records, which are read once for both.
    triggers: watch::Sender<Vec<ScheduleRecord>>,
    firing_since: DateTime<Utc>,
    revision: Option<u64>,
    entries: HashMap<String, Entry>,
    earliest: Option<DateTime<Utc>>,
    last_now: DateTime<Utc>,
    places: Arc<Semaphore>,
    tasks: JoinSet<(String, Fired)>,
    bursts: JoinSet<Burst>,
    firing: HashSet<String>,
}

struct Entry {
    version: u64,
    due: Option<DateTime<Utc>>,
    failure: Option<String>,
}

impl Timetable {
    pub fn new(
        scheduler: Arc<Scheduler>,
        monitor: Arc<Monitor>,
        triggers: watch::Sender<Vec<ScheduleRecord>>,
    ) -> Self {
        let now = scheduler.clock.utc();
        Self {
            scheduler,
            monitor,
            triggers,
            firing_since: now,
            revision: None,
            entries: HashMap::new(),
            earliest: None,
            last_now: now,
            places: Arc::new(Semaphore::new(CONCURRENCY)),
            tasks: JoinSet::new(),
            bursts: JoinSet::new(),
            firing: HashSet::new(),
        }
    }

    pub async fn keep_firing(mut self) -> Infallible {
        let mut is_failing = false;
        loop {
            let result = self.turn().await;
            if let Err(error) = &result
                && !is_failing
            {
                tracing::warn!(%error, "cannot fire schedules; trying again every second");
            }
            is_failing = result.is_err();
            if is_failing {
                tokio::time::sleep(RETRY_DELAY).await;
            } else {
                self.wait().await;
            }
        }
    }

    /// Until a schedule is due or edited, noting the firings that end meanwhile.
    async fn wait(&mut self) {
        let longest = self.scheduler.clock.poll(LONGEST_SLEEP);
        let latest = Instant::now() + longest;
        let schedules = self.scheduler.schedules.clone();
        loop {
            let left = self.earliest.map_or(longest, |due| {
                (due - self.scheduler.clock.utc())
                    .to_std()
                    .unwrap_or_default()
            });
            let left = left.clamp(Duration::from_millis(1), longest);
            tokio::select! {
                () = sleep_until(latest.min(Instant::now() + left)) => return,
                () = schedules.edited.notified() => return,
                Some(Ok((id, fired))) = self.tasks.join_next() => self.on_fired(id, fired),
                Some(Ok(burst)) = self.bursts.join_next() => self.on_burst(burst),
            }
        }
    }

    async fn turn(&mut self) -> Result<(), Error> {
        let now = self.scheduler.clock.utc();
        let clock_went_back = now < self.last_now;
        self.last_now = now;
        if clock_went_back {
            self.revision = None;
            for entry in self.entries.values_mut() {
                entry.version = 0;
            }
        }
        let revision = Some(self.scheduler.store.schedules_revision().await?);
        if revision != self.revision {
            self.reload(now).await?;
            self.revision = revision;
        }
        if self.earliest.is_some_and(|earliest| earliest <= now) {
            self.fire_due(now);
        }
        Ok(())
    }

    fn fire_due(&mut self, now: DateTime<Utc>) {
        let (mut alone, mut together) = (Vec::new(), Vec::new());
        for (id, entry) in &mut self.entries {
            if entry.due.is_none_or(|due| due > now) || !self.firing.insert(id.clone()) {
                continue;
            }
            entry.due = None;
            if entry.failure.is_some() {
                alone.push(id.clone());
            } else {
                together.push(id.clone());
            }
        }
        if together.len() < SMALLEST_BURST {
            alone.append(&mut together);
        } else {
            let burst = Burst::new(together, self.wakeup(now, None));
            let scheduler = self.scheduler.clone();
            self.bursts
                .spawn(async move { burst.run(&scheduler).await });
        }
        for id in alone {
            self.fire_alone(id, now);
        }
        self.find_earliest();
    }

    fn wakeup(&self, now: DateTime<Utc>, last_failure: Option<String>) -> Wakeup {
        Wakeup {
            now,
            firing_since: self.firing_since,
            last_failure,
        }
    }

    fn fire_alone(&mut self, id: String, now: DateTime<Utc>) {
        let failure = self.entries.get(&id).and_then(|it| it.failure.clone());
        let (wakeup, places) = (self.wakeup(now, failure), self.places.clone());
        let firing = Firing {
            scheduler: self.scheduler.clone(),
            monitor: self.monitor.clone(),
            id,
        };
        self.tasks.spawn(async move {
            let fired = firing.run(&places, wakeup).await;
            (firing.id, fired)
        });
    }

    fn on_burst(&mut self, burst: Burst) {
        for (id, next) in burst.fired {
            self.on_fired(id, Ok(next));
        }
        for id in burst.left {
            self.fire_alone(id, burst.wakeup.now);
        }
    }

    fn on_fired(&mut self, id: String, fired: Fired) {
        self.firing.remove(&id);
        let Some(entry) = self.entries.get_mut(&id) else {
            return self.monitor.clear(FaultKind::BrokenSchedule, &id);
        };
        let next = match &fired {
            Ok(next) => {
                self.monitor.clear(FaultKind::BrokenSchedule, &id);
                *next
            }
            Err(failure) => {
                self.monitor.report(cannot_fire(&id, failure));
                Some(self.scheduler.clock.utc() + RETRY_DELAY)
            }
        };
        entry.failure = fired.err();
        // An edit that was read meanwhile may have made it due sooner.
        entry.due = entry.due.into_iter().chain(next).min();
        self.earliest = self.earliest.into_iter().chain(entry.due).min();
    }

    async fn reload(&mut self, now: DateTime<Utc>) -> Result<(), Error> {
        let records = self.scheduler.store.schedules().await?;
        let (triggers, records): (Vec<_>, _) = records.into_iter().partition(is_trigger);
        self.triggers.send_replace(triggers);
        let mut known = std::mem::take(&mut self.entries);
        for record in records {
            let (id, version) = (record.id.clone(), record.version);
            let entry = match known.remove(&id) {
                Some(entry) if entry.version == version => entry,
                earlier => {
                    self.monitor.clear(FaultKind::BrokenSchedule, &id);
                    let stored = Stored::decode(record)
                        .inspect_err(|error| tracing::warn!(%error, "ignoring a schedule"));
                    let active = stored.ok().filter(|stored| !stored.spec.paused);
                    Entry {
                        version,
                        due: active.and_then(|it| it.progress.next(&it.spec.schedule, now)),
                        failure: earlier.and_then(|entry| entry.failure),
                    }
                }
            };
            self.entries.insert(id, entry);
            tokio::task::consume_budget().await;
        }
        for removed in known.keys() {
            self.monitor.clear(FaultKind::BrokenSchedule, removed);
        }
        self.find_earliest();
        Ok(())
    }

    fn find_earliest(&mut self) {
        let waiting = self
            .entries
            .iter()
            .filter(|(id, _)| !self.firing.contains(*id));
        self.earliest = waiting.filter_map(|(_, entry)| entry.due).min();
    }
}

/// One look at one schedule. It calls the host's catalog and executors, which may hang or panic.
struct Firing {
    scheduler: Arc<Scheduler>,
    monitor: Arc<Monitor>,
    id: String,
}

impl Firing {
    async fn run(&self, places: &Semaphore, wakeup: Wakeup) -> Fired {
        let place = places.acquire().await;
        let mut work = pin!(catch_panic(Box::pin(self.scheduler.fire(&self.id, wakeup))));
        let mut result = timeout(TURN, &mut work).await;
        drop(place);
        if result.is_err() {
            result = timeout(SLOW, &mut work).await;
        }
        let hangs = "its catalog or the store does not answer";
        if result.is_err() {
            self.monitor.report(cannot_fire(&self.id, hangs));
            result = timeout(HUNG, work).await;
        }
        match result {
            Ok(Ok(fired)) => fired.map_err(|error| error.to_string()),
            Ok(Err(panic)) => Err(format!("its catalog or an executor panicked: {panic}")),
            Err(_) => Err(hangs.to_owned()),
        }
    }
}

fn cannot_fire(id: &str, failure: &str) -> Fault {
    let fix =
        "mend that; the tick is tried again until it is a minute old, and then follows `catch-up`";
    Fault::new(
        FaultKind::BrokenSchedule,
        id,
        format!("cannot fire it: {failure}"),
        fix,
    )
}
