//! What engines share through their store's values. Each is a JSON object that carries its format.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::format::{self, Unreadable};
use crate::store::{StoreError, StoreErrorKind, StoredValue, ValueWrite};
use crate::{Invalid, Store};

/// The format that brought values.
const FORMAT: u32 = 2;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize)]
struct WithFormat<'a, T> {
    format: u32,
    #[serde(flatten)]
    value: &'a T,
}

pub(super) fn decode<T: DeserializeOwned>(stored: &StoredValue) -> Result<T, Unreadable> {
    format::decode(&stored.data, || format!("the value {:?}", stored.key))
}

/// For a value that can start afresh if it is absent or damaged. One in a newer format is an error.
pub(super) fn decode_or_default<T: DeserializeOwned + Default>(
    stored: Option<&StoredValue>,
) -> Result<T, Unreadable> {
    match stored.map(decode) {
        None | Some(Err(Unreadable::Damaged { .. })) => Ok(T::default()),
        Some(result) => result,
    }
}

/// Replaces the value that has `version`.
pub(super) fn put(key: impl Into<String>, version: u64, value: &impl Serialize) -> ValueWrite {
    let value = WithFormat {
        format: FORMAT,
        value,
    };
    let data = serde_json::to_vec(&value).expect("a value holds only text and numbers");
    ValueWrite::new(key, version, Some(data))
}

pub(super) async fn read(store: &dyn Store, key: &str) -> Result<Option<StoredValue>, StoreError> {
    Ok(store.values(&[key.to_owned()]).await?.pop())
}

/// Deletes a value, whatever it holds, and says whether there was one.
pub(super) async fn remove(store: &dyn Store, key: &str) -> Result<bool, StoreError> {
    while let Some(stored) = read(store, key).await? {
        let write = ValueWrite::new(key, stored.version, None);
        if store.write_values(&[write]).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a task that must go on though a call hangs.
pub(super) async fn in_time<T>(
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let hung = |_| {
        let message = "the store is unavailable: there was no answer in 30 s";
        Err(StoreError::new(StoreErrorKind::Unavailable, message))
    };
    timeout(CALL_TIMEOUT, call).await.unwrap_or_else(hung)
}

/// Refuses up front what a store written for release 0.1.0 cannot do.
pub(super) fn require(store: &dyn Store) -> Result<(), Invalid> {
    if store.keeps_values() {
        return Ok(());
    }
    Err(Invalid::because(StoreError::keeps_no_values().to_string()))
}
