//! Databases and servers that a test has to itself.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use datatask_core::RunId;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

pub async fn execute(url: &str, sql: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let script = sqlx::raw_sql(AssertSqlSafe(sql));
    script.execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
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
    port: u16,
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // The server may run as another user.
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        // Below the ports that the kernel hands out, so that no client takes it during a crash.
        let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let lowest = 20_000 + (std::process::id() % 10_000) as u16;
        let port = (lowest..).find(is_free).unwrap();
        let server = Self { folder, port };
        server.run("up");
        server
    }

    /// Restarts it with a certificate that nobody has vouched for.
    pub fn offer_tls(&self) {
        let script = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test \
                      -keyout server.key -out server.crt && chown --reference . server.* \
                      && echo 'ssl = on' >> postgresql.conf";
        let mut shell = Command::new("sh");
        shell.current_dir(self.folder.path().join("server/data"));
        let output = shell.args(["-c", script]).output().unwrap();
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
