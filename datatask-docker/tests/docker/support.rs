//! What the tests share. Other suites may use the same daemon, so every name is unique.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datatask_core::definition::ManifestBuilder;
use datatask_core::executor::conformance::{FixedSecret, Record, Trial};
use datatask_core::{Attempt, AttemptId, Executor, Manifest, Reason, RunId};
use datatask_docker::DockerExecutor;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

pub const BUSYBOX: &str = "localhost:5000/busybox:1";
pub const PRIVATE_REGISTRY: &str = "localhost:5001";
pub const IDLE: &str = "echo ready; for i in $(seq 600); do sleep 1 & wait; done";

/// Fails rather than fall back on a daemon that is not the testbed's.
pub fn socket() -> String {
    let host = env::var("DOCKER_HOST").expect("run `eval \"$(.ci/testbed env)\"` first");
    host.strip_prefix("unix://").unwrap().to_owned()
}

pub async fn executor() -> DockerExecutor {
    socket();
    DockerExecutor::connect()
        .await
        .unwrap()
        .secrets(FixedSecret)
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", RunId::random())
}

pub fn script(text: &str) -> ManifestBuilder {
    Manifest::builder("test")
        .image(BUSYBOX)
        .cmd(["sh", "-c", text])
}

pub fn attempt(job: ManifestBuilder) -> Attempt {
    let id = AttemptId::new(RunId::random(), "job", 1);
    Attempt::builder(id, job.build().unwrap()).build().unwrap()
}

/// Runs a job, releases it, and checks that nothing is left.
pub async fn run(executor: &DockerExecutor, job: ManifestBuilder) -> Record {
    let attempt = attempt(job);
    let record = Trial::builder(executor.clone(), attempt.clone())
        .run()
        .finish()
        .await;
    release(executor, &attempt).await;
    record
}

pub async fn release(executor: &DockerExecutor, attempt: &Attempt) {
    executor.release(attempt.id()).await.unwrap();
    assert_eq!(leftovers(&attempt.id().workload_name()).await, "");
}

/// The containers and volumes whose names hold `name`.
pub async fn leftovers(name: &str) -> String {
    let filter = format!("name={name}");
    let containers = docker(&["ps", "-a", "--format={{.Names}}", "-f", &filter]).await;
    containers + &docker(&["volume", "ls", "-q", "-f", &filter]).await
}

#[track_caller]
pub fn assert_failed(record: &Record, reason: Reason, words: &str) {
    assert_eq!(record.outcome().reason(), Some(reason), "{record:#?}");
    assert_mentions(record.outcome().message().unwrap(), words);
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

pub async fn output_of(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().await.unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub async fn docker(args: &[&str]) -> String {
    socket();
    output_of(
        Command::new("docker")
            .env("DOCKER_BUILDKIT", "0")
            .args(args),
    )
    .await
}

pub async fn inspect(name: &str) -> Value {
    serde_json::from_str::<Value>(&docker(&["inspect", name]).await).unwrap()[0].take()
}

pub fn testbed(args: &[&str]) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/testbed"));
    command.args(args);
    command
}

/// Runs one test of this binary in a process of its own.
pub fn this_test(name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", name, "--include-ignored", "--nocapture"]);
    command
}

/// Runs the calling test again, in a process of its own that has these variables. In that process
/// it returns `false`, and the test goes on.
pub async fn ran_alone_with(variables: &[(&str, &str)]) -> bool {
    if env::var_os("ALONE").is_some() {
        return false;
    }
    let mut alone = this_test(std::thread::current().name().unwrap());
    alone.env("ALONE", "1").envs(variables.iter().copied());
    assert_mentions(&output_of(&mut alone).await, "1 passed");
    true
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            sleep(Duration::from_millis(200)).await;
        }
    };
    let waited = timeout(Duration::from_secs(120), waiting).await;
    assert!(waited.is_ok(), "waited in vain for {what}");
}

pub fn write_files(root: &Path, files: &[(&str, &str)]) {
    for (name, contents) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), contents).unwrap();
    }
}

/// Builds BusyBox and `instructions` as `tag`, with Docker's own client.
pub async fn make_image(tag: &str, instructions: &str) {
    let folder = TempDir::new().unwrap();
    let dockerfile = format!("FROM {BUSYBOX}\nLABEL test={tag}\n{instructions}");
    write_files(folder.path(), &[("Dockerfile", &dockerfile)]);
    docker(&["build", "-q", "-t", tag, folder.path().to_str().unwrap()]).await;
}

/// A configuration folder, as `docker login` leaves it.
pub fn login(registry: &str, password: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let config =
        json!({"auths": {registry: {"auth": STANDARD.encode(format!("tester:{password}"))}}});
    write_files(folder.path(), &[("config.json", &config.to_string())]);
    folder
}

/// A server on the daemon's network, which ends when this is dropped and its input closes.
pub struct Server {
    _shell: tokio::process::Child,
}

impl Server {
    pub async fn start(port: u16, command: &[&str]) -> Self {
        let mut shell = testbed(&["inside", "sh", "-c", r#""$@" & read -r _; kill $!"#, "sh"]);
        shell
            .args(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let server = Self {
            _shell: shell.spawn().unwrap(),
        };
        let filter = format!("sport = :{port}");
        let listens = async || {
            !output_of(&mut testbed(&["inside", "ss", "-Hltn", &filter]))
                .await
                .is_empty()
        };
        eventually("the server", listens).await;
        server
    }
}

pub fn some_port() -> u16 {
    fastrand::u16(20_000..30_000)
}
