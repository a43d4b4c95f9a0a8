//! What a step runs.

use std::str::FromStr;

use crate::definition::{Invalid, Manifest, Reference};

/// What a step runs. [`Step::new`](super::Step::new) makes one of a string or a manifest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Task {
    /// `namespacetask`: a task in the catalog.
    Reference(Reference),
    /// `manifest`: a task written in the step.
    Inline(Manifest),
}

impl From<Reference> for Task {
    fn from(reference: Reference) -> Self {
        Self::Reference(reference)
    }
}

impl From<&Reference> for Task {
    fn from(reference: &Reference) -> Self {
        Self::Reference(reference.clone())
    }
}

impl From<Manifest> for Task {
    fn from(manifest: Manifest) -> Self {
        Self::Inline(manifest)
    }
}

impl From<&Manifest> for Task {
    fn from(manifest: &Manifest) -> Self {
        Self::Inline(manifest.clone())
    }
}

impl FromStr for Task {
    type Err = Invalid;

    fn from_str(reference: &str) -> Result<Self, Invalid> {
        reference.parse().map(Self::Reference)
    }
}

try_from_text!(Task);
