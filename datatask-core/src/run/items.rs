//! The items of a `for-each` step: their text and their limits.

use std::borrow::Cow;

use serde_json::Value;

/// What one step's items may take, since they are stored in one write.
pub(super) const MAX_STEP_BYTES: usize = 32 << 20;
pub(super) const MAX_RUN_BYTES: usize = 128 << 20;
pub(super) const TOO_LARGE: &str = "the items are over the limit of 32 MiB a step, or 128 MiB a run; pass addresses instead of contents";

/// What `${{ item }}` gives.
pub(super) fn text(item: &Value) -> Cow<'_, str> {
    match item {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// About how many bytes an item takes.
pub(super) fn size(item: &Value) -> usize {
    match item {
        Value::String(text) => text.len(),
        Value::Array(list) => list.iter().map(|value| 1 + size(value)).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| key.len() + size(value))
            .sum(),
        _ => 1,
    }
}
