//! How a store fails.

use std::error::Error;
use std::fmt;

/// What a caller can do about a [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// It cannot be reached, or its disk is full. Trying again may help.
    Unavailable,
    /// It was written by a newer release. Upgrade.
    Newer,
    /// It is damaged, or is not a DataTask store.
    Corrupt,
    /// Its address or options are wrong.
    Misconfigured,
    /// It works, but will never accept this write: it is too large, or breaks a rule of the database.
    Refused,
}

/// A store's failure. A write that fails so may or may not have been applied.
#[derive(Debug)]
pub struct StoreError {
    kind: StoreErrorKind,
    cause: Box<dyn Error + Send + Sync>,
}

impl StoreError {
    pub(crate) fn keeps_no_values() -> Self {
        let message = "the store keeps no values, which shared pools, subscriptions and steps that run no job need; \
            implement `Store::keeps_values` and the methods that it names, or forward them";
        Self::new(StoreErrorKind::Refused, message)
    }

    /// An error whose text is that of `cause`, which must hold no password.
    pub fn new(kind: StoreErrorKind, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            kind,
            cause: cause.into(),
        }
    }

    /// What can be done about it.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}
