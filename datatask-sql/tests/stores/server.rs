//! Databases and servers that a test has to itself.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use datatask_core::RunId;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

pub async fn execute(url: &str, sql: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let script = sqlx::raw_sql(AssertSqlSafe(sql));
    script.execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

/// The one number that a query gives.
pub async fn number(url: &str, sql: &str) -> i64 {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let query = sqlx::query_scalar(AssertSqlSafe(sql));
    query.fetch_one(&mut connection).await.unwrap()
}

/// The URL of the same database, for another user or password.
pub fn with_login(url: &str, login: &str) -> String {
    format!("postgres://{login}@{}", url.split_once('@').unwrap().1)
}

/// Below the ports that the kernel hands out, so that no client takes it during a crash.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let lowest = 20_000 + (std::process::id() % 10_000) as u16;
    loop {
        let port = lowest + TAKEN.fetch_add(1, Ordering::Relaxed);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

fn shared_server() -> String {
    std::env::var("DATATASK_TEST_POSTGRES").expect("run `.ci/postgres up`, then eval its `env`")
}

/// An empty database on the shared server.
pub struct Database {
    pub name: String,
    pub url: String,
}

impl Database {
    pub async fn create() -> Self {
        Self::create_with("").await
    }

    pub async fn create_with(options: &str) -> Self {
        let (server, name) = (shared_server(), format!("test_{}", RunId::random()));
        execute(&server, &format!("CREATE DATABASE {name} {options}")).await;
        let url = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
        Self { name, url }
    }

    /// Its whole contents, as a script.
    pub fn dump(&self) -> String {
        let options = ["--inserts", "--no-owner", "--no-privileges", &self.url];
        let dump = Command::new("pg_dump").args(options).output().unwrap();
        assert!(dump.status.success(), "{dump:?}");
        let script = String::from_utf8(dump.stdout).unwrap();
        let is_sql = |line: &&str| !(line.starts_with(['\\', '\n']) || line.starts_with("--"));
        script.split_inclusive('\n').filter(is_sql).collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let sql = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        let _ = Command::new("psql")
            .args([&shared_server(), "-qc", &sql])
            .status();
    }
}

/// A server that can be crashed.
pub struct Server {
    folder: TempDir,
    pub port: u16,
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // The server may run as another user.
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        let port = free_port();
        let server = Self { folder, port };
        server.run("up");
        server
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("server/data")
    }

    /// Runs a shell script in its data folder, and restarts it.
    pub fn reconfigure(&self, script: &str) {
        let script = format!("{script}\nchown -R --reference . .");
        let mut shell = Command::new("sh");
        shell.current_dir(self.data()).args(["-ec", &script]);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        self.run("restart");
    }

    pub fn url(&self) -> String {
        self.run("env").trim().split_once('=').unwrap().1.to_owned()
    }

    /// Runs a command of `.ci/postgres` on it.
    pub fn run(&self, command: &str) -> String {
        let output = self.command(command).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres"));
        command.env("POSTGRES_DIR", self.folder.path().join("server"));
        command
            .env("POSTGRES_PORT", self.port.to_string())
            .arg(name);
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("down").status();
    }
}
