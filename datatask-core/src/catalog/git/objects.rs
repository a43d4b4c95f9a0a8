//! The bare repository that a remote is fetched into. Its user holds the cache's lock.

use std::io;
use std::path::{Path, PathBuf};

use tokio::fs;

use super::Repository;
use super::program::{git, run};

const FETCHED: &str = "refs/datatask/fetched";

/// How a repository names its objects. Git fetches only between repositories that agree on it.
#[derive(Clone, Copy, PartialEq)]
enum Hash {
    Sha1,
    Sha256,
}

impl Hash {
    fn of_commit(id: &str) -> Option<Self> {
        match id.len() {
            _ if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) => None,
            40 => Some(Self::Sha1),
            64 => Some(Self::Sha256),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Sha1 => Self::Sha256,
            Self::Sha256 => Self::Sha1,
        }
    }
}

pub(super) fn is_commit_id(text: &str) -> bool {
    Hash::of_commit(text).is_some()
}

pub(super) struct Objects(pub PathBuf);

impl Objects {
    /// Fetches the revision and returns its commit. `staging` is a free path on the same disk.
    pub async fn fetch(&self, repository: &Repository, staging: &Path) -> Result<String, String> {
        let existing = self.hash().await;
        let hash = Hash::of_commit(repository.revision())
            .or(existing)
            .unwrap_or(Hash::Sha1);
        if existing != Some(hash) {
            self.create(hash, staging).await?;
        }
        let mut fetched = self.run_fetch(repository).await;
        // The remote's hash is learnt only by asking it.
        if fetched
            .as_ref()
            .is_err_and(|complaint| is_hash_mismatch(complaint))
        {
            self.create(hash.other(), staging).await?;
            fetched = self.run_fetch(repository).await;
        }
        fetched.map_err(|complaint| explain(complaint, repository.revision()))?;
        let commit =
            run(git(&self.0).args(["rev-parse", "--verify", &format!("{FETCHED}^{{commit}}")]))
                .await?;
        is_commit_id(&commit)
            .then_some(commit)
            .ok_or_else(|| "`git` did not name a commit".to_owned())
    }

    /// `None` if the repository must be made anew: it is absent, or keeps its references in a
    /// reftable, whose stale locks are not cleared.
    async fn hash(&self) -> Option<Hash> {
        let config = fs::read_to_string(self.0.join("config")).await.ok()?;
        if config.contains("reftable") {
            None
        } else if config.contains(Hash::Sha256.name()) {
            Some(Hash::Sha256)
        } else {
            Some(Hash::Sha1)
        }
    }

    /// Replaces whatever is there with an empty repository, whatever Git's defaults are.
    async fn create(&self, hash: Hash, staging: &Path) -> Result<(), String> {
        let mut init = git(staging);
        init.env("GIT_DEFAULT_HASH", hash.name())
            .env("GIT_DEFAULT_REF_FORMAT", "files");
        run(init.args(["init", "--quiet", "--bare", "--template="])).await?;
        let replaced = async {
            // The next update clears what is left beside `staging`.
            let old = staging.with_extension(format!("before-{}", hash.name()));
            match fs::rename(&self.0, old).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                _ => fs::rename(staging, &self.0).await,
            }
        };
        replaced
            .await
            .map_err(|error| format!("cannot make {}: {error}", self.0.display()))
    }

    async fn run_fetch(&self, repository: &Repository) -> Result<String, String> {
        // Only a `git` that was killed can have left this, since we hold the cache's lock.
        let _usually_absent = fs::remove_file(self.0.join(format!("{FETCHED}.lock"))).await;
        let mut command = git(&self.0);
        command.args([
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            "--",
        ]);
        command
            .arg(repository.remote.expose())
            .arg(format!("+{}:{FETCHED}", repository.revision()));
        run(&mut command).await
    }
}

/// As version 2 of Git's protocol says it, and as the earlier ones do.
fn is_hash_mismatch(complaint: &str) -> bool {
    complaint.contains("mismatched algorithms") || complaint.contains("repository's object format")
}

fn explain(complaint: String, revision: &str) -> String {
    if complaint.contains("unknown option") {
        "the `git` program is too old; install Git 2.29 or later".to_owned()
    } else if !complaint.contains("couldn't find remote ref") {
        complaint
    } else if revision == "HEAD" {
        "it has no default branch; push a commit, or name a revision".to_owned()
    } else {
        format!("it has no revision `{revision}`; write a branch, a tag or a full commit id")
    }
}
