//! From what the YAML parser says to what the author probably did.

use saphyr_parser::ScanError;

use super::place_of;
use crate::definition::Problem;
use crate::definition::json::Cursor;

const TAB: &str = "a tab cannot indent YAML; use spaces";
const QUOTE_VALUE: &str = "inside `[ ]` or `{ }`, put text that holds `${{ }}` in quotes";

/// The parser takes a NUL for the end of the file, and a special space that indents for a part of
/// the key, so either would change the meaning silently.
pub(super) fn check_characters(yaml: &str) -> Result<(), Problem> {
    let mut is_indent = true;
    for (offset, character) in yaml.char_indices() {
        let why = match character {
            '\0' => "the file holds a NUL; save it as UTF-8 text",
            '\u{a0}' if is_indent => "this is a special space; indent with plain ones",
            _ => {
                is_indent = character == '\n' || (is_indent && character == ' ');
                continue;
            }
        };
        return Err(Problem::at(
            Cursor::new(yaml.as_bytes()).advance_to(offset),
            why,
        ));
    }
    Ok(())
}

pub(super) fn explain(yaml: &str, error: &ScanError) -> Problem {
    let problem = |place, why: &str| Problem::at(place, format!("not valid YAML: {why}"));
    let lines = || (1..).zip(yaml.lines());
    if let Some((number, _)) = lines().find(|(_, line)| line.starts_with("<<<<<<<")) {
        return problem((number, 1), "this is a merge conflict; resolve it");
    }
    let (place, said) = (place_of(error.marker()), error.info());
    // The parser may point at the start of a value that runs on into the line with the tab.
    let blames_tab = said.starts_with("tab") || said.ends_with(" tab");
    let mut suspects =
        lines()
            .skip(place.0.saturating_sub(1))
            .take(if blames_tab { usize::MAX } else { 1 });
    if let Some(place) = suspects.find_map(|(number, line)| Some((number, indenting_tab(line)?))) {
        return problem(place, TAB);
    }
    let line = yaml
        .lines()
        .nth(place.0.saturating_sub(1))
        .unwrap_or_default();
    let says = |words: &str| said.contains(words);
    let is_in_flow = says("flow mapping") || says("flow sequence");
    let why = if blames_tab {
        "a tab cannot stand here; use a space"
    } else if says("recursion limit") {
        crate::definition::TOO_DEEP
    } else if is_in_flow && line.contains("${{") {
        QUOTE_VALUE
    } else if says("flow sequence") {
        "a `,` or a `]` is missing before this"
    } else if says("flow mapping") {
        "a `,` or a `}` is missing before this"
    } else if says("indentation in flow") {
        "close the `[` or `{` above, or indent this line further"
    } else if says("illegal placement of ':'") {
        "close the `[` above, or if this is text that holds `: `, put it in quotes"
    } else if says("unknown anchor") {
        "no `&` above defines this alias; if it is text that starts with `*`, put it in quotes"
    } else if says("anchor or alias") || says("unexpected character") {
        "text cannot start with this character; put it in quotes"
    } else if says("mapping values are not allowed") {
        "line this key up with its neighbours, or if it is text that holds `: `, put it in quotes"
    } else if says("escape") || says("hexadecimal") {
        "this text has a `\\` that is no escape; write `\\\\`, or use single quotes"
    } else if says("trailing content after") {
        "more follows the closing quote; put the whole text in quotes"
    } else if says("quoted scalar") {
        "a quote is never closed; close it"
    } else if says("simple key") {
        "a key needs a `:` and a space after it; add them"
    } else if says("block mapping")
        || says("block collection")
        || says("indent")
        || says("not allowed in this context")
    {
        "this does not fit what is above it; line it up with its neighbours, or put the whole value in quotes"
    } else {
        return problem(place, &said.escape_debug().to_string().replace("\\'", "'"));
    };
    problem(place, why)
}

/// The column of a tab that comes before anything else on `line`.
fn indenting_tab(line: &str) -> Option<usize> {
    let rest = line.trim_start_matches(' ');
    (rest.starts_with('\t') && !rest.trim().is_empty()).then(|| line.len() - rest.len() + 1)
}
