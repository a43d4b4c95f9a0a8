//! Writes log lines, many to a write.

use std::io::Write;

use chrono::SecondsFormat;
use datatask_core::{AttemptId, LogLine};

use super::screen::Stream;
use super::text;

const BUFFER_BYTES: usize = 64 << 10;

/// In a pipe a line is the bytes that its program wrote. On a terminal it is made harmless.
pub struct LineWriter {
    stream: Stream,
    is_terminal: bool,
    timestamps: bool,
    prefix: String,
    buffer: Vec<u8>,
}

impl LineWriter {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            is_terminal: stream.is_terminal(),
            timestamps: false,
            prefix: String::new(),
            buffer: Vec::new(),
        }
    }

    pub fn timestamps(mut self, timestamps: bool) -> Self {
        self.timestamps = timestamps;
        self
    }

    /// Names the source of the lines that follow.
    pub fn label(&mut self, source: &str) {
        let label = format!("{:>12} |", text::printable(source));
        self.prefix = format!("{} ", self.stream.style().dim().apply_to(label));
    }

    pub fn log(&mut self, line: &LogLine) {
        self.buffer.extend_from_slice(self.prefix.as_bytes());
        if self.timestamps {
            let time = line.time().to_rfc3339_opts(SecondsFormat::Millis, true);
            let _ = write!(self.buffer, "{time} ");
        }
        self.end_line(line.bytes());
    }

    /// A line that some other program wrote.
    pub fn foreign_text(&mut self, line: &str) {
        self.buffer.extend_from_slice(self.prefix.as_bytes());
        self.end_line(line.as_bytes());
    }

    fn end_line(&mut self, bytes: &[u8]) {
        if self.is_terminal {
            let line = String::from_utf8_lossy(bytes);
            self.buffer
                .extend_from_slice(text::log_line(&line).as_bytes());
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        self.text("\n");
    }

    /// Adds text that is already fit to show.
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        self.buffer.extend_from_slice(text.as_ref());
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            self.stream.write(&self.buffer);
            self.buffer.clear();
        }
    }
}

impl Drop for LineWriter {
    fn drop(&mut self) {
        self.flush();
    }
}

/// The step's name, with the attempt's number after the first.
pub fn attempt_label(attempt: &AttemptId) -> String {
    match attempt.number() {
        1 => attempt.step().to_owned(),
        number => format!("{} #{number}", attempt.step()),
    }
}
