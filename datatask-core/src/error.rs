//! How a request to an engine fails.

use crate::catalog::CatalogError;
use crate::format::Unreadable;
use crate::store::{StoreError, StoreErrorKind};
use crate::{Invalid, RunId};

/// Why an engine could not do what it was asked. A run that fails is a status, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A definition or a request is wrong. Nothing was started.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// There is no such definition, run, step or schedule.
    #[error("{0}")]
    NotFound(String),
    /// The request does not fit the present state, such as a retry of a run that has not ended.
    #[error("{0}")]
    Conflict(String),
    /// The catalog cannot be reached.
    #[error(transparent)]
    Catalog(CatalogError),
    /// The store cannot be reached or read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Some events were pruned before they were read. The stream goes on with those that are left.
    #[error("some events were pruned before they were read")]
    Lagged,
    /// The engine has been shut down.
    #[error("the engine has been shut down")]
    ShutDown,
}

impl Error {
    pub(crate) fn store_kind(&self) -> Option<StoreErrorKind> {
        match self {
            Self::Store(error) => Some(error.kind()),
            _ => None,
        }
    }

    pub(crate) fn no_run(id: &RunId) -> Self {
        Self::NotFound(format!("there is no run {id}; it may have been pruned"))
    }
}

impl From<CatalogError> for Error {
    fn from(error: CatalogError) -> Self {
        match error {
            CatalogError::Invalid(invalid) => Self::Invalid(invalid),
            CatalogError::NotFound { .. } => Self::NotFound(error.to_string()),
            unavailable => Self::Catalog(unavailable),
        }
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        let kind = match error {
            Unreadable::Damaged { .. } => StoreErrorKind::Corrupt,
            Unreadable::Newer(_) => StoreErrorKind::Newer,
        };
        StoreError::new(kind, error.to_string()).into()
    }
}
