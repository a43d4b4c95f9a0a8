//! Chooses the index that a search for runs walks.
//!
//! Without statistics, SQLite cannot tell a rare state or label from a common one, and statistics
//! need upkeep. Counting the first matches in each index is cheap and never stale.

use crate::database::{Condition, Source};

/// Counting stops here.
const MANY: u32 = 2000;

/// A query for one row, with a column for each condition: how many runs match it.
pub(super) fn count_matches(conditions: &[Condition]) -> String {
    let counts = conditions.iter().map(|condition| {
        let matches = match condition {
            Condition::Column { index, sql } => format!("runs INDEXED BY {index} WHERE {sql}"),
            Condition::Label(label) => format!("labels WHERE label = {label}"),
        };
        format!("(SELECT count(*) FROM (SELECT 1 FROM {matches} LIMIT {MANY}))")
    });
    format!("SELECT {}", counts.collect::<Vec<_>>().join(", "))
}

pub(super) fn source(condition: &Condition) -> Source {
    match condition {
        Condition::Column { index, .. } => Source {
            tables: format!("runs INDEXED BY {index}"),
            ..Source::default()
        },
        Condition::Label(label) => Source {
            tables: format!(
                "labels chosen CROSS JOIN runs ON position = chosen.run AND chosen.label = {label}"
            ),
            position: "chosen.run",
        },
    }
}
