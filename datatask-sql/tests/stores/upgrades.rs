//! The stores of release 0.1.0, in format 1, opened with and without an upgrade.

use datatask_core::store::StoreErrorKind::{Corrupt, Misconfigured};
use datatask_core::store::{StoredValue, ValueWrite};
use datatask_core::{AttemptId, RunQuery, Store};
use futures_util::future::try_join_all;

use crate::fixtures::{finish, fixture};
use crate::support::assert_fails;

const SELECT_FORMAT: &str = "SELECT max(version) FROM datatask_migrations";

/// All that a fixture of format 1 holds.
async fn everything(store: &impl Store) -> String {
    let runs = store.runs(&RunQuery::new()).await.unwrap();
    let id = &runs[0].record.id;
    let plan = store.plan(id).await.unwrap().unwrap();
    let mut logs = Vec::new();
    for step in ["extract", "transform"] {
        let attempt = AttemptId::new(id.clone(), step, 1);
        logs.extend(store.logs(&attempt, 0, usize::MAX).await.unwrap());
    }
    let feed = store.feed(0, usize::MAX).await.unwrap();
    let schedules = store.schedules().await.unwrap();
    assert_eq!((runs.len(), logs.len(), schedules.len()), (1, 2, 1));
    let revision = store.schedules_revision().await.unwrap();
    format!("{runs:?} {plan:?} {logs:?} {feed:?} {schedules:?} {revision}")
}

fn put(version: u64) -> [ValueWrite; 1] {
    [ValueWrite::new("a", version, Some(b"x".into()))]
}

async fn assert_has_no_place_for_values(store: &impl Store) {
    assert!(store.keeps_values());
    assert_eq!(store.values(&["a".into()]).await.unwrap(), []);
    assert_eq!(store.values_with_prefix("").await.unwrap(), []);
    assert_fails(store.write_values(&put(0)).await, Misconfigured, "format 1");
}

/// Upgrades the store from several handles at once, under one that was opened before.
async fn upgrade_under<S: Store, E: std::fmt::Debug>(
    early: &S,
    open: impl AsyncFn() -> Result<S, E>,
) -> S {
    let before = everything(early).await;
    assert_has_no_place_for_values(early).await;
    let upgraded = try_join_all([open(), open(), open()]).await;
    let upgraded = upgraded.unwrap().remove(0);
    assert_eq!(everything(&upgraded).await, before);

    let version = upgraded.write_values(&put(0)).await.unwrap().unwrap();
    let seen = early.values(&["a".into()]).await.unwrap();
    assert_eq!(seen, [StoredValue::new("a", version, b"x".into())]);
    assert!(early.write_values(&put(version)).await.unwrap().is_some());
    early.probe().await.unwrap();
    upgraded
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use std::fs;
    use std::path::{Path, PathBuf};

    use datatask_sql::SqliteStore;
    use tempfile::TempDir;

    use super::*;
    use crate::sqlite::{connect, execute};

    fn copy_of_format_1() -> (TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("runs.db");
        fs::copy(fixture("format-1.sqlite.db"), &path).unwrap();
        (folder, path)
    }

    async fn format(path: &Path) -> i64 {
        let query = sqlx::query_scalar(SELECT_FORMAT);
        query.fetch_one(&mut connect(path).await).await.unwrap()
    }

    #[tokio::test]
    async fn format_1_is_upgraded_whole_and_its_run_is_finished() {
        let (_folder, path) = copy_of_format_1();
        let early = SqliteStore::open_without_upgrade(&path).await.unwrap();
        let store = upgrade_under(&early, async || SqliteStore::open(&path).await).await;
        assert_eq!(format(&path).await, 2);
        finish(store).await;
    }

    #[tokio::test]
    async fn without_an_upgrade_format_1_works_and_stays() {
        let (_folder, path) = copy_of_format_1();
        let store = SqliteStore::open_without_upgrade(&path).await.unwrap();
        store.probe().await.unwrap();
        assert_has_no_place_for_values(&store).await;
        finish(store).await;
        assert_eq!(format(&path).await, 1);
    }

    #[tokio::test]
    async fn a_read_only_file_is_read_in_format_1() {
        let (_folder, path) = copy_of_format_1();
        execute(&path, "PRAGMA journal_mode = WAL").await;
        // An unknown write version makes the file read-only, even for root.
        let mut contents = fs::read(&path).unwrap();
        contents[18] = 3;
        fs::write(&path, contents).unwrap();
        let store = SqliteStore::open(&path).await.unwrap();
        assert!(everything(&store).await.contains("nightly"));
        assert_has_no_place_for_values(&store).await;
    }

    #[tokio::test]
    async fn a_store_that_lacks_a_table_of_its_format_is_refused_and_not_upgraded() {
        let (_folder, path) = copy_of_format_1();
        execute(&path, "DROP TABLE labels").await;
        assert_fails(SqliteStore::open(&path).await, Corrupt, "lacks some");
        assert_eq!(format(&path).await, 1);

        let (_folder, path) = copy_of_format_1();
        SqliteStore::open(&path).await.unwrap().close().await;
        execute(&path, "DROP TABLE stored_values").await;
        let opened = SqliteStore::open_without_upgrade(&path).await;
        assert_fails(opened, Corrupt, "lacks some");
    }
}

#[cfg(all(unix, feature = "postgres"))]
mod postgres {
    use datatask_core::store::StoreErrorKind::Unavailable;
    use datatask_sql::PostgresStore;
    use sqlx::{Connection, Executor, PgConnection};

    use super::*;
    use crate::server::{Database, execute, number, with_login};

    async fn copy_of_format_1() -> Database {
        let database = Database::create().await;
        let dump = std::fs::read_to_string(fixture("format-1.postgres.sql")).unwrap();
        execute(&database.url, &dump).await;
        database
    }

    async fn format(url: &str) -> i64 {
        number(url, &SELECT_FORMAT.replace("FROM ", "FROM datatask.")).await
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn format_1_is_upgraded_whole_and_its_run_is_finished() {
        let Database { url, .. } = &copy_of_format_1().await;
        let early = PostgresStore::connect_without_upgrade(url).await.unwrap();
        let store = upgrade_under(&early, async || PostgresStore::connect(url).await).await;
        assert_eq!(format(url).await, 2);
        finish(store).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_store_that_is_upgraded_while_it_is_being_opened_is_not_taken_for_damaged() {
        let Database { url, .. } = &copy_of_format_1().await;
        let upgrade = concat!(
            "BEGIN; SET search_path = datatask; LOCK datatask_migrations;",
            include_str!("../../migrations/postgres/0002_values.sql"),
            "INSERT INTO datatask_migrations VALUES (2, '', now(), true, '', 0)",
        );
        let mut other = PgConnection::connect(url).await.unwrap();
        other.execute(upgrade).await.unwrap();
        let commit = async {
            let waiting = "SELECT count(*) FROM pg_stat_activity
                           WHERE datname = current_database() AND wait_event_type = 'Lock'";
            let is_waiting = async || number(url, waiting).await > 0;
            crate::support::until("the format is asked for", is_waiting).await;
            other.execute("COMMIT").await.unwrap();
        };
        let (opened, ()) = tokio::join!(PostgresStore::connect(url), commit);
        let written = opened.unwrap().write_values(&put(0)).await;
        assert!(written.unwrap().is_some());
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn without_an_upgrade_format_1_works_and_stays() {
        let Database { url, .. } = &copy_of_format_1().await;
        let store = PostgresStore::connect_without_upgrade(url).await.unwrap();
        store.probe().await.unwrap();
        assert_has_no_place_for_values(&store).await;
        finish(store).await;
        assert_eq!(format(url).await, 1);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn roles_that_cannot_upgrade_use_format_1_and_keep_their_rights_in_format_2() {
        let Database { name, url } = &copy_of_format_1().await;
        let (reader, writer) = (format!("{name}_r"), format!("{name}_w"));
        let roles = format!(
            "CREATE USER {reader} PASSWORD 'secret'; CREATE USER {writer} PASSWORD 'secret';
             GRANT USAGE ON SCHEMA datatask TO {reader}, {writer};
             GRANT SELECT ON ALL TABLES IN SCHEMA datatask TO {reader}, {writer};
             GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA datatask TO {writer};
             GRANT USAGE ON ALL SEQUENCES IN SCHEMA datatask TO {writer}"
        );
        execute(url, &roles).await;
        let connect = |user| PostgresStore::connect(with_login(url, &format!("{user}:secret")));
        let reading = connect(&reader).await.unwrap();
        let writing = connect(&writer).await.unwrap();
        assert_has_no_place_for_values(&reading).await;
        assert_eq!(format(url).await, 1);

        upgrade_under(&writing, async || PostgresStore::connect(url).await).await;
        assert_eq!(reading.values_with_prefix("").await.unwrap().len(), 1);
        let denied = reading.write_values(&[ValueWrite::new("b", 0, None)]).await;
        assert_fails(denied, Unavailable, "permission denied");

        reading.close().await;
        writing.close().await;
        let sessions =
            format!("SELECT count(*) FROM pg_stat_activity WHERE usename LIKE '{name}%'");
        let have_ended = async || number(url, &sessions).await == 0;
        crate::support::until("their sessions end", have_ended).await;
        let users = format!("{reader}, {writer}");
        execute(url, &format!("DROP OWNED BY {users}; DROP USER {users}")).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_store_that_lacks_a_table_of_its_format_is_refused_and_not_upgraded() {
        let Database { url, .. } = &copy_of_format_1().await;
        execute(url, "DROP TABLE datatask.labels").await;
        assert_fails(PostgresStore::connect(url).await, Corrupt, "lacks some");
        assert_eq!(format(url).await, 1);
    }
}
