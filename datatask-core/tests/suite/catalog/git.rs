use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use datatask_core::catalog::{CatalogError, GitCatalog, GitCatalogBuilder, Repository};
use datatask_core::{Catalog, Directory};
use futures_util::future::join_all;
use tempfile::{TempDir, tempdir};

use super::{get, list, name, refusal, write_task};

/// A repository to fetch from, and a cache beside it.
pub struct Origin(pub TempDir);

impl Origin {
    pub fn new() -> Self {
        Self::with_hash("sha1")
    }

    pub fn with_hash(hash: &str) -> Self {
        let origin = Self(tempdir().unwrap());
        fs::create_dir(origin.path()).unwrap();
        origin.git(&["init", "--initial-branch=main", "--object-format", hash]);
        origin
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("origin")
    }

    pub fn cache(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    pub fn git(&self, args: &[&str]) -> String {
        let mut command = Command::new("git");
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        let output = command
            .current_dir(self.path())
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits the task `load` under this name.
    pub fn commit(&self, name: &str) -> String {
        write_task(&self.path(), "load", name);
        self.git(&["add", "."]);
        self.git(&["commit", "--message", name]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn catalog_at(&self, suffix: &str) -> GitCatalogBuilder {
        let repository = format!("etl={}{suffix}", self.path().display());
        GitCatalog::builder(self.cache()).repository(repository.parse().unwrap())
    }

    pub fn catalog(&self, max_age: Duration) -> GitCatalog {
        self.catalog_at("").max_age(max_age).build().unwrap()
    }
}

#[tokio::test]
async fn a_push_changes_the_next_snapshot_but_not_one_in_use() {
    let origin = Origin::new();
    let first = origin.commit("one");
    let catalog = origin.catalog(Duration::ZERO);
    let in_use = catalog.snapshot().await.unwrap().unwrap();
    let entry = get(&in_use, "etl/load").await.unwrap();
    assert_eq!(entry.revision(), Some(("etl", &*first)));
    assert_eq!(entry.file(), Some("etl/load/manifest.json"));

    let second = origin.commit("two");
    let next = catalog.snapshot().await.unwrap().unwrap();
    assert_eq!(
        get(&next, "etl/load").await.unwrap().revision(),
        Some(("etl", &*second))
    );
    assert_eq!(name(&in_use, "etl/load").await, "one");
    assert!(
        fs::read_to_string(entry.folder().unwrap().join("manifest.json"))
            .unwrap()
            .contains("one")
    );
}

#[tokio::test]
async fn within_its_max_age_only_a_refresh_fetches() {
    let origin = Origin::new();
    origin.commit("one");
    let catalog = origin.catalog(Duration::MAX);
    let before = catalog.fingerprint().await.unwrap();
    let unread = catalog.snapshot().await.unwrap().unwrap();
    origin.git(&["checkout", "--orphan", "rewritten"]);
    origin.commit("two");
    assert_eq!(catalog.fingerprint().await.unwrap(), before);

    catalog.refresh().await.unwrap();
    assert_ne!(catalog.fingerprint().await.unwrap(), before);
    assert_eq!(name(&catalog, "etl/load").await, "two");
    assert_eq!(name(&unread, "etl/load").await, "one");
}

#[tokio::test]
async fn a_revision_is_a_branch_a_tag_or_a_commit() {
    let origin = Origin::new();
    let commit = origin.commit("by id");
    origin.commit("by tag");
    origin.git(&["tag", "--annotate", "--message=v", "etl@1.0"]);
    origin.commit("by branch");
    origin.git(&["branch", "release/1"]);
    origin.commit("by default");
    for (revision, expected) in [
        (&*commit, "by id"),
        ("etl@1.0", "by tag"),
        ("release/1", "by branch"),
    ] {
        let catalog = origin.catalog_at(&format!("#{revision}")).build().unwrap();
        assert_eq!(name(&catalog, "etl/load").await, expected);
    }
    let message = refusal(&origin.catalog_at("#mian").build().unwrap(), "etl/load").await;
    assert!(message.contains("it has no revision `mian`"), "{message}");
}

#[tokio::test]
async fn the_last_good_commit_serves_while_the_remote_is_down_even_after_a_restart() {
    let origin = Origin::new();
    origin.commit("one");
    let (running, away) = (origin.catalog(Duration::ZERO), origin.0.path().join("away"));
    running.refresh().await.unwrap();
    fs::rename(origin.path(), &away).unwrap();

    for catalog in [&running, &origin.catalog(Duration::ZERO)] {
        let entry = get(catalog, "etl/load").await.unwrap();
        assert!(
            entry.warnings()[0]
                .message()
                .starts_with("using the last good commit")
        );
        assert!(
            catalog
                .refresh()
                .await
                .unwrap_err()
                .to_string()
                .contains("cannot fetch the repository `etl`")
        );
    }
    fs::rename(&away, origin.path()).unwrap();
    assert!(
        get(&running, "etl/load")
            .await
            .unwrap()
            .warnings()
            .is_empty()
    );
}

#[tokio::test]
async fn a_repository_that_was_never_fetched_fails_alone_and_recovers_at_once() {
    let (origin, empty) = (Origin::new(), Origin::new());
    origin.commit("one");
    let other = Repository::new("other", empty.path().to_str().unwrap()).unwrap();
    let catalog = origin.catalog_at("").repository(other).build().unwrap();
    let snapshot = catalog.snapshot().await.unwrap().unwrap();
    assert_eq!(name(&snapshot, "etl/load").await, "one");
    assert!(matches!(
        get(&snapshot, "other/load").await,
        Err(CatalogError::Unavailable(_))
    ));
    assert!(
        catalog.list().await.is_err(),
        "a short list would look like deleted schedules"
    );
    empty.commit("two");
    assert_eq!(list(&catalog).await, ["etl/load", "other/load"]);
}

#[tokio::test]
async fn other_references_go_to_the_fallback() {
    let (origin, local) = (Origin::new(), tempdir().unwrap());
    write_task(&origin.path(), ".", "root");
    let commit = origin.commit("one");
    write_task(local.path(), "ops/alert", "local");
    write_task(local.path(), "etl/shadowed", "local");
    let catalog = origin
        .catalog_at("")
        .fallback(Directory::new(local.path()))
        .build()
        .unwrap();

    assert_eq!(list(&catalog).await, ["etl", "etl/load", "ops/alert"]);
    assert_eq!(name(&catalog, "etl").await, "root");
    assert_eq!(
        name(&catalog.snapshot().await.unwrap().unwrap(), "ops/alert").await,
        "local"
    );
    let message = refusal(&catalog, "etl/lod").await;
    assert!(
        message.ends_with(&format!("at commit {commit:.12}; did you mean `etl/load`?")),
        "{message}"
    );
    let before = catalog.fingerprint().await.unwrap();
    write_task(local.path(), "ops/new", "local");
    assert_ne!(catalog.fingerprint().await.unwrap(), before);
    assert!(
        refusal(&origin.catalog(Duration::MAX), "ops/alert")
            .await
            .contains("start with one of `etl`")
    );
}

#[tokio::test]
async fn catalogs_that_share_a_cache_do_not_disturb_each_other() {
    let origin = Origin::new();
    for version in ["one", "two"] {
        origin.commit(version);
        let catalogs: Vec<_> = (0..6).map(|_| origin.catalog(Duration::ZERO)).collect();
        for entry in join_all(catalogs.iter().map(|catalog| get(catalog, "etl/load"))).await {
            let entry = entry.unwrap();
            assert_eq!(
                (entry.definition().name(), entry.warnings()),
                (version, &[][..])
            );
        }
    }
}

#[tokio::test]
async fn what_a_killed_fetch_leaves_does_not_stop_the_next() {
    let origin = Origin::new();
    origin.commit("one");
    origin.catalog(Duration::ZERO).refresh().await.unwrap();
    let cache = fs::read_dir(origin.cache())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    super::write(&cache, "objects.git/refs/datatask/fetched.lock", "");
    super::write(&cache, "staging/half/file", "");
    origin.commit("two");
    assert_eq!(
        name(&origin.catalog(Duration::ZERO), "etl/load").await,
        "two"
    );
    assert!(!cache.join("staging/half").exists());
}

#[tokio::test]
async fn a_superseded_checkout_is_removed_once_it_has_been_kept_long_enough() {
    let origin = Origin::new();
    let catalog = origin
        .catalog_at("")
        .max_age(Duration::ZERO)
        .keep_checkouts(Duration::ZERO)
        .build()
        .unwrap();
    origin.commit("one");
    let old = get(&catalog, "etl/load").await.unwrap();
    origin.commit("two");
    let new = get(&catalog, "etl/load").await.unwrap();
    assert!(!old.folder().unwrap().exists() && new.folder().unwrap().exists());
}

#[tokio::test]
async fn a_repository_named_dot_is_the_root_and_named_ones_lie_over_it() {
    let (root, named, local) = (Origin::new(), Origin::new(), tempdir().unwrap());
    write_task(&root.path(), ".", "top");
    write_task(&root.path(), "etl/hidden", "hidden");
    let commit = root.commit("of the root");
    named.commit("named");
    write_task(local.path(), "local", "local");
    let catalog = named
        .catalog_at("")
        .repository(format!(".={}", root.path().display()).parse().unwrap())
        .fallback(Directory::new(local.path()))
        .build()
        .unwrap();

    assert_eq!(list(&catalog).await, [".", "etl/load", "load"]);
    for (reference, expected) in [(".", "top"), ("etl/load", "named"), ("load", "of the root")] {
        assert_eq!(name(&catalog, reference).await, expected);
    }
    let entry = get(&catalog, "load").await.unwrap();
    assert_eq!(entry.revision(), Some((".", &*commit)));
    assert_eq!(entry.file(), Some("load/manifest.json"));
    assert!(
        refusal(&catalog, "lod")
            .await
            .ends_with("did you mean `load`?")
    );
    assert!(matches!(
        get(&catalog, "local").await,
        Err(CatalogError::NotFound { .. })
    ));
}

#[tokio::test]
async fn a_repository_that_keeps_failing_shows_in_health_until_it_is_fetched() {
    let origin = Origin::new();
    let commit = origin.commit("first");
    let catalog = origin.catalog(Duration::MAX);
    let builder = datatask_core::Engine::builder(datatask_core::from_fn(|_, _| async {}));
    let engine = builder.catalog(catalog.clone()).start().await.unwrap();
    catalog.refresh().await.unwrap();
    let away = origin.path().with_extension("away");
    std::fs::rename(origin.path(), &away).unwrap();
    for _ in 0..10 {
        assert!(engine.health().await.is_ok());
        catalog.refresh().await.unwrap_err();
    }
    assert!(
        engine.health().await.faults()[0]
            .message()
            .contains(&commit)
    );
    std::fs::rename(away, origin.path()).unwrap();
    catalog.refresh().await.unwrap();
    assert!(engine.health().await.is_ok());
}
