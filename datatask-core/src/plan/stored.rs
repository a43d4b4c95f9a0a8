//! A plan as a store keeps it: its sources, as JSON.

use super::{Plan, Sources};
use crate::{Error, Invalid};

impl Plan {
    /// Fails for a folder whose path is not UTF-8.
    pub(crate) fn encode(&self) -> Result<Vec<u8>, Invalid> {
        serde_json::to_vec(self.sources())
            .map_err(|error| Invalid::because(format!("cannot store the plan: {error}")))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let sources: Sources =
            serde_json::from_slice(bytes).map_err(|error| Error::corrupt("a run's plan", error))?;
        Self::assemble(sources, Vec::new()).map_err(|error| Error::corrupt("a run's plan", error))
    }
}
