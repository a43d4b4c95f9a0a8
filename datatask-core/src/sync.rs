//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code here leaves what it locks half changed, so poisoning means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
