//! Why a function failed.

use std::fmt::Display;

use super::Outcome;
use crate::Reason;

/// A function's error. `?` makes one of anything that can be displayed, and the step's `retries`
/// then apply.
///
/// ```
/// use datatask_core::Failure;
///
/// fn read_limit(path: &str) -> Result<u32, Failure> {
///     let text = std::fs::read_to_string(path)?;
///     text.trim().parse().map_err(Failure::permanent)
/// }
/// ```
// It cannot implement `Display`, or the conversion below would overlap with `From<T> for T`.
#[derive(Clone, Debug)]
pub struct Failure {
    message: String,
    is_permanent: bool,
}

impl Failure {
    /// One that trying again will not mend. It fails the step at once, whatever `retries` is.
    pub fn permanent(error: impl Display) -> Self {
        Self {
            is_permanent: true,
            ..error.into()
        }
    }

    pub(super) fn outcome(self) -> Outcome {
        Outcome {
            is_permanent: self.is_permanent,
            ..Outcome::failed(Reason::ExitCode, self.message)
        }
    }
}

impl<E: Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self {
            // The alternate form holds the causes of an `anyhow::Error`.
            message: format!("{error:#}"),
            is_permanent: false,
        }
    }
}
