//! The Git server from which the dbt image clones.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::backend::{inside_testbed, succeed};
use crate::stage::{copy_of, replace_in};

pub const COMMIT: &[&str] = &["commit", "--no-gpg-sign", "--message=Edit"];

/// Serves a copy of a sample project as `git://10.200.0.1/NAME`, where the image looks.
pub struct GitServer {
    _daemon: Server,
    pub project: TempDir,
    pub repositories: TempDir,
    _port: MutexGuard<'static, ()>,
}

impl GitServer {
    pub async fn start(name: &str, folder: &str) -> Self {
        static PORT: Mutex<()> = Mutex::const_new(());
        let _port = PORT.lock().await;
        let (project, repositories) = (copy_of(folder), TempDir::new().unwrap());
        std::os::unix::fs::symlink(project.path(), repositories.path().join(name)).unwrap();
        let mut daemon = inside_testbed("git");
        daemon
            .args([
                "daemon",
                "--export-all",
                "--reuseaddr",
                "--listen=10.200.0.1",
            ])
            .arg(format!("--base-path={}", repositories.path().display()));
        let server = Self {
            _daemon: Server::start(&mut daemon, 9418).await,
            project,
            repositories,
            _port,
        };
        server.git(&["init"]);
        server.commit();
        server
    }

    /// Serves the repositories over HTTP too, to the user `git` with the password `token`. Returns
    /// the URL that they are under.
    pub async fn serve_privately(&self, port: u16) -> (Server, String) {
        let root = self.repositories.path();
        let programs = root.join("cgi-bin");
        fs::create_dir_all(&programs).unwrap();
        let backend = "#!/bin/sh\nGIT_PROJECT_ROOT=.. GIT_HTTP_EXPORT_ALL=1 exec git http-backend";
        fs::write(programs.join("git"), backend).unwrap();
        succeed(Command::new("chmod").arg("+x").arg(programs.join("git")));
        fs::write(root.join("httpd.conf"), "/:git:token\n").unwrap();
        let address = format!("10.200.0.1:{port}");
        let mut httpd = inside_testbed("busybox");
        httpd.args(["httpd", "-f", "-p", &address, "-c", "httpd.conf", "-h"]);
        let server = Server::start(httpd.arg(root), port).await;
        (server, format!("http://{address}/cgi-bin/git"))
    }

    pub fn head(&self) -> String {
        let mut git = Command::new("git");
        let id = succeed(git.current_dir(&self.project).args(["rev-parse", "HEAD"]));
        id.trim().to_owned()
    }

    pub fn commit_edit(&self, file: &str, from: &str, to: &str) {
        replace_in(&self.project.path().join(file), from, to);
        self.commit();
    }

    pub fn commit(&self) {
        self.git(&["add", "."]);
        self.git(COMMIT);
    }

    pub fn git(&self, arguments: &[&str]) {
        let author = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        let mut git = Command::new("git");
        succeed(git.current_dir(&self.project).args(author).args(arguments));
    }
}

/// A program in the testbed that listens on a port until it is dropped.
pub struct Server(Child);

impl Server {
    async fn start(command: &mut Command, port: u16) -> Self {
        let server = Self(command.process_group(0).spawn().unwrap());
        for _ in 0..300 {
            let mut sockets = inside_testbed("ss");
            sockets.args(["-Hltn", &format!("sport = :{port}")]);
            if !sockets.output().unwrap().stdout.is_empty() {
                return server;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("{command:?} did not come up");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The daemon is some forks away from the script, but in its process group.
        let kill = format!("kill -9 -{}", self.0.id());
        let _ = Command::new("sh").args(["-c", &kill]).status();
        let _ = self.0.wait();
    }
}
