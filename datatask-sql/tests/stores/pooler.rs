//! The PostgreSQL store behind PgBouncer.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use datatask_core::Store;
use datatask_core::store::StoreErrorKind::Misconfigured;
use datatask_sql::PostgresStore;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Executor, Row};

use crate::postgres::assert_refused;
use crate::server::{Database, free_port};
use crate::support::{Child, TTL, append, create_run, until};

struct PgBouncer {
    _process: Child,
    _folder: tempfile::TempDir,
    url: String,
}

impl PgBouncer {
    async fn start(database: &Database, settings: &str) -> Self {
        let (login, address) = database.url["postgres://".len()..].split_once('@').unwrap();
        let (user, password) = login.split_once(':').unwrap();
        let (host, port) = address.split_once('/').unwrap().0.split_once(':').unwrap();
        let (folder, own_port) = (tempfile::tempdir().unwrap(), free_port());
        let users = folder.path().join("users");
        fs::write(&users, format!("\"{user}\" \"{password}\"\n")).unwrap();
        let config = format!(
            "[databases]\n* = host={host} port={port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {own_port}\nunix_socket_dir =\nauth_file = {}\n{settings}\n",
            users.display(),
        );
        fs::write(folder.path().join("config"), config).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        if rustix::process::geteuid().is_root() {
            command.args(["--user", "postgres"]);
        }
        command
            .arg(folder.path().join("config"))
            .stderr(Stdio::null());
        let process = Child(command.spawn().expect("run `.ci/postgres install`"));
        let listens = async || TcpStream::connect(("127.0.0.1", own_port)).is_ok();
        until("PgBouncer listens", listens).await;
        Self {
            _process: process,
            _folder: folder,
            url: format!("postgres://{login}@127.0.0.1:{own_port}/{}", database.name),
        }
    }

    /// Holds several of the pool's connections at once, and checks that each is as new.
    async fn assert_has_default_settings(&self) {
        let options: PgConnectOptions = self.url.parse().unwrap();
        let options = options.extra_float_digits(None);
        let mut clients = Vec::new();
        for _ in 0..3 {
            let mut client = options.connect().await.unwrap();
            let sql = "BEGIN; SELECT count(*) FROM pg_settings WHERE source = 'session'
                       AND name NOT IN ('DateStyle', 'TimeZone', 'client_encoding', 'application_name')";
            assert_eq!(client.fetch_one(sql).await.unwrap().get::<i64, _>(0), 0);
            clients.push(client);
        }
        for mut client in clients {
            client.execute("COMMIT").await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn stock_pgbouncer_works() {
    let database = Database::create().await;
    let pooler = PgBouncer::start(&database, "").await;
    // The later rounds get server connections that an earlier one used.
    for _ in 0..3 {
        let store = PostgresStore::connect(&pooler.url).await.unwrap();
        let run = create_run(&store).await;
        assert_eq!(store.commit(&append(&run, 1), TTL).await.unwrap(), [true]);
        assert_eq!(store.journal(&run, 0, 9).await.unwrap().len(), 2);
        store.probe().await.unwrap();
        store.close().await;
    }
    pooler.assert_has_default_settings().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn transaction_mode_is_refused_by_name_and_gets_no_setting() {
    let database = Database::create().await;
    for order in ["server_round_robin = 0", "server_round_robin = 1"] {
        let pooler =
            PgBouncer::start(&database, &format!("pool_mode = transaction\n{order}")).await;
        // First with an empty pool, and then with several idle connections in it.
        for _ in 0..2 {
            assert_refused(&pooler.url, Misconfigured, "pooler in transaction").await;
            pooler.assert_has_default_settings().await;
        }
    }
}
