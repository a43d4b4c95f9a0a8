//! Why a catalog has no definition to give.

use std::error::Error;

use crate::definition::file_name::yaml_stem;
use crate::definition::{Invalid, Reference, closest, quoted};

/// Why a [`Catalog`](super::Catalog) could not answer. Each displays as a complete message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// Nothing has that reference.
    #[error("{message}")]
    NotFound {
        /// What was asked for.
        reference: Reference,
        /// Where the catalog looked, and what was probably meant.
        message: String,
    },
    /// The definition is there, but was refused.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The catalog could not be read. It may be later.
    #[error("{0}")]
    Unavailable(Box<dyn Error + Send + Sync>),
}

impl CatalogError {
    /// `reference` is not in `place`, such as "the tasks table". Suggests the closest of `known`.
    pub fn not_found<'a>(
        reference: &Reference,
        place: &str,
        known: impl IntoIterator<Item = &'a Reference>,
    ) -> Self {
        let wanted = reference.as_str();
        let known: Vec<&str> = known.into_iter().map(Reference::as_str).collect();
        let has_same_folder = |other: &&str| other.rsplit('/').next() == wanted.rsplit('/').next();
        let without_file = wanted
            .strip_suffix(".json")
            .and_then(|path| Some(path.rsplit_once('/')?.0))
            .or_else(|| yaml_stem(wanted));
        let meant = closest(without_file.unwrap_or(wanted), known.iter().copied())
            .or_else(|| known.iter().copied().find(has_same_folder));
        let fix = meant
            .map(|meant| format!("; did you mean {}?", quoted(meant)))
            .unwrap_or_default();
        Self::NotFound {
            reference: reference.clone(),
            message: format!(
                "there is no task or pipeline {} in {place}{fix}",
                quoted(wanted)
            ),
        }
    }

    /// The catalog could not be read, for this reason.
    pub fn unavailable(reason: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Unavailable(reason.into())
    }
}
