//! An alert's words, which fit one chat message whatever is put in them.

use anstyle_parse::{DefaultCharAccumulator, Parser, Perform};
use chrono::{DateTime, FixedOffset};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

const MAX_LINE_CHARS: usize = 200;
const MAX_DETAILS_CHARS: usize = 1000;
const MAX_LOG_CHARS: usize = 600;

/// It serialises with `message` beside its fields.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Text {
    #[serde(rename = "title")]
    pub title: String,
    #[serde(rename = "details")]
    pub details: Vec<String>,
    #[serde(rename = "log")]
    pub log: Vec<String>,
}

impl Text {
    pub fn new(title: &str) -> Self {
        Self {
            title: line(title),
            details: Vec::new(),
            log: Vec::new(),
        }
    }

    /// Says whether there was room for it.
    pub fn add_detail(&mut self, text: &str) -> bool {
        let detail = line(text);
        let has_room = chars(&self.details) + detail.chars().count() <= MAX_DETAILS_CHARS;
        if has_room {
            self.details.push(detail);
        }
        has_room
    }

    /// For a short line of our own, which always has room.
    pub fn add_first_detail(&mut self, text: &str) {
        self.details.insert(0, line(text));
    }

    /// Adds up to `limit` of the lines, and says how many more there are.
    pub fn add_list(&mut self, lines: impl ExactSizeIterator<Item = String>, limit: usize) {
        let total = lines.len();
        let added = lines.take(limit).take_while(|it| self.add_detail(it));
        let left = total - added.count();
        if left > 0 {
            self.details.push(format!("… and {left} more"));
        }
    }

    /// Keeps as many of the last lines as fit.
    pub fn set_log(&mut self, lines: impl Iterator<Item = impl AsRef<str>>) {
        // A progress bar returns to the start of its line, and what it wrote last is what shows.
        let last_drawn = |text: &str| text.rsplit('\r').map(line).find(|it| !it.is_empty());
        self.log = lines.filter_map(|text| last_drawn(text.as_ref())).collect();
        while chars(&self.log) > MAX_LOG_CHARS {
            self.log.remove(0);
        }
    }

    pub fn shorten(&mut self, details: usize) {
        self.details.truncate(details);
        self.log.clear();
    }

    pub fn one_line(&self) -> String {
        if self.details.is_empty() {
            return self.title.clone();
        }
        format!("{}: {}", self.title, self.details.join(" "))
    }

    pub fn message(&self) -> String {
        let mut lines = vec![self.title.as_str()];
        lines.extend(self.details.iter().map(String::as_str));
        lines.extend(self.log.first().map(|_| ""));
        lines.extend(self.log.iter().map(String::as_str));
        lines.join("\n")
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = serializer.serialize_struct("Text", 4)?;
        text.serialize_field("message", &self.message())?;
        text.serialize_field("title", &self.title)?;
        text.serialize_field("details", &self.details)?;
        text.serialize_field("log", &self.log)?;
        text.end()
    }
}

/// Such as `sales/load (prod, backfill) failed`.
pub(super) fn title(name: &str, notes: &[Option<&str>], what: &str) -> String {
    let notes = Vec::from_iter(notes.iter().flatten().copied());
    if notes.is_empty() {
        return format!("{name} {what}");
    }
    format!("{name} ({}) {what}", notes.join(", "))
}

/// Such as `2027-01-31 05:00 +01:00`.
pub(super) fn minute(time: DateTime<FixedOffset>) -> String {
    let text = time.format("%Y-%m-%d %H:%M %:z").to_string();
    text.replace("+00:00", "UTC")
}

fn chars(lines: &[String]) -> usize {
    lines.iter().map(|line| line.chars().count() + 1).sum()
}

/// `text` as one short line, without a terminal's colours and controls.
fn line(text: &str) -> String {
    let mut parser = Parser::<DefaultCharAccumulator>::new();
    let mut shown = Shown::default();
    for byte in text.bytes() {
        parser.advance(&mut shown, byte);
    }
    let shown = shown.0.trim_end();
    match shown.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", &shown[..end]),
        None => shown.to_owned(),
    }
}

#[derive(Default)]
struct Shown(String);

impl Perform for Shown {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.0.push(character);
        }
    }

    fn execute(&mut self, control: u8) {
        if control.is_ascii_whitespace() && !self.0.ends_with(' ') {
            self.0.push(' ');
        }
    }
}
