//! The SQLite store.

mod backend;
mod file;
mod identity;
mod planner;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use datatask_core::store::StoreError;

use self::backend::SqliteBackend;
use crate::database::{Database, impl_store};
use crate::migrations::Upgrade;

/// A store in one SQLite file, which any number of processes on one machine can share.
///
/// A write is on disk before it is acknowledged. The file must be on a local file system, because
/// the processes coordinate through shared memory. Clones share their connections.
///
/// If the file is deleted, moved or replaced while the store is open, every call fails as unavailable.
///
/// ```
/// use datatask_core::store::{RunQuery, Store};
/// use datatask_sql::SqliteStore;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let store = SqliteStore::open(folder.path().join("runs.db")).await?;
/// assert!(store.runs(&RunQuery::new()).await?.is_empty());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct SqliteStore(Arc<Database<SqliteBackend>>);

impl SqliteStore {
    /// Opens the store at `path`, creating the file and its folder if need be, and upgrades an
    /// older format, unless the file is read-only.
    ///
    /// # Errors
    ///
    /// A file that a newer release wrote, that is damaged or that belongs to another program is
    /// refused and left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let backend = SqliteBackend::open(path.as_ref(), Upgrade::ToLatest).await?;
        Ok(Self(Arc::new(Database::new(backend))))
    }

    /// Like [`open`](Self::open), but leaves the format as it is, so that older releases can still
    /// open the store. A new store gets format 1.
    ///
    /// Runs, logs and schedules can be read and written in any format. In format 1 there are no
    /// values, and writing one fails as misconfigured, until someone upgrades the store.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub async fn open_without_upgrade(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let backend = SqliteBackend::open(path.as_ref(), Upgrade::Never).await?;
        Ok(Self(Arc::new(Database::new(backend))))
    }

    /// Closes the idle connections and waits until they are closed. A later call opens new ones.
    ///
    /// Nothing is lost without it. When the last connection of all processes closes, SQLite folds
    /// its `-wal` file into the database, which can then be copied as one file.
    pub async fn close(&self) {
        self.0.backend.close().await;
    }
}

impl_store!(SqliteStore);

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut store = f.debug_struct("SqliteStore");
        store.field("path", &self.0.backend.path()).finish()
    }
}
