//! The `priority` of a task or a pipeline.

use std::ops::RangeInclusive;

use super::json::{Node, Read, Reader};
use super::problem::{At, Problems, quoted};

/// The values that a priority may have.
pub(crate) const PRIORITIES: RangeInclusive<i8> = -100..=100;

/// A priority as a file writes it. [`check`] judges its range, as it does a builder's.
pub(super) struct Priority(pub i8);

impl Read for Priority {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let text = node.text().map_err(|_| node.instead_of("a whole number"));
        let text = reader.accept(at, text)?;
        // Programs that write JSON often turn 3 into 3.0.
        let number = text.trim().strip_suffix(".0").unwrap_or(text.trim());
        reader.accept(at, number.parse().map(Self).map_err(|_| refusal(&text)))
    }
}

pub(super) fn check(priority: Option<i8>, at: &At<'_>, problems: &mut Problems) {
    if let Some(priority) = priority.filter(|priority| !PRIORITIES.contains(priority)) {
        problems.add(at, refusal(&priority.to_string()));
    }
}

fn refusal(text: &str) -> String {
    format!(
        "{} is not a priority; write a whole number from {} to {}, where higher goes first",
        quoted(text),
        PRIORITIES.start(),
        PRIORITIES.end()
    )
}
