//! Opens connections to the server.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use datatask_core::store::StoreErrorKind;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Executor, PgConnection, Row};

use super::error::{Address, TOO_MANY_CONNECTIONS, describe, has_code, is_misconfigured};
use super::settings::{Host, Settings, invalid_url};
use super::{schema, tunnel};
use crate::connections::within;
use crate::database::Result;
use crate::migrations::Upgrade;

/// A little over the session's `statement_timeout`, for a server that has gone silent.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(35);

/// Every statement has an index to use. A plan made while a table was still empty would scan it
/// instead, and be kept as the table grows. The shorter `lock_timeout` tells a write that waits from
/// one that is slow itself.
const SESSION: &str = "
    SET search_path = datatask;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '30s';
    SET lock_timeout = '10s';
    SET idle_in_transaction_session_timeout = '5s';
    SET enable_seqscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

type Password = std::result::Result<String, Box<dyn Error + Send + Sync>>;
pub(super) type PasswordSource =
    Box<dyn Fn() -> Pin<Box<dyn Future<Output = Password> + Send>> + Send + Sync>;

pub(super) struct Server {
    settings: Arc<Settings>,
    password: Option<PasswordSource>,
    pub address: Address,
}

impl Server {
    /// The server, with its schema ready, and the connections that it took.
    pub async fn open(
        url: &str,
        password: Option<PasswordSource>,
        upgrade: Upgrade,
    ) -> Result<(Self, Vec<PgConnection>)> {
        let server = Self::locate(url, password).await?;
        let error = |cause| server.address.opening_error(cause);
        let mut connections = vec![server.log_in().await.map_err(error)?];
        match server.log_in().await {
            // A pooler would have made it wait instead.
            Err(cause) if has_code(&cause, &[TOO_MANY_CONNECTIONS]) => {}
            second => connections.push(second.map_err(error)?),
        }
        // Before any setting is made, since a pooler would pass it on to other clients.
        let checked = within(CALL_TIMEOUT, have_own_sessions(&mut connections)).await;
        if !checked.map_err(error)? {
            let why = "it is behind a pooler in transaction or statement mode, which the store \
                       does not support; use session mode (in PgBouncer, pool_mode=session), or \
                       connect directly";
            return Err(server.address.failure(StoreErrorKind::Misconfigured, &why));
        }
        for connection in &mut connections {
            server.configure(connection).await.map_err(error)?;
        }
        schema::prepare(&mut connections[0], &server.address, upgrade).await?;
        Ok((server, connections))
    }

    async fn locate(url: &str, password: Option<PasswordSource>) -> Result<Self> {
        let settings = Arc::new(Settings::parse(url)?);
        let shared = settings.clone();
        let hosts = blocking(move || shared.hosts.iter().map(driver_options).collect());
        let hosts: Vec<_> = hosts.await.map_err(|it| invalid_url(&describe(&it)))?;
        let names: Vec<_> = hosts.iter().map(host_and_port).collect();
        let database = hosts[0].get_database().unwrap_or(hosts[0].get_username());
        Ok(Self {
            settings,
            password,
            address: Address(format!("{}/{database}", names.join(","))),
        })
    }

    pub fn connect_timeout(&self) -> Duration {
        self.settings.connect_timeout
    }

    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.log_in().await?;
        self.configure(&mut connection).await?;
        Ok(connection)
    }

    async fn configure(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        within(self.connect_timeout(), connection.execute(SESSION)).await?;
        Ok(())
    }

    /// Connects to the first host that answers and suits `target_session_attrs`.
    async fn log_in(&self) -> sqlx::Result<PgConnection> {
        let password = within(CALL_TIMEOUT, self.fresh_password()).await?;
        let count = self.settings.hosts.len();
        let mut failures = Vec::new();
        for index in 0..count {
            // Boxed, or every call's future would carry room for a TLS handshake.
            let attempt = Box::pin(self.log_in_to(index, password.as_deref()));
            match within(self.connect_timeout(), attempt).await {
                Err(error) if count > 1 && !is_misconfigured(&error) => {
                    failures.push(format!("host {}: {}", index + 1, describe(&error)));
                }
                ended => return ended,
            }
        }
        Err(io::Error::other(failures.join("; ")).into())
    }

    async fn fresh_password(&self) -> sqlx::Result<Option<String>> {
        let Some(source) = &self.password else {
            return Ok(None);
        };
        let failed = |cause| io::Error::other(format!("cannot get a password: {cause}"));
        Ok(Some(source().await.map_err(failed)?))
    }

    async fn log_in_to(&self, index: usize, password: Option<&str>) -> sqlx::Result<PgConnection> {
        // The password file and the certificates are read each time, so that they can be rotated.
        let settings = self.settings.clone();
        let (mut options, own_tls) = blocking(move || {
            let options = driver_options(&settings.hosts[index])?;
            Ok((settings.tls.apply(options), settings.tls.with_root_file()?))
        })
        .await?;
        if let Some(password) = password {
            options = options.password(password);
        }
        let is_local = options.get_socket().is_some() || options.get_host().starts_with('/');
        let mut connection = match own_tls {
            Some(config) if !is_local => {
                tunnel::connect(options, self.settings.hosts[index].address, config).await?
            }
            _ => options.connect().await?,
        };
        if let Some(test) = self.settings.session_test
            && !connection.fetch_one(test).await?.try_get::<bool, _>(0)?
        {
            let why = "the server is not of the kind that target_session_attrs asks for";
            return Err(io::Error::other(why).into());
        }
        Ok(connection)
    }
}

/// Reads the password file.
fn driver_options(host: &Host) -> sqlx::Result<PgConnectOptions> {
    let mut options: PgConnectOptions = host.url.parse()?;
    if let Some(address) = host.address {
        options = options.hostaddr(address);
    }
    if options.get_application_name().is_none() {
        options = options.application_name("datatask");
    }
    // PgBouncer refuses a client that sets this, and the store has no floats.
    Ok(options.extra_float_digits(None).disable_statement_logging())
}

fn host_and_port(options: &PgConnectOptions) -> String {
    match options.get_socket() {
        Some(folder) => format!("{}:{}", folder.display(), options.get_port()),
        None => format!("{}:{}", options.get_host(), options.get_port()),
    }
}

/// Whether each connection keeps one server process to itself. A pooler in transaction mode hands
/// out the process that was freed last, or each in turn, and this order of queries exposes both.
async fn have_own_sessions(connections: &mut [PgConnection]) -> sqlx::Result<bool> {
    let mut processes = [None; 2];
    for index in [0, 0, 1, 1, 0, 1] {
        let Some(connection) = connections.get_mut(index) else {
            continue;
        };
        let row = connection.fetch_one("SELECT pg_backend_pid()").await?;
        let process: i32 = row.try_get(0)?;
        if *processes[index].get_or_insert(process) != process || processes[0] == processes[1] {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> sqlx::Result<T> + Send + 'static,
) -> sqlx::Result<T> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or(Err(sqlx::Error::WorkerCrashed))
}
