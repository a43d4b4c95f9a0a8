//! Shares out the free slots of some pools, as their ledgers were read at one moment. It does no IO.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::claims::{Book, Pool, PoolSet};
use super::ledger::{Bid, Ledger, Rank};
use crate::RunId;
use crate::run::Time;
use crate::store::ValueWrite;

pub(super) struct Round<'a> {
    /// The name that this engine bids under.
    pub engine: &'a str,
    pub pools: HashMap<Pool, Table>,
}

/// One pool in a round.
pub(super) struct Table {
    version: u64,
    as_read: Ledger,
    pub ledger: Ledger,
    slots: usize,
    free: usize,
    /// What each engine with steps of one priority may take of the slots that were free.
    share: usize,
    own_bid: Option<Bid>,
    has_offers: bool,
    /// A step of ours was refused a slot.
    pub is_awaited: bool,
    /// The rank of a step of ours that left a free slot to other engines' bids.
    pub gave_way_at: Option<Rank>,
    pub struck: Vec<RunId>,
}

impl Table {
    pub fn new(version: u64, ledger: Ledger, slots: usize) -> Self {
        Self {
            version,
            as_read: ledger.clone(),
            ledger,
            slots,
            free: 0,
            share: 0,
            own_bid: None,
            has_offers: false,
            is_awaited: false,
            gave_way_at: None,
            struck: Vec::new(),
        }
    }

    /// Whether a slot is left for a step at `rank`, once the bids ahead of it have theirs.
    fn admits(&mut self, rank: Rank) -> bool {
        let ahead = self.ledger.bids.values().filter(|bid| bid.rank() < rank);
        let reserved = ahead.map(|bid| {
            if bid.priority > rank.priority.0 {
                bid.steps
            } else {
                bid.steps.min(self.share)
            }
        });
        let admits = self.free > reserved.fold(0, usize::saturating_add);
        if !admits {
            self.is_awaited = true;
            self.gave_way_at = (self.free > 0).then_some(rank).max(self.gave_way_at);
        }
        admits
    }

    /// Lines come best first, so the first bid sets the rank.
    fn bid(&mut self, rank: Rank, steps: usize) {
        let bid = self.own_bid.get_or_insert(Bid {
            priority: rank.priority.0,
            since: rank.since,
            steps: 0,
        });
        if bid.priority == rank.priority.0 {
            bid.steps = (bid.steps + steps).min(self.slots);
        }
    }
}

impl Round<'_> {
    /// Makes offers in `book`, and returns the writes that must be stored before they hold.
    pub fn play(&mut self, book: &mut Book, now: Time) -> Vec<ValueWrite> {
        for (pool, table) in &mut self.pools {
            book.correct(pool, &mut table.ledger);
            table.ledger.bids.remove(self.engine);
            table.free = table.slots.saturating_sub(table.ledger.used());
            table.share = table.free.div_ceil(table.ledger.bids.len() + 1);
        }
        let is_in_round = |set: &&PoolSet| set.iter().all(|pool| self.pools.contains_key(pool));
        let sets: Vec<_> = book.lines().filter(is_in_round).cloned().collect();
        let first_of = |book: &mut Book, set| Some(Reverse((book.first_in(&set)?, set)));
        let firsts = sets.into_iter().filter_map(|set| first_of(book, set));
        let mut firsts: BinaryHeap<_> = firsts.collect();
        while let Some(Reverse((rank, set))) = firsts.pop() {
            if self.serve(book, now, &set, rank) {
                firsts.extend(first_of(book, set));
            }
        }
        self.writes(book)
    }

    /// Offers a permit to the first of a line, or else bids for it. Says whether it offered one.
    fn serve(&mut self, book: &mut Book, now: Time, set: &PoolSet, rank: Rank) -> bool {
        if !set.iter().all(|pool| book.has_room_in(pool)) {
            return false;
        }
        let admitted = set.iter().take_while(|pool| self.table(pool).admits(rank));
        let admitted = admitted.count();
        let is_offered = admitted == set.iter().count() && book.offer(now, set, rank).is_some();
        // A step that only its second pool holds up keeps its slot in the first from those behind
        // it, or it might never find both free.
        for pool in set.iter().take(admitted) {
            let table = self.table(pool);
            table.free -= 1;
            table.has_offers |= is_offered;
        }
        if !is_offered {
            for pool in set.iter().take(admitted + 1) {
                let table = self.table(pool);
                table.bid(rank, book.count_first(set, rank, table.slots));
            }
        }
        is_offered
    }

    fn table(&mut self, pool: &Pool) -> &mut Table {
        let table = self.pools.get_mut(pool);
        table.expect("only lines whose pools are all in the round are served")
    }

    fn writes(&mut self, book: &Book) -> Vec<ValueWrite> {
        let mut writes = Vec::new();
        for (pool, table) in &mut self.pools {
            table.struck = book.correct(pool, &mut table.ledger);
            if let Some(bid) = table.own_bid.filter(|bid| bid.steps > 0) {
                table.ledger.bids.insert(self.engine.to_owned(), bid);
            }
            // An offer is written even if it leaves the count as it was, so that no earlier write
            // that was given up for lost can land after it.
            if table.has_offers || table.ledger != table.as_read {
                writes.push(table.ledger.write(pool, table.version));
            }
        }
        writes
    }
}
