//! A PostgreSQL server of one test's own, which it may crash.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use crate::testbed::stdout;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres");

pub struct Database {
    folder: TempDir,
    port: u16,
}

impl Database {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        let port = free.unwrap().port();
        let database = Self { folder, port };
        database.control("up");
        database
    }

    /// Runs a command of `.ci/postgres`.
    pub fn control(&self, command: &str) -> String {
        stdout(
            Command::new(SCRIPT)
                .env("POSTGRES_DIR", self.folder.path().join("postgres"))
                .env("POSTGRES_PORT", self.port.to_string())
                .arg(command),
        )
    }

    pub fn url(&self) -> String {
        self.control("env").split_once('=').unwrap().1.to_owned()
    }

    pub fn dump(&self) -> String {
        let escaped = "-c bytea_output=escape";
        stdout(
            Command::new("pg_dump")
                .env("PGOPTIONS", escaped)
                .arg(self.url()),
        )
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.control("down");
    }
}
