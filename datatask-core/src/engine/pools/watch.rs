//! Notices what dead engines have left in the ledger of a pool that this one waits for.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::claims::Book;
use super::ledger::{Bid, Ledger, Rank};
use crate::RunId;

/// A live engine takes the slot that is left for it far sooner.
const BID_LAPSES_AFTER: Duration = Duration::from_secs(2);

/// How often another engine's run is looked up, and how many at a time.
const HOLDER_CHECK: Duration = Duration::from_secs(1);
const HOLDERS_A_TURN: usize = 16;

#[derive(Default)]
pub(super) struct Watch {
    /// By engine: the bids that a free slot has been left for, and since when.
    honoured: HashMap<String, (Bid, Instant)>,
    /// When each holder was first seen, or last found open.
    checked: HashMap<RunId, Instant>,
}

impl Watch {
    /// An engine that is alive after all bids again.
    pub fn strike_lapsed_bids(&self, ledger: &mut Ledger) {
        ledger.bids.retain(|engine, bid| {
            let honoured = self.honoured.get(engine);
            honoured.is_none_or(|(known, since)| known != bid || since.elapsed() < BID_LAPSES_AFTER)
        });
    }

    pub fn note_bids(&mut self, ledger: &Ledger, gave_way_at: Option<Rank>) {
        let earlier = std::mem::take(&mut self.honoured);
        for (engine, bid) in &ledger.bids {
            if gave_way_at.is_some_and(|rank| bid.rank() < rank) {
                let same = earlier.get(engine).filter(|(known, _)| known == bid);
                let entry = same.copied().unwrap_or((*bid, Instant::now()));
                self.honoured.insert(engine.clone(), entry);
            }
        }
    }

    /// The runs of other engines that are due for a look, since they may have closed.
    pub fn holders_to_check(&mut self, ledger: &Ledger, book: &Book) -> Vec<RunId> {
        let now = Instant::now();
        self.checked
            .retain(|run, _| ledger.holders.contains_key(run));
        for run in ledger.holders.keys().filter(|run| !book.owns(run)) {
            self.checked.entry(run.clone()).or_insert(now);
        }
        let is_due = |(_, time): &(&RunId, &mut Instant)| now - **time >= HOLDER_CHECK;
        let mut due: Vec<_> = self.checked.iter_mut().filter(is_due).collect();
        due.sort_by_key(|(_, time)| **time);
        let check = |(run, time): (&RunId, &mut Instant)| {
            *time = now;
            run.clone()
        };
        due.into_iter().take(HOLDERS_A_TURN).map(check).collect()
    }
}
