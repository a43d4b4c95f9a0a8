//! One repository's folder in the cache, which several processes may share.
//!
//! | Entry | |
//! |---|---|
//! | `lock` | Held by whoever changes anything else |
//! | `objects.git` | A bare repository, with no remote in its configuration |
//! | `commits/ID`, `commits/ID.used` | A checkout, and a file that is touched when it is read |
//! | `current` | The last commit that was fetched and checked out |
//! | `staging` | What is being made. Everything appears elsewhere by a rename, so whole or not at all |

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::fs;

use super::Repository;
use super::objects::{Objects, is_commit_id};
use super::program::{git, run};
use super::repository::ROOT;

const LOCK_POLL: Duration = Duration::from_millis(25);

pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, repository: &Repository) -> Self {
        let digest = Sha256::digest(format!(
            "{}\0{}",
            repository.remote.identity(),
            repository.revision()
        ));
        let suffix: String = digest
            .iter()
            .take(8)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        // A folder that starts with `.` would be hidden from whoever looks into the cache.
        let name = if repository.name() == ROOT {
            "root"
        } else {
            repository.name()
        };
        Self {
            folder: root.join(format!("{name}-{suffix}")),
        }
    }

    pub fn checkout(&self, commit: &str) -> PathBuf {
        self.folder.join("commits").join(commit)
    }

    /// Keeps a checkout from being pruned. Blocks.
    pub fn mark_used(&self, commit: &str) {
        if let Err(error) = std::fs::write(self.checkout(commit).with_extension("used"), "used\n") {
            tracing::debug!(commit, %error, "cannot mark a checkout as used");
        }
    }

    /// The last commit that any process checked out.
    pub async fn last_good(&self) -> Option<String> {
        let commit = fs::read_to_string(self.folder.join("current")).await.ok()?;
        (is_commit_id(&commit) && exists(&self.checkout(&commit)).await).then_some(commit)
    }

    /// Fetches the revision, checks it out, and returns its commit. An error may hold credentials.
    pub async fn update(&self, repository: &Repository, keep: Duration) -> Result<String, String> {
        let previous = self.last_good().await;
        if let Some(commit) = previous.filter(|commit| commit == repository.revision()) {
            return Ok(commit);
        }
        let unusable =
            |error: io::Error| format!("cannot use the cache {}: {error}", self.folder.display());
        let _lock = self.lock().await.map_err(unusable)?;
        let staging = self.fresh_staging().await.map_err(unusable)?;

        let objects = Objects(self.folder.join("objects.git"));
        let commit = objects.fetch(repository, &staging).await?;

        let checkout = self.checkout(&commit);
        if !exists(&checkout).await {
            fs::create_dir_all(&staging).await.map_err(unusable)?;
            let mut command = git(&objects.0);
            command
                .env("GIT_INDEX_FILE", staging.with_extension("index"))
                .arg("--work-tree")
                .arg(&staging);
            run(command.args(["read-tree", "--reset", "-u", &commit])).await?;
            let tree = staging.clone();
            in_background(move || remove_links_out_of(&tree))
                .await
                .map_err(unusable)?;
            fs::rename(&staging, &checkout).await.map_err(unusable)?;
        }
        fs::write(checkout.with_extension("used"), "used\n")
            .await
            .map_err(unusable)?;
        if self.last_good().await.as_ref() != Some(&commit) {
            fs::write(&staging, &commit).await.map_err(unusable)?;
            fs::rename(&staging, self.folder.join("current"))
                .await
                .map_err(unusable)?;
        }
        if let Err(error) = self.prune(&commit, keep, &staging).await {
            tracing::warn!(cache = %self.folder.display(), %error, "cannot remove old checkouts");
        }
        Ok(commit)
    }

    /// The system releases it when the file is closed, so a crash leaves none behind.
    async fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.folder.join("commits")).await?;
        let file = fs::File::create(self.folder.join("lock"))
            .await?
            .into_std()
            .await;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// A path that does not exist yet, and that no link in a repository could have named.
    async fn fresh_staging(&self) -> io::Result<PathBuf> {
        let staging = self.folder.join("staging");
        if let Err(error) = fs::remove_dir_all(&staging).await {
            tracing::trace!(%error, "nothing was cleared from staging");
        }
        fs::create_dir_all(&staging).await?;
        Ok(staging.join(format!("{:016x}", fastrand::u64(..))))
    }

    async fn prune(&self, current: &str, keep: Duration, staging: &Path) -> io::Result<()> {
        let mut entries = fs::read_dir(self.folder.join("commits")).await?;
        while let Some(entry) = entries.next_entry().await? {
            let name = entry.file_name();
            let Some(commit) = name.to_str().and_then(|name| name.strip_suffix(".used")) else {
                continue;
            };
            if commit != current
                && entry
                    .metadata()
                    .await?
                    .modified()?
                    .elapsed()
                    .is_ok_and(|idle| idle > keep)
            {
                if is_commit_id(commit) && exists(&self.checkout(commit)).await {
                    let doomed = staging.with_extension(commit);
                    fs::rename(self.checkout(commit), &doomed).await?;
                    fs::remove_dir_all(doomed).await?;
                }
                fs::remove_file(entry.path()).await?;
            }
        }
        Ok(())
    }
}

/// Builds and processes read a checkout too, so links that leave it are removed once and for all.
fn remove_links_out_of(tree: &Path) -> io::Result<()> {
    let root = tree.canonicalize()?;
    let mut pending = vec![root.clone()];
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            if kind.is_dir() {
                pending.push(path);
            } else if kind.is_symlink()
                && !path
                    .canonicalize()
                    .is_ok_and(|target| target.starts_with(&root))
            {
                let link = path.strip_prefix(&root).unwrap_or(&path).display();
                tracing::warn!(%link, "leaving out a symbolic link that leads to nothing in its repository");
                std::fs::remove_file(&path)?;
            }
        }
    }
    Ok(())
}

async fn in_background(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    tokio::task::spawn_blocking(work).await?
}

async fn exists(path: &Path) -> bool {
    fs::try_exists(path).await.unwrap_or(false)
}
