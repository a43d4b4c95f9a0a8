//! Runs `git`, unattended.

use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

/// A host that was started by a Git hook has these, and they would point at its repository.
const INHERITED_PLACES: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
];

/// The user's configuration gives credentials and proxies. These settings it may not change.
const SETTINGS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.autocrlf=false",
    "core.sparseCheckout=false",
    // A reflog would record the URL.
    "core.logAllRefUpdates=false",
    "protocol.ext.allow=never",
    "submodule.recurse=false",
    // Nothing may outlive the lock on the cache.
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
];

/// A command on the bare repository at `git_dir`.
pub(super) fn git(git_dir: &Path) -> Command {
    let mut command = Command::new("git");
    for name in INHERITED_PLACES {
        command.env_remove(name);
    }
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    command.arg("--git-dir").arg(git_dir);
    // Nobody is there to answer a prompt, so both Git and SSH should fail instead of asking.
    command
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("SSH_ASKPASS_REQUIRE", "force");
    if std::env::var_os("SSH_ASKPASS").is_none() {
        command.env("SSH_ASKPASS", "false");
    }
    // The cache has no remote for LFS to download from.
    command.env("GIT_LFS_SKIP_SMUDGE", "1");
    command.env("LC_ALL", "C");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Its output, or what it complained of. Dropping the future ends it, with its helpers.
pub(super) async fn run(command: &mut Command) -> Result<String, String> {
    #[cfg(unix)]
    command.process_group(0);
    let child = command
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("cannot run `git`; is it installed? {error}"))?;
    let mut group = Group(child.id());
    let output = child
        .wait_with_output()
        .await
        .map_err(|error| format!("lost track of `git`: {error}"))?;
    group.0 = None;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        }
        "" => Err(format!("`git` ended with {}", output.status)),
        complaint => Err(complaint.to_owned()),
    }
}

/// The process group of a `git` that has not ended.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self
            .0
            .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _already_gone =
                rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}
