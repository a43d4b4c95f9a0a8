//! What the tests share.

use std::fmt::Debug;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use chrono::Utc;
use datatask_core::store::{
    Lease, NewRun, RunProgress, RunRecord, RunWrite, Store, StoreError, StoreErrorKind,
};
use datatask_core::{RunId, RunState};

pub const TTL: Duration = Duration::from_secs(600);
pub const DEADLINE: Duration = Duration::from_secs(120);

pub fn new_run(target: &str) -> NewRun {
    let record = RunRecord::new(RunId::random(), target, Utc::now());
    NewRun::new(record, RunProgress::new(RunState::Running))
}

pub async fn create_run(store: &impl Store) -> RunId {
    store.create_run(&new_run("job"), TTL).await.unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, StoreError>, kind: StoreErrorKind, hint: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(hint), "{error}");
}

pub fn append(run: &RunId, sequence: u64) -> [RunWrite; 1] {
    let mut write = RunWrite::new(Lease::new(run.clone(), 1), sequence);
    write.entry = Some(vec![7; 100]);
    [write]
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < DEADLINE, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Another process that runs one test, which finds its part in [`Child::role`]. Killed on drop.
pub struct Child(pub std::process::Child);

impl Child {
    const ROLE: &str = "DATATASK_TEST_ROLE";

    pub fn spawn(test: &str, role: &str) -> Self {
        Self(Self::command(test, role).spawn().unwrap())
    }

    pub fn command(test: &str, role: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test, "--exact", "--include-ignored", "--nocapture"]);
        command.env(Self::ROLE, role).stdin(Stdio::piped());
        command.stdout(Stdio::null());
        command
    }

    /// What this process was given by its parent, if it is a child.
    pub fn role() -> Option<String> {
        std::env::var(Self::ROLE).ok()
    }

    /// In a child, returns once the parent has closed its standard input, or has died.
    pub async fn released() {
        let read = || std::io::stdin().read_line(&mut String::new());
        tokio::task::spawn_blocking(read).await.unwrap().unwrap();
    }

    /// Releases the child, and waits for it to succeed.
    pub async fn finish(mut self) {
        self.0.stdin.take();
        until("a child ends", async || {
            self.0.try_wait().unwrap().is_some()
        })
        .await;
        assert!(self.0.wait().unwrap().success());
    }

    #[cfg(all(unix, feature = "postgres"))]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
