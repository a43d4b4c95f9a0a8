//! The versions of what is stored, and why something stored cannot be read.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The newest format of runs and schedules that this release reads. Each is written in the lowest
/// format that it needs, so that older engines on the same store can still take the rest.
pub(crate) const NEWEST: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("cannot read {what} in the store: {cause}")]
    Damaged { what: String, cause: String },
    #[error("{0} was stored by a newer release of DataTask; upgrade")]
    Newer(String),
}

impl Unreadable {
    pub fn damaged(what: impl Display, cause: impl Display) -> Self {
        Self::Damaged {
            what: what.to_string(),
            cause: cause.to_string(),
        }
    }
}

#[derive(Deserialize)]
struct Version {
    #[serde(rename = "format")]
    format: u32,
}

/// Reads a JSON object that carries its version. A newer one is refused before anything else is read.
pub(crate) fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    name: impl Fn() -> String,
) -> Result<T, Unreadable> {
    let damaged = |error| Unreadable::damaged(name(), error);
    let version: Version = serde_json::from_slice(bytes).map_err(damaged)?;
    if version.format > NEWEST {
        return Err(Unreadable::Newer(name()));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
