//! The memory store's journals, and the feed that interleaves them.

use std::ops::Range;

/// One run's entries, end to end in one buffer, so that an entry costs no allocation of its own.
#[derive(Default)]
pub(super) struct Journal {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The feed position of the last entry.
    last_position: u64,
    /// How many stretches of the feed are its own.
    stretches: usize,
}

impl Journal {
    pub fn len(&self) -> u64 {
        self.ends.len() as u64
    }

    pub fn entry(&self, sequence: usize) -> &[u8] {
        let start = sequence.checked_sub(1).map_or(0, |last| self.ends[last]);
        &self.bytes[start..self.ends[sequence]]
    }

    pub fn read(&self, from: u64, limit: usize) -> Vec<Vec<u8>> {
        let sequences = usize::try_from(from).unwrap_or(usize::MAX)..self.ends.len();
        let entries = sequences.take(limit).map(|at| self.entry(at).to_vec());
        entries.collect()
    }

    /// Gives back spare capacity, and says how many bytes the journal then takes, in the feed too.
    pub fn shrink(&mut self) -> usize {
        self.bytes.shrink_to_fit();
        self.ends.shrink_to_fit();
        self.bytes.len()
            + self.ends.len() * size_of::<usize>()
            + self.stretches * size_of::<Stretch>()
    }
}

/// Entries of one run that follow each other in the feed.
pub(super) struct Stretch {
    positions: Range<u64>,
    /// The position of the run.
    pub run: u64,
    first_sequence: usize,
}

impl Stretch {
    /// The position and sequence of each entry past a position.
    pub fn after(&self, position: u64) -> impl Iterator<Item = (u64, usize)> {
        let Range { start, end } = self.positions;
        let from = start.max(position.saturating_add(1));
        (from..end).zip(self.first_sequence + (from - start) as usize..)
    }
}

#[derive(Default)]
pub(super) struct Feed {
    stretches: Vec<Stretch>,
    /// How many of the stretches lead to deleted runs.
    dangling: usize,
    pub head: u64,
    pub pruned_through: u64,
}

impl Feed {
    pub fn append(&mut self, run: u64, journal: &mut Journal, entry: &[u8]) {
        self.head += 1;
        match self.stretches.last_mut() {
            Some(last) if last.run == run && last.positions.end == self.head => {
                last.positions.end += 1;
            }
            _ => {
                journal.stretches += 1;
                self.stretches.push(Stretch {
                    positions: self.head..self.head + 1,
                    run,
                    first_sequence: journal.ends.len(),
                });
            }
        }
        journal.bytes.extend_from_slice(entry);
        journal.ends.push(journal.bytes.len());
        journal.last_position = self.head;
    }

    /// The stretches that reach past a position, dangling ones included.
    pub fn after(&self, position: u64) -> &[Stretch] {
        let is_behind = |stretch: &Stretch| stretch.positions.end <= position.saturating_add(1);
        &self.stretches[self.stretches.partition_point(is_behind)..]
    }

    /// Notes that a journal is deleted. Sweeps only once half the stretches dangle, which keeps the
    /// cost in proportion to what was deleted.
    pub fn forget(&mut self, journal: &Journal, is_stored: impl Fn(u64) -> bool) {
        self.pruned_through = self.pruned_through.max(journal.last_position);
        self.dangling += journal.stretches;
        if self.dangling > self.stretches.len() / 2 {
            self.stretches.retain(|stretch| is_stored(stretch.run));
            self.stretches.shrink_to(self.stretches.len() * 2);
            self.dangling = 0;
        }
    }
}
