//! Says what is wrong with the server, and what a caller can do about it.

use std::fmt::Display;
use std::io;

use datatask_core::store::{StoreError, StoreErrorKind};
use sqlx::postgres::PgDatabaseError;

// SQLSTATE codes, and classes of them.
pub(super) const NO_PRIVILEGE: &str = "42501";
pub(super) const TOO_MANY_CONNECTIONS: &str = "53300";
pub(super) const CANCELLED: &str = "57014";
const LOCK_TIMED_OUT: &str = "55P03";
/// Credentials, no such database, no privilege.
const MISCONFIGURED: &[&str] = &["28", "3D000", NO_PRIVILEGE];
/// Damaged data or index; a missing table, column or function.
const DAMAGED: &[&str] = &["XX001", "XX002", "42P01", "42703", "42883"];
/// A trigger or its routine, bad data, a constraint, a view's check, a limit on size.
const REFUSED: &[&str] = &["09", "27", "2F", "38", "39", "P0", "22", "23", "44", "54"];
/// The connection, a read-only server, a deadlock, resources, locks, shutdown, the system.
const PASSING: &[&str] = &["08", "25", "40", "53", "55", "57", "58"];

/// `HOST:PORT/DATABASE`, which is all that messages show of a URL.
#[derive(Clone)]
pub(super) struct Address(pub String);

impl Address {
    pub fn failure(&self, kind: StoreErrorKind, why: &dyn Display) -> StoreError {
        let address = &self.0;
        let message = match kind {
            StoreErrorKind::Unavailable => format!("PostgreSQL at {address} is unavailable: {why}"),
            StoreErrorKind::Refused => format!("PostgreSQL at {address} refused a write: {why}"),
            _ => format!("cannot use PostgreSQL at {address}: {why}"),
        };
        StoreError::new(kind, message)
    }

    /// Once the store has worked, these same errors are outages that an administrator can end.
    pub fn opening_error(&self, cause: sqlx::Error) -> StoreError {
        if is_misconfigured(&cause) {
            return self.failure(StoreErrorKind::Misconfigured, &describe(&cause));
        }
        self.error(cause)
    }

    pub fn write_error(&self, cause: sqlx::Error) -> StoreError {
        if is_refusal(&cause) {
            return self.failure(StoreErrorKind::Refused, &describe(&cause));
        }
        self.error(cause)
    }

    pub fn error(&self, cause: sqlx::Error) -> StoreError {
        use sqlx::Error::{ColumnDecode, Decode, Encode, Migrate};
        let why = describe(&cause);
        if has_code(&cause, DAMAGED)
            || matches!(cause, Decode(_) | ColumnDecode { .. } | Migrate(_))
        {
            let why = format!("the schema datatask is damaged: {why}");
            return self.failure(StoreErrorKind::Corrupt, &why);
        }
        if matches!(cause, Encode(_)) {
            return self.failure(StoreErrorKind::Refused, &why);
        }
        self.failure(StoreErrorKind::Unavailable, &why)
    }
}

pub(super) fn is_misconfigured(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => true,
        // This is how TLS refuses a certificate.
        sqlx::Error::Io(cause) => cause.kind() == io::ErrorKind::InvalidData,
        _ => has_code(error, MISCONFIGURED),
    }
}

/// Whether the server objects to what a write holds, and so would again.
pub(super) fn is_refusal(error: &sqlx::Error) -> bool {
    let own = error.as_database_error();
    let Some(own) = own.and_then(|own| own.try_downcast_ref::<PgDatabaseError>()) else {
        return false;
    };
    match own.routine() {
        // A trigger can raise any code.
        Some("exec_stmt_raise") => !has_code(error, PASSING),
        // A row's policy has the code of a missing privilege.
        Some("ExecWithCheckOptions") => true,
        // A value near 1 GB is reported as an internal error, which is never translated.
        _ => has_code(error, REFUSED) || own.message().starts_with("invalid memory alloc request"),
    }
}

pub(super) fn has_code(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|own| own.code());
    code.is_some_and(|code| prefixes.iter().any(|prefix| code.starts_with(prefix)))
}

pub(super) fn describe(error: &sqlx::Error) -> String {
    match error {
        _ if has_code(error, &[LOCK_TIMED_OUT]) => {
            "it is locked by another session; look for a long transaction in pg_stat_activity"
                .to_owned()
        }
        sqlx::Error::Database(own) => own.message().to_owned(),
        sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            "the server closed the connection".to_owned()
        }
        sqlx::Error::Io(cause) => cause.to_string(),
        sqlx::Error::Configuration(cause) | sqlx::Error::Encode(cause) => cause.to_string(),
        other => other.to_string(),
    }
}
