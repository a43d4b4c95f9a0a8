//! What an attempt keeps in the temporary folder until it is released.
//!
//! The names follow from the attempt's id, so another engine finds them and a stranger cannot guess
//! them. Each is created afresh, never through something that was already there.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{self, Path, PathBuf};

use super::command::despite_shortage;
use crate::executor::{Outcome, Outputs, Secret};
use crate::{AttemptId, Reason};

pub struct Files {
    /// `$DATATASK_OUTPUT`.
    pub output: PathBuf,
    /// A symbolic link that holds a note on the first process: the cheapest atomic write.
    leader: PathBuf,
    secret: PathBuf,
}

impl Files {
    pub fn of(attempt: &AttemptId) -> Self {
        let stem = std::env::temp_dir().join(attempt.workload_name());
        // The program runs in another folder.
        let stem = path::absolute(&stem).unwrap_or(stem);
        Self {
            output: stem.with_extension("output"),
            leader: stem.with_extension("leader"),
            secret: stem.with_extension("secret"),
        }
    }

    pub fn create_output(&self) -> io::Result<()> {
        create(&self.output, 0o600).map(drop)
    }

    pub async fn add_outputs(&self, outcome: Outcome) -> Outcome {
        match despite_shortage(|| self.read_output(), |_| {}).await {
            Ok(contents) => outcome.with_output_file(&contents),
            Err(error) if outcome.is_success() => {
                let message = format!("cannot read $DATATASK_OUTPUT: {error}");
                Outcome::failed(Reason::BadOutput, message).with_exit_code(0)
            }
            Err(_) => outcome,
        }
    }

    fn read_output(&self) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        // A pipe in its place, which would block, has no length either.
        if fs::metadata(&self.output)?.len() > 0 {
            let mut file = File::open(&self.output)?.take(Outputs::LIMIT as u64);
            file.read_to_end(&mut contents)?;
        }
        Ok(contents)
    }

    pub fn write_leader(&self, note: &str) -> io::Result<()> {
        symlink(note, &self.leader)
    }

    /// Another user's note is never believed, since it says whom to kill.
    pub fn read_leader(&self) -> Option<String> {
        let owner = fs::symlink_metadata(&self.leader).ok()?.uid();
        let note = fs::read_link(&self.leader).ok()?;
        (owner == rustix::process::geteuid().as_raw()).then(|| note.display().to_string())
    }

    pub fn write_secret(&self, secret: &Secret) -> io::Result<SecretCopy> {
        DirBuilder::new().mode(0o700).create(&self.secret)?;
        let copy = SecretCopy(self.secret.clone());
        for (key, value) in secret.iter() {
            if key.contains('/') {
                return Err(io::Error::other(format!("{key:?} cannot name a file")));
            }
            create(&copy.0.join(key), 0o400)?.write_all(value)?;
        }
        Ok(copy)
    }

    pub fn remove(&self) -> io::Result<()> {
        let removals = [
            (&self.secret, fs::remove_dir_all(&self.secret)),
            (&self.leader, fs::remove_file(&self.leader)),
            (&self.output, fs::remove_file(&self.output)),
        ];
        for (path, removal) in removals {
            if let Err(error) = removal
                && error.kind() != io::ErrorKind::NotFound
            {
                let message = format!("cannot remove {}: {error}", path.display());
                return Err(io::Error::new(error.kind(), message));
            }
        }
        Ok(())
    }
}

/// `$DATATASK_SECRET_DIR`, which stays on disk no longer than the program needs it.
pub struct SecretCopy(pub PathBuf);

impl Drop for SecretCopy {
    fn drop(&mut self) {
        // `release` tries again, and reports a failure.
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn create(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(mode).open(path)
}
