//! The approvals and waits of this engine's runs. One task watches them all.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::decision::{self, Ruling, key};
use crate::engine::clock::Clock;
use crate::engine::held::{Held, HoldId};
use crate::engine::inbox::{Inbox, Message};
use crate::engine::monitor::Monitor;
use crate::engine::shared_state::{self, in_time};
use crate::health::{Fault, FaultKind};
use crate::run::{NodeId, Parking, Period, Source, Time};
use crate::store::{StoreError, StoredValue, ValueWrite};
use crate::sync::lock;
use crate::{Outcome, Reason, Store};

/// How often other processes' decisions are looked for, and the wall clock is read, since it can jump.
const POLL: Duration = Duration::from_millis(400);

/// A ruling that nobody takes for this long may be left over from a run that has closed.
const STRAY_AFTER: Duration = Duration::from_secs(60);

/// A wait that is taken over past its deadline has this long to find that its producer had succeeded.
const TIME_TO_LOOK: Duration = Duration::from_secs(5);

const BATCH: usize = 500;
const TASK: &str = "waits";

pub(in crate::engine) struct Lot {
    store: Arc<dyn Store>,
    inbox: Inbox,
    monitor: Arc<Monitor>,
    clock: Clock,
    state: Mutex<State>,
    changed: Notify,
    pub(super) period_added: Notify,
}

#[derive(Default)]
struct State {
    /// The steps that have no ruling yet, by the key that theirs will have.
    waiting: HashMap<String, Waiting>,
    by_time: BTreeSet<(Time, String)>,
    by_period: BTreeMap<Period, HashSet<String>>,
    /// The periods whose results may have changed.
    to_look_at: BTreeSet<Period>,
    /// The keys of steps whose ends are stored.
    ended: Vec<String>,
}

struct Waiting {
    hold: HoldId,
    node: NodeId,
    parking: Parking,
    /// When it ends by itself, and whether it then succeeds.
    due: Option<(Time, bool)>,
}

impl State {
    fn insert(&mut self, key: String, waiting: Waiting) {
        self.by_time
            .extend(waiting.due.map(|(time, _)| (time, key.clone())));
        self.waiting.insert(key, waiting);
    }
    fn remove(&mut self, key: &str) -> Option<Waiting> {
        let (key, waiting) = self.waiting.remove_entry(key)?;
        if let Some(period) = waiting.parking.period()
            && let Some(keys) = self.by_period.get_mut(period)
            && keys.remove(&key)
            && keys.is_empty()
        {
            self.by_period.remove(period);
        }
        if let Some((time, _)) = waiting.due {
            self.by_time.remove(&(time, key));
        }
        Some(waiting)
    }
}

impl Lot {
    pub fn new(store: Arc<dyn Store>, inbox: Inbox, monitor: Arc<Monitor>, clock: Clock) -> Self {
        Self {
            store,
            inbox,
            monitor,
            clock,
            state: Mutex::default(),
            changed: Notify::new(),
            period_added: Notify::new(),
        }
    }

    pub fn park(&self, held: &Held, node: NodeId, parking: Parking) {
        let (key, hold) = (key(&held.lease.run, node), held.id);
        let mut state = lock(&self.state);
        if let Some(period) = parking.period() {
            let keys = state.by_period.entry(period.clone()).or_default();
            keys.insert(key.clone());
            state.to_look_at.insert(period.clone());
            self.period_added.notify_one();
        }
        let mut due = parking.due();
        if let (Some((time, _)), Some(_)) = (&mut due, parking.period()) {
            *time = self.clock.now().after(TIME_TO_LOOK).max(*time);
        }
        state.insert(
            key,
            Waiting {
                hold,
                node,
                parking,
                due,
            },
        );
        self.changed.notify_one();
    }

    /// The step's end is stored, so its ruling can go.
    pub fn unpark(&self, held: &Held, node: NodeId) {
        let key = key(&held.lease.run, node);
        let mut state = lock(&self.state);
        state.remove(&key);
        state.ended.push(key);
        self.changed.notify_one();
    }

    /// The run is no longer ours, and any ruling is left for its next owner.
    pub fn forget(&self, held: &Held, node: NodeId) {
        lock(&self.state).remove(&key(&held.lease.run, node));
    }

    /// Says that a decision has just been stored.
    pub fn look_now(&self) {
        self.changed.notify_one();
    }

    pub(super) fn awaits_data(&self) -> bool {
        !lock(&self.state).by_period.is_empty()
    }

    /// At the periods of some sources, or of all.
    pub(super) fn look_again(&self, sources: Option<&BTreeSet<Source>>) {
        let state = &mut *lock(&self.state);
        let periods = state.by_period.keys();
        let periods = periods.filter(|period| sources.is_none_or(|it| it.contains(&period.source)));
        state.to_look_at.extend(periods.cloned());
    }

    pub(super) fn take_periods_to_look_at(&self) -> BTreeSet<Period> {
        std::mem::take(&mut lock(&self.state).to_look_at)
    }

    /// The period's data is there, so the time of its steps has come.
    pub(super) fn release(&self, period: &Period) {
        let mut state = lock(&self.state);
        for key in state.by_period.remove(period).unwrap_or_default() {
            if let Some(waiting) = state.remove(&key) {
                let due = Some((self.clock.now(), true));
                state.insert(key, Waiting { due, ..waiting });
            }
        }
        self.changed.notify_one();
    }

    pub(super) fn remark(&self, period: &Period, remark: &str) {
        let state = lock(&self.state);
        let keys = state.by_period.get(period).into_iter().flatten();
        for step in keys.filter_map(|key| state.waiting.get(key)) {
            self.inbox
                .send(Message::Remark(step.hold, step.node, remark.to_owned()));
        }
    }

    pub async fn keep_watching(self: Arc<Self>) -> Infallible {
        let mut first_seen = HashMap::new();
        loop {
            while self.is_idle() {
                self.changed.notified().await;
            }
            if let Err(error) = self.turn(&mut first_seen).await {
                self.monitor.report(Fault::new(
                    FaultKind::Task,
                    TASK,
                    format!(
                        "cannot end the steps that wait for a time, data or an approval: {error}"
                    ),
                    "mend the store; they end afterwards, or cancel their runs",
                ));
                sleep(POLL).await;
                continue;
            }
            self.monitor.clear(FaultKind::Task, TASK);
            let _ = timeout(self.pause(), self.changed.notified()).await;
        }
    }

    fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.waiting.is_empty() && state.ended.is_empty()
    }

    fn pause(&self) -> Duration {
        let next = lock(&self.state).by_time.first().map(|(time, _)| *time);
        let left = next.map_or(Duration::MAX, |time| time.since(self.clock.now()));
        left.clamp(Duration::from_millis(1), self.clock.poll(POLL))
    }

    async fn turn(&self, first_seen: &mut HashMap<String, Instant>) -> Result<(), StoreError> {
        self.rule_on_due().await?;
        let rulings = in_time(self.store.values_with_prefix(decision::PREFIX)).await?;
        let mut ended = BTreeSet::from_iter(std::mem::take(&mut lock(&self.state).ended));
        let earlier = std::mem::take(first_seen);
        for stored in &rulings {
            let mut since = earlier
                .get(&stored.key)
                .copied()
                .unwrap_or_else(Instant::now);
            if !self.deliver(stored) && since.elapsed() > STRAY_AFTER {
                since = Instant::now();
                if self.is_of_closed_run(&stored.key).await? {
                    ended.insert(stored.key.clone());
                }
            }
            first_seen.insert(stored.key.clone(), since);
        }
        // If this fails, they are found as strays later.
        let spent = rulings.iter().filter(|stored| ended.contains(&stored.key));
        let deletions = Vec::from_iter(spent.map(|it| ValueWrite::new(&it.key, it.version, None)));
        for batch in deletions.chunks(BATCH) {
            in_time(self.store.write_values(batch)).await?;
        }
        Ok(())
    }

    /// If someone has decided one of them first, that is delivered, and the rest have the next turn.
    async fn rule_on_due(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        let writes: Vec<_> = {
            let state = lock(&self.state);
            let due = state.by_time.iter().take_while(|(time, _)| *time <= now);
            let rule = |(_, key): &(Time, String)| {
                let ruling = Ruling::by_itself(state.waiting.get(key)?.due?);
                Some(shared_state::put(key, 0, &ruling))
            };
            due.take(BATCH).filter_map(rule).collect()
        };
        if !writes.is_empty() {
            in_time(self.store.write_values(&writes)).await?;
        }
        Ok(())
    }

    /// Says whether one of our steps waited for it.
    fn deliver(&self, stored: &StoredValue) -> bool {
        let Some(Waiting {
            hold,
            node,
            parking,
            ..
        }) = lock(&self.state).remove(&stored.key)
        else {
            return false;
        };
        let outcome = match shared_state::decode::<Ruling>(stored) {
            Ok(ruling) => ruling.outcome(&parking),
            Err(error) => Outcome::failed(Reason::BadInput, error.to_string()),
        };
        self.inbox
            .send(Message::Unpark(hold, node, Box::new(outcome)));
        true
    }

    async fn is_of_closed_run(&self, key: &str) -> Result<bool, StoreError> {
        let Some(run) = decision::run_of(key) else {
            return Ok(false);
        };
        let stored = in_time(self.store.run(&run)).await?;
        Ok(!stored.is_some_and(|run| run.progress.open))
    }
}
