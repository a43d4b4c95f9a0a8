//! The database server: connecting to it, vetting its schema, and saying what is wrong with it.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use datatask_core::store::{StoreError, StoreErrorKind};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection};

use crate::database::Result;
use crate::migrations::{Contents, Migrations, SELECT_FORMAT, has_every_table};

const MIGRATIONS: Migrations =
    Migrations(&[include_str!("../../migrations/postgres/0001_initial.sql")]);

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A little over the session's `statement_timeout`, for a server that has gone silent.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(35);

/// Every statement has an index to use. A plan made while a table was still empty would scan it
/// instead, and be kept as the table grows.
const SESSION: &str = "
    SET search_path = datatask;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '30s';
    SET idle_in_transaction_session_timeout = '5s';
    SET enable_seqscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// Takes the turn that writers take, with no limit on how long a migration may then last.
const BEGIN_MIGRATION: &str = "
    BEGIN;
    SET LOCAL statement_timeout = 0;
    SET LOCAL enable_seqscan = on;
    SELECT pg_advisory_xact_lock(7233190438446920555)";

pub(super) struct Server {
    options: PgConnectOptions,
    /// `HOST:PORT/DATABASE`.
    pub address: String,
}

impl Server {
    /// The server, and a connection on which its schema is in the latest format.
    pub async fn open(url: &str) -> Result<(Self, PgConnection)> {
        let server = Self::locate(url).await?;
        let error = |cause| server.opening_error(cause);
        let mut connection = server.connect().await.map_err(error)?;
        if server.vet(&mut connection).await?.is_some() {
            let begun = connection.begin_with(BEGIN_MIGRATION).await;
            let mut transaction = begun.map_err(error)?;
            // Another engine may have got there first.
            if let Some(schema) = server.vet(&mut transaction).await? {
                if !schema.exists {
                    let created = transaction.execute("CREATE SCHEMA datatask").await;
                    created.map_err(error)?;
                }
                MIGRATIONS.apply(&mut *transaction).await.map_err(error)?;
                tracing::debug!(server.address, ?schema.contents, "migrated the store");
            }
            transaction.commit().await.map_err(error)?;
        }
        Ok((server, connection))
    }

    async fn locate(url: &str) -> Result<Self> {
        // Parsing reads ~/.pgpass.
        let url = url.trim().to_owned();
        let parsed = tokio::task::spawn_blocking(move || parse(&url)).await;
        let options = parsed.map_err(|cause| invalid_url(&cause))??;
        let host = match options.get_socket() {
            Some(folder) => folder.display().to_string(),
            None => options.get_host().to_owned(),
        };
        let database = options.get_database().unwrap_or(options.get_username());
        let address = format!("{host}:{}/{database}", options.get_port());
        Ok(Self { options, address })
    }

    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        within(CONNECT_TIMEOUT, async {
            let mut connection = self.options.connect().await?;
            connection.execute(SESSION).await?;
            Ok(connection)
        })
        .await
    }

    /// The schema, if migrations are due. Writes nothing.
    async fn vet(&self, connection: &mut PgConnection) -> Result<Option<Schema>> {
        let schema = within(CALL_TIMEOUT, Schema::read(connection)).await;
        let schema = schema.map_err(|cause| self.opening_error(cause))?;
        if !matches!(schema.encoding.as_str(), "UTF8" | "SQL_ASCII") {
            let why = format!("its encoding is {}; create one in UTF8", schema.encoding);
            return Err(self.failure(StoreErrorKind::Misconfigured, &why));
        }
        let place = format!("the schema datatask of PostgreSQL at {}", self.address);
        let due = MIGRATIONS.are_due(&schema.contents, &place)?;
        if !due && !schema.is_whole {
            let why = "the schema datatask lacks some of its tables; restore it from a backup";
            return Err(self.failure(StoreErrorKind::Corrupt, &why));
        }
        Ok(due.then_some(schema))
    }

    fn failure(&self, kind: StoreErrorKind, why: &dyn Display) -> StoreError {
        let message = format!("cannot use PostgreSQL at {}: {why}", self.address);
        StoreError::new(kind, message)
    }

    /// Once the store has worked, these same errors are outages that an administrator can end.
    fn opening_error(&self, cause: sqlx::Error) -> StoreError {
        let misconfigured = match &cause {
            sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => true,
            // This is how TLS refuses a certificate.
            sqlx::Error::Io(cause) => cause.kind() == io::ErrorKind::InvalidData,
            // Credentials, no such database, no privilege.
            _ => has_code(&cause, &["28", "3D000", "42501"]),
        };
        if misconfigured {
            return self.failure(StoreErrorKind::Misconfigured, &describe(&cause));
        }
        self.error(cause)
    }

    pub fn error(&self, cause: sqlx::Error) -> StoreError {
        use sqlx::Error::{ColumnDecode, Decode, Migrate};
        // Damaged data or index; a missing table, column or function.
        let corrupt = has_code(&cause, &["XX001", "XX002", "42P01", "42703", "42883"]);
        if corrupt || matches!(cause, Decode(_) | ColumnDecode { .. } | Migrate(_)) {
            let why = format!("the schema datatask is damaged: {}", describe(&cause));
            return self.failure(StoreErrorKind::Corrupt, &why);
        }
        self.failure(StoreErrorKind::Unavailable, &describe(&cause))
    }
}

struct Schema {
    exists: bool,
    contents: Contents,
    is_whole: bool,
    encoding: String,
}

impl Schema {
    async fn read(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let sql = "
            SELECT schema.oid IS NOT NULL,
                ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = schema.oid),
                current_setting('server_encoding'),
                coalesce(has_schema_privilege(schema.oid, 'USAGE'), true)
            FROM (SELECT) one LEFT JOIN pg_namespace schema ON nspname = 'datatask'";
        let found = sqlx::query_as(sql).fetch_one(&mut *connection).await?;
        let (exists, tables, encoding, usable): (bool, Vec<String>, String, bool) = found;
        if !usable {
            let why = "this user lacks the USAGE privilege on the schema datatask";
            return Err(sqlx::Error::Configuration(why.into()));
        }
        let contents = if tables.iter().any(|name| name == "datatask_migrations") {
            let format = sqlx::query_scalar(SELECT_FORMAT).fetch_one(connection);
            Contents::Format(format.await?)
        } else if tables.is_empty() {
            Contents::Nothing
        } else {
            Contents::Foreign
        };
        Ok(Self {
            exists,
            contents,
            is_whole: has_every_table(&tables),
            encoding,
        })
    }
}

fn parse(url: &str) -> Result<PgConnectOptions> {
    let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
        return Err(invalid_url(&"it does not start with postgres://"));
    };
    // An unescaped password would spill into the parts that messages show.
    let after_host = rest.find(['/', '?']).map_or("", |at| &rest[at..]);
    if after_host.contains('@') || rest.contains('#') {
        return Err(invalid_url(&"it has a stray @ or #"));
    }
    let options: PgConnectOptions = url.parse().map_err(|cause| invalid_url(&cause))?;
    let name = options.get_application_name().unwrap_or("datatask");
    let name = name.to_owned();
    Ok(options.application_name(&name).disable_statement_logging())
}

fn invalid_url(why: &dyn Display) -> StoreError {
    let message = format!(
        "the PostgreSQL URL is invalid: {why}; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
         and percent-encode any @, /, ? or # in the values"
    );
    StoreError::new(StoreErrorKind::Misconfigured, message)
}

fn has_code(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|own| own.code());
    code.is_some_and(|code| prefixes.iter().any(|prefix| code.starts_with(prefix)))
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(own) => own.message().to_owned(),
        sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            "the server closed the connection".to_owned()
        }
        sqlx::Error::Io(cause) => cause.to_string(),
        sqlx::Error::Configuration(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let timed = tokio::time::timeout(limit, call).await;
    timed.unwrap_or_else(|_| {
        let why = format!("no answer within {} s", limit.as_secs());
        Err(io::Error::new(io::ErrorKind::TimedOut, why).into())
    })
}
