//! Values as people read them, and users' text made harmless to a terminal.

use std::borrow::Cow;
use std::time::Duration;

use chrono::{DateTime, FixedOffset, SecondsFormat, Utc};
use console::Color;
use datatask_core::On;

/// Controls, and the characters that break a line or reorder it.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with whatever a terminal would obey written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        if is_unsafe(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// A log line for a terminal: its colours and tabs stay, and of a progress bar its last state.
pub fn log_line(line: &str) -> Cow<'_, str> {
    if !line.contains(is_unsafe) {
        return line.into();
    }
    let line = line.trim_end_matches('\r');
    let line = line.rsplit('\r').next().unwrap_or(line);
    let mut shown = String::new();
    let mut is_styled = false;
    for (piece, is_code) in console::AnsiCodeIterator::new(line) {
        let parameters = piece
            .strip_prefix("\x1b[")
            .and_then(|code| code.strip_suffix('m'));
        if !is_code {
            shown += &piece
                .split('\t')
                .map(printable)
                .collect::<Vec<_>>()
                .join("\t");
        } else if parameters.is_some_and(|all| all.chars().all(|c| c.is_ascii_digit() || c == ';'))
        {
            is_styled = true;
            shown += piece;
        }
    }
    (shown + if is_styled { "\x1b[0m" } else { "" }).into()
}

/// The colour of a run's or a step's state.
pub fn state_color(state: &str) -> Color {
    match state {
        "succeeded" | "active" | "ready" | "fresh" => Color::Green,
        "failed" | "broken" | "not ready" | "stale" => Color::Red,
        "running" => Color::Cyan,
        "blocked" | "cancelled" | "paused" | "warned" => Color::Yellow,
        _ => Color::Color256(245),
    }
}

pub fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// `1 run`, `2 runs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How long it has been from `start` to `end`, or to now.
pub fn elapsed(start: DateTime<Utc>, end: Option<DateTime<Utc>>) -> String {
    let span = (end.unwrap_or_else(Utc::now) - start)
        .to_std()
        .unwrap_or_default();
    let unit = match span.as_secs() {
        0..60 => return format!("{:.1}s", span.as_secs_f32()),
        60..3600 => 1,
        3600..86400 => 60,
        _ => 3600,
    };
    humantime::format_duration(Duration::from_secs(span.as_secs() / unit * unit)).to_string()
}

/// RFC 3339, to the second.
pub fn time(time: impl Into<DateTime<FixedOffset>>) -> String {
    time.into().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Such as `on sales/ingest succeeded, raw.rates updated`. Empty for none.
pub fn triggers(triggers: &[On]) -> String {
    if triggers.is_empty() {
        return String::new();
    }
    let events: Vec<_> = triggers.iter().map(On::to_string).collect();
    format!("on {}", events.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_move_the_cursor_or_reorder_the_line() {
        assert_eq!(
            printable("é\x1b[2J\r\n\u{9b}\u{202e}"),
            r"é\u{1b}[2J\r\n\u{9b}\u{202e}"
        );
    }

    #[test]
    fn a_log_line_keeps_its_colours_and_nothing_else() {
        assert_eq!(
            log_line("\x1b[31ma\tb\x1b[2J\x1b[3A"),
            "\x1b[31ma\tb\x1b[0m"
        );
        assert_eq!(log_line("10%\r100%\r"), "100%");
        assert!(!log_line("\x1b]0;title\x07\x1bc\x08").contains(is_unsafe));
    }
}
