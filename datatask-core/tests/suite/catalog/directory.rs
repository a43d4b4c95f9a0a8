use std::fs;

use datatask_core::catalog::CatalogError;
use datatask_core::{Catalog, Definition, Directory};
use tempfile::{TempDir, tempdir};

use super::{get, list, name, refusal, write, write_task};

const PIPELINE: &str = r#"{"name": "all", "tasks": [{"name": "a", "namespacetask": "etl/load"}]}"#;

fn workspace() -> (TempDir, Directory) {
    let root = tempdir().unwrap();
    write_task(root.path(), "etl/load", "loader");
    write(root.path(), "etl/all/pipeline.json", PIPELINE);
    let catalog = Directory::new(root.path());
    (root, catalog)
}

#[tokio::test]
async fn a_reference_is_the_folder_and_not_the_name_inside() {
    let (root, catalog) = workspace();
    let entry = get(&catalog, "etl/all").await.unwrap();
    assert!(matches!(entry.definition(), Definition::Pipeline(_)));
    assert_eq!(
        entry.file(),
        root.path().join("etl/all/pipeline.json").to_str()
    );
    assert_eq!(
        entry.folder().unwrap(),
        root.path().join("etl/all").canonicalize().unwrap()
    );
    assert!(matches!(
        get(&catalog, "etl/loader").await,
        Err(CatalogError::NotFound { .. })
    ));
}

#[tokio::test]
async fn a_missing_task_says_where_it_was_sought_and_what_was_meant() {
    let (root, catalog) = workspace();
    for slip in ["etl/laod", "load", "etl/load/manifest.json"] {
        let message = refusal(&catalog, slip).await;
        assert!(
            message.contains(root.path().canonicalize().unwrap().to_str().unwrap()),
            "{message}"
        );
        assert!(message.ends_with("did you mean `etl/load`?"), "{message}");
    }
    let nowhere = Directory::new(root.path().join("nowhere"));
    assert!(matches!(
        nowhere.list().await,
        Err(CatalogError::Unavailable(_))
    ));
}

#[tokio::test]
async fn listing_keeps_broken_files_and_skips_what_is_not_ours() {
    let (root, catalog) = workspace();
    write(root.path(), "etl/broken/manifest.json", "{");
    write(root.path(), "dbt/dbt_project.yml", "");
    for folder in [
        ".git/x",
        "etl/load/code",
        "etl/load/code/app",
        "dbt/target",
        "web/node_modules/x",
        "code/target",
    ] {
        write_task(root.path(), folder, "x");
    }
    assert_eq!(
        list(&catalog).await,
        ["code/target", "etl/all", "etl/broken", "etl/load"]
    );
    assert!(
        refusal(&catalog, "etl/broken")
            .await
            .contains("manifest.json:1:2: not valid JSON")
    );
}

#[tokio::test]
async fn unusable_files_are_refused_by_name() {
    let (root, catalog) = workspace();
    write_task(root.path(), "etl/all", "too");
    assert!(
        refusal(&catalog, "etl/all")
            .await
            .contains("both manifest.json and pipeline.json")
    );
    fs::create_dir_all(root.path().join("odd/manifest.json")).unwrap();
    assert!(
        refusal(&catalog, "odd")
            .await
            .contains("not a regular file")
    );
    fs::File::create(root.path().join("etl/load/manifest.json"))
        .unwrap()
        .set_len((64 << 20) + 1)
        .unwrap();
    assert!(
        refusal(&catalog, "etl/load")
            .await
            .contains("manifest.json: the file is over the limit of 64 MiB")
    );
}

#[tokio::test]
async fn unknown_keys_become_warnings_on_request() {
    let (root, catalog) = workspace();
    write(
        root.path(),
        "t/manifest.json",
        r#"{"name": "t", "colour": "red"}"#,
    );
    assert!(matches!(
        get(&catalog, "t").await,
        Err(CatalogError::Invalid(_))
    ));
    let entry = get(&catalog.allow_unknown_keys(true), "t").await.unwrap();
    assert_eq!(entry.warnings()[0].file(), entry.file());
}

#[cfg(unix)]
#[tokio::test]
async fn links_work_inside_the_workspace_and_never_lead_out() {
    let ((root, catalog), outside) = (workspace(), tempdir().unwrap());
    let link = |target: &std::path::Path, path| {
        std::os::unix::fs::symlink(target, root.path().join(path)).unwrap()
    };
    write_task(outside.path(), "t", "outside");
    write_task(root.path(), "..data/t", "mounted");
    fs::create_dir(root.path().join("file")).unwrap();
    link(&outside.path().join("t"), "folder");
    link(
        &outside.path().join("t/manifest.json"),
        "file/manifest.json",
    );
    link("etl".as_ref(), "alias");
    link("..data".as_ref(), "mounted");
    link("..".as_ref(), "..data/t/loop");

    for reference in ["folder", "file"] {
        assert!(
            refusal(&catalog, reference)
                .await
                .contains("leads out of the workspace")
        );
    }
    assert_eq!(name(&catalog, "alias/load").await, "loader");
    assert_eq!(
        list(&catalog).await,
        ["etl/all", "etl/load", "file", "mounted/t"]
    );
}

#[tokio::test]
async fn the_fingerprint_changes_with_definitions_alone() {
    let (root, catalog) = workspace();
    let first = catalog.fingerprint().await.unwrap();
    write(root.path(), "etl/load/notes.txt", "x");
    assert_eq!(catalog.fingerprint().await.unwrap(), first);
    write_task(root.path(), "etl/load", "edited since");
    let second = catalog.fingerprint().await.unwrap();
    assert_ne!(second, first);
    fs::rename(root.path().join("etl/load"), root.path().join("etl/moved")).unwrap();
    assert_ne!(catalog.fingerprint().await.unwrap(), second);
}

#[tokio::test]
async fn a_path_resolves_to_its_reference_or_else_is_loaded() {
    let ((root, catalog), outside) = (workspace(), tempdir().unwrap());
    let inside = |path| root.path().join(path).display().to_string();
    for target in [
        "etl/load".to_owned(),
        inside("etl/load/"),
        inside("etl/all/../load/manifest.json"),
    ] {
        assert_eq!(
            catalog.resolve(&target).await.unwrap().unwrap().as_str(),
            "etl/load"
        );
    }
    assert_eq!(
        catalog.resolve("not/yet").await.unwrap().unwrap().as_str(),
        "not/yet"
    );
    assert!(
        catalog
            .resolve(&inside("absent"))
            .await
            .unwrap_err()
            .to_string()
            .contains("at this path")
    );

    write_task(outside.path(), "t", "outside");
    write(outside.path(), "draft.json", PIPELINE);
    for (path, name) in [
        ("t", "outside"),
        ("t/manifest.json", "outside"),
        ("draft.json", "all"),
    ] {
        let path = outside.path().join(path);
        assert_eq!(catalog.resolve(path.to_str().unwrap()).await.unwrap(), None);
        assert_eq!(catalog.load(path).await.unwrap().definition().name(), name);
    }
    assert!(
        catalog
            .load(outside.path().join("absent.json"))
            .await
            .is_err()
    );
}
