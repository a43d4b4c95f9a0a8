//! Versioned values.

use std::sync::atomic::Ordering;

use datatask_core::store::{
    StoreError, StoreErrorKind, StoredValue, ValueWrite, validate_value_writes,
};

use super::{Backend, Database, Result, Row, Write, batch};
use crate::migrations::SELECT_FORMAT;

const SELECT: &str = "SELECT key, version, data FROM stored_values";
const FIRST_FORMAT_WITH_VALUES: u64 = 2;

impl<B: Backend> Database<B> {
    pub async fn values(&self, keys: &[String]) -> Result<Vec<StoredValue>> {
        // No stored key has a NUL, and PostgreSQL would refuse the query.
        let keys: Vec<_> = keys.iter().filter(|key| !key.contains('\0')).collect();
        if keys.is_empty() || !self.has_value_table().await? {
            return Ok(Vec::new());
        }
        let keys = batch::json(&keys).map_err(|cause| self.backend.error(cause))?;
        let sql = format!("{SELECT} WHERE key {}", B::IN_LIST);
        self.select(sql, vec![keys.into()], value).await
    }

    pub async fn values_with_prefix(&self, prefix: &str) -> Result<Vec<StoredValue>> {
        if prefix.contains('\0') || !self.has_value_table().await? {
            return Ok(Vec::new());
        }
        let mut params = vec![prefix.to_owned().into()];
        let mut range = "key >= $1";
        if let Some(end) = end_of_prefix(prefix) {
            params.push(end.into());
            range = "key >= $1 AND key < $2";
        }
        let sql = format!("{SELECT} WHERE {range} ORDER BY key");
        self.select(sql, params, value).await
    }

    pub async fn write_values(&self, writes: &[ValueWrite]) -> Result<Option<u64>> {
        validate_value_writes(writes)?;
        if !self.has_value_table().await? {
            let message = "the store is in format 1, which has no place for shared pools or \
                subscriptions, and it was opened without upgrading or by a user who cannot; open \
                it once as its owner to upgrade it, as `datatask serve` and `datatask run` do";
            return Err(StoreError::new(StoreErrorKind::Misconfigured, message));
        }
        let params = batch::values(writes).map_err(|cause| self.backend.error(cause))?;
        let rows = self.write(Write::Values, params.into()).await?;
        Ok(self.decode(rows, |row| row.number(0))?.pop())
    }

    /// Asks the database until it says yes, since another process may upgrade it at any time.
    async fn has_value_table(&self) -> Result<bool> {
        if self.found_value_table.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let format = self.select(SELECT_FORMAT, Vec::new(), |row| row.number(0));
        let found = format.await?.pop() >= Some(FIRST_FORMAT_WITH_VALUES);
        self.found_value_table.fetch_or(found, Ordering::Relaxed);
        Ok(found)
    }
}

/// The first text after all that start with `prefix`, if any is. UTF-8 sorts as its characters do.
fn end_of_prefix(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let last = end.pop()?;
    end.push((last..=char::MAX).nth(1)?);
    Some(end)
}

fn value(row: &impl Row) -> sqlx::Result<StoredValue> {
    Ok(StoredValue::new(
        row.text(0)?,
        row.number(1)?,
        row.bytes(2)?,
    ))
}
