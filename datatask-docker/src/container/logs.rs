//! Turns Docker's log frames back into lines.
//!
//! The cursor is the number of bytes of each stream that have been handed on, newlines included,
//! as `STDOUT STDERR`. Unlike a timestamp, it stays exact when the daemon's clock steps back. This
//! is a stored format.

use bollard::container::LogOutput;
use chrono::{DateTime, Utc};
use datatask_core::LogStream;
use datatask_core::executor::{LineBuffer, LogBatch};

/// The daemon cuts a longer line into frames of this size.
const FULL_FRAME: usize = 16 << 10;

/// Reads a container's log from its start, dropping what precedes a cursor.
pub(crate) struct LogReader {
    stdout: Lines,
    stderr: Lines,
}

struct Lines {
    stream: LogStream,
    buffer: LineBuffer,
    read: u64,
    handed_on: u64,
    time: DateTime<Utc>,
}

impl LogReader {
    pub fn after(cursor: Option<&str>) -> Self {
        let counts = cursor.unwrap_or_default().split(' ');
        let mut counts = counts.map(|count| count.parse().unwrap_or(0));
        let mut lines = |stream| Lines {
            stream,
            buffer: LineBuffer::new(stream),
            read: 0,
            handed_on: counts.next().unwrap_or(0),
            time: DateTime::UNIX_EPOCH,
        };
        Self {
            stdout: lines(LogStream::Stdout),
            stderr: lines(LogStream::Stderr),
        }
    }

    /// Adds the lines that `frame` completes. An error is the daemon's own, or a torn frame.
    pub fn push(&mut self, batch: &mut LogBatch, frame: &LogOutput) -> Result<(), String> {
        let (lines, bytes) = match frame {
            LogOutput::StdOut { message } => (&mut self.stdout, message),
            LogOutput::StdErr { message } => (&mut self.stderr, message),
            // It may be part of a secret, which no mask would match.
            _ => return Err("the daemon broke off in the middle of it".to_owned()),
        };
        let (time, text) = split(bytes).ok_or("a line has no timestamp")?;
        lines.time = time;
        lines.push(batch, text);
        // Docker 20.10 leaves out the newline of a line that took several frames.
        if !is_cut(text) && !text.ends_with(b"\n") {
            lines.push(batch, b"\n");
        }
        Ok(())
    }

    /// Adds the lines that the log ends in the middle of.
    pub fn finish(&mut self, batch: &mut LogBatch) {
        for lines in [&mut self.stdout, &mut self.stderr] {
            if !lines.buffer.is_empty() {
                lines.push(batch, b"\n");
            }
        }
    }

    pub fn cursor(&self) -> String {
        format!("{} {}", self.stdout.handed_on, self.stderr.handed_on)
    }
}

impl Lines {
    /// `text` holds a newline only as its last byte.
    fn push(&mut self, batch: &mut LogBatch, text: &[u8]) {
        let known = self.handed_on.saturating_sub(self.read);
        self.read += text.len() as u64;
        if known >= text.len() as u64 {
            return;
        }
        let text = &text[known as usize..];
        if text.ends_with(b"\n") {
            self.buffer.push(batch, self.time, text);
            self.handed_on = self.read;
            return;
        }
        let mut pieces = LogBatch::new();
        self.buffer.push(&mut pieces, self.time, text);
        for piece in pieces.lines() {
            batch.push(self.stream, self.time, piece.bytes());
            self.handed_on += piece.bytes().len() as u64;
        }
    }
}

/// Whether the line of `frame` goes on in a later one.
pub(crate) fn continues(frame: &LogOutput) -> bool {
    split(frame.as_ref()).is_some_and(|(_, text)| is_cut(text))
}

fn is_cut(text: &[u8]) -> bool {
    text.len() == FULL_FRAME && !text.ends_with(b"\n")
}

fn split(frame: &[u8]) -> Option<(DateTime<Utc>, &[u8])> {
    let space = frame.iter().position(|&byte| byte == b' ')?;
    let time = DateTime::parse_from_rfc3339(str::from_utf8(&frame[..space]).ok()?).ok()?;
    Some((time.to_utc(), &frame[space + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames of one line, as the daemon cuts it.
    fn frames(line: &[u8], is_stderr: bool, keeps_newline: bool) -> Vec<LogOutput> {
        let mut pieces: Vec<_> = line.chunks(FULL_FRAME).map(<[u8]>::to_vec).collect();
        if line.len().is_multiple_of(FULL_FRAME) {
            pieces.push(Vec::new());
        }
        if keeps_newline || pieces.len() == 1 {
            pieces.last_mut().unwrap().push(b'\n');
        }
        let frame = |piece: Vec<u8>| {
            let message = [b"2026-01-01T00:00:00.000000000Z ", &*piece]
                .concat()
                .into();
            if is_stderr {
                LogOutput::StdErr { message }
            } else {
                LogOutput::StdOut { message }
            }
        };
        pieces.into_iter().map(frame).collect()
    }

    fn read(frames: &[LogOutput], cursor: Option<&str>, batch: &mut LogBatch) -> String {
        let mut reader = LogReader::after(cursor);
        for frame in frames {
            reader.push(batch, frame).unwrap();
        }
        reader.cursor()
    }

    #[test]
    fn lines_are_joined_whether_or_not_the_daemon_keeps_their_newline() {
        let lengths = [
            0,
            1,
            FULL_FRAME - 1,
            FULL_FRAME,
            FULL_FRAME + 1,
            2 * FULL_FRAME,
            0,
        ];
        for keeps_newline in [false, true] {
            let all = lengths.map(|length| frames(&vec![b'x'; length], false, keeps_newline));
            let mut batch = LogBatch::new();
            read(&all.concat(), None, &mut batch);
            let found: Vec<_> = batch.lines().map(|line| line.bytes().len()).collect();
            assert_eq!(found, lengths);
        }
    }

    #[test]
    fn resuming_within_a_progress_bar_loses_and_repeats_nothing() {
        let bar: String = (0..9000).map(|step| format!("{step}\r")).collect();
        let all = frames(bar.as_bytes(), false, true);
        let mut whole = LogBatch::new();
        read(&all, None, &mut whole);
        for stop in 1..all.len() {
            let mut batch = LogBatch::new();
            let cursor = read(&all[..stop], None, &mut batch);
            read(&all, Some(&cursor), &mut batch);
            assert!(batch == whole, "after {stop} frames");
        }
    }

    #[test]
    fn resuming_after_any_frame_loses_and_repeats_nothing() {
        let long = "é".repeat(560_000);
        let mut all = [&*long, "same", "same", ""]
            .map(|l| frames(l.as_bytes(), false, false))
            .concat();
        all.splice(3..3, frames(b"between", true, false));
        all.splice(67..67, frames(&[b'e'; 20_000], true, false));
        let mut whole = LogBatch::new();
        read(&all, None, &mut whole);
        assert_eq!(whole.lines().count(), 7);
        for stop in (0..6).chain(62..=all.len()) {
            let mut batch = LogBatch::new();
            let cursor = read(&all[..stop], None, &mut batch);
            read(&all, Some(&cursor), &mut batch);
            assert!(batch == whole, "after {stop} frames");
        }
    }
}
