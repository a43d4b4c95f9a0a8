//! The PostgreSQL store.

mod backend;
mod server;

use std::fmt;
use std::sync::Arc;

use datatask_core::store::StoreError;

use self::backend::PostgresBackend;
use crate::database::{Database, impl_store};

/// A store in a PostgreSQL database, which engines on any number of machines can share.
///
/// It keeps to the schema `datatask`, so the database can serve other programs too. It holds up to
/// eight connections, shared by its clones, and replaces those that break. Leases run on the
/// server's clock.
///
/// ```no_run
/// use datatask_sql::PostgresStore;
///
/// # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
/// let store = PostgresStore::connect("postgres://datatask@db.example.com/jobs").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Database<PostgresBackend>>);

impl PostgresStore {
    /// Connects to `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, creating the schema if need be,
    /// and upgrades an older format.
    ///
    /// Parameters such as `sslmode` work as in libpq, and what the URL leaves out comes from the
    /// `PG*` variables and `~/.pgpass`.
    ///
    /// # Errors
    ///
    /// A server that refuses the connection is an error at once, and a silent one after 5 seconds.
    /// A schema that a newer release wrote or that belongs to another program is refused and left
    /// as it is. No error holds the password.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let backend = PostgresBackend::connect(url.as_ref()).await?;
        Ok(Self(Arc::new(Database::new(backend))))
    }

    /// Closes the idle connections and waits until they are closed. A later call opens new ones.
    ///
    /// Nothing is lost without it, but the server may log that a client went away.
    pub async fn close(&self) {
        self.0.0.close().await;
    }
}

impl_store!(PostgresStore);

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut store = f.debug_struct("PostgresStore");
        store.field("address", &self.0.0.address()).finish()
    }
}
