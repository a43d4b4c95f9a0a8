//! Turns an attempt into a running program.

use std::future::ready;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use rustix::io::Errno;
use tokio::process::Command;

use super::child::Child;
use super::files::{Files, SecretCopy};
use super::secrets::Resolved;
use super::survivors;
use crate::executor::{Attempt, Context};

/// Which of the host's variables a program gets.
#[derive(Clone)]
pub enum Inheritance {
    AllBut(Vec<String>),
    Nothing,
}

impl Default for Inheritance {
    fn default() -> Self {
        Self::AllBut(Vec::new())
    }
}

/// Starts the program, or says why it cannot start. If the future is dropped, it has not.
pub async fn launch(
    attempt: &Attempt,
    context: &Context,
    files: &Files,
    secrets: &Resolved,
    inheritance: &Inheritance,
) -> Result<(Child, Option<SecretCopy>), String> {
    let (program, arguments) = attempt.cmd().split_first().ok_or("it has no cmd")?;
    let wait = |error: &io::Error| context.waiting(format!("the host has no room: {error}"));
    let cannot_write = |error| {
        let folder = std::env::temp_dir();
        format!("cannot write its files in {}: {error}", folder.display())
    };

    // Nothing here may call for `pre_exec`, which would turn posix_spawn into a slow fork.
    let mut command = Command::new(program);
    command
        .args(arguments)
        .args(attempt.args())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .env_remove("DATATASK_SECRET_DIR")
        .env_remove("DATATASK_REPORT_PREFIX")
        .env_remove("DATATASK_DONE")
        .env_remove("DATATASK_PRODUCES");
    match inheritance {
        Inheritance::Nothing => _ = command.env_clear(),
        Inheritance::AllBut(names) => {
            for name in names {
                command.env_remove(name);
            }
        }
    }
    if let Some(folder) = attempt.folder() {
        command.current_dir(folder);
    }
    let mut secret_copy = None;
    if let Some(secret) = &secrets.folder {
        let copy = despite_shortage(|| files.write_secret(secret), wait).await;
        let SecretCopy(folder) = secret_copy.insert(copy.map_err(cannot_write)?);
        command.env("DATATASK_SECRET_DIR", &folder);
        command.env("GOOGLE_APPLICATION_CREDENTIALS", folder.join("key.json"));
    }
    command.envs(secrets.env.iter().map(|(name, value)| (name, value)));
    command.env("DATATASK_OUTPUT", &files.output);
    let created = despite_shortage(|| files.create_output(), wait).await;
    created.map_err(cannot_write)?;

    let spawned = despite_shortage(|| command.spawn(), wait).await;
    let process = spawned.map_err(|error| match attempt.folder() {
        Some(folder) if !folder.is_dir() => format!("its folder {} is gone", folder.display()),
        _ if error.kind() == io::ErrorKind::NotFound && program.contains(' ') => format!(
            "cannot run {program:?}: {error}; no shell reads `cmd`, so make each word an item of its list"
        ),
        _ => format!("cannot run {program:?}: {error}"),
    })?;
    if let Some(pid) = process.id()
        && let Err(error) = survivors::note_leader(pid, files)
    {
        tracing::debug!(%error, pid, "after a crash, only its environment will identify it");
    }
    Ok((Child::new(process), secret_copy))
}

/// Tries again while the host is out of processes or file descriptors, which other attempts give
/// back as they end: a wide fan-out then queues rather than fails.
pub async fn despite_shortage<T>(
    mut action: impl FnMut() -> io::Result<T>,
    mut on_wait: impl FnMut(&io::Error),
) -> io::Result<T> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_secs(1))
        .with_jitter()
        .without_max_times();
    let is_shortage = |error: &io::Error| {
        let errno = Errno::from_io_error(error);
        matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN))
    };
    (|| ready(action()))
        .retry(backoff)
        .when(is_shortage)
        .notify(|error, _| on_wait(error))
        .await
}
