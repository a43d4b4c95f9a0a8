//! Keeps the secrets that an executor resolved out of logs, outputs and messages.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

use super::{LogBatch, frames};

/// Shorter lines of a multi-line secret are punctuation, like a JSON key file's `}`.
const SHORTEST_MASKED_LINE: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Masks(Vec<Mask>);

#[derive(Clone)]
struct Mask {
    value: Finder<'static>,
    /// What messages call the secret.
    name: Arc<str>,
}

impl Masks {
    pub fn add(&mut self, name: &str, secret: &[u8]) {
        let name = Arc::<str>::from(name);
        let secret = secret.trim_ascii();
        // A log's line may end at either.
        let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let has_lines = secret.iter().any(ends_line);
        let shortest = if has_lines { SHORTEST_MASKED_LINE } else { 1 };
        for line in secret.split(ends_line).map(<[u8]>::trim_ascii) {
            if line.len() >= shortest {
                self.add_value(&name, line);
                // Reports and structured logs hold it as JSON escapes it.
                let json = serde_json::Value::from(String::from_utf8_lossy(line)).to_string();
                self.add_value(&name, &json.as_bytes()[1..json.len() - 1]);
            }
        }
    }

    fn add_value(&mut self, name: &Arc<str>, value: &[u8]) {
        if self.values().all(|known| known.needle() != value) {
            self.0.push(Mask {
                value: Finder::new(value).into_owned(),
                name: name.clone(),
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn values(&self) -> impl Iterator<Item = &Finder<'static>> {
        self.0.iter().map(|mask| &mask.value)
    }

    /// The name of a secret that `text` holds.
    pub fn secret_in(&self, text: &str) -> Option<&str> {
        let is_found = |mask: &&Mask| mask.value.find(text.as_bytes()).is_some();
        self.0.iter().find(is_found).map(|mask| &*mask.name)
    }

    pub fn hide_in_text(&self, text: &mut String) {
        if let Cow::Owned(hidden) = self.hide(text.as_bytes()) {
            *text = String::from_utf8_lossy(&hidden).into_owned();
        }
    }

    pub fn hide_in_batch(&self, batch: LogBatch) -> LogBatch {
        if self.values().all(|mask| mask.find(&batch.data).is_none()) {
            return batch;
        }
        let mut hidden = LogBatch::new();
        for frame in frames(&batch.data) {
            hidden.push(frame.stream, frame.time, &self.hide(frame.bytes));
        }
        hidden.cursor = batch.cursor;
        hidden
    }

    /// All matches are found before any is replaced, so that overlapping secrets leave no part.
    fn hide<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut matches: Vec<Range<usize>> = Vec::new();
        for mask in self.values() {
            matches.extend(mask.find_iter(text).map(|at| at..at + mask.needle().len()));
        }
        if matches.is_empty() {
            return Cow::Borrowed(text);
        }
        matches.sort_by_key(|found| found.start);
        let mut hidden = Vec::with_capacity(text.len());
        let mut done = 0;
        for found in matches {
            if found.start >= done {
                hidden.extend_from_slice(&text[done..found.start]);
                hidden.extend_from_slice(b"***");
            }
            done = done.max(found.end);
        }
        hidden.extend_from_slice(&text[done..]);
        Cow::Owned(hidden)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(secrets: &[&str], text: &str) -> String {
        let mut masks = Masks::default();
        for secret in secrets {
            masks.add("a secret", secret.as_bytes());
        }
        let mut text = text.to_owned();
        masks.hide_in_text(&mut text);
        text
    }

    #[test]
    fn overlapping_secrets_leave_no_part() {
        assert_eq!(hidden(&["abcd", "cdef"], "<abcdef> cdef"), "<***> ***");
    }

    #[test]
    fn a_file_is_masked_line_by_line_except_for_punctuation() {
        let file = "{\r\n  \"key\": \"hunter2\"\r\n}\r\n";
        assert_eq!(hidden(&[file], "{ \"key\": \"hunter2\" }"), "{ *** }");
    }

    #[test]
    fn an_empty_secret_masks_nothing() {
        assert_eq!(hidden(&["", "\n"], "text"), "text");
    }
}
