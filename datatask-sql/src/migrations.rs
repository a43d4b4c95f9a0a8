//! Formats, and the way from each to the next.

use datatask_core::store::{StoreError, StoreErrorKind};
use sqlx::SqlStr;
use sqlx::migrate::{Migrate, Migration, MigrationType, Migrator};

/// The scripts that make each format of the one before, from format 1 on. A released script never
/// changes, so PostgreSQL's functions belong in `postgres/functions.sql`.
pub(crate) struct Migrations(pub &'static [&'static str]);

/// What a database turned out to hold.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    Nothing,
    Foreign,
    Format(i64),
}

/// Reads the format of a database that has the table of migrations.
pub(crate) const SELECT_FORMAT: &str = "SELECT coalesce(max(version), 0) FROM datatask_migrations";

/// The tables that each format adds, from format 1 on.
const TABLES: &[&str] = &[
    "store runs periods labels plans journal logs schedules",
    "stored_values",
];

impl Contents {
    /// Whether these include every table of its format.
    pub fn has_every_table(&self, tables: &[String]) -> bool {
        let Self::Format(format) = *self else {
            return true;
        };
        let added = (1..=format).zip(TABLES);
        let mut required = added.flat_map(|(_, names)| names.split(' '));
        required.all(|name| tables.iter().any(|table| table == name))
    }
}

/// What opening a store does to its format.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Upgrade {
    ToLatest,
    /// An empty database gets format 1, which shuts out no release.
    Never,
}

impl Migrations {
    fn latest(&self) -> i64 {
        self.0.len() as i64
    }

    fn target(&self, upgrade: Upgrade) -> i64 {
        match upgrade {
            Upgrade::ToLatest => self.latest(),
            Upgrade::Never => 1,
        }
    }

    /// Whether there is something to apply. An error if the database must be left alone.
    pub fn are_due(
        &self,
        contents: &Contents,
        upgrade: Upgrade,
        place: &str,
    ) -> Result<bool, StoreError> {
        let latest = self.latest();
        match *contents {
            Contents::Nothing => Ok(true),
            Contents::Format(format) if format <= latest => Ok(format < self.target(upgrade)),
            Contents::Format(format) => Err(StoreError::new(
                StoreErrorKind::Newer,
                format!(
                    "{place} is in format {format}, and this release reads formats up to \
                     {latest}; upgrade DataTask"
                ),
            )),
            Contents::Foreign => Err(StoreError::new(
                StoreErrorKind::Corrupt,
                format!(
                    "{place} is not a DataTask store: it holds another program's tables; choose \
                     another database"
                ),
            )),
        }
    }

    /// Applies what is due, in the caller's transaction, which must keep other writers out.
    pub async fn apply(&self, connection: &mut impl Migrate, upgrade: Upgrade) -> sqlx::Result<()> {
        let migrations = (1..).zip(self.0).map(|(version, script)| {
            let (name, script) = (format!("format {version}"), SqlStr::from_static(script));
            Migration::new(version, name.into(), MigrationType::Simple, script, false)
        });
        let mut migrator = Migrator::with_migrations(migrations.collect());
        migrator.dangerous_set_table_name("datatask_migrations");
        migrator.set_locking(false);
        let target = Some(self.target(upgrade));
        // The future of `run` cannot be shown to be `Send`.
        let applied = migrator.run_direct(target, connection, false).await;
        applied.map_err(|error| match error {
            sqlx::migrate::MigrateError::Execute(cause)
            | sqlx::migrate::MigrateError::ExecuteMigration(cause, _) => cause,
            other => other.into(),
        })
    }
}
