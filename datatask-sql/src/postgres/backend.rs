//! Runs statements on PostgreSQL. Each is its own transaction, and one round trip.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datatask_core::store::StoreError;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Postgres};

use super::server::{CALL_TIMEOUT, CONNECT_TIMEOUT, Server, within};
use crate::connections::{Connections, in_task};
use crate::database::{Backend, Condition, Param, Result, Source, Write, arguments};

const CONNECTIONS: usize = 8;
/// A connection that has been idle for longer is tested before it is used.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct PostgresBackend {
    server: Arc<Server>,
    /// Each with the time when it last worked.
    connections: Arc<Connections<(PgConnection, Instant)>>,
}

impl PostgresBackend {
    pub async fn connect(url: &str) -> Result<Self> {
        let (server, connection) = Server::open(url).await?;
        Ok(Self {
            server: Arc::new(server),
            connections: Arc::new(Connections::new(
                CONNECTIONS,
                [(connection, Instant::now())],
            )),
        })
    }

    pub fn address(&self) -> &str {
        &self.server.address
    }

    pub async fn close(&self) {
        for (connection, _) in self.connections.take_idle() {
            if let Err(error) = within(CONNECT_TIMEOUT, connection.close()).await {
                tracing::warn!(%error, "cannot close a connection to the store");
            }
        }
    }

    async fn working(&self, idle: Option<(PgConnection, Instant)>) -> sqlx::Result<PgConnection> {
        if let Some((mut connection, last_used)) = idle {
            if last_used.elapsed() < TRUSTED_FOR
                || within(CONNECT_TIMEOUT, connection.ping()).await.is_ok()
            {
                return Ok(connection);
            }
            // The others have been idle for longer still.
            self.connections.take_idle();
        }
        self.server.connect().await
    }

    async fn fetch(&self, sql: String, params: Vec<Param>, prepared: bool) -> Result<Vec<PgRow>> {
        let backend = self.clone();
        let call = within(CALL_TIMEOUT, async move {
            let (turn, idle) = backend.connections.take().await?;
            let mut connection = backend.working(idle).await?;
            let query = sqlx::query_with(AssertSqlSafe(sql), arguments::<Postgres>(params)?);
            let query = query.persistent(prepared);
            let rows = query.fetch_all(&mut connection).await?;
            turn.give_back((connection, Instant::now()));
            Ok(rows)
        });
        in_task(call).await.map_err(|cause| {
            // After a restart or a failover, the other connections would each fail too.
            self.connections.take_idle();
            self.error(cause)
        })
    }
}

impl Backend for PostgresBackend {
    type Row = PgRow;

    const NOW: &'static str = "now_ms()";

    async fn read(&self, sql: String, params: Vec<Param>) -> Result<Vec<PgRow>> {
        self.fetch(sql, params, true).await
    }

    async fn update(&self, sql: String, params: Vec<Param>) -> Result<Vec<PgRow>> {
        self.fetch(sql, params, true).await
    }

    async fn write(&self, write: Write, params: Vec<Param>) -> Result<Vec<PgRow>> {
        let call = match write {
            Write::CreateRuns => "create_runs($1, $2, $3, $4)",
            Write::Commit { .. } => "commit_writes($1, $2, $3, $4, $5, $6)",
            Write::Renew => "renew_leases($1, $2)",
            Write::Prune => "prune_runs($1, $2)",
            Write::PutSchedule => "put_schedule($1, $2, $3, $4, $5, $6)",
            Write::RemoveSchedule => "remove_schedule($1)",
            Write::Tick => "commit_tick($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        };
        let sql = format!("SELECT * FROM {call}");
        self.fetch(sql, params, true).await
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
        // Planned afresh, because the best index depends on how rare the values are.
        self.fetch(sql(source), params, false).await
    }

    fn error(&self, cause: sqlx::Error) -> StoreError {
        self.server.error(cause)
    }
}
