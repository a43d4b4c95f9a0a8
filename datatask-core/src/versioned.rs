//! Reads stored JSON objects that carry their version as `format`.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

#[derive(Deserialize)]
struct Version {
    format: u32,
}

/// Refuses a format above `newest` before looking at anything else.
pub(crate) fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    newest: u32,
    name: impl Fn() -> String,
) -> Result<T, Error> {
    let corrupt = |error| Error::corrupt(&name(), error);
    if serde_json::from_slice::<Version>(bytes)
        .map_err(corrupt)?
        .format
        > newest
    {
        return Err(Error::newer(name()));
    }
    serde_json::from_slice(bytes).map_err(corrupt)
}
