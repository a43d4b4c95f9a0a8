//! Validates the schema, and brings it to the latest format.

use datatask_core::store::StoreErrorKind;
use sqlx::{Connection, Executor, PgConnection};

use super::error::Address;
use super::server::CALL_TIMEOUT;
use crate::connections::within;
use crate::database::Result;
use crate::migrations::{Contents, Migrations, SELECT_FORMAT, Upgrade};

const MIGRATIONS: Migrations = Migrations(&[
    include_str!("../../migrations/postgres/0001_initial.sql"),
    include_str!("../../migrations/postgres/0002_values.sql"),
]);

/// Takes the turn that writers take, with no limit on how long a migration may then last.
const BEGIN_MIGRATION: &str = "
    BEGIN;
    SET LOCAL statement_timeout = 0;
    SET LOCAL lock_timeout = 0;
    SET LOCAL enable_seqscan = on;
    SELECT pg_advisory_xact_lock(7233190438446920555)";

/// Writes nothing if no migration is due, or the schema is refused.
pub(super) async fn prepare(
    connection: &mut PgConnection,
    address: &Address,
    upgrade: Upgrade,
) -> Result<()> {
    let Some(schema) = validate(connection, address, upgrade).await? else {
        return Ok(());
    };
    if !schema.can_change && schema.contents != Contents::Nothing {
        tracing::warn!(
            address = address.0,
            "the store stays in an older format, since the server is read-only or this user \
             lacks CREATE on the schema datatask"
        );
        return Ok(());
    }
    let error = |cause| address.opening_error(cause);
    let begun = connection.begin_with(BEGIN_MIGRATION).await;
    let mut transaction = begun.map_err(error)?;
    // Another engine may have got there first.
    if let Some(schema) = validate(&mut transaction, address, upgrade).await? {
        if !schema.exists {
            let created = transaction.execute("CREATE SCHEMA datatask").await;
            created.map_err(error)?;
        }
        MIGRATIONS
            .apply(&mut *transaction, upgrade)
            .await
            .map_err(error)?;
        tracing::debug!(address = address.0, ?schema.contents, "migrated the store");
    }
    transaction.commit().await.map_err(error)
}

/// The schema, if migrations are due.
async fn validate(
    connection: &mut PgConnection,
    address: &Address,
    upgrade: Upgrade,
) -> Result<Option<Schema>> {
    let schema = within(CALL_TIMEOUT, Schema::read(connection)).await;
    let schema = schema.map_err(|cause| address.opening_error(cause))?;
    if !matches!(schema.encoding.as_str(), "UTF8" | "SQL_ASCII") {
        let why = format!("its encoding is {}; create one in UTF8", schema.encoding);
        return Err(address.failure(StoreErrorKind::Misconfigured, &why));
    }
    let place = format!("the schema datatask of PostgreSQL at {}", address.0);
    let due = MIGRATIONS.are_due(&schema.contents, upgrade, &place)?;
    if !schema.is_whole {
        let why = "the schema datatask lacks some of its tables; restore it from a backup";
        return Err(address.failure(StoreErrorKind::Corrupt, &why));
    }
    Ok(due.then_some(schema))
}

struct Schema {
    exists: bool,
    contents: Contents,
    is_whole: bool,
    /// Whether this session may add tables to it.
    can_change: bool,
    encoding: String,
}

impl Schema {
    async fn read(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let sql = "
            SELECT schema.oid IS NOT NULL,
                current_setting('server_encoding'),
                coalesce(has_schema_privilege(schema.oid, 'USAGE'), true),
                coalesce(has_schema_privilege(schema.oid, 'CREATE'), true)
                    AND NOT current_setting('transaction_read_only')::boolean
            FROM (SELECT) one LEFT JOIN pg_namespace schema ON nspname = 'datatask'";
        let found = sqlx::query_as(sql).fetch_one(&mut *connection).await?;
        let (exists, encoding, usable, can_change): (bool, String, bool, bool) = found;
        if !usable {
            let why = "this user lacks the USAGE privilege on the schema datatask";
            return Err(sqlx::Error::Configuration(why.into()));
        }
        let contents = contents(connection).await?;
        // After the format, since another engine may add the next one's tables at any time.
        let tables = tables(connection).await?;
        Ok(Self {
            exists,
            is_whole: contents.has_every_table(&tables),
            contents,
            can_change,
            encoding,
        })
    }
}

async fn contents(connection: &mut PgConnection) -> sqlx::Result<Contents> {
    let tables = tables(connection).await?;
    Ok(if tables.iter().any(|name| name == "datatask_migrations") {
        let format = sqlx::query_scalar(SELECT_FORMAT).fetch_one(connection);
        Contents::Format(format.await?)
    } else if tables.is_empty() {
        Contents::Nothing
    } else {
        Contents::Foreign
    })
}

async fn tables(connection: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let sql = "SELECT relname::text FROM pg_class
               WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'datatask')";
    sqlx::query_scalar(sql).fetch_all(connection).await
}
