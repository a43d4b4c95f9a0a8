//! Git 3 makes repositories with SHA-256 and reftables, where Git 2 makes them with SHA-1 and files.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::git::Origin;
use super::{name, write};
use crate::definition::run_with_variables;

fn objects(origin: &Origin) -> PathBuf {
    let mut folders = fs::read_dir(origin.cache()).unwrap();
    folders.next().unwrap().unwrap().path().join("objects.git")
}

#[tokio::test]
async fn a_repository_of_either_hash_is_served_by_branch_and_by_commit() {
    for hash in ["sha1", "sha256"] {
        let origin = Origin::with_hash(hash);
        origin.commit("one");
        let catalog = origin.catalog(Duration::ZERO);
        assert_eq!(name(&catalog, "etl/load").await, "one");
        assert!(!objects(&origin).join("reftable").exists());
        let tip = origin.commit("two");
        assert_eq!(name(&catalog, "etl/load").await, "two");
        let pinned = origin.catalog_at(&format!("#{tip}")).build().unwrap();
        assert_eq!(name(&pinned, "etl/load").await, "two");
    }
}

#[test]
fn the_defaults_of_git_3_make_no_difference() {
    let home = tempfile::tempdir().unwrap();
    for protocol in [0, 2] {
        let config = format!(
            "[init]\ndefaultObjectFormat = sha256\ndefaultRefFormat = reftable\n[protocol]\nversion = {protocol}\n"
        );
        write(home.path(), "config", &config);
        run_with_variables(
            "catalog::git_formats::a_repository_of_either_hash_is_served_by_branch_and_by_commit",
            &[("GIT_CONFIG_GLOBAL", home.path().join("config").as_os_str())],
        );
    }
}

#[tokio::test]
async fn a_cache_that_was_made_in_another_format_is_made_anew() {
    for extension in ["objectformat = sha256", "refstorage = reftable"] {
        let origin = Origin::new();
        origin.commit("one");
        let catalog = origin.catalog(Duration::ZERO);
        catalog.refresh().await.unwrap();
        let objects = objects(&origin);
        fs::remove_dir_all(&objects).unwrap();
        origin.git(&["init", "--bare", objects.to_str().unwrap()]);
        let config = format!(
            "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\n{extension}\n"
        );
        write(&objects, "config", &config);
        write(&objects, "reftable/tables.list.lock", "");

        origin.commit("two");
        catalog.refresh().await.unwrap();
        assert_eq!(name(&catalog, "etl/load").await, "two");
    }
}
