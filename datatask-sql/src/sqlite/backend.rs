//! Runs statements on SQLite.
//!
//! sqlx keeps a thread for each connection, and a trip there costs more than a statement does. So a
//! write is one script, from `BEGIN` to `COMMIT`, that decides in SQL what to accept.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datatask_core::store::StoreError;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Connection, Sqlite, SqliteConnection};
use tokio::time::{Instant, timeout_at};

use super::file::{File, LOCK_TIMEOUT, is_busy};
use super::identity::{Identity, LogFiles};
use super::planner;
use crate::connections::{Connections, in_task};
use crate::database::{Backend, Condition, Param, Result, Row, Source, Write, arguments};
use crate::migrations::Upgrade;

const READERS: usize = 3;
const PROBE_LOCK_TIMEOUT: Duration = Duration::from_secs(3);

const BEGIN: &str = "BEGIN IMMEDIATE;";
const END: &str = "COMMIT";
const CHECK_TICK: &str = include_str!("sql/check_tick.sql");
const CHECK_TICKS: &str = include_str!("sql/check_ticks.sql");
const COMMIT: &str = include_str!("sql/commit.sql");
const COMMIT_LOGS: &str = include_str!("sql/commit_logs.sql");
const COMMIT_PROGRESS: &str = include_str!("sql/commit_progress.sql");
const CREATE_RUNS: &str = include_str!("sql/create_runs.sql");
const FIND_CREATED: &str = include_str!("sql/find_created.sql");
const PROBE: &str = include_str!("sql/probe.sql");
const PRUNE: &str = include_str!("sql/prune.sql");
const PUT_SCHEDULE: &str = include_str!("sql/put_schedule.sql");
const REMOVE_SCHEDULE: &str = include_str!("sql/remove_schedule.sql");
const RENEW: &str = include_str!("sql/renew.sql");
const TICK: &str = include_str!("sql/tick.sql");
const TICKS: &str = include_str!("sql/ticks.sql");
const WRITE_VALUES: &str = include_str!("sql/write_values.sql");

pub(super) struct SqliteBackend {
    file: Arc<File>,
    identity: Arc<Identity>,
    readers: Arc<Connections<Session>>,
    /// One, so that this process's writes wait in a fair line instead of polling for the lock.
    writer: Arc<Connections<Session>>,
}

struct Session {
    /// Dropped first, since closing the last connection deletes these files.
    _log_files: Arc<LogFiles>,
    connection: SqliteConnection,
}

impl Session {
    fn new(connection: SqliteConnection, identity: &Identity) -> Self {
        Self {
            _log_files: identity.hold_log_files(),
            connection,
        }
    }
}

/// What one call runs.
struct Script {
    sql: String,
    params: Vec<Param>,
    /// The rest of a transaction that `sql` leaves open. It runs only if `sql` finds a row.
    rest: Option<&'static [&'static str]>,
    /// When it stops waiting for a connection and for the lock. Its own work has no limit.
    deadline: Instant,
}

impl Script {
    fn new(sql: String, params: Vec<Param>) -> Self {
        Self {
            sql,
            params,
            rest: None,
            deadline: Instant::now() + LOCK_TIMEOUT,
        }
    }

    async fn run(self, connection: &mut SqliteConnection) -> sqlx::Result<Vec<SqliteRow>> {
        let arguments = arguments::<Sqlite>(self.params)?;
        let query = |sql: String| sqlx::query_with(AssertSqlSafe(sql), arguments.clone());
        // Only a script's first statement takes the lock, so nothing is done twice.
        let rows = loop {
            match query(self.sql.clone()).fetch_all(&mut *connection).await {
                Err(error) if is_busy(&error) && Instant::now() < self.deadline => {}
                fetched => break fetched?,
            }
        };
        if let Some(rest) = self.rest {
            let rest = if rows.is_empty() { &[] } else { rest };
            query(rest.concat() + END).execute(connection).await?;
        }
        Ok(rows)
    }
}

impl SqliteBackend {
    pub async fn open(path: &Path, upgrade: Upgrade) -> Result<Self> {
        let (file, writer, reader) = File::open(path, upgrade).await?;
        let identity = Identity::of(&file.path).map_err(|cause| file.error(cause.into()))?;
        let session = |connection| Session::new(connection, &identity);
        Ok(Self {
            writer: Arc::new(Connections::new(1, [session(writer)])),
            readers: Arc::new(Connections::new(READERS, reader.map(session))),
            file: Arc::new(file),
            identity: Arc::new(identity),
        })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub async fn close(&self) {
        let readers = self.readers.take_idle();
        let sessions = readers.into_iter().chain(self.writer.take_idle());
        let connections: Vec<_> = sessions.map(|session| session.connection).collect();
        for connection in connections {
            if let Err(error) = connection.close().await {
                tracing::warn!(%error, "cannot close a connection to the store");
            }
        }
    }

    async fn run(
        &self,
        connections: &Arc<Connections<Session>>,
        script: Script,
    ) -> Result<Vec<SqliteRow>> {
        let (file, identity) = (self.file.clone(), self.identity.clone());
        let connections = connections.clone();
        let call = in_task(async move {
            let taken = timeout_at(script.deadline, connections.take()).await;
            let (permit, mut idle) = taken.map_err(|_| sqlx::Error::PoolTimedOut)??;
            let mut session = loop {
                if let Err(changed) = identity.check() {
                    // Closing it would make the store forget which log it had.
                    if let Some(session) = idle {
                        permit.give_back(session);
                    }
                    return Err(changed.into());
                }
                if let Some(session) = idle.take() {
                    break session;
                }
                match file.connect().await {
                    Err(error) if is_busy(&error) && Instant::now() < script.deadline => {}
                    connected => idle = Some(Session::new(connected?, &identity)),
                }
            };
            let rows = script.run(&mut session.connection).await?;
            // The file may have gone while the script ran.
            let unchanged = identity.check();
            permit.give_back(session);
            unchanged?;
            Ok(rows)
        });
        call.await.map_err(|cause| self.error(cause))
    }
}

impl Backend for SqliteBackend {
    type Row = SqliteRow;

    const NOW: &'static str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";
    const IN_LIST: &'static str = "IN (SELECT value FROM json_each($1))";

    async fn read(&self, sql: String, params: Vec<Param>) -> Result<Vec<SqliteRow>> {
        self.run(&self.readers, Script::new(sql, params)).await
    }

    async fn update(&self, sql: String, params: Vec<Param>) -> Result<Vec<SqliteRow>> {
        self.run(&self.writer, Script::new(sql, params)).await
    }

    async fn write(&self, write: Write, params: Vec<Param>) -> Result<Vec<SqliteRow>> {
        let script = |parts: &[&str]| Script::new(parts.concat(), params);
        let script = match write {
            Write::CreateRuns { since } => Script {
                deadline: since + LOCK_TIMEOUT,
                ..script(&[BEGIN, CREATE_RUNS, FIND_CREATED, END])
            },
            Write::Commit {
                has_logs,
                has_progress,
            } => {
                let logs = if has_logs { COMMIT_LOGS } else { "" };
                let progress = if has_progress { COMMIT_PROGRESS } else { "" };
                script(&[BEGIN, logs, progress, COMMIT, END])
            }
            Write::Renew => script(&[BEGIN, RENEW, END]),
            Write::Prune => script(&[PRUNE]),
            Write::PutSchedule => script(&[BEGIN, PUT_SCHEDULE, END]),
            Write::RemoveSchedule => script(&[BEGIN, REMOVE_SCHEDULE, END]),
            Write::Tick => Script {
                rest: Some(&[TICK, CREATE_RUNS]),
                ..script(&[BEGIN, CHECK_TICK])
            },
            Write::Ticks => Script {
                rest: Some(&[TICKS, CREATE_RUNS]),
                ..script(&[BEGIN, CHECK_TICKS])
            },
            Write::Values => script(&[BEGIN, WRITE_VALUES, END]),
            Write::Probe => Script {
                deadline: Instant::now() + PROBE_LOCK_TIMEOUT,
                ..script(&[BEGIN, PROBE, END])
            },
        };
        self.run(&self.writer, script).await
    }

    async fn search(
        &self,
        conditions: &[Condition],
        params: Vec<Param>,
        sql: impl FnOnce(Source) -> String + Send,
    ) -> Result<Vec<SqliteRow>> {
        let (mut matches, mut rarest) = (0, 0);
        if let Some(count) = planner::count_matches(conditions) {
            for row in self.read(count, params.clone()).await? {
                let counts =
                    (0..conditions.len()).filter_map(|at| Some((row.number(at).ok()?, at)));
                (matches, rarest) = counts.min().unwrap_or_default();
            }
        }
        let source = planner::source(conditions.get(rarest), matches);
        self.read(sql(source), params).await
    }

    fn error(&self, cause: sqlx::Error) -> StoreError {
        self.file.error(cause)
    }
}
