//! The SQLite store alone.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use datatask_core::store::StoreErrorKind::{self, Corrupt, Misconfigured, Newer};
use datatask_core::store::conformance::Suite;
use datatask_core::{RunId, RunQuery, RunState, Store};
use datatask_sql::SqliteStore;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, SqliteConnection};

use crate::support::{Child, TTL, append, assert_fails, create_run, until};

pub async fn connect(path: &Path) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(path);
    options.create_if_missing(true).connect().await.unwrap()
}

pub async fn execute(path: &Path, sql: &'static str) {
    let mut connection = connect(path).await;
    connection.execute(sql).await.unwrap();
    connection.close().await.unwrap();
}

async fn make_store(path: &Path) {
    let store = SqliteStore::open(path).await.unwrap();
    create_run(&store).await;
    store.close().await;
}

async fn assert_refused(path: &Path, kind: StoreErrorKind, hint: &str) {
    let files = || fs::read_dir(path.parent().unwrap()).unwrap().count();
    let before = (fs::read(path).ok(), files());
    let error = SqliteStore::open(path).await.unwrap_err();
    let text = error.to_string();
    assert_eq!(error.kind(), kind, "{text}");
    assert!(
        text.contains(hint) && text.contains(path.to_str().unwrap()),
        "{text}"
    );
    assert!(
        (fs::read(path).ok(), files()) == before,
        "touched after: {text}"
    );
}

const NEWER: &str = "INSERT INTO datatask_migrations VALUES (99, '', '', true, x'', 0)";

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let suite = Suite::with_handles(move || {
        let path = folder.path().join(RunId::random().as_str());
        async move {
            let handles = [(); 3].map(|()| SqliteStore::open(&path));
            futures_util::future::try_join_all(handles).await.unwrap()
        }
    });
    suite.require_values().run_all().await;
}

#[tokio::test]
async fn it_makes_its_folder_takes_any_name_and_closes_to_one_file_in_wal_mode() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new é/file:a b?mode=ro%41#.db");
    make_store(&path).await;
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    assert_eq!(fs::read(&path).unwrap()[18..20], [2, 2]);
    let store = SqliteStore::open(&path).await.unwrap();
    assert_eq!(store.runs(&RunQuery::new()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn processes_share_a_file_even_while_they_create_it() {
    const FILES: usize = 8;
    let file = |folder: &Path, number| folder.join(format!("{number}/runs.db"));
    if let Some(folder) = Child::role() {
        Child::released().await;
        for number in 0..FILES * 2 {
            let store = SqliteStore::open(file(folder.as_ref(), number / 2))
                .await
                .unwrap();
            let run = create_run(&store).await;
            for sequence in 1..10 {
                assert_eq!(
                    store.commit(&append(&run, sequence), TTL).await.unwrap(),
                    [true]
                );
                assert!(store.run(&run).await.unwrap().is_some());
            }
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let test = "sqlite::processes_share_a_file_even_while_they_create_it";
    let children = [(); 4].map(|()| Child::spawn(test, folder.path().to_str().unwrap()));
    futures_util::future::join_all(children.map(Child::finish)).await;
    for number in 0..FILES {
        let store = SqliteStore::open(file(folder.path(), number))
            .await
            .unwrap();
        assert_eq!(store.feed(0, 1000).await.unwrap().entries.len(), 4 * 2 * 10);
    }
}

#[tokio::test]
async fn a_killed_process_loses_nothing_that_was_acknowledged() {
    if let Some(path) = Child::role() {
        let store = SqliteStore::open(&path).await.unwrap();
        let run = create_run(&store).await;
        for sequence in 1..100_000 {
            store.commit(&append(&run, sequence), TTL).await.unwrap();
            // The marker's length is the journal's.
            let marker = fs::File::options()
                .append(true)
                .open(format!("{path}.acknowledged"));
            marker.unwrap().set_len(sequence + 1).unwrap();
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs");
    let marker = fs::File::create(path.with_extension("acknowledged")).unwrap();
    let acknowledged = || marker.metadata().unwrap().len();
    let test = "sqlite::a_killed_process_loses_nothing_that_was_acknowledged";
    let child = Child::spawn(test, path.to_str().unwrap());
    until("the child has written", async || acknowledged() > 50).await;
    drop(child);

    let store = SqliteStore::open(&path).await.unwrap();
    let entries = store.feed(0, usize::MAX).await.unwrap().entries;
    let length = entries.len() as u64;
    assert!((acknowledged()..=acknowledged() + 1).contains(&length));
    let next = append(&entries[0].run, length);
    assert_eq!(store.commit(&next, TTL).await.unwrap(), [true]);
}

#[tokio::test]
async fn another_writer_delays_writes_but_not_opening_or_reading() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    make_store(&path).await;
    let mut other = connect(&path).await;
    other.execute("BEGIN IMMEDIATE").await.unwrap();

    let store = SqliteStore::open(&path).await.unwrap();
    let writer = store.clone();
    let writing = tokio::spawn(async move { create_run(&writer).await });
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    assert_eq!(store.runs(&RunQuery::new()).await.unwrap().len(), 1);
    assert!(!writing.is_finished());
    other.execute("COMMIT").await.unwrap();
    assert!(store.run(&writing.await.unwrap()).await.unwrap().is_some());
}

#[tokio::test]
async fn a_newer_database_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    make_store(&path).await;
    execute(&path, NEWER).await;
    assert_refused(&path, Newer, "format 99").await;
}

#[tokio::test]
async fn the_log_that_a_newer_release_left_in_a_crash_stays_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    make_store(&file("live")).await;
    let mut newer = connect(&file("live")).await;
    newer.execute(NEWER).await.unwrap();
    for suffix in ["", "-wal", "-shm"] {
        fs::copy(
            file(&format!("live{suffix}")),
            file(&format!("crashed{suffix}")),
        )
        .unwrap();
    }
    assert_refused(&file("crashed"), Newer, "upgrade").await;
    assert!(fs::read(file("crashed-wal")).unwrap() == fs::read(file("live-wal")).unwrap());
}

#[tokio::test]
async fn a_foreign_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    execute(&file("plain"), "CREATE TABLE runs (distance)").await;
    execute(
        &file("wal"),
        "PRAGMA journal_mode = WAL; CREATE TABLE t (x)",
    )
    .await;
    execute(&file("marked"), "PRAGMA application_id = 7").await;
    fs::write(file("text"), "id,name\n1,x\n").unwrap();
    fs::write(file("one byte"), "\n").unwrap();
    for name in ["plain", "wal", "marked", "text", "one byte"] {
        assert_refused(&file(name), Corrupt, "not a DataTask store").await;
    }
}

#[tokio::test]
async fn a_damaged_database_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    make_store(&path).await;
    let whole = fs::read(&path).unwrap();
    for page in (0..whole.len()).step_by(4096) {
        let mut scribbled = whole.clone();
        scribbled[page..page + 4096].fill(0xAB);
        for damaged in [&scribbled, &whole[..page.max(50)]] {
            fs::write(&path, damaged).unwrap();
            assert_refused(&path, Corrupt, "restore it from a backup").await;
        }
    }
    fs::write(&path, whole).unwrap();
    execute(&path, "DROP TABLE journal").await;
    assert_refused(&path, Corrupt, "restore it from a backup").await;
}

#[tokio::test]
async fn a_path_that_cannot_be_a_database_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    fs::write(&file, "").unwrap();
    for (path, hint) in [
        (folder.path(), "it is a folder"),
        (&file.join("runs.db"), "cannot create its folder"),
        (Path::new(":memory:"), "use MemoryStore"),
        (Path::new(""), "empty"),
    ] {
        let error = SqliteStore::open(path).await.unwrap_err();
        assert_eq!(error.kind(), Misconfigured, "{error}");
        assert!(error.to_string().contains(hint), "{error}");
    }
}

#[tokio::test]
async fn probing_does_not_grow_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    make_store(&path).await;
    let before = fs::metadata(&path).unwrap().len();
    let store = SqliteStore::open(&path).await.unwrap();
    for _ in 0..200 {
        store.probe().await.unwrap();
    }
    store.close().await;
    assert_eq!(fs::metadata(&path).unwrap().len(), before);
}

#[tokio::test]
async fn listing_the_active_runs_depends_on_the_index_of_states() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    make_store(&path).await;
    let store = SqliteStore::open(&path).await.unwrap();
    let active = RunQuery::new()
        .state(RunState::Queued)
        .state(RunState::Running);
    let active = active.limit(usize::MAX);
    assert_eq!(store.runs(&active).await.unwrap().len(), 1);
    execute(&path, "DROP INDEX runs_by_state").await;
    assert_fails(store.runs(&active).await, Corrupt, "runs_by_state");
}
