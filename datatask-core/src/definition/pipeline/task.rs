//! What a step runs.

use std::str::FromStr;

use super::{Approval, Wait};
use crate::definition::{Invalid, Manifest, Reference};

/// What a step runs. [`Step::new`](super::Step::new) makes one of a string, a manifest, a wait or
/// an approval.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Task {
    /// `namespacetask`: a task in the catalog.
    Reference(Reference),
    /// `manifest`: a task written in the step.
    Inline(Manifest),
    /// `pipeline`: a pipeline in the catalog, as a child run.
    Pipeline(Reference),
    /// `wait`: nothing, until a time or another run's success.
    Wait(Wait),
    /// `approval`: nothing, until someone decides.
    Approval(Approval),
}

impl Task {
    /// Whether an executor runs it. The other kinds hold no slot.
    pub fn is_job(&self) -> bool {
        matches!(self, Self::Reference(_) | Self::Inline(_))
    }
}

impl From<Wait> for Task {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

impl From<Approval> for Task {
    fn from(approval: Approval) -> Self {
        Self::Approval(approval)
    }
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
