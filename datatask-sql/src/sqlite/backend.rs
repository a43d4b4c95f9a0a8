//! Runs statements on SQLite.
//!
//! sqlx keeps a thread for each connection, and a trip there costs more than a statement does. So a
//! write is one script, from `BEGIN` to `COMMIT`, that decides in SQL what to accept.

use std::path::Path;
use std::sync::Arc;

use datatask_core::store::StoreError;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Connection, Sqlite, SqliteConnection};

use super::file::File;
use super::planner;
use crate::connections::{Connections, in_task};
use crate::database::{Backend, Condition, Param, Result, Row, Source, Write, arguments};

const READERS: usize = 3;

const BEGIN: &str = "BEGIN IMMEDIATE;";
const END: &str = "COMMIT";
const CHECK_TICK: &str = include_str!("sql/check_tick.sql");
const COMMIT: &str = include_str!("sql/commit.sql");
const COMMIT_LOGS: &str = include_str!("sql/commit_logs.sql");
const COMMIT_PROGRESS: &str = include_str!("sql/commit_progress.sql");
const CREATE_RUNS: &str = include_str!("sql/create_runs.sql");
const FIND_CREATED: &str = include_str!("sql/find_created.sql");
const PRUNE: &str = include_str!("sql/prune.sql");
const PUT_SCHEDULE: &str = include_str!("sql/put_schedule.sql");
const REMOVE_SCHEDULE: &str = include_str!("sql/remove_schedule.sql");
const RENEW: &str = include_str!("sql/renew.sql");
const TICK: &str = include_str!("sql/tick.sql");

pub(super) struct SqliteBackend {
    file: Arc<File>,
    readers: Arc<Connections<SqliteConnection>>,
    /// One, so that this process's writes wait in a fair line instead of polling for the lock.
    writer: Arc<Connections<SqliteConnection>>,
}

impl SqliteBackend {
    pub async fn open(path: &Path) -> Result<Self> {
        let (file, writer, reader) = File::open(path).await?;
        Ok(Self {
            file: Arc::new(file),
            writer: Arc::new(Connections::new(1, [writer])),
            readers: Arc::new(Connections::new(READERS, reader)),
        })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub async fn close(&self) {
        let readers = self.readers.take_idle();
        for connection in readers.into_iter().chain(self.writer.take_idle()) {
            if let Err(error) = connection.close().await {
                tracing::warn!(%error, "cannot close a connection to the store");
            }
        }
    }

    async fn on<F>(
        &self,
        connections: &Arc<Connections<SqliteConnection>>,
        work: impl FnOnce(SqliteConnection) -> F + Send + 'static,
    ) -> Result<Vec<SqliteRow>>
    where
        F: Future<Output = sqlx::Result<(SqliteConnection, Vec<SqliteRow>)>> + Send,
    {
        let (file, connections) = (self.file.clone(), connections.clone());
        let call = in_task(async move {
            let (turn, idle) = connections.take().await?;
            let connection = match idle {
                Some(connection) => connection,
                None => file.connect().await?,
            };
            let (connection, rows) = work(connection).await?;
            turn.give_back(connection);
            Ok(rows)
        });
        call.await.map_err(|cause| self.error(cause))
    }
}

async fn fetch(
    mut connection: SqliteConnection,
    sql: String,
    params: Vec<Param>,
) -> sqlx::Result<(SqliteConnection, Vec<SqliteRow>)> {
    let query = sqlx::query_with(AssertSqlSafe(sql), arguments::<Sqlite>(params)?);
    let rows = query.fetch_all(&mut connection).await?;
    Ok((connection, rows))
}

async fn tick(
    connection: SqliteConnection,
    params: Vec<Param>,
) -> sqlx::Result<(SqliteConnection, Vec<SqliteRow>)> {
    let check = [BEGIN, CHECK_TICK].concat();
    let (connection, due) = fetch(connection, check, params.clone()).await?;
    let rest = match due.as_slice() {
        [] => END.into(),
        _ => [TICK, CREATE_RUNS, END].concat(),
    };
    let (connection, _) = fetch(connection, rest, params).await?;
    Ok((connection, due))
}

impl Backend for SqliteBackend {
    type Row = SqliteRow;

    const NOW: &'static str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";

    async fn read(&self, sql: String, params: Vec<Param>) -> Result<Vec<SqliteRow>> {
        let work = |connection| fetch(connection, sql, params);
        self.on(&self.readers, work).await
    }

    async fn update(&self, sql: String, params: Vec<Param>) -> Result<Vec<SqliteRow>> {
        let work = |connection| fetch(connection, sql, params);
        self.on(&self.writer, work).await
    }

    async fn write(&self, write: Write, params: Vec<Param>) -> Result<Vec<SqliteRow>> {
        let script = match write {
            Write::CreateRuns => [BEGIN, CREATE_RUNS, FIND_CREATED, END].concat(),
            Write::Commit {
                has_logs,
                has_progress,
            } => {
                let logs = if has_logs { COMMIT_LOGS } else { "" };
                let progress = if has_progress { COMMIT_PROGRESS } else { "" };
                [BEGIN, logs, progress, COMMIT, END].concat()
            }
            Write::Renew => RENEW.into(),
            Write::Prune => PRUNE.into(),
            Write::PutSchedule => [BEGIN, PUT_SCHEDULE, END].concat(),
            Write::RemoveSchedule => [BEGIN, REMOVE_SCHEDULE, END].concat(),
            Write::Tick => {
                let work = |connection| tick(connection, params);
                return self.on(&self.writer, work).await;
            }
        };
        self.update(script, params).await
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
