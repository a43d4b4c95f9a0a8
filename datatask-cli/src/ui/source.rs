//! Shows the line of a file that a problem points at.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use console::measure_text_width;
use datatask_core::definition::Problem;

use super::screen::Stream;
use super::text::printable;

/// How many more problems get a line. Each costs a reading of its file.
static LEFT: AtomicUsize = AtomicUsize::new(20);

/// How many characters are shown on each side of the place.
const CONTEXT: usize = 60;

/// For when a problem's file may be in a repository, and a local one of that name another version.
pub fn disable() {
    LEFT.store(0, Ordering::Relaxed);
}

pub fn show(problem: &Problem) {
    let counted = LEFT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
        left.checked_sub(1)
    });
    if counted.is_ok()
        && let Some(excerpt) = excerpt(problem)
    {
        Stream::Err.write(excerpt);
    }
}

fn excerpt(problem: &Problem) -> Option<String> {
    let (number, index) = (problem.line()?, problem.column()?.checked_sub(1)?);
    // A pipe has been read already.
    let file = Some(Path::new(problem.file()?)).filter(|file| file.is_file())?;
    let text = std::fs::read_to_string(file).ok()?;
    let line = text
        .trim_start_matches('\u{feff}')
        .lines()
        .nth(number.checked_sub(1)?)?;
    let start = index.saturating_sub(CONTEXT);
    let before: String = line.chars().take(index).skip(start).collect();
    let after: String = line.chars().skip(index).take(CONTEXT).collect();
    let (before, after) = (printable(&before), printable(&after));
    let indent = measure_text_width(&before);
    Some(format!(
        "{number:>6} | {before}{after}\n{:6} | {:indent$}^\n",
        "", ""
    ))
}
