//! The gauges that come from the store, and so are the same on every replica. The names are part of the API.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use metrics::{describe_gauge, gauge};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::monitor::Monitor;
use super::read::RunReader;
use super::standing::{Standing, Standings};
use super::subscriptions::StoredSubscription;
use crate::store::{StoreError, StoreErrorKind};
use crate::{Error, Pools};

/// A reading serves for this long, so that callers cannot make the engine read much.
const READING_LASTS: Duration = Duration::from_secs(5);
/// That of a large store serves for longer, so that reading takes 5% of the time at most.
const LASTS_PER_READING: u32 = 20;
const LONGEST_LASTING: Duration = Duration::from_mins(2);
const PATIENCE: Duration = Duration::from_secs(5);
const READING_TIMEOUT: Duration = Duration::from_secs(120);

/// How many values of its label a gauge gets in a process's life. A recorder forgets none.
const MAX_SERIES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Gauge {
    name: &'static str,
    label: Option<&'static str>,
    help: &'static str,
}

macro_rules! gauges {
    ($($constant:ident = $name:literal, $label:expr, $help:literal;)*) => {
        $(const $constant: Gauge = Gauge { name: $name, label: $label, help: $help };)*
        const ALL: &[Gauge] = &[$($constant),*];
    };
}

gauges! {
    LAST_SUCCESS = "datatask_target_last_success_timestamp_seconds", Some("target"), "The scheduled time of its last success, or 0";
    FAILING = "datatask_target_failing", Some("target"), "1 if its last run by scheduled time failed";
    LATE = "datatask_target_late", Some("target"), "1 if a tick is past its deadline with no success";
    PAUSED = "datatask_target_paused", Some("target"), "1 if its schedule or trigger is paused";
    STALE = "datatask_dataset_stale", Some("dataset"), "1 if it is past its max-age";
    SLOTS = "datatask_pool_slots", Some("pool"), "The size of a shared pool";
    USED_SLOTS = "datatask_pool_used_slots", Some("pool"), "The slots of a shared pool that are taken";
    ALL_FAILING = "datatask_failing_schedules", None, "Schedules and triggers whose last run failed";
    ALL_LATE = "datatask_late_schedules", None, "Schedules that are late";
    ALL_BROKEN = "datatask_broken_schedules", None, "Schedules and triggers that cannot start their runs";
    ALL_STALE = "datatask_stale_datasets", None, "Datasets that are past their max-age";
    STRANDED = "datatask_stranded_runs", None, "Runs that no engine holds";
    STUCK = "datatask_stuck_subscriptions", None, "Subscriptions that are stuck, have no engine or have missed events";
    COMMITS_FAILING = "datatask_commits_failing", None, "1 while this process's commits fail or hang";
    READ_AT = "datatask_store_read_timestamp_seconds", None, "When the gauges from the store were last read, or 0";
}

pub(super) struct Gauges {
    pub reader: Arc<RunReader>,
    pub standings: Arc<Standings>,
    pub pools: Pools,
    pub monitor: Arc<Monitor>,
    pub lease: Duration,
    pub shown: Arc<Mutex<Shown>>,
}

#[derive(Default)]
pub(super) struct Shown {
    serves_until: Option<Instant>,
    /// The values that each gauge's label has had.
    labels: HashMap<Gauge, Vec<String>>,
}

/// Each gauge's value, for each value of its label.
#[derive(Default)]
struct Reading(BTreeMap<Gauge, BTreeMap<String, f64>>);

impl Gauges {
    /// A reading that takes longer than the caller waits goes on, and serves the next call.
    pub async fn update(self: &Arc<Self>) -> Result<(), Error> {
        let is_failing = self.monitor.commit_problem(self.lease).is_some();
        gauge!(COMMITS_FAILING.name).set(flag(is_failing));
        let Ok(mut shown) = self.shown.clone().try_lock_owned() else {
            return Ok(());
        };
        match shown.serves_until {
            Some(time) if Instant::now() < time => return Ok(()),
            Some(_) => {}
            None => register(),
        }
        let gauges = self.clone();
        let reading = tokio::spawn(async move {
            let began = Instant::now();
            let reading = timeout(READING_TIMEOUT, gauges.read()).await;
            let lasts = (began.elapsed() * LASTS_PER_READING).clamp(READING_LASTS, LONGEST_LASTING);
            shown.serves_until = Some(Instant::now() + lasts);
            shown.show(reading.map_err(|_| unanswered())??);
            Ok(())
        });
        match timeout(PATIENCE, reading).await {
            Ok(Ok(result)) => result,
            _ => Err(unanswered()),
        }
    }

    async fn read(&self) -> Result<Reading, Error> {
        let (store, now) = (&*self.reader.store, self.reader.clock.now());
        let mut reading = Reading::default();
        let standings = self.standings.list().await?;
        for standing in &standings {
            reading.add_standing(standing);
        }
        reading.count(ALL_FAILING, standings.iter().filter(|it| it.is_failing()));
        reading.count(ALL_LATE, standings.iter().filter_map(Standing::late));
        reading.count(ALL_BROKEN, self.standings.broken().await?.iter());
        let datasets = self.standings.datasets.list().await?;
        for dataset in datasets.iter().filter(|it| it.stale_at.is_some()) {
            reading.merge(STALE, &dataset.name, flag(dataset.stale), f64::max);
        }
        reading.count(ALL_STALE, datasets.iter().filter(|it| it.stale));
        for pool in self.pools.list().await? {
            reading.merge(
                SLOTS,
                pool.name(),
                pool.slots().unwrap_or(0) as f64,
                f64::max,
            );
            reading.merge(USED_SLOTS, pool.name(), pool.used() as f64, f64::max);
        }
        reading.count(STRANDED, store.orphans().await?.iter());
        let subscriptions = StoredSubscription::all(store).await?;
        reading.count(STUCK, subscriptions.iter().filter_map(|it| it.fault(now)));
        reading.merge(READ_AT, "", now.to_utc().timestamp() as f64, f64::max);
        Ok(reading)
    }
}

impl Reading {
    /// A target with several schedules shows the worst of them, and is paused if all are.
    fn add_standing(&mut self, standing: &Standing) {
        let target = standing.target();
        let success = standing.last_success();
        let time = success.map(|it| it.scheduled_time().to_utc().min(it.finished_at()));
        self.merge(
            LAST_SUCCESS,
            target,
            time.map_or(0.0, |it| it.timestamp() as f64),
            f64::min,
        );
        self.merge(FAILING, target, flag(standing.is_failing()), f64::max);
        self.merge(LATE, target, flag(standing.late().is_some()), f64::max);
        self.merge(PAUSED, target, flag(standing.paused()), f64::min);
    }

    fn merge(&mut self, gauge: Gauge, label: &str, value: f64, pick: fn(f64, f64) -> f64) {
        let series = self.0.entry(gauge).or_default().entry(label.to_owned());
        series
            .and_modify(|known| *known = pick(*known, value))
            .or_insert(value);
    }

    fn count(&mut self, gauge: Gauge, items: impl Iterator) {
        self.merge(gauge, "", items.count() as f64, f64::max);
    }
}

impl Shown {
    fn show(&mut self, mut reading: Reading) {
        for gauge in ALL.iter().filter(|gauge| **gauge != COMMITS_FAILING) {
            let mut values = reading.0.remove(gauge).unwrap_or_default();
            let labels = self.labels.entry(*gauge).or_default();
            // A recorder cannot drop a series, and a time of 0 would look like a target that never succeeded.
            let gone = if *gauge == LAST_SUCCESS {
                f64::NAN
            } else {
                0.0
            };
            for label in labels.iter() {
                gauge.set(label, values.remove(label).unwrap_or(gone));
            }
            for (label, value) in values.into_iter().take(MAX_SERIES - labels.len()) {
                gauge.set(&label, value);
                labels.push(label);
            }
        }
    }
}

impl Gauge {
    fn set(self, label: &str, value: f64) {
        match self.label {
            Some(key) => gauge!(self.name, key => label.to_owned()).set(value),
            None => gauge!(self.name).set(value),
        }
    }
}

fn register() {
    for gauge in ALL {
        describe_gauge!(gauge.name, gauge.help);
        if gauge.label.is_none() {
            gauge!(gauge.name).increment(0);
        }
    }
}

fn flag(is_set: bool) -> f64 {
    u8::from(is_set).into()
}

fn unanswered() -> Error {
    let message = "the store is unavailable: the gauges could not be read in time";
    StoreError::new(StoreErrorKind::Unavailable, message).into()
}
