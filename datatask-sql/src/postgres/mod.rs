//! The PostgreSQL store.

mod backend;
mod error;
mod functions;
mod schema;
mod server;
mod settings;
mod tls;
mod tunnel;

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use datatask_core::store::StoreError;

use self::backend::PostgresBackend;
use self::server::PasswordSource;
use crate::database::{Database, impl_store};
use crate::migrations::Upgrade;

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
    /// and upgrades an older format, unless the server is read-only or the user lacks `CREATE` on
    /// the schema.
    ///
    /// Parameters such as `sslmode` work as in libpq, and what the URL leaves out comes from the
    /// `PG*` variables and `~/.pgpass`. A parameter that is unknown or cannot be honoured is refused.
    /// The password file and certificates are read for each connection, so they can be rotated.
    ///
    /// # Errors
    ///
    /// A server that refuses the connection is an error at once, and a silent one after 5 seconds.
    /// A schema that a newer release wrote or that belongs to another program is refused and left
    /// as it is. No error holds the password.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let backend = PostgresBackend::connect(url.as_ref(), None, Upgrade::ToLatest).await?;
        Ok(Self(Arc::new(Database::new(backend))))
    }

    /// Like [`connect`](Self::connect), but leaves the format as it is, so that older releases can
    /// still open the store. A new store gets format 1.
    ///
    /// Runs, logs and schedules can be read and written in any format. In format 1 there are no
    /// values, and writing one fails as misconfigured, until someone upgrades the store.
    ///
    /// # Errors
    ///
    /// As for `connect`.
    pub async fn connect_without_upgrade(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let backend = PostgresBackend::connect(url.as_ref(), None, Upgrade::Never).await?;
        Ok(Self(Arc::new(Database::new(backend))))
    }

    /// Like [`connect`](Self::connect), but calls `password` for each new connection. Use it for a
    /// password that changes, such as an IAM token.
    ///
    /// ```no_run
    /// use datatask_sql::PostgresStore;
    ///
    /// # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
    /// let url = "postgres://datatask@db.example.com/jobs?sslmode=verify-full";
    /// let token = || tokio::fs::read_to_string("/run/secrets/token");
    /// let store = PostgresStore::connect_with_password(url, token).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for `connect`. If `password` fails, the call that needed it fails as unavailable.
    pub async fn connect_with_password<F, E>(
        url: impl AsRef<str>,
        password: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<Self, StoreError>
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let source: PasswordSource = Box::new(move || {
            let password = password();
            Box::pin(async { password.await.map_err(Into::into) })
        });
        let backend =
            PostgresBackend::connect(url.as_ref(), Some(source), Upgrade::ToLatest).await?;
        Ok(Self(Arc::new(Database::new(backend))))
    }

    /// Closes the idle connections and waits until they are closed. A later call opens new ones.
    ///
    /// Nothing is lost without it, but the server may log that a client went away.
    pub async fn close(&self) {
        self.0.backend.close().await;
    }
}

impl_store!(PostgresStore);

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut store = f.debug_struct("PostgresStore");
        store.field("address", &self.0.backend.address()).finish()
    }
}
