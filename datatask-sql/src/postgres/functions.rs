//! Installs the functions that carry out writes.
//!
//! They are no part of the stored format. Their names start with a hash of their text, so releases
//! that differ in them can share a database. Only a connection that writes looks for them.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, PgConnection};

use super::error::{NO_PRIVILEGE, describe, has_code};

const SCRIPT: &str = include_str!("functions.sql");
/// Stands for the start of each function's name in the script.
const PLACEHOLDER: &str = "this.";
/// Keeps installers apart. It is not the writers' lock, so a slow write delays no installation.
const LOCK: &str = "SELECT pg_advisory_xact_lock(7233190438446920556);";

static REVISION: LazyLock<String> = LazyLock::new(|| {
    let hash = Sha256::digest(SCRIPT);
    let hex: String = hash[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("v{hex}_")
});

/// Where one connection finds the functions.
#[derive(Clone, Copy)]
pub(super) struct Functions {
    schema: &'static str,
}

impl Functions {
    const SHARED: Self = Self { schema: "datatask" };
    /// For a role that may write to the tables, but not add to their schema.
    const TEMPORARY: Self = Self { schema: "pg_temp" };

    pub async fn find_or_install(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let sql = "
            SELECT count(*) FROM pg_proc
            WHERE pronamespace = 'datatask'::regnamespace AND starts_with(proname::text, $1)
                AND has_function_privilege(oid, 'EXECUTE')";
        let count = sqlx::query_scalar::<_, i64>(sql).bind(REVISION.as_str());
        let found = count.persistent(false).fetch_one(&mut *connection).await?;
        if found as usize == SCRIPT.matches("CREATE OR REPLACE FUNCTION").count() {
            return Ok(Self::SHARED);
        }
        let denied = match Self::SHARED.install(connection).await {
            Err(error) if has_code(&error, &[NO_PRIVILEGE]) => error,
            installed => return installed,
        };
        match Self::TEMPORARY.install(connection).await {
            Err(error) if has_code(&error, &[NO_PRIVILEGE]) => {
                let why = format!(
                    "cannot install this release's functions: {}; to write, this user needs \
                     CREATE on the schema datatask, or TEMPORARY on the database",
                    describe(&denied),
                );
                Err(sqlx::Error::Configuration(why.into()))
            }
            installed => installed,
        }
    }

    /// One message, and so one transaction.
    async fn install(self, connection: &mut PgConnection) -> sqlx::Result<Self> {
        let script = LOCK.to_owned() + &SCRIPT.replace(PLACEHOLDER, &self.prefix());
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        sqlx::Executor::execute(connection, script).await?;
        Ok(self)
    }

    fn prefix(self) -> String {
        format!("{}.{}", self.schema, *REVISION)
    }

    /// The statement that calls a function of the script with `count` params.
    pub fn call(self, name: &str, count: usize) -> String {
        let params: Vec<_> = (1..=count).map(|number| format!("${number}")).collect();
        format!(
            "SELECT * FROM {}{name}({})",
            self.prefix(),
            params.join(", ")
        )
    }
}
