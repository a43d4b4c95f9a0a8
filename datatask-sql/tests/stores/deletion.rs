//! SQLite's files, deleted or replaced under an open store.

use std::fs;
use std::path::{Path, PathBuf};

use datatask_core::store::StoreErrorKind::Unavailable;
use datatask_core::store::{CancelRequest, ScheduleRecord};
use datatask_core::{RunId, RunQuery, Store};
use datatask_sql::SqliteStore;
use sqlx::Executor;
use tempfile::TempDir;

use crate::support::{TTL, append, assert_fails, create_run, new_run};

async fn open() -> (TempDir, PathBuf, SqliteStore, RunId) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state/runs.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let run = create_run(&store).await;
    assert!(store.run(&run).await.unwrap().is_some());
    (folder, path, store, run)
}

async fn assert_every_call_fails(store: &SqliteStore, run: &RunId, hint: &str) {
    for _ in 0..2 {
        let results = [
            store.create_run(&new_run("job"), TTL).await.map(drop),
            store.commit(&append(run, 1), TTL).await.map(drop),
            store.request_cancel(run, CancelRequest::Cancel).await,
            (store.put_schedule(&ScheduleRecord::new("a", "job")).await).map(drop),
            store.probe().await,
            store.run(run).await.map(drop),
            store.runs(&RunQuery::new()).await.map(drop),
        ];
        for result in results {
            assert_fails(result, Unavailable, hint);
        }
    }
}

fn state_folder(path: &Path) -> &Path {
    path.parent().unwrap()
}

#[tokio::test]
async fn a_deleted_store_fails_every_call_and_is_not_made_again() {
    let (_folder, path, store, run) = open().await;
    fs::remove_dir_all(state_folder(&path)).unwrap();
    fs::create_dir(state_folder(&path)).unwrap();
    assert_every_call_fails(&store, &run, "runs.db was deleted").await;
    store.close().await;
    assert_every_call_fails(&store, &run, "restore a backup").await;
    assert_eq!(fs::read_dir(state_folder(&path)).unwrap().count(), 0);
}

#[tokio::test]
async fn a_store_that_took_its_place_is_left_alone() {
    let (_folder, path, store, run) = open().await;
    fs::remove_dir_all(state_folder(&path)).unwrap();
    let other = SqliteStore::open(&path).await.unwrap();
    create_run(&other).await;
    assert_every_call_fails(&store, &run, "runs.db was replaced").await;
    store.close().await;
    assert_every_call_fails(&store, &run, "runs.db was replaced").await;
    create_run(&other).await;
    assert_eq!(other.feed(0, 9).await.unwrap().entries.len(), 2);
}

#[tokio::test]
async fn losing_the_log_alone_is_noticed_too() {
    for name in ["runs.db-wal", "runs.db-shm"] {
        let (_folder, path, store, run) = open().await;
        fs::remove_file(path.with_file_name(name)).unwrap();
        assert_every_call_fails(&store, &run, &format!("{name} was deleted")).await;
    }
}

#[tokio::test]
async fn it_goes_on_once_its_folder_is_moved_back() {
    let (folder, path, store, run) = open().await;
    let elsewhere = folder.path().join("elsewhere");
    fs::rename(state_folder(&path), &elsewhere).unwrap();
    assert_every_call_fails(&store, &run, "move it back").await;
    fs::rename(&elsewhere, state_folder(&path)).unwrap();
    assert_eq!(store.feed(0, 9).await.unwrap().entries.len(), 1);
    assert_eq!(store.commit(&append(&run, 1), TTL).await.unwrap(), [true]);
}

#[tokio::test]
async fn a_write_that_was_waiting_when_the_file_went_is_not_acknowledged() {
    let (_folder, path, store, run) = open().await;
    let mut other = crate::sqlite::connect(&path).await;
    other.execute("BEGIN IMMEDIATE").await.unwrap();
    let writes = append(&run, 1);
    let delete = async {
        store.orphans().await.unwrap();
        fs::remove_dir_all(state_folder(&path)).unwrap();
        other.execute("COMMIT").await.unwrap();
    };
    let (committed, ()) = tokio::join!(store.commit(&writes, TTL), delete);
    assert_fails(committed, Unavailable, "was deleted");
}

#[tokio::test]
async fn closing_and_going_on_through_a_link_is_no_deletion() {
    let (folder, path, store, run) = open().await;
    store.close().await;
    let link = folder.path().join("link.db");
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let store = SqliteStore::open(&link).await.unwrap();
    for sequence in 1..4 {
        let writes = append(&run, sequence);
        assert_eq!(store.commit(&writes, TTL).await.unwrap(), [true]);
        store.close().await;
        assert!(!path.with_file_name("runs.db-wal").exists());
    }
}
