//! Keeps the pools' ledgers in step with this engine's claims, and hands the driver its permits.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::claims::{Claims, Pool};
use super::ledger::Ledger;
use super::round::{Round, Table};
use super::sizes::PoolSizes;
use super::watch::Watch;
use crate::RunId;
use crate::engine::clock::{Clock, LeaseTerm};
use crate::engine::inbox::{Inbox, Message};
use crate::engine::lifecycle::outage_backoff;
use crate::engine::monitor::Monitor;
use crate::engine::shared_state::{self, in_time};
use crate::health::{Fault, FaultKind};
use crate::store::StoreError;

/// How often a pool that steps wait for is read, since other engines' releases are not announced.
const POLL: Duration = Duration::from_millis(100);

/// With many such pools, they are read less often.
const POLL_FOR_EACH: Duration = Duration::from_millis(2);

const TASK: &str = "pools";

pub(in crate::engine) struct Broker {
    pub claims: Arc<Claims>,
    sizes: Arc<PoolSizes>,
    inbox: Inbox,
    monitor: Arc<Monitor>,
    clock: Clock,
    term: LeaseTerm,
    name: String,
    /// Held for the length of a turn.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The pools of a turn that has not ended well.
    unsettled: HashSet<Pool>,
    watches: HashMap<Pool, Watch>,
}

impl Broker {
    pub fn new(
        sizes: Arc<PoolSizes>,
        inbox: Inbox,
        monitor: Arc<Monitor>,
        clock: Clock,
        term: LeaseTerm,
    ) -> Self {
        Self {
            claims: Arc::default(),
            sizes,
            inbox,
            monitor,
            clock,
            term,
            name: RunId::random().to_string(),
            state: Mutex::default(),
        }
    }

    pub async fn keep_granting(self: Arc<Self>) -> Infallible {
        let (mut polled_at, mut audited_at) = (Instant::now(), Instant::now());
        loop {
            self.settle().await;
            let (has_runs, lines) = {
                let book = self.claims.book();
                (book.has_runs(), book.lines().len() as u32)
            };
            let poll = self.clock.poll(POLL.max(POLL_FOR_EACH * lines));
            tokio::select! {
                biased;
                () = sleep_until(polled_at + poll), if lines > 0 => {
                    polled_at = Instant::now();
                    self.claims.book().mark_awaited();
                }
                () = sleep_until(audited_at + self.term.ttl()), if has_runs => {
                    audited_at = Instant::now();
                    self.claims.book().mark_inherited();
                }
                () = self.claims.changed.notified() => {}
            }
        }
    }

    /// Gives back all that is not in use, and withdraws its bids.
    pub async fn leave(&self) {
        self.claims.book().withdraw_all();
        self.settle().await;
    }

    /// Takes turns until one ends well.
    async fn settle(&self) {
        let mut delays = outage_backoff().build();
        loop {
            match self.turn().await {
                Ok(true) => return self.monitor.clear(FaultKind::Task, TASK),
                // Another engine wrote first.
                Ok(false) => tokio::task::yield_now().await,
                Err(error) => {
                    self.monitor.report(Fault::new(
                        FaultKind::Task,
                        TASK,
                        format!("cannot take or give back the slots of shared pools: {error}"),
                        "mend the store; their steps wait until then",
                    ));
                    sleep(delays.next().unwrap_or_default()).await;
                }
            }
        }
    }

    /// Says whether its writes were stored. It may be dropped at any point: the next turn makes up
    /// for that, since each writes what is so, and not what has changed.
    async fn turn(&self) -> Result<bool, StoreError> {
        let state = &mut *self.state.lock().await;
        {
            let mut book = self.claims.book();
            book.cancel_offers();
            book.mark(state.unsettled.drain());
            state.unsettled = book.take_changed();
        }
        if state.unsettled.is_empty() {
            return Ok(true);
        }
        let (mut round, faults) = self.read(state).await?;
        let writes = round.play(&mut self.claims.book(), self.clock.now());
        let store = &self.sizes.store;
        if !writes.is_empty() && in_time(store.write_values(&writes)).await?.is_none() {
            return Ok(false);
        }
        self.confirm(&round);
        self.report(&std::mem::take(&mut state.unsettled), faults);
        self.watch(&round, &mut state.watches).await?;
        Ok(true)
    }

    /// With what is wrong with any of the pools.
    async fn read(&self, state: &State) -> Result<(Round<'_>, HashMap<Pool, Fault>), StoreError> {
        let names = || state.unsettled.iter().map(|pool| &**pool);
        let mut keys = PoolSizes::keys(names());
        keys.extend(names().map(Ledger::key));
        let values = in_time(self.sizes.store.values(&keys)).await?;
        let sizes = self.sizes.decode(&values);
        let values: HashMap<_, _> = values.iter().map(|it| (&it.key, it)).collect();
        let (mut pools, mut faults) = (HashMap::new(), HashMap::new());
        for pool in &state.unsettled {
            let stored = values.get(&Ledger::key(pool));
            let ledger = stored.map_or(Ok(Ledger::default()), |it| shared_state::decode(it));
            let slots = sizes.of(pool);
            let problem = match (&ledger, slots) {
                (Err(error), _) => Some(error.to_string()),
                (_, None) => Some("it has no size".to_owned()),
                (_, Some(0)) => Some("it has no slots".to_owned()),
                _ => None,
            };
            faults.extend(problem.map(|problem| (pool.clone(), fault(pool, &problem))));
            if let Ok(ledger) = ledger {
                let version = stored.map_or(0, |it| it.version);
                let mut table = Table::new(version, ledger, slots.unwrap_or(0));
                if let Some(watch) = state.watches.get(pool) {
                    watch.strike_lapsed_bids(&mut table.ledger);
                }
                pools.insert(pool.clone(), table);
            }
        }
        let engine = &self.name;
        Ok((Round { engine, pools }, faults))
    }

    fn confirm(&self, round: &Round<'_>) {
        let mut book = self.claims.book();
        for (pool, table) in &round.pools {
            book.struck(pool, &table.struck);
        }
        for (hold, node) in book.confirm_offers() {
            self.inbox.send(Message::Granted(hold, node));
        }
    }

    /// A pool's fault shows only while steps wait for it.
    fn report(&self, pools: &HashSet<Pool>, mut faults: HashMap<Pool, Fault>) {
        let book = self.claims.book();
        let is_awaited = |pool| book.lines().any(|set| set.iter().any(|it| it == pool));
        for pool in pools {
            match faults.remove(pool).filter(|_| is_awaited(pool)) {
                Some(fault) => self.monitor.report(fault),
                None => self.monitor.clear(FaultKind::Pool, pool),
            }
        }
    }

    async fn watch(
        &self,
        round: &Round<'_>,
        watches: &mut HashMap<Pool, Watch>,
    ) -> Result<(), StoreError> {
        for (pool, table) in &round.pools {
            if !table.is_awaited {
                watches.remove(pool);
                continue;
            }
            let watch = watches.entry(pool.clone()).or_default();
            watch.note_bids(&table.ledger, table.gave_way_at);
            let holders = watch.holders_to_check(&table.ledger, &self.claims.book());
            for run in holders {
                let stored = in_time(self.sizes.store.run(&run)).await?;
                if !stored.is_some_and(|it| it.progress.open) {
                    let pools = std::iter::once(&**pool);
                    self.claims.edit(|book| book.strike(&run, pools));
                }
            }
        }
        Ok(())
    }
}

fn fault(pool: &str, problem: &str) -> Fault {
    Fault::new(
        FaultKind::Pool,
        pool,
        format!("steps wait for this pool, but {problem}"),
        format!("set its size: datatask pool set {pool:?} N"),
    )
}
