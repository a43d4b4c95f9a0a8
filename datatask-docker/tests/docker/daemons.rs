//! Daemons other than the testbed's: a clone of it, one that is set up differently, and Podman.

use std::fs::{self, File};
use std::process::Stdio;

use datatask_core::executor::conformance::Trial;
use datatask_core::{Executor, LogStream};
use datatask_docker::bollard::Docker;
use datatask_docker::{DockerBuilder, DockerDeployer, DockerExecutor};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::*;

/// Runs in namespaces and a folder of its own, and ends when it is dropped.
struct OwnDaemon {
    process: Child,
    folder: TempDir,
}

impl OwnDaemon {
    async fn start(folder: TempDir, command: &str) -> Self {
        let script = format!(
            "for path in /run /var/lib /dev/shm; do mount -t tmpfs tmpfs $path; done; exec {command}"
        );
        let log = folder.path().join("log");
        let mut process = Command::new("unshare")
            .args(["--pid", "--mount", "--net", "--mount-proc", "--kill-child"])
            .args(["sh", "-ec", &script])
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(File::create(&log).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let socket = folder.path().join("socket");
        tokio::select! {
            () = eventually("the daemon", async || socket.exists()) => {}
            _ = process.wait() => panic!("{}", fs::read_to_string(log).unwrap()),
        }
        Self { process, folder }
    }

    /// It has the testbed's id, as on a cloned machine: Docker 20.10 takes the id from the
    /// machine's key, and later releases from this file.
    async fn docker(settings: Value) -> Self {
        let folder = TempDir::new().unwrap();
        let id = docker(&["info", "--format={{.ID}}"]).await;
        let files = [
            ("daemon.json", &*settings.to_string()),
            ("data/engine-id", &id),
        ];
        write_files(folder.path(), &files);
        let command = "dockerd --config-file daemon.json -H unix://$PWD/socket --data-root $PWD/data \
            --storage-driver vfs --bridge none --iptables=false --cgroup-parent /datatask-test";
        Self::start(folder, command).await
    }

    fn host(&self) -> String {
        format!("unix://{}/socket", self.folder.path().display())
    }

    fn client(&self) -> Docker {
        Docker::connect_with_host(&self.host()).unwrap()
    }

    async fn executor(&self) -> DockerExecutor {
        DockerExecutor::from_client(self.client()).await.unwrap()
    }

    async fn load_busybox(&self) {
        let archive = self.folder.path().join("busybox.tar");
        let archive = archive.to_str().unwrap();
        docker(&["save", "-o", archive, BUSYBOX]).await;
        docker(&["-H", &self.host(), "load", "-i", archive]).await;
    }
}

#[tokio::test]
#[ignore = "needs Podman, from the testbed"]
async fn podman_is_refused_by_name() {
    let command =
        "podman --root $PWD/data --storage-driver vfs system service -t 0 unix://$PWD/socket";
    let podman = OwnDaemon::start(TempDir::new().unwrap(), command).await;
    for error in [
        DockerExecutor::from_client(podman.client())
            .await
            .unwrap_err(),
        DockerBuilder::from_client(podman.client())
            .await
            .unwrap_err(),
        DockerDeployer::from_client(podman.client())
            .await
            .unwrap_err(),
    ] {
        assert!(!error.is_transient(), "{error}");
        assert_mentions(&error.to_string(), "this is Podman");
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn names_tell_apart_daemons_that_share_an_id() {
    let clone = OwnDaemon::docker(json!({})).await;
    let (ours, theirs) = (executor().await, clone.executor().await);
    let by_id = format!("docker:{}", docker(&["info", "--format={{.ID}}"]).await);
    assert_eq!(ours.scope().to_string(), by_id);
    assert_eq!(theirs.scope(), ours.scope());
    assert_eq!(ours.clone().with_scope("").scope(), ours.scope());
    assert_eq!(ours.with_scope("a").scope().to_string(), "docker:a");
    assert_eq!(theirs.with_scope("b").scope().to_string(), "docker:b");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_probe_fails_once_the_daemon_has_gone() {
    let mut daemon = OwnDaemon::docker(json!({})).await;
    let executor = daemon.executor().await;
    executor.probe().await.unwrap();
    daemon.process.kill().await.unwrap();
    eventually("a failed probe", async || executor.probe().await.is_err()).await;
    let error = executor.probe().await.unwrap_err();
    assert_mentions(&error.to_string(), "cannot reach Docker");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_daemon_that_drops_log_lines_by_default_drops_none_of_a_job() {
    for (defaults, option, expected) in [
        (json!({"mode": "non-blocking"}), "mode", "blocking"),
        (
            json!({"mode": "non-blocking", "max-buffer-size": "1k"}),
            "max-buffer-size",
            "1p",
        ),
    ] {
        let daemon = OwnDaemon::docker(json!({"log-driver": "local", "log-opts": defaults})).await;
        daemon.load_busybox().await;
        let attempt = attempt(script("seq 10000"));
        let name = attempt.id().workload_name();
        let trial = Trial::builder(daemon.executor().await.network("none"), attempt);
        let record = trial.run().finish().await;
        assert_eq!(record.stdout().len(), 10_000, "{:?}", record.outcome());
        assert_eq!(record.text(LogStream::System), [""; 0]);
        // Whether a large buffer overflows depends on the machine's speed.
        let format = format!("--format={{{{index .HostConfig.LogConfig.Config {option:?}}}}}");
        let found = docker(&["-H", &daemon.host(), "inspect", &format, &name]).await;
        assert_eq!(found, expected);
    }
}
