//! Runs statements on PostgreSQL. Each is its own transaction, and one round trip.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use datatask_core::store::{StoreError, StoreErrorKind};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Postgres};
use tokio::time::{Instant, timeout_at};

use super::error::{CANCELLED, has_code, is_refusal};
use super::functions::Functions;
use super::server::{CALL_TIMEOUT, PasswordSource, Server};
use crate::connections::{Connections, in_task, no_answer, within};
use crate::database::{Backend, Condition, Param, Result, Source, Write, arguments, check_size};
use crate::migrations::Upgrade;

/// A connection that has been idle for longer is tested before it is used.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// For how long one write that was too slow counts against the next.
const SLOW_WRITE_MEMORY: Duration = Duration::from_secs(300);

type Pool = Arc<Connections<Session>>;

pub(super) struct PostgresBackend {
    server: Arc<Server>,
    /// For what can be slow: reads and pruning.
    readers: Pool,
    /// For commits and renewals alone, which leases depend on.
    committers: Pool,
    /// For all other writes.
    writers: Pool,
    last_slow_write: Mutex<Option<Instant>>,
}

struct Session {
    connection: PgConnection,
    last_used: Instant,
    /// Found at its first write.
    functions: Option<Functions>,
}

enum Statement {
    Prepared(String),
    PlannedAfresh(String),
    /// A call to this function of `functions.sql`.
    Function(&'static str),
}

impl Session {
    fn new(connection: PgConnection) -> Self {
        Self {
            connection,
            last_used: Instant::now(),
            functions: None,
        }
    }

    async fn is_alive(&mut self, limit: Duration) -> bool {
        self.last_used.elapsed() < TRUSTED_FOR
            || within(limit, self.connection.ping()).await.is_ok()
    }

    async fn fetch(
        &mut self,
        statement: Statement,
        params: Vec<Param>,
    ) -> sqlx::Result<Vec<PgRow>> {
        let (sql, prepared) = match statement {
            Statement::Prepared(sql) => (sql, true),
            Statement::PlannedAfresh(sql) => (sql, false),
            Statement::Function(name) => (self.functions().await?.call(name, params.len()), true),
        };
        let query = sqlx::query_with(AssertSqlSafe(sql), arguments::<Postgres>(params)?);
        let rows = query
            .persistent(prepared)
            .fetch_all(&mut self.connection)
            .await;
        self.last_used = Instant::now();
        rows
    }

    async fn functions(&mut self) -> sqlx::Result<Functions> {
        if let Some(functions) = self.functions {
            return Ok(functions);
        }
        let functions = Functions::find_or_install(&mut self.connection).await?;
        Ok(*self.functions.insert(functions))
    }
}

impl PostgresBackend {
    pub async fn connect(
        url: &str,
        password: Option<PasswordSource>,
        upgrade: Upgrade,
    ) -> Result<Self> {
        let (server, mut connections) = Server::open(url, password, upgrade).await?;
        let mut pool =
            |limit| Arc::new(Connections::new(limit, connections.pop().map(Session::new)));
        Ok(Self {
            server: Arc::new(server),
            readers: pool(4),
            writers: pool(2),
            committers: pool(2),
            last_slow_write: Mutex::new(None),
        })
    }

    pub fn address(&self) -> &str {
        &self.server.address.0
    }

    pub async fn close(&self) {
        for pool in [&self.readers, &self.writers, &self.committers] {
            for session in pool.take_idle() {
                let closed = within(self.server.connect_timeout(), session.connection.close());
                if let Err(error) = closed.await {
                    tracing::warn!(%error, "cannot close a connection to the store");
                }
            }
        }
    }

    /// The time limit counts from `since`, and includes the wait for a connection.
    async fn fetch(
        &self,
        pool: &Pool,
        statement: Statement,
        params: Vec<Param>,
        since: Instant,
    ) -> sqlx::Result<Vec<PgRow>> {
        check_size(params.iter().map(Param::len).sum())?;
        let (server, pool) = (self.server.clone(), pool.clone());
        let call = Box::pin(async move {
            let (permit, mut idle) = pool.take().await?;
            if let Some(session) = &mut idle
                && !session.is_alive(server.connect_timeout()).await
            {
                idle = None;
                // The others have been idle for longer still.
                pool.take_idle();
            }
            let mut session = match idle {
                Some(session) => session,
                None => Session::new(server.connect().await?),
            };
            let rows = session.fetch(statement, params).await;
            match &rows {
                // After a restart or a failover, the other connections would each fail too.
                Err(error) if !is_refusal(error) => drop(pool.take_idle()),
                _ => permit.give_back(session),
            }
            rows
        });
        let call = timeout_at(since + CALL_TIMEOUT, call);
        in_task(async { call.await.unwrap_or_else(|_| Err(no_answer(CALL_TIMEOUT))) }).await
    }

    async fn query(&self, statement: Statement, params: Vec<Param>) -> Result<Vec<PgRow>> {
        let rows = self.fetch(&self.readers, statement, params, Instant::now());
        rows.await.map_err(|cause| self.error(cause))
    }

    /// Whether to blame a write that ran out of time, and not the server: a small write passes at
    /// once, and that has happened before. It keeps every engine waiting, so it must not be retried
    /// for ever.
    async fn is_always_too_slow(&self) -> bool {
        let (probe, params) = (Statement::Function("probe"), vec![Param::Int(0)]);
        let probed = self.fetch(&self.writers, probe, params, Instant::now());
        if within(self.server.connect_timeout(), probed).await.is_err() {
            return false;
        }
        let last = self.last_slow_write.lock();
        let previous = last
            .unwrap_or_else(PoisonError::into_inner)
            .replace(Instant::now());
        previous.is_some_and(|time| time.elapsed() < SLOW_WRITE_MEMORY)
    }
}

impl Backend for PostgresBackend {
    type Row = PgRow;

    const NOW: &'static str = "floor(date_part('epoch', clock_timestamp()) * 1000)::bigint";
    const IN_LIST: &'static str = "= ANY (ARRAY(SELECT jsonb_array_elements_text($1::jsonb)))";

    async fn read(&self, sql: String, params: Vec<Param>) -> Result<Vec<PgRow>> {
        self.query(Statement::Prepared(sql), params).await
    }

    async fn update(&self, sql: String, params: Vec<Param>) -> Result<Vec<PgRow>> {
        let rows = self.fetch(
            &self.writers,
            Statement::Prepared(sql),
            params,
            Instant::now(),
        );
        rows.await
            .map_err(|cause| self.server.address.write_error(cause))
    }

    async fn write(&self, write: Write, params: Vec<Param>) -> Result<Vec<PgRow>> {
        let (function, pool) = match write {
            Write::CreateRuns { .. } => ("create_runs", &self.writers),
            Write::Commit { .. } => ("commit_writes", &self.committers),
            Write::Renew => ("renew_leases", &self.committers),
            Write::Prune => ("prune_runs", &self.readers),
            Write::PutSchedule => ("put_schedule", &self.writers),
            Write::RemoveSchedule => ("remove_schedule", &self.writers),
            Write::Tick => ("commit_tick", &self.writers),
            Write::Ticks => ("commit_ticks", &self.writers),
            Write::Values => ("write_values", &self.writers),
            Write::Probe => ("probe", &self.writers),
        };
        let since = match write {
            Write::CreateRuns { since } => since,
            _ => Instant::now(),
        };
        let cause = match self
            .fetch(pool, Statement::Function(function), params, since)
            .await
        {
            Ok(rows) => return Ok(rows),
            Err(cause) => cause,
        };
        let address = &self.server.address;
        let can_be_large = !matches!(write, Write::Renew | Write::Prune | Write::Probe);
        if can_be_large && has_code(&cause, &[CANCELLED]) && self.is_always_too_slow().await {
            let why = "it outlasted the statement timeout again, though other writes pass";
            return Err(address.failure(StoreErrorKind::Refused, &why));
        }
        Err(address.write_error(cause))
    }

    async fn search(
        &self,
        _: &[Condition],
        params: Vec<Param>,
        sql: impl FnOnce(Source) -> String + Send,
    ) -> Result<Vec<PgRow>> {
        let source = Source {
            tables: "runs".into(),
            position: "position",
        };
        // The best index depends on how rare the values are.
        self.query(Statement::PlannedAfresh(sql(source)), params)
            .await
    }

    fn error(&self, cause: sqlx::Error) -> StoreError {
        self.server.address.error(cause)
    }
}
