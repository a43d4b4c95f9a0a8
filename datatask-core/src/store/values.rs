//! What every store asks of a write of values.

use std::collections::HashSet;

use super::{StoreError, StoreErrorKind, ValueWrite};

const MAX_KEY_BYTES: usize = 2048;

/// Checks the keys of a call to [`Store::write_values`](super::Store::write_values), for a store
/// to call before it writes.
///
/// # Errors
///
/// [`Refused`](StoreErrorKind::Refused), if a key has over 2,048 bytes or a NUL, or is given twice.
pub fn validate_value_writes(writes: &[ValueWrite]) -> Result<(), StoreError> {
    let mut seen = HashSet::new();
    for ValueWrite { key, .. } in writes {
        let why = if key.len() > MAX_KEY_BYTES {
            let bytes = key.len();
            format!("a value's key has {bytes} bytes, and the limit is {MAX_KEY_BYTES}")
        } else if key.contains('\0') {
            format!("the key {key:?} has a NUL, which a value's key cannot hold")
        } else if !seen.insert(key) {
            format!("the value {key:?} is written twice in one call")
        } else {
            continue;
        };
        return Err(StoreError::new(StoreErrorKind::Refused, why));
    }
    Ok(())
}
