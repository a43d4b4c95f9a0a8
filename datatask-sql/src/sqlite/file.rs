//! The database file: connecting to it, validating it, and saying what is wrong with it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use datatask_core::store::{StoreError, StoreErrorKind};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, SqliteConnection};

use crate::database::Result;
use crate::migrations::{Contents, Migrations, SELECT_FORMAT, Upgrade};

const MIGRATIONS: Migrations = Migrations(&[
    include_str!("../../migrations/sqlite/0001_initial.sql"),
    include_str!("../../migrations/sqlite/0002_values.sql"),
]);
const APPLICATION_ID: i64 = 0x4454_736b;

/// For each connection. Some read the file, so they wait until it has been validated. `fullfsync` is
/// for macOS, where a plain fsync leaves the data in the drive's cache.
const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -1024;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 16777216";

/// How long to wait for another process's write. Only one that is frozen takes so long.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// Once the store is open, SQLite waits only briefly, and each call tries again until its own
/// deadline. The read makes SQLite open its log.
const READY: &str = "PRAGMA busy_timeout = 250; SELECT 1 FROM store";
/// A file of up to this many pages is checked whole when it is opened. In a larger one that would
/// be slow, so damage is reported by the call that meets it.
const CHECKED_PAGES: i64 = 512;

// SQLite's primary result codes.
const GENERIC: u32 = 1;
const BUSY: u32 = 5;
const READ_ONLY: u32 = 8;
const CORRUPT: u32 = 11;
const CANNOT_OPEN: u32 = 14;
const TOO_BIG: u32 = 18;
const CONSTRAINT: u32 = 19;
const MISMATCH: u32 = 20;
const NOT_A_DATABASE: u32 = 26;

pub(super) struct File {
    pub path: PathBuf,
    /// What messages call it.
    place: String,
}

impl File {
    /// The file, with a connection to write on and perhaps one to read on.
    pub async fn open(
        path: &Path,
        upgrade: Upgrade,
    ) -> Result<(Self, SqliteConnection, Option<SqliteConnection>)> {
        let (file, is_new) = Self::locate(path).await?;
        let mut log = file.path.clone().into_os_string();
        log.push("-wal");
        // A writer would, on closing, fold a log that a crash left into a file that we refuse.
        let has_log = tokio::fs::try_exists(log).await.unwrap_or(false) && !is_new;
        let writable = file.options().create_if_missing(true);
        let mut first = file
            .connect_first(writable.clone().read_only(has_log))
            .await?;
        let due = match file.validate(&mut first, upgrade).await {
            Ok(due) => due,
            Err(refusal) => {
                // Waits for SQLite to remove the files that it made beside the database.
                let _ = first.close().await;
                return Err(refusal);
            }
        };
        let (mut writer, mut reader) = if has_log {
            (file.connect_first(writable).await?, Some(first))
        } else {
            (first, None)
        };
        file.prepare(&mut writer).await?;
        if due {
            file.migrate(&mut writer, upgrade).await?;
        }
        let error = |cause| file.error(cause);
        writer.execute(READY).await.map_err(error)?;
        if let Some(reader) = &mut reader {
            reader.execute(SETTINGS).await.map_err(error)?;
            reader.execute(READY).await.map_err(error)?;
        }
        Ok((file, writer, reader))
    }

    /// The file, and whether it has yet to be created.
    async fn locate(path: &Path) -> Result<(Self, bool)> {
        let place = format!("the SQLite database {}", path.display());
        let unusable = |why: &dyn Display| {
            let message = format!("cannot open {place}: {why}");
            StoreError::new(StoreErrorKind::Misconfigured, message)
        };
        if path == Path::new(":memory:") {
            return Err(unusable(&"give a file's path, or use MemoryStore"));
        }
        if path.to_str().is_none() {
            return Err(unusable(&"its path must be UTF-8"));
        }
        // Absolute, so that SQLite takes no name for a URI, and a change of folder does no harm.
        let path = std::path::absolute(path).map_err(|cause| unusable(&cause))?;
        let found = tokio::fs::metadata(&path).await;
        let file = Self {
            path,
            place: place.clone(),
        };
        match &found {
            Ok(found) if found.is_dir() => {
                return Err(unusable(&"it is a folder; give a file's path"));
            }
            // SQLite would take it for an empty one, and overwrite it.
            Ok(found) if found.len() == 1 => return Err(file.damaged(&"it is one byte long")),
            Ok(_) => {}
            Err(_) => {
                let made =
                    tokio::fs::create_dir_all(file.path.parent().unwrap_or(&file.path)).await;
                made.map_err(|cause| unusable(&format!("cannot create its folder: {cause}")))?;
            }
        }
        Ok((file, found.is_err()))
    }

    fn options(&self) -> SqliteConnectOptions {
        SqliteConnectOptions::new()
            .filename(&self.path)
            .busy_timeout(LOCK_TIMEOUT)
            .statement_cache_capacity(32)
            // A script must never wait for its caller to take rows while it holds the write lock.
            .row_buffer_size(1 << 30)
            .disable_statement_logging()
    }

    /// One more connection. It never creates the file, so a store that has vanished is an error.
    pub async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        let mut connection = self.options().connect().await?;
        connection.execute(READY).await?;
        connection.execute(SETTINGS).await?;
        Ok(connection)
    }

    async fn connect_first(&self, options: SqliteConnectOptions) -> Result<SqliteConnection> {
        let connected = options.connect().await;
        connected.map_err(|cause| self.opening_error(cause))
    }

    /// Says, without writing, whether migrations are due.
    async fn validate(&self, connection: &mut SqliteConnection, upgrade: Upgrade) -> Result<bool> {
        let error = |cause| self.opening_error(cause);
        let contents = contents(connection).await.map_err(error)?;
        let due = MIGRATIONS.are_due(&contents, upgrade, &self.place)?;
        if !contents.has_every_table(&tables(connection).await.map_err(error)?) {
            return Err(self.damaged(&"it lacks some of its tables"));
        }
        match damage(connection).await.map_err(error)? {
            Some(damage) => Err(self.damaged(&damage)),
            None => Ok(due),
        }
    }

    async fn prepare(&self, connection: &mut SqliteConnection) -> Result<()> {
        let error = |cause| self.opening_error(cause);
        connection.execute(SETTINGS).await.map_err(error)?;
        use_wal(connection).await.map_err(error)
    }

    async fn migrate(&self, connection: &mut SqliteConnection, upgrade: Upgrade) -> Result<()> {
        let error = |cause| self.opening_error(cause);
        let begun = connection.begin_with("BEGIN IMMEDIATE").await;
        let mut transaction = begun.map_err(error)?;
        // Another process may have got there first.
        let contents = contents(&mut transaction).await.map_err(error)?;
        if MIGRATIONS.are_due(&contents, upgrade, &self.place)? {
            let path = self.path.display();
            match MIGRATIONS.apply(&mut *transaction, upgrade).await {
                Ok(()) => tracing::debug!(%path, ?contents, "migrated the store"),
                Err(cause) if code(&cause) == Some(READ_ONLY) && contents != Contents::Nothing => {
                    tracing::warn!(%path, "the store stays in an older format, since it is read-only");
                    return transaction.rollback().await.map_err(error);
                }
                Err(cause) => return Err(error(cause)),
            }
        }
        transaction.commit().await.map_err(error)
    }

    fn damaged(&self, why: &dyn Display) -> StoreError {
        let message = format!(
            "{} is damaged, or is not a DataTask store ({why}); restore it from a backup, or \
             choose another file",
            self.place,
        );
        StoreError::new(StoreErrorKind::Corrupt, message)
    }

    fn opening_error(&self, cause: sqlx::Error) -> StoreError {
        if let Some(CANNOT_OPEN | READ_ONLY) = code(&cause) {
            let message = format!(
                "cannot open {}: {}; check that it and its folder can be written",
                self.place,
                describe(&cause),
            );
            return StoreError::new(StoreErrorKind::Misconfigured, message);
        }
        self.error(cause)
    }

    pub fn error(&self, cause: sqlx::Error) -> StoreError {
        use sqlx::Error::{ColumnDecode, Decode, Encode, Migrate, PoolTimedOut};
        let why = describe(&cause);
        match (code(&cause), &cause) {
            (Some(CORRUPT | NOT_A_DATABASE), _)
            | (_, Decode(_) | ColumnDecode { .. } | Migrate(_)) => self.damaged(&why),
            // A missing table, column or index has no code of its own.
            (Some(GENERIC), _) if why.starts_with("no such ") => self.damaged(&why),
            (Some(TOO_BIG | CONSTRAINT | MISMATCH), _) | (_, Encode(_)) => {
                let message = format!("{} refused a write: {why}", self.place);
                StoreError::new(StoreErrorKind::Refused, message)
            }
            (Some(BUSY), _) | (_, PoolTimedOut) => self.unavailable(
                "it is locked by a write that has not ended; if another process is suspended or \
                 has a transaction open, resume or end it",
            ),
            _ => self.unavailable(&why),
        }
    }

    fn unavailable(&self, why: &str) -> StoreError {
        let message = format!("{} is unavailable: {why}", self.place);
        StoreError::new(StoreErrorKind::Unavailable, message)
    }
}

pub(super) fn is_busy(error: &sqlx::Error) -> bool {
    code(error) == Some(BUSY)
}

fn code(error: &sqlx::Error) -> Option<u32> {
    let extended: u32 = error.as_database_error()?.code()?.parse().ok()?;
    Some(extended & 0xff)
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(own) => own.message().to_owned(),
        sqlx::Error::Io(cause) => cause.to_string(),
        sqlx::Error::Encode(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

async fn contents(connection: &mut SqliteConnection) -> sqlx::Result<Contents> {
    let sql = "SELECT application_id, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id";
    let found: (i64, i64) = sqlx::query_as(sql).fetch_one(&mut *connection).await?;
    Ok(match found {
        (0, 0) => Contents::Nothing,
        (APPLICATION_ID, _) => {
            let format = sqlx::query_scalar(SELECT_FORMAT).fetch_one(connection);
            Contents::Format(format.await?)
        }
        _ => Contents::Foreign,
    })
}

async fn tables(connection: &mut SqliteConnection) -> sqlx::Result<Vec<String>> {
    let names = sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table'");
    names.fetch_all(connection).await
}

async fn damage(connection: &mut SqliteConnection) -> sqlx::Result<Option<String>> {
    let pages = sqlx::query_scalar::<_, i64>("PRAGMA page_count");
    if pages.fetch_one(&mut *connection).await? > CHECKED_PAGES {
        return Ok(None);
    }
    let check = sqlx::query_scalar::<_, String>("PRAGMA quick_check(1)").persistent(false);
    let verdict = check.fetch_one(connection).await?;
    let fault = verdict.lines().last().filter(|line| *line != "ok");
    Ok(fault.map(str::to_owned))
}

/// Switches to write-ahead logging, which SQLite does without waiting for other processes.
async fn use_wal(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let connection = tokio::sync::Mutex::new(connection);
    let switch = || async {
        let mut connection = connection.lock().await;
        connection.execute("PRAGMA journal_mode = WAL").await
    };
    let pause = ConstantBuilder::new().with_delay(Duration::from_millis(5));
    let started = std::time::Instant::now();
    let switched = switch
        .retry(pause.with_jitter().without_max_times())
        .when(|error| is_busy(error) && started.elapsed() < LOCK_TIMEOUT);
    switched.await.map(drop)
}
