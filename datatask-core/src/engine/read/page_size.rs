//! How many journal entries to ask for at once, when one may be tiny or take megabytes.

const MOST_ENTRIES: usize = 256;
const PAGE_BYTES: usize = 128 << 10;

pub(super) struct PageSize(usize);

impl PageSize {
    pub fn new() -> Self {
        Self(16)
    }

    pub fn get(&self) -> usize {
        self.0
    }

    /// Notes the lengths of the entries that a request gave, and says whether they were the last.
    pub fn note(&mut self, lengths: impl ExactSizeIterator<Item = usize>) -> bool {
        let count = lengths.len();
        let is_last = count < self.0;
        if let Some(fitting) = (PAGE_BYTES * count).checked_div(lengths.sum()) {
            self.0 = fitting.clamp(1, MOST_ENTRIES.min(self.0 * 4));
        }
        is_last
    }
}
