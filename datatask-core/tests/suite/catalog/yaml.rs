//! YAML files in a workspace.

use std::fs;
use std::time::Duration;

use datatask_core::{Catalog, Definition, Directory};
use tempfile::tempdir;

use super::git::Origin;
use super::{get, list, name, refusal, write, write_task};

const PIPELINE: &str = "tasks: [{name: a, task: lib/load}]";

#[tokio::test]
async fn a_file_defines_the_reference_of_its_name() {
    let root = tempdir().unwrap();
    write(root.path(), "sales/ingest.pipeline.yaml", PIPELINE);
    write(root.path(), "top.v2.pipeline.yml", PIPELINE);
    write(root.path(), "lib/load.task.yaml", "script: ls");
    write(root.path(), "lib/load/more.task.yml", "name: own");
    for other in [
        "pipeline.yaml",
        "lib/.task.yaml",
        "lib/.#load.task.yaml",
        "lib/code/x.task.yaml",
        "d.task.yaml/x",
    ] {
        write(root.path(), other, "");
    }
    let catalog = Directory::new(root.path());
    assert_eq!(
        list(&catalog).await,
        ["lib/load", "lib/load/more", "sales/ingest", "top.v2"]
    );
    for (reference, expected) in [
        ("lib/load", "load"),
        ("lib/load/more", "own"),
        ("top.v2", "top.v2"),
    ] {
        assert_eq!(name(&catalog, reference).await, expected);
    }
    let entry = get(&catalog, "sales/ingest").await.unwrap();
    assert!(matches!(entry.definition(), Definition::Pipeline(_)));
    assert!(
        entry
            .file()
            .unwrap()
            .ends_with("sales/ingest.pipeline.yaml")
    );
    assert_eq!(
        entry.folder().unwrap(),
        root.path().join("sales").canonicalize().unwrap()
    );
    assert!(
        refusal(&catalog, "lib/load.task.yaml")
            .await
            .ends_with("did you mean `lib/load`?")
    );

    let before = catalog.fingerprint().await.unwrap();
    write(root.path(), "lib/load.task.yaml", PIPELINE);
    assert_ne!(catalog.fingerprint().await.unwrap(), before);
    assert!(
        refusal(&catalog, "lib/load")
            .await
            .contains("lib/load.task.yaml:1:1: tasks: unknown key")
    );
}

#[tokio::test]
async fn two_definitions_of_one_reference_are_an_error_that_names_both() {
    for other in ["a/b/manifest.json", "a/b.task.yml", "a/b.pipeline.yaml"] {
        let root = tempdir().unwrap();
        write(root.path(), "a/b.task.yaml", "name: b");
        write(root.path(), other, r#"{"name": "b"}"#);
        let catalog = Directory::new(root.path());
        assert_eq!(list(&catalog).await, ["a/b"]);
        let message = refusal(&catalog, "a/b").await;
        assert!(
            message.contains(other) && message.contains("a/b.task.yaml"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_path_leads_to_its_reference_or_is_loaded_from_outside() {
    let root = tempdir().unwrap();
    write(root.path(), "in/lib/load.task.yaml", "script: ls");
    write(root.path(), "out/side.task.yml", "script: ls");
    write(root.path(), "out/any.yaml", PIPELINE);
    let catalog = Directory::new(root.path().join("in"));
    let path = |rest| root.path().join(rest).to_str().unwrap().to_owned();
    for target in [
        "lib/load".to_owned(),
        path("in/lib/load.task.yaml"),
        path("in/lib/load"),
    ] {
        assert_eq!(
            catalog.resolve(&target).await.unwrap().unwrap().as_str(),
            "lib/load"
        );
    }
    for (target, expected) in [
        ("out/side.task.yml", "side"),
        ("out/side", "side"),
        ("out/any.yaml", "any"),
    ] {
        assert_eq!(catalog.resolve(&path(target)).await.unwrap(), None);
        let entry = catalog.load(path(target)).await.unwrap();
        assert_eq!(entry.definition().name(), expected);
        assert!(entry.folder().unwrap().ends_with("out"));
    }
}

#[tokio::test]
#[cfg(unix)]
async fn a_link_may_lead_into_a_config_map_but_not_out_of_the_workspace() {
    let root = tempdir().unwrap();
    write(root.path(), "in/..data/load.task.yaml", "script: ls");
    write(root.path(), "secret", "name: outside");
    let link =
        |to, name| std::os::unix::fs::symlink(to, root.path().join("in").join(name)).unwrap();
    link("..data/load.task.yaml", "load.task.yaml");
    link("../secret", "out.task.yaml");
    let catalog = Directory::new(root.path().join("in"));
    assert_eq!(list(&catalog).await, ["load", "out"]);
    assert_eq!(name(&catalog, "load").await, "load");
    assert!(
        refusal(&catalog, "out")
            .await
            .contains("leads out of the workspace")
    );
}

#[tokio::test]
async fn a_repository_serves_them_too() {
    let origin = Origin::new();
    write(&origin.path(), "daily.pipeline.yaml", PIPELINE);
    origin.commit("one");
    let catalog = origin.catalog(Duration::ZERO);
    assert_eq!(list(&catalog).await, ["etl/daily", "etl/load"]);
    assert_eq!(
        get(&catalog, "etl/daily").await.unwrap().file(),
        Some("etl/daily.pipeline.yaml")
    );

    fs::remove_file(origin.path().join("daily.pipeline.yaml")).unwrap();
    write_task(&origin.path(), "daily", "in JSON");
    origin.commit("two");
    assert_eq!(name(&catalog, "etl/daily").await, "in JSON");
}
