//! The memory store's runs: their indexes, their leases and their eviction.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use super::journal::Feed;
use super::logs::Logs;
use super::run::{Run, to_micros};
use crate::RunId;
use crate::store::{
    CancelRequest, FeedEntry, FeedPage, Lease, NewRun, RunQuery, RunWrite, StoredRun,
};

pub(super) struct Limits {
    pub closed_runs: usize,
    pub closed_bytes: usize,
    pub log_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            closed_runs: 1000,
            closed_bytes: 256 << 20,
            log_bytes: 256 << 20,
        }
    }
}

#[derive(Default)]
pub(super) struct Runs {
    pub limits: Limits,
    pub logs: Logs,
    by_position: BTreeMap<u64, Box<Run>>,
    positions: HashMap<RunId, u64>,
    keys: HashMap<String, RunId>,
    open: BTreeSet<u64>,
    /// So that a tick need not look at the open runs of other targets.
    open_by_target: HashMap<String, BTreeSet<u64>>,
    /// Positions and sizes, in the order of closing.
    closed: VecDeque<(u64, usize)>,
    closed_bytes: usize,
    cancels: BTreeMap<RunId, CancelRequest>,
    feed: Feed,
    last_position: u64,
}

impl Runs {
    pub fn get(&self, id: &RunId) -> Option<&Run> {
        Some(self.by_position.get(self.positions.get(id)?)?)
    }

    fn get_mut(&mut self, id: &RunId) -> Option<&mut Run> {
        Some(self.by_position.get_mut(self.positions.get(id)?)?)
    }

    /// The open runs of one target, or of all, below a position and oldest first.
    fn open_runs(
        &self,
        target: Option<&str>,
        before: u64,
    ) -> impl DoubleEndedIterator<Item = &Run> {
        let open = target.map_or(Some(&self.open), |target| self.open_by_target.get(target));
        let positions = open.into_iter().flat_map(move |open| open.range(..before));
        positions.map(|at| &*self.by_position[at])
    }

    pub fn create(&mut self, new: &NewRun, leased_until: Instant) -> RunId {
        let id = &new.record.id;
        if self.positions.contains_key(id) {
            return id.clone();
        }
        if let Some(key) = &new.key {
            if let Some(holder) = self.keys.get(key) {
                return holder.clone();
            }
            self.keys.insert(key.clone(), id.clone());
        }
        self.last_position += 1;
        let position = self.last_position;
        let mut run = Box::new(Run::new(new, position, leased_until));
        self.feed.append(position, &mut run.journal, &new.entry);
        self.by_position.insert(position, run);
        self.positions.insert(id.clone(), position);
        self.open.insert(position);
        let of_target = self.open_by_target.entry(new.record.target.clone());
        of_target.or_default().insert(position);
        if !new.progress.open {
            self.close(position);
            self.evict(1);
        }
        id.clone()
    }

    pub fn commit(&mut self, writes: &[RunWrite], leased_until: Instant) -> Vec<bool> {
        let closed_before = self.closed.len();
        let accepted = writes
            .iter()
            .map(|write| self.write(write, leased_until).is_some())
            .collect();
        if self.closed.len() > closed_before {
            self.evict(self.closed.len() - closed_before);
        }
        self.logs.shrink_to(self.limits.log_bytes);
        accepted
    }

    /// `None` if the write is refused.
    fn write(&mut self, write: &RunWrite, leased_until: Instant) -> Option<()> {
        let id = &write.lease.run;
        let position = *self.positions.get(id)?;
        let run = self.by_position.get_mut(&position)?;
        let length = run.journal.len();
        let repeated = write.entry.is_some() && write.sequence == length - 1;
        if run.epoch != write.lease.epoch || !(repeated || write.sequence == length) {
            return None;
        }
        run.leased_until = leased_until;
        if repeated {
            return Some(());
        }
        if let Some(entry) = &write.entry {
            self.feed.append(position, &mut run.journal, entry);
        }
        if let Some(progress) = &write.progress {
            run.set_progress(progress);
            if progress.state.is_final() {
                self.cancels.remove(id);
            }
        }
        write.logs.iter().for_each(|chunk| self.logs.add(chunk));
        write.cuts.iter().for_each(|cut| self.logs.cut(cut));
        if !run.progress.open {
            self.logs.release(id);
            self.close(position);
        }
        Some(())
    }

    fn close(&mut self, position: u64) {
        if self.open.remove(&position)
            && let Some(run) = self.by_position.get_mut(&position)
        {
            if let Some(open) = self.open_by_target.get_mut(&run.record.target) {
                open.remove(&position);
                if open.is_empty() {
                    self.open_by_target.remove(&run.record.target);
                }
            }
            let size = run.shrink();
            self.closed.push_back((position, size));
            self.closed_bytes += size;
        }
    }

    /// Deletes the runs that closed first until the limits hold, sparing the last `spared`.
    fn evict(&mut self, spared: usize) {
        while self.closed.len() > spared
            && (self.closed.len() > self.limits.closed_runs
                || self.closed_bytes > self.limits.closed_bytes)
            && let Some(oldest) = self.closed.pop_front()
        {
            self.delete(oldest);
        }
    }

    pub fn prune(&mut self, before: DateTime<Utc>) -> u64 {
        let is_due = |run: &Run| {
            !run.progress.open
                && run
                    .progress
                    .finished_at
                    .is_some_and(|time| time < to_micros(before))
        };
        let (old, kept): (VecDeque<_>, _) = self.closed.iter().partition(|(position, _)| {
            let run = &*self.by_position[position];
            // Bounded, though only a caller's mistake could make parents a circle.
            let line = std::iter::successors(Some(run), |run| self.get(run.parent.as_ref()?));
            line.take(self.by_position.len()).all(is_due)
        });
        self.closed = kept;
        old.iter().for_each(|&closed| self.delete(closed));
        old.len() as u64
    }

    fn delete(&mut self, (position, size): (u64, usize)) {
        let Some(run) = self.by_position.remove(&position) else {
            return;
        };
        self.closed_bytes -= size;
        self.positions.remove(&run.record.id);
        if let Some(key) = &run.key {
            self.keys.remove(key);
        }
        self.logs.remove_run(&run.record.id);
        let is_stored = |position| self.by_position.contains_key(&position);
        self.feed.forget(&run.journal, is_stored);
    }

    pub fn renew(&mut self, lease: &Lease, leased_until: Instant) -> bool {
        self.get_mut(&lease.run)
            .filter(|run| run.epoch == lease.epoch)
            .map(|run| run.leased_until = leased_until)
            .is_some()
    }

    pub fn claim(&mut self, id: &RunId, leased_until: Instant) -> Option<Lease> {
        let now = Instant::now();
        let run = self.get_mut(id).filter(|run| run.is_orphan(now))?;
        run.epoch += 1;
        run.leased_until = leased_until;
        Some(Lease::new(id.clone(), run.epoch))
    }

    pub fn orphans(&self) -> Vec<StoredRun> {
        let now = Instant::now();
        let orphans = self
            .open_runs(None, u64::MAX)
            .filter(|run| run.is_orphan(now));
        orphans.map(|run| run.stored(now)).collect()
    }

    pub fn request_cancel(&mut self, id: &RunId, request: CancelRequest) {
        let state = self.get(id).map(|run| run.progress.state);
        if state.is_some_and(|state| !state.is_final()) {
            let strongest = self.cancels.entry(id.clone()).or_insert(request);
            *strongest = request.max(*strongest);
        }
    }

    pub fn cancel_requests(&self) -> Vec<(RunId, CancelRequest)> {
        let requests = self.cancels.iter();
        requests.map(|(id, &what)| (id.clone(), what)).collect()
    }

    /// Whether the queued and running runs of `target` are exactly `expected`.
    pub fn active(&self, target: &str) -> BTreeSet<&RunId> {
        self.open_runs(Some(target), u64::MAX)
            .filter(|run| !run.progress.state.is_final())
            .map(|run| &run.record.id)
            .collect()
    }

    pub fn has_key_of(&self, run: &NewRun) -> bool {
        (run.key.as_ref()).is_some_and(|key| self.keys.contains_key(key))
    }

    pub fn list(&self, query: &RunQuery) -> Vec<StoredRun> {
        let before = query.before_position.unwrap_or(u64::MAX);
        let only_active = !query.states.is_empty() && !query.states.iter().any(|s| s.is_final());
        let candidates: &mut dyn DoubleEndedIterator<Item = &Run> = if query.open || only_active {
            &mut self.open_runs(query.target.as_deref(), before)
        } else {
            &mut self.by_position.range(..before).map(|(_, run)| &**run)
        };
        let now = Instant::now();
        let found = candidates.rev().filter(|run| run.matches(query));
        found.take(query.limit).map(|run| run.stored(now)).collect()
    }

    pub fn feed(&self, after: u64, limit: usize) -> FeedPage {
        let stretches = self.feed.after(after).iter();
        let stored = stretches.filter_map(|it| Some((it, self.by_position.get(&it.run)?)));
        let entries = stored.flat_map(|(stretch, run)| {
            stretch.after(after).map(|(position, sequence)| {
                let entry = run.journal.entry(sequence).to_vec();
                FeedEntry::new(position, run.record.id.clone(), entry)
            })
        });
        FeedPage {
            entries: entries.take(limit).collect(),
            head: self.feed.head,
            pruned_through: self.feed.pruned_through,
        }
    }

    /// How many items its indexes hold.
    #[cfg(test)]
    pub fn bookkeeping(&self) -> usize {
        let by_run = self.positions.len() + self.keys.len() + self.open.len() + self.closed.len();
        by_run + self.open_by_target.len() + self.feed.after(0).len()
    }
}
