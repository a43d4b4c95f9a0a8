//! Turns the kubelet's `TIMESTAMP TEXT` stream into lines, dropping those that were already kept.
//!
//! Every request gives lines in the same order, but their timestamps repeat and go backwards, and a
//! request can only start at a whole second. So a place in the log is a landmark, which is the first
//! line to bear the newest timestamp so far, and a count of lines from there.

use std::fmt;

use chrono::{DateTime, Utc};
use datatask_core::LogStream;
use datatask_core::executor::LogBatch;

/// A longer line is split, as [`LogBatch`] would.
const MAX_LINE: usize = 1 << 20;
const MAX_STAMP: usize = "2006-01-02T15:04:05.999999999+07:00".len();
/// How far a line that is yet to come may be stamped before those that have come.
const OVERLAP_SECONDS: i64 = 5;
const GAP: &str = "lines may be missing here: the node rotated the log before it was read";

/// A place in a log. Its text is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Cursor {
    /// The landmark's timestamp, in nanoseconds.
    newest: i64,
    /// The oldest timestamp from the landmark on.
    oldest: i64,
    /// The whole lines kept from the landmark on.
    lines: u64,
    /// The bytes kept of the line after those.
    bytes: usize,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(' ');
        Some(Self {
            newest: fields.next()?.parse().ok()?,
            oldest: fields.next()?.parse().ok()?,
            lines: fields.next()?.parse().ok()?,
            bytes: fields.next()?.parse().ok()?,
        })
    }

    /// Where the line stamped `time` starts, or how far it has been kept.
    fn at_line(previous: Option<Self>, time: i64) -> Self {
        match previous {
            Some(cursor) if time <= cursor.newest => Self {
                oldest: cursor.oldest.min(time),
                ..cursor
            },
            _ => Self {
                newest: time,
                oldest: time,
                lines: 0,
                bytes: 0,
            },
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (newest, oldest) = (self.newest, self.oldest);
        write!(f, "{newest} {oldest} {} {}", self.lines, self.bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    BeforeLandmark,
    /// This many more lines were kept before.
    Repeating(u64),
    InNewLines,
    /// The landmark is in a file that has been rotated away.
    AfterGap,
}

#[derive(Clone, Copy, Debug)]
enum Line {
    InStamp,
    Dropped,
    Kept { time: i64, repeated_bytes: usize },
}

/// Reads one response.
#[derive(Debug)]
pub(crate) struct Reader {
    cursor: Option<Cursor>,
    place: Place,
    line: Line,
    unfinished: Vec<u8>,
    saw_complaint: bool,
}

impl Reader {
    pub fn resume(cursor: Option<&str>) -> Self {
        let cursor = cursor.and_then(Cursor::parse);
        Self {
            cursor,
            place: cursor.map_or(Place::InNewLines, |_| Place::BeforeLandmark),
            line: Line::InStamp,
            unfinished: Vec::new(),
            saw_complaint: false,
        }
    }

    /// The second from which to request the log.
    pub fn since(&self) -> Option<i64> {
        Some(self.cursor?.oldest / 1_000_000_000 - OVERLAP_SECONDS)
    }

    /// The latest timestamp of the lines kept so far.
    pub fn newest(&self) -> Option<i64> {
        Some(self.cursor?.newest)
    }

    pub fn found_gap(&self) -> bool {
        self.place == Place::AfterGap
    }

    /// Whether the response so far is known to carry on from the cursor.
    pub fn is_seamless(&self) -> bool {
        let has_caught_up = matches!(self.place, Place::Repeating(0) | Place::InNewLines);
        has_caught_up && (self.cursor.is_some() || !self.saw_complaint)
    }

    /// The new lines that `bytes` completes.
    pub fn read(&mut self, bytes: &[u8]) -> LogBatch {
        let mut batch = LogBatch::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let whole = piece.strip_suffix(b"\n");
            let mut text = whole.unwrap_or(piece);
            if let Line::InStamp = self.line {
                text = self.read_stamp(text, &mut batch);
            }
            self.read_text(text, &mut batch);
            if whole.is_some() {
                self.end_line(&mut batch);
            }
        }
        self.with_cursor(batch)
    }

    /// Ends a response that reached the end of the log: its last line, if that has no newline.
    pub fn finish(&mut self) -> LogBatch {
        let mut batch = LogBatch::new();
        if let Some(cursor) = self.cursor.filter(|_| self.place == Place::BeforeLandmark) {
            batch.push(LogStream::System, date(cursor.newest), GAP.as_bytes());
        }
        if !self.unfinished.is_empty() {
            self.end_line(&mut batch);
        }
        self.with_cursor(batch)
    }

    /// Returns what follows the stamp.
    fn read_stamp<'a>(&mut self, text: &'a [u8], batch: &mut LogBatch) -> &'a [u8] {
        let space = text.iter().position(|byte| *byte == b' ');
        (self.unfinished).extend_from_slice(&text[..space.unwrap_or(text.len())]);
        if space.is_none() && self.unfinished.len() <= MAX_STAMP {
            return &[];
        }
        let time = str::from_utf8(&self.unfinished).ok();
        let time = time.and_then(|time| DateTime::parse_from_rfc3339(time).ok());
        self.unfinished.clear();
        self.line = match time.and_then(|time| time.timestamp_nanos_opt()) {
            Some(time) => self.begin_line(time, batch),
            // The kubelet reports its own failures in the stream, with no stamp.
            None => {
                self.saw_complaint = true;
                Line::Dropped
            }
        };
        space.map_or(&[], |at| &text[at + 1..])
    }

    fn begin_line(&mut self, time: i64, batch: &mut LogBatch) -> Line {
        let mut repeated_bytes = 0;
        if let Some(cursor) = self.cursor {
            if self.place == Place::BeforeLandmark && time == cursor.newest {
                self.place = Place::Repeating(cursor.lines);
            }
            match self.place {
                Place::BeforeLandmark if time < cursor.newest => return Line::Dropped,
                Place::BeforeLandmark => {
                    self.place = Place::AfterGap;
                    batch.push(LogStream::System, date(time), GAP.as_bytes());
                }
                Place::Repeating(_) if time > cursor.newest => self.place = Place::InNewLines,
                Place::Repeating(0) => {
                    self.place = Place::InNewLines;
                    repeated_bytes = cursor.bytes;
                }
                Place::Repeating(left) => {
                    self.place = Place::Repeating(left - 1);
                    return Line::Dropped;
                }
                Place::InNewLines | Place::AfterGap => {}
            }
        }
        Line::Kept {
            time,
            repeated_bytes,
        }
    }

    fn read_text(&mut self, text: &[u8], batch: &mut LogBatch) {
        let Line::Kept {
            time,
            repeated_bytes,
        } = &mut self.line
        else {
            return;
        };
        let repeated = text.len().min(*repeated_bytes);
        *repeated_bytes -= repeated;
        self.unfinished.extend_from_slice(&text[repeated..]);
        while self.unfinished.len() > MAX_LINE {
            let starts_character = |at: &usize| self.unfinished[*at] & 0xC0 != 0x80;
            let cut = (MAX_LINE - 3..=MAX_LINE).rfind(starts_character);
            let cut = cut.unwrap_or(MAX_LINE);
            batch.push(LogStream::Stdout, date(*time), &self.unfinished[..cut]);
            self.unfinished.drain(..cut);
            let cursor = self.cursor.insert(Cursor::at_line(self.cursor, *time));
            cursor.bytes += cut;
        }
    }

    fn end_line(&mut self, batch: &mut LogBatch) {
        if let Line::Kept { time, .. } = self.line {
            batch.push(LogStream::Stdout, date(time), &self.unfinished);
            let cursor = self.cursor.insert(Cursor::at_line(self.cursor, time));
            cursor.lines += 1;
            cursor.bytes = 0;
        }
        self.unfinished.clear();
        self.line = Line::InStamp;
    }

    fn with_cursor(&self, mut batch: LogBatch) -> LogBatch {
        if let Some(cursor) = self.cursor {
            batch.set_cursor(cursor.to_string());
        }
        batch
    }
}

fn date(nanoseconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_nanos(nanoseconds)
}

#[cfg(test)]
mod tests;
