//! Turns a line meant for a terminal into styled text.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};
use serde::Serialize;

use super::style::Style;

/// Past this, the rest of a line keeps one style: a span is far larger than the bytes that ask for it.
const MAX_SPANS: usize = 1000;

#[derive(Debug, Serialize)]
pub(super) struct Span {
    text: String,
    #[serde(flatten)]
    style: Style,
}

impl Span {
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// What a terminal would show, or `None` if that is the line itself. Each line starts unstyled,
/// since a log is read from anywhere.
pub(super) fn spans(line: &str) -> Option<Vec<Span>> {
    if !line
        .bytes()
        .any(|byte| byte.is_ascii_control() && byte != b'\t')
    {
        return None;
    }
    let mut parser = Parser::<DefaultCharAccumulator>::new();
    let mut screen = Screen::default();
    for byte in line.bytes() {
        parser.advance(&mut screen, byte);
    }
    Some(screen.spans)
}

#[derive(Default)]
struct Screen {
    spans: Vec<Span>,
    style: Style,
    /// A carriage return came last, so any more text replaces the line, as in a progress bar.
    returned: bool,
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.returned) {
            self.spans.clear();
        }
        let is_full = self.spans.len() >= MAX_SPANS;
        match self.spans.last_mut() {
            Some(last) if is_full || last.style == self.style => last.text.push(character),
            _ => self.spans.push(Span {
                text: character.into(),
                style: self.style,
            }),
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print('\t'),
            b'\r' => self.returned = true,
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        if action == b'm' && intermediates.is_empty() && !ignore {
            self.style.apply(params);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn shown(line: &str) -> Value {
        json!(super::spans(line))
    }

    #[test]
    fn plain_text_needs_no_spans() {
        assert_eq!(shown("a\t<b> é"), Value::Null);
    }

    #[test]
    fn styles_add_up_and_end_one_by_one() {
        assert_eq!(
            shown("\x1b[4;31mé\x1b[1;102mb\x1b[22;24;39mc\x1b[md"),
            json!([
                {"text": "é", "color": 1, "underline": true},
                {"text": "b", "color": 1, "background": 10, "bold": true, "underline": true},
                {"text": "c", "background": 10},
                {"text": "d"},
            ])
        );
    }

    #[test]
    fn extended_colours_are_read_in_both_notations() {
        assert_eq!(
            shown(
                "\x1b[38;5;208;1ma\x1b[0;38;2;1;2;3mb\x1b[38:2::4:5:6mc\x1b[38:5:9md\x1b[38;5;244me"
            ),
            json!([
                {"text": "a", "color": "#ff8700", "bold": true},
                {"text": "b", "color": "#010203"},
                {"text": "c", "color": "#040506"},
                {"text": "d", "color": 9},
                {"text": "e", "color": "#808080"},
            ])
        );
    }

    #[test]
    fn links_titles_and_cursor_moves_leave_only_their_text() {
        let line = "\x1b]0;title\x07\x1b[2K\x1b]8;;file:x\x1b\\here\x1b]8;;\x1b\\\x1b[38;5m\x1b[";
        assert_eq!(shown(line), json!([{"text": "here"}]));
    }

    #[test]
    fn a_progress_bar_shows_its_last_state() {
        assert_eq!(shown("10%\r50%\r100%\r"), json!([{"text": "100%"}]));
    }
}
