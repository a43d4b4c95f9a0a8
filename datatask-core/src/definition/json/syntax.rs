//! From a file's bytes to well-formed JSON, or to what the author probably did instead.

use super::Node;
use super::locate::Cursor;
use crate::definition::Problem;

/// The text without its byte order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<&str, Problem> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    str::from_utf8(bytes).map_err(|error| {
        let place = Cursor::new(bytes).advance_to(error.valid_up_to());
        Problem::at(place, "this is not UTF-8; save the file as UTF-8")
    })
}

pub(super) fn check(text: &str) -> Result<(), Problem> {
    if text.trim().is_empty() {
        return Err(Problem::at(
            (1, 1),
            "the file is empty; write a JSON object, such as `{\"name\": \"load\"}`",
        ));
    }
    Node::parse(text).map(drop).map_err(|error| {
        let (offset, why) = explain(text, &error);
        let place = Cursor::new(text.as_bytes()).advance_to(offset);
        Problem::at(place, format!("not valid JSON: {why}"))
    })
}

fn explain(text: &str, error: &serde_json::Error) -> (usize, String) {
    if error.is_eof() {
        let why = "the file ends too soon; close every `\"`, `[` and `{`";
        return (text.trim_end().len(), why.to_owned());
    }
    let line_start: usize = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    let offset = text.floor_char_boundary((line_start + error.column()).saturating_sub(1));
    let (before, rest) = (text[..offset].trim_end(), &text[offset..]);
    let described = error.to_string();
    let described = described.split(" at line ").next().unwrap_or_default();

    let why = match rest.chars().next() {
        _ if described.starts_with("control character") => {
            "text holds a line break or a tab; close its quotes, or write `\\n` or `\\t`"
        }
        _ if described == "invalid escape" => "this is not an escape; write `\\\\` for a backslash",
        Some(']' | '}') if before.ends_with(',') => {
            return (
                before.len() - 1,
                "a comma follows the last item; remove it".to_owned(),
            );
        }
        Some('/' | '#') => "JSON has no comments; use a `description` or an `x-` key",
        Some('\'' | '“' | '”' | '‘' | '’') => "write text in straight double quotes",
        Some('<') if rest.starts_with("<<<<<<<") => "this is a merge conflict; resolve it",
        Some(space) if space.is_whitespace() && !space.is_ascii() => {
            "this is a special space; type a plain one"
        }
        Some('"' | '{' | '[') if described.starts_with("expected `,`") => {
            "a comma is missing before this"
        }
        _ if described == "key must be a string" => "write the key in double quotes",
        _ if described == "trailing characters" => "more follows the end of the object; remove it",
        _ if matches!(described, "expected value" | "expected ident") => {
            "write text in double quotes, a number, true, false, null, a list or an object"
        }
        _ => described,
    };
    (offset, why.to_owned())
}
