//! The memory store's log chunks, under one budget.

use std::collections::{BTreeMap, btree_map};

use crate::store::{LogChunk, LogCut};
use crate::{AttemptId, RunId};

/// An attempt, and the first line of one of its chunks.
type Key = (AttemptId, u64);

struct Chunk {
    /// Its place in the order of arrival.
    serial: u64,
    end: u64,
    offset: u64,
    data: Box<[u8]>,
    cursor: Option<Box<str>>,
}

impl Chunk {
    /// Counts the bookkeeping too, or a flood of tiny chunks would overrun the budget.
    fn size(&self) -> usize {
        let cursor = self.cursor.as_deref().map_or(0, str::len);
        self.data.len() + cursor + 2 * size_of::<(Key, Self)>()
    }
}

fn export(((attempt, start), chunk): (&Key, &Chunk)) -> LogChunk {
    let data = chunk.data.to_vec();
    let mut exported = LogChunk::new(attempt.clone(), *start..chunk.end, chunk.offset, data);
    exported.cursor = chunk.cursor.as_deref().map(str::to_owned);
    exported
}

#[derive(Default)]
pub(super) struct Logs {
    chunks: BTreeMap<Key, Chunk>,
    /// By serial: every chunk but the last of each attempt of an open run.
    droppable: BTreeMap<u64, Key>,
    last_serial: u64,
    bytes: usize,
}

impl Logs {
    fn starting_from(&self, attempt: &AttemptId, line: u64) -> btree_map::Range<'_, Key, Chunk> {
        self.chunks
            .range((attempt.clone(), line)..=(attempt.clone(), u64::MAX))
    }

    fn starting_by(&self, attempt: &AttemptId, line: u64) -> Option<(&Key, &Chunk)> {
        let last = self.chunks.range(..=(attempt.clone(), line)).next_back();
        last.filter(|((found, _), _)| found == attempt)
    }

    fn of_run(&self, run: &RunId) -> Vec<(u64, Key)> {
        if self.chunks.is_empty() {
            return Vec::new();
        }
        self.chunks
            .range((AttemptId::new(run.clone(), "", 0), 0)..)
            .take_while(|((attempt, _), _)| attempt.run() == run)
            .map(|(key, chunk)| (chunk.serial, key.clone()))
            .collect()
    }

    pub fn read(&self, attempt: &AttemptId, from: u64, max_bytes: usize) -> Vec<LogChunk> {
        let holder = self.starting_by(attempt, from);
        let start = holder.filter(|(_, chunk)| chunk.end > from);
        let mut chunks = Vec::new();
        let mut bytes = 0;
        for found in self.starting_from(attempt, start.map_or(from, |(key, _)| key.1)) {
            bytes += found.1.data.len();
            chunks.push(export(found));
            if bytes >= max_bytes {
                break;
            }
        }
        chunks
    }

    pub fn last(&self, attempt: &AttemptId) -> Option<LogChunk> {
        self.starting_by(attempt, u64::MAX).map(export)
    }

    pub fn add(&mut self, new: &LogChunk) {
        let key = (new.attempt.clone(), new.lines.start);
        if self.chunks.contains_key(&key) {
            return;
        }
        self.last_serial += 1;
        let chunk = Chunk {
            serial: self.last_serial,
            end: new.lines.end,
            offset: new.offset,
            data: new.data.as_slice().into(),
            cursor: new.cursor.as_deref().map(Into::into),
        };
        if let Some((last_key, last)) = self.starting_by(&new.attempt, u64::MAX) {
            let (serial, earlier) = if *last_key < key {
                (last.serial, last_key.clone())
            } else {
                (chunk.serial, key.clone())
            };
            self.droppable.insert(serial, earlier);
        }
        self.bytes += chunk.size();
        self.chunks.insert(key, chunk);
    }

    pub fn cut(&mut self, cut: &LogCut) {
        // Offsets grow with lines, so bisecting the lines skips the head that every cut spares.
        let (mut low, mut high) = (0, u64::MAX);
        while low < high {
            let middle = low.midpoint(high);
            match self.starting_from(&cut.attempt, middle).next() {
                Some((key, chunk)) if chunk.offset < cut.offsets.start => {
                    low = key.1.saturating_add(1);
                }
                _ => high = middle,
            }
        }
        let doomed: Vec<Key> = self
            .starting_from(&cut.attempt, low)
            .take_while(|(_, chunk)| cut.offsets.contains(&chunk.offset))
            .map(|(key, _)| key.clone())
            .collect();
        for key in &doomed {
            self.remove(key);
        }
        let last = self.starting_by(&cut.attempt, u64::MAX);
        if let Some(serial) = last.map(|(_, chunk)| chunk.serial) {
            self.droppable.remove(&serial);
        }
    }

    /// Lets go of the last chunks of a run that has closed.
    pub fn release(&mut self, run: &RunId) {
        let chunks = self.of_run(run);
        self.droppable.extend(chunks);
    }

    pub fn remove_run(&mut self, run: &RunId) {
        for (_, key) in self.of_run(run) {
            self.remove(&key);
        }
    }

    pub fn shrink_to(&mut self, budget: usize) {
        while self.bytes > budget
            && let Some((_, key)) = self.droppable.pop_first()
        {
            self.remove(&key);
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some(chunk) = self.chunks.remove(key) {
            self.droppable.remove(&chunk.serial);
            self.bytes -= chunk.size();
        }
    }
}
