//! All that is written to the user. Results go to standard output, and remarks to standard error.

mod diagnostics;
pub mod lines;
pub mod screen;
pub mod source;
pub mod table;
pub mod text;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use clap::ColorChoice;
use console::{Color, Style};
use serde::Serialize;

use screen::Stream;

static IS_JSON: AtomicBool = AtomicBool::new(false);
static WARNINGS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub struct Settings {
    pub json: bool,
    pub color: ColorChoice,
    pub verbose: bool,
    pub is_server: bool,
}

pub fn configure(settings: Settings) {
    IS_JSON.store(settings.json, Ordering::Relaxed);
    if settings.color != ColorChoice::Auto {
        console::set_colors_enabled(settings.color == ColorChoice::Always);
        console::set_colors_enabled_stderr(settings.color == ColorChoice::Always);
    }
    diagnostics::install(settings.verbose, settings.is_server);
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// Where progress goes: standard output, unless a document has that to itself.
pub fn progress_stream() -> Stream {
    if is_json() { Stream::Err } else { Stream::Out }
}

/// Writes the command's one document.
pub fn json(document: &impl Serialize) {
    screen::write_with(|out| {
        serde_json::to_writer_pretty(&mut *out, document)?;
        out.write_all(b"\n")
    });
}

/// Writes a result: `document` with `--json`, and otherwise `text`.
pub fn result(document: &impl Serialize, text: impl FnOnce() -> String) {
    if is_json() {
        json(document);
    } else {
        Stream::Out.write(text());
    }
}

/// A line of progress, with its verb in the margin.
pub fn action_line(color: Color, verb: &str, rest: impl Display) -> String {
    let verb = progress_stream().style().fg(color).bold().apply_to(verb);
    format!("{verb:>12} {}\n", text::printable(&rest.to_string()))
}

pub fn action(color: Color, verb: &str, rest: impl Display) {
    progress_stream().write(action_line(color, verb, rest));
}

pub fn error(message: impl Display) {
    remark(Color::Red, "error", message);
}

/// Each is shown once, though a library may both log it and put it in a run's status.
pub fn warning(message: impl Display) {
    let message = message.to_string();
    let mut shown = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_new = shown.insert(message.clone());
    drop(shown);
    if is_new {
        remark(Color::Yellow, "warning", message);
    }
}

pub fn note(message: impl Display) {
    remark(Color::Cyan, "note", message);
}

pub fn hint(message: impl Display) {
    remark(Color::Cyan, "hint", message);
}

fn remark(color: Color, label: &str, message: impl Display) {
    let label = Style::new().for_stderr().fg(color).bold().apply_to(label);
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(text::printable).collect();
    Stream::Err.write(format!("{label}: {}\n", lines.join("\n  ")));
}
