//! The memory store's journals, and the feed that interleaves them.

/// One run's entries, end to end in one buffer, so that an entry costs no allocation of its own.
#[derive(Default)]
pub(super) struct Journal {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The feed position of the last entry.
    last_position: u64,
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
        self.bytes.len() + self.ends.len() * (size_of::<usize>() + size_of::<Pointer>())
    }
}

/// Where the entry at a feed position is.
pub(super) struct Pointer {
    pub position: u64,
    /// The position of the run.
    pub run: u64,
    pub sequence: usize,
}

#[derive(Default)]
pub(super) struct Feed {
    pointers: Vec<Pointer>,
    /// How many of the pointers lead to deleted runs.
    dangling: usize,
    pub head: u64,
    pub pruned_through: u64,
}

impl Feed {
    pub fn append(&mut self, run: u64, journal: &mut Journal, entry: &[u8]) {
        self.head += 1;
        self.pointers.push(Pointer {
            position: self.head,
            run,
            sequence: journal.ends.len(),
        });
        journal.bytes.extend_from_slice(entry);
        journal.ends.push(journal.bytes.len());
        journal.last_position = self.head;
    }

    /// The pointers past a position, dangling ones included.
    pub fn after(&self, position: u64) -> &[Pointer] {
        &self.pointers[self.pointers.partition_point(|at| at.position <= position)..]
    }

    /// Notes that a journal is deleted. Sweeps only once half the pointers dangle, which keeps the
    /// cost in proportion to what was deleted.
    pub fn forget(&mut self, journal: &Journal, is_stored: impl Fn(u64) -> bool) {
        self.pruned_through = self.pruned_through.max(journal.last_position);
        self.dangling += journal.ends.len();
        if self.dangling > self.pointers.len() / 2 {
            self.pointers.retain(|pointer| is_stored(pointer.run));
            self.pointers.shrink_to(self.pointers.len() * 2);
            self.dangling = 0;
        }
    }
}
