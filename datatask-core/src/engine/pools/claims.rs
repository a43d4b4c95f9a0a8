//! The permits that this engine's runs hold, and those that they wait for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;

use super::ledger::{Holding, Ledger, Rank};
use crate::RunId;
use crate::engine::held::HoldId;
use crate::run::{NodeId, Time};
use crate::store::Lease;
use crate::sync::lock;

pub(super) type Pool = Arc<str>;

/// The shared pools in which one step takes a slot, both at once. Its run's pool is the first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::engine) struct PoolSet {
    pub(super) first: Pool,
    pub(super) second: Option<Pool>,
}

impl PoolSet {
    pub fn new(of_run: Option<&str>, of_step: Option<&str>) -> Option<Self> {
        let first = of_run.or(of_step)?;
        Some(Self {
            first: first.into(),
            second: of_step.filter(|pool| *pool != first).map(Into::into),
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Pool> {
        std::iter::once(&self.first).chain(&self.second)
    }
}

/// Shared by the driver, which files claims, and the broker, which meets them.
#[derive(Default)]
pub(in crate::engine) struct Claims {
    book: Mutex<Book>,
    pub(super) changed: Notify,
}

impl Claims {
    /// Changes the book, and wakes the broker if that gives it something to do.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Book) -> T) -> T {
        let mut book = self.book();
        let result = change(&mut book);
        if book.has_changes() {
            self.changed.notify_one();
        }
        result
    }

    pub(super) fn book(&self) -> MutexGuard<'_, Book> {
        lock(&self.book)
    }

    pub(super) fn look_again(&self) {
        self.edit(Book::mark_awaited);
    }
}

#[derive(Default)]
pub(in crate::engine) struct Book {
    runs: HashMap<HoldId, Claimant>,
    epochs: HashMap<RunId, u64>,
    /// The runs that wait, in order. One that is at its own limit may be left out.
    lines: HashMap<PoolSet, BTreeMap<Rank, HoldId>>,
    shares: HashMap<Pool, Share>,
    /// The pools whose ledgers are to be looked at.
    changed: HashSet<Pool>,
    /// Permits that are not in their ledgers yet.
    offers: Vec<Offer>,
    last_since: Time,
    waiting: usize,
    /// How many permits of a pool may wait for a slot of the engine's own.
    room: usize,
}

struct Claimant {
    lease: Lease,
    max_parallel: usize,
    pools: Vec<Pool>,
    queues: HashMap<(PoolSet, i8), Queue>,
    permits: HashMap<NodeId, Permit>,
}

struct Queue {
    rank: Rank,
    nodes: VecDeque<NodeId>,
}

struct Permit {
    pools: PoolSet,
    is_launched: bool,
}

struct Offer {
    hold: HoldId,
    node: NodeId,
    rank: Rank,
}

/// This engine's part of one pool.
#[derive(Default)]
struct Share {
    permits: HashMap<RunId, usize>,
    unlaunched: usize,
    /// Closed runs that its ledger may still name.
    closed: HashSet<RunId>,
}

/// What the driver does.
impl Book {
    /// `held` are the attempts that an earlier owner left. They keep their permits, fit or not.
    pub fn adopt<'a>(
        &mut self,
        hold: HoldId,
        lease: &Lease,
        max_parallel: usize,
        pools: impl Iterator<Item = &'a str>,
        held: impl Iterator<Item = (NodeId, PoolSet)>,
    ) {
        let claimant = Claimant {
            lease: lease.clone(),
            max_parallel,
            pools: pools.map(Pool::from).collect(),
            queues: HashMap::new(),
            permits: HashMap::new(),
        };
        self.changed.extend(claimant.pools.iter().cloned());
        self.epochs.insert(lease.run.clone(), lease.epoch);
        self.runs.insert(hold, claimant);
        for (node, pools) in held {
            self.add_permit(hold, node, pools);
            self.launched(hold, node);
        }
    }

    pub fn want(&mut self, now: Time, hold: HoldId, node: NodeId, pools: PoolSet, priority: i8) {
        let rank = self.last_rank(now, priority);
        self.changed.extend(pools.iter().cloned());
        if let Some(queue) = self.queue(hold, pools, rank) {
            queue.nodes.push_back(node);
        }
    }

    pub fn launched(&mut self, hold: HoldId, node: NodeId) {
        let run = self.runs.get_mut(&hold);
        let Some(permit) = run.and_then(|run| run.permits.get_mut(&node)) else {
            return;
        };
        permit.is_launched = true;
        for pool in permit.pools.iter() {
            if let Some(share) = self.shares.get_mut(pool) {
                share.unlaunched -= 1;
            }
            if self.waiting > 0 {
                self.changed.insert(pool.clone());
            }
        }
    }

    pub fn release(&mut self, hold: HoldId, node: NodeId) {
        if let Some(pools) = self.remove_permit(hold, node) {
            self.changed.extend(pools.iter().cloned());
        }
    }

    /// Drops the claims of the nodes that will not be launched after all.
    pub fn withdraw(&mut self, hold: HoldId, has_ended: impl Fn(NodeId) -> bool) {
        let Some(run) = self.runs.get_mut(&hold) else {
            return;
        };
        self.changed.extend(run.pools.iter().cloned());
        run.queues.retain(|(pools, _), queue| {
            self.waiting -= queue.nodes.len();
            queue.nodes.retain(|node| !has_ended(*node));
            self.waiting += queue.nodes.len();
            if queue.nodes.is_empty() {
                unlist(&mut self.lines, pools, queue.rank);
            }
            !queue.nodes.is_empty()
        });
        let unused = run.permits.iter().filter(|(_, it)| !it.is_launched);
        let unused: Vec<_> = unused.map(|(node, _)| *node).collect();
        for node in unused.into_iter().filter(|node| has_ended(*node)) {
            self.release(hold, node);
        }
    }

    /// The run is no longer ours. Its permits stay in the ledgers, for its next owner to count.
    pub fn forget(&mut self, hold: HoldId) {
        self.withdraw(hold, |_| true);
        let nodes = self.runs.get(&hold).map(|run| run.permits.keys().copied());
        for node in Vec::from_iter(nodes.into_iter().flatten()) {
            self.remove_permit(hold, node);
        }
        if let Some(run) = self.runs.remove(&hold)
            && self.epochs.get(&run.lease.run) == Some(&run.lease.epoch)
        {
            self.epochs.remove(&run.lease.run);
        }
    }

    /// Says that a run has closed, whoever owned it, and so holds nothing.
    pub fn strike<'a>(&mut self, run: &RunId, pools: impl Iterator<Item = &'a str>) {
        for pool in pools.map(Pool::from) {
            let share = self.shares.entry(pool.clone()).or_default();
            share.closed.insert(run.clone());
            self.changed.insert(pool);
        }
    }

    pub fn set_room(&mut self, room: usize) {
        let was_stopped = std::mem::replace(&mut self.room, room) == 0;
        if was_stopped != (room == 0) {
            self.mark_awaited();
        }
    }

    /// How many steps wait for a permit.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Keeps only the permits of the attempts that were launched.
    pub fn withdraw_all(&mut self) {
        for hold in Vec::from_iter(self.runs.keys().copied()) {
            self.withdraw(hold, |_| true);
        }
    }
}

/// What the broker does.
impl Book {
    pub(super) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(super) fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(super) fn owns(&self, run: &RunId) -> bool {
        self.epochs.contains_key(run)
    }

    pub(super) fn lines(&self) -> impl ExactSizeIterator<Item = &PoolSet> {
        self.lines.keys()
    }

    pub(super) fn mark(&mut self, pools: impl IntoIterator<Item = Pool>) {
        self.changed.extend(pools);
    }

    pub(super) fn mark_awaited(&mut self) {
        let awaited = self.lines.keys().flat_map(PoolSet::iter);
        self.changed.extend(awaited.cloned());
    }

    /// An earlier owner that has not noticed its loss may still write to these pools' ledgers.
    pub(super) fn mark_inherited(&mut self) {
        let inherited = self.runs.values().filter(|run| run.lease.epoch > 1);
        let pools = inherited.flat_map(|run| &run.pools);
        self.changed.extend(pools.cloned());
    }

    /// The pools that have changed, and those that a waiting step needs along with them.
    pub(super) fn take_changed(&mut self) -> HashSet<Pool> {
        let mut pools = std::mem::take(&mut self.changed);
        loop {
            let known = pools.len();
            for set in self.lines.keys().filter(|set| set.second.is_some()) {
                if set.iter().any(|pool| pools.contains(pool)) {
                    pools.extend(set.iter().cloned());
                }
            }
            if pools.len() == known {
                return pools;
            }
        }
    }

    /// Makes `ledger` say what this engine's runs hold, and returns the closed runs that it struck.
    pub(super) fn correct(&self, pool: &Pool, ledger: &mut Ledger) -> Vec<RunId> {
        let is_ours = |run, holding: &Holding| self.epochs.get(run) >= Some(&holding.epoch);
        let ours = ledger.holders.iter().filter(|(run, it)| is_ours(*run, it));
        for run in Vec::from_iter(ours.map(|(run, _)| run.clone())) {
            ledger.holders.remove(&run);
        }
        let Some(share) = self.shares.get(pool) else {
            return Vec::new();
        };
        ledger.holders.retain(|run, _| !share.closed.contains(run));
        for (run, &permits) in &share.permits {
            if let Some(&epoch) = self.epochs.get(run) {
                let holding = Holding { epoch, permits };
                ledger.holders.entry(run.clone()).or_insert(holding);
            }
        }
        share.closed.iter().cloned().collect()
    }

    /// Notes that the pool's ledger no longer names these closed runs.
    pub(super) fn struck(&mut self, pool: &Pool, runs: &[RunId]) {
        if let Some(share) = self.shares.get_mut(pool) {
            for run in runs {
                share.closed.remove(run);
            }
            if share.permits.is_empty() && share.closed.is_empty() {
                self.shares.remove(pool);
            }
        }
    }

    /// Whether the engine could soon launch one more step in the pool.
    pub(super) fn has_room_in(&self, pool: &Pool) -> bool {
        self.shares.get(pool).map_or(0, |share| share.unlaunched) < self.room
    }

    /// The rank of the first in a line that its run's own limit lets through.
    pub(super) fn first_in(&mut self, pools: &PoolSet) -> Option<Rank> {
        loop {
            let (&rank, hold) = self.lines.get(pools)?.first_key_value()?;
            if self.runs.get(hold).is_some_and(|run| run.room() > 0) {
                return Some(rank);
            }
            unlist(&mut self.lines, pools, rank);
        }
    }

    /// How many steps of a line have the priority of its first, counting no further than `limit`.
    pub(super) fn count_first(&self, pools: &PoolSet, first: Rank, limit: usize) -> usize {
        let key = (pools.clone(), first.priority.0);
        let line = self.lines.get(pools).into_iter().flatten();
        let runs = line.take_while(|(rank, _)| rank.priority == first.priority);
        let steps = runs.take(limit).filter_map(|(_, hold)| {
            let run = self.runs.get(hold)?;
            Some(run.queues.get(&key)?.nodes.len().min(run.room()))
        });
        steps.sum::<usize>().min(limit)
    }

    /// Gives a permit to the step at `rank`, whose run then goes to the back of the line.
    pub(super) fn offer(&mut self, now: Time, pools: &PoolSet, rank: Rank) -> Option<()> {
        let hold = unlist(&mut self.lines, pools, rank)?;
        let last = self.last_rank(now, rank.priority.0);
        let queues = &mut self.runs.get_mut(&hold)?.queues;
        let key = (pools.clone(), rank.priority.0);
        let queue = queues.get_mut(&key)?;
        let node = queue.nodes.pop_front()?;
        if queue.nodes.is_empty() {
            queues.remove(&key);
        } else {
            queue.rank = last;
            list(&mut self.lines, pools, last, hold);
        }
        self.waiting -= 1;
        self.add_permit(hold, node, pools.clone());
        self.offers.push(Offer { hold, node, rank });
        Some(())
    }

    /// The offers are in their ledgers. Returns those that are still wanted.
    pub(super) fn confirm_offers(&mut self) -> Vec<(HoldId, NodeId)> {
        let is_wanted = |offer: &Offer| {
            let run = self.runs.get(&offer.hold);
            run.is_some_and(|run| run.permits.contains_key(&offer.node))
        };
        let wanted = self.offers.drain(..).filter(is_wanted);
        wanted.map(|offer| (offer.hold, offer.node)).collect()
    }

    /// Puts the steps back where they stood in their lines.
    pub(super) fn cancel_offers(&mut self) {
        while let Some(Offer { hold, node, rank }) = self.offers.pop() {
            if let Some(pools) = self.remove_permit(hold, node)
                && let Some(queue) = self.queue(hold, pools.clone(), rank)
            {
                queue.nodes.push_front(node);
                let later = std::mem::replace(&mut queue.rank, rank);
                list(&mut self.lines, &pools, rank, hold);
                if later != rank {
                    unlist(&mut self.lines, &pools, later);
                }
            }
        }
    }
}

impl Book {
    /// No two are the same, even on a clock that stands still or goes back.
    fn last_rank(&mut self, now: Time, priority: i8) -> Rank {
        self.last_since = now.max(self.last_since.after(Duration::from_micros(1)));
        Rank {
            priority: Reverse(priority),
            since: self.last_since,
        }
    }

    /// The queue to add one step to. A new one is listed at `rank`.
    fn queue(&mut self, hold: HoldId, pools: PoolSet, rank: Rank) -> Option<&mut Queue> {
        let queues = &mut self.runs.get_mut(&hold)?.queues;
        let nodes = VecDeque::new();
        let queue = queues.entry((pools.clone(), rank.priority.0));
        let queue = queue.or_insert(Queue { rank, nodes });
        list(&mut self.lines, &pools, queue.rank, hold);
        self.waiting += 1;
        Some(queue)
    }

    fn add_permit(&mut self, hold: HoldId, node: NodeId, pools: PoolSet) {
        let Some(run) = self.runs.get_mut(&hold) else {
            return;
        };
        for pool in pools.iter() {
            let share = self.shares.entry(pool.clone()).or_default();
            *share.permits.entry(run.lease.run.clone()).or_default() += 1;
            share.unlaunched += 1;
        }
        let is_launched = false;
        run.permits.insert(node, Permit { pools, is_launched });
    }

    fn remove_permit(&mut self, hold: HoldId, node: NodeId) -> Option<PoolSet> {
        let run = self.runs.get_mut(&hold)?;
        let was_at_limit = run.room() == 0;
        let permit = run.permits.remove(&node)?;
        for pool in permit.pools.iter() {
            let share = self.shares.get_mut(pool)?;
            share.unlaunched -= usize::from(!permit.is_launched);
            let count = share.permits.get_mut(&run.lease.run)?;
            *count -= 1;
            if *count == 0 {
                share.permits.remove(&run.lease.run);
            }
        }
        if was_at_limit {
            for ((pools, _), queue) in &run.queues {
                list(&mut self.lines, pools, queue.rank, hold);
                self.changed.extend(pools.iter().cloned());
            }
        }
        Some(permit.pools)
    }
}

impl Claimant {
    /// It takes no permit that its own `max-parallel` would keep it from using.
    fn room(&self) -> usize {
        self.max_parallel.saturating_sub(self.permits.len())
    }
}

type Lines = HashMap<PoolSet, BTreeMap<Rank, HoldId>>;

fn list(lines: &mut Lines, pools: &PoolSet, rank: Rank, hold: HoldId) {
    lines.entry(pools.clone()).or_default().insert(rank, hold);
}

fn unlist(lines: &mut Lines, pools: &PoolSet, rank: Rank) -> Option<HoldId> {
    let line = lines.get_mut(pools)?;
    let hold = line.remove(&rank);
    if line.is_empty() {
        lines.remove(pools);
    }
    hold
}
