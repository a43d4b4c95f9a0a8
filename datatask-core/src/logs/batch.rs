//! Lines in batches, framed as they are stored.
//!
//! A frame is the stream (1 byte), the time in microseconds (8 bytes, little-endian), the length
//! (4 bytes, little-endian) and the line without its newline. This is a stored format.

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::LogStream;

/// A longer line is split.
const MAX_LINE: usize = 1 << 20;

/// Whole log lines on their way to the store, with the cursor that resumes after them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogBatch {
    pub(crate) data: Vec<u8>,
    pub(crate) lines: u32,
    pub(crate) cursor: Option<String>,
}

impl LogBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one line, given without its newline. One over 1 MiB becomes several.
    pub fn push(&mut self, stream: LogStream, time: DateTime<Utc>, line: &[u8]) {
        let mut rest = line;
        loop {
            let (piece, tail) = rest.split_at(split_point(rest));
            self.data.push(match stream {
                LogStream::Stdout => 0,
                LogStream::Stderr => 1,
                LogStream::System => 2,
            });
            self.data.extend(time.timestamp_micros().to_le_bytes());
            self.data.extend((piece.len() as u32).to_le_bytes());
            self.data.extend_from_slice(piece);
            self.lines += 1;
            if tail.is_empty() {
                return;
            }
            rest = tail;
        }
    }

    /// Notes where to resume after these lines. It is stored atomically with them, and comes back
    /// as [`Context::log_cursor`](crate::Context::log_cursor).
    pub fn set_cursor(&mut self, cursor: impl Into<String>) {
        self.cursor = Some(cursor.into());
    }

    /// Whether it holds no line.
    pub fn is_empty(&self) -> bool {
        self.lines == 0
    }

    /// The memory that its lines take, in bytes.
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// Its lines, numbered from 0.
    pub fn lines(&self) -> impl Iterator<Item = LogLine> {
        (0..)
            .zip(frames(&self.data))
            .map(|(number, frame)| frame.into_line(number))
    }

    pub(crate) fn append(&mut self, later: Self) {
        if self.data.is_empty() {
            self.data = later.data;
        } else {
            self.data.extend(later.data);
        }
        self.lines += later.lines;
        self.cursor = later.cursor.or(self.cursor.take());
    }
}

/// How much of `line` fits one frame, without cutting a UTF-8 character in two.
fn split_point(line: &[u8]) -> usize {
    if line.len() <= MAX_LINE {
        return line.len();
    }
    (MAX_LINE - 3..=MAX_LINE)
        .rfind(|&at| line[at] & 0xC0 != 0x80)
        .unwrap_or(MAX_LINE)
}

pub(crate) struct Frame<'a> {
    pub stream: LogStream,
    pub time: DateTime<Utc>,
    pub bytes: &'a [u8],
}

impl Frame<'_> {
    pub fn into_line(self, number: u64) -> LogLine {
        LogLine {
            number,
            stream: self.stream,
            time: self.time,
            bytes: self.bytes.to_vec(),
        }
    }
}

/// The frames in `data`, up to the first that is damaged.
pub(crate) fn frames(mut data: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let (stream, rest) = data.split_first()?;
        let (time, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        data = rest;
        Some(Frame {
            stream: match stream {
                0 => LogStream::Stdout,
                1 => LogStream::Stderr,
                _ => LogStream::System,
            },
            time: DateTime::from_timestamp_micros(i64::from_le_bytes(*time))?,
            bytes,
        })
    })
}

/// Cuts one stream's bytes into lines, holding back an unfinished one of at most 1 MiB.
#[derive(Debug)]
pub struct LineBuffer {
    stream: LogStream,
    unfinished: Vec<u8>,
    /// The last line ended in a carriage return, so a newline that follows at once ends no other.
    after_progress: bool,
}

impl LineBuffer {
    /// An empty buffer for `stream`.
    pub fn new(stream: LogStream) -> Self {
        Self {
            stream,
            unfinished: Vec::new(),
            after_progress: false,
        }
    }

    /// Adds to `batch` every line that `bytes` completes.
    pub fn push(&mut self, batch: &mut LogBatch, time: DateTime<Utc>, mut bytes: &[u8]) {
        if !bytes.is_empty() && std::mem::take(&mut self.after_progress) {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.unfinished.is_empty() {
                batch.push(self.stream, time, &bytes[..end]);
            } else {
                self.unfinished.extend_from_slice(&bytes[..end]);
                self.finish(batch, time);
            }
            bytes = &bytes[end + 1..];
        }
        self.unfinished.extend_from_slice(bytes);
        let mut taken = 0;
        while self.unfinished.len() - taken > MAX_LINE {
            let rest = &self.unfinished[taken..];
            let piece = &rest[..split_point(rest)];
            batch.push(self.stream, time, piece);
            taken += piece.len();
        }
        self.unfinished.drain(..taken);
    }

    /// Adds the last line to `batch`, if the stream ended without a newline.
    pub fn finish(&mut self, batch: &mut LogBatch, time: DateTime<Utc>) {
        if !self.unfinished.is_empty() {
            batch.push(self.stream, time, &self.unfinished);
            self.unfinished.clear();
        }
    }

    /// Whether the unfinished line has a part that ends in a carriage return, as a progress bar's does.
    pub(crate) fn has_progress(&self) -> bool {
        self.progress_end().is_some()
    }

    /// Adds that part to `batch` as a line.
    pub(crate) fn flush_progress(&mut self, batch: &mut LogBatch, time: DateTime<Utc>) {
        if let Some(end) = self.progress_end() {
            batch.push(self.stream, time, &self.unfinished[..=end]);
            self.unfinished.drain(..=end);
            self.after_progress = self.unfinished.is_empty();
        }
    }

    fn progress_end(&self) -> Option<usize> {
        memchr::memrchr(b'\r', &self.unfinished).filter(|&end| end > 0)
    }

    /// Whether no unfinished line is held back.
    pub fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }
}

/// One line of an attempt's log. It serialises as `number`, `stream`, `time` and `text`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct LogLine {
    number: u64,
    stream: LogStream,
    time: DateTime<Utc>,
    #[serde(rename = "text", deserialize_with = "bytes_of_text")]
    bytes: Vec<u8>,
}

fn bytes_of_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    String::deserialize(deserializer).map(String::into_bytes)
}

impl LogLine {
    /// Its place in the attempt's log, from 0. Numbers jump where a log was cut.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The stream that it was written to.
    pub fn stream(&self) -> LogStream {
        self.stream
    }

    /// When it was written, by the backend's clock.
    pub fn time(&self) -> DateTime<Utc> {
        self.time
    }

    /// The bytes as written, without the newline.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The line as text, with U+FFFD for whatever is not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

impl Serialize for LogLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_struct("LogLine", 4)?;
        line.serialize_field("number", &self.number)?;
        line.serialize_field("stream", &self.stream)?;
        line.serialize_field("time", &self.time)?;
        line.serialize_field("text", &self.text())?;
        line.end()
    }
}
