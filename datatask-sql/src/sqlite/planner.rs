//! Chooses the index that a search for runs walks.
//!
//! Without statistics, SQLite cannot tell a rare state or label from a common one, and statistics
//! need upkeep. Counting the first matches in each index is cheap and never stale.

use crate::database::{Condition, Source};

/// Counting stops here.
const MANY: u64 = 2000;

/// A query for one row, with a column for each condition: how many runs match it. `None` if the
/// choice is clear without.
pub(super) fn count_matches(conditions: &[Condition]) -> Option<String> {
    if let [] | [Condition::Column { .. } | Condition::Label(_)] = conditions {
        return None;
    }
    let counts = conditions.iter().map(|condition| {
        let matches = match condition {
            Condition::Column { sql, .. } | Condition::Period { sql, .. } => {
                format!("{} WHERE {sql}", source(Some(condition), 0).tables)
            }
            Condition::Label(label) => format!("labels WHERE label = {label}"),
        };
        format!("(SELECT count(*) FROM (SELECT 1 FROM {matches} LIMIT {MANY}))")
    });
    Some(format!("SELECT {}", counts.collect::<Vec<_>>().join(", ")))
}

/// The source for a search whose rarest condition has this many matches.
pub(super) fn source(rarest: Option<&Condition>, matches: u64) -> Source {
    let (tables, position) = match rarest {
        Some(Condition::Column { index, .. }) => (format!("runs INDEXED BY {index}"), "position"),
        // These matches have to be sorted, which pays only if they are few.
        Some(Condition::Period { column, .. }) if matches < MANY => {
            (format!("runs INDEXED BY runs_by_{column}"), "position")
        }
        Some(Condition::Label(label)) => {
            let on = format!("position = chosen.run AND chosen.label = {label}");
            (
                format!("labels chosen CROSS JOIN runs ON {on}"),
                "chosen.run",
            )
        }
        _ => ("runs NOT INDEXED".into(), "position"),
    };
    Source { tables, position }
}
