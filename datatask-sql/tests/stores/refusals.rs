//! Writes that a database will never accept.

use datatask_core::Store;
use datatask_core::store::StoreErrorKind::Refused;
use datatask_core::store::ValueWrite;
use futures_util::future::join_all;

use crate::support::{TTL, append, assert_fails, create_run, new_run};

/// The database refuses a journal entry of three bytes.
async fn only_the_offender_fails(store: &impl Store, reason: &str) {
    let (good, bad) = (create_run(store).await, create_run(store).await);
    let mut batch = [append(&good, 1), append(&bad, 1)].concat();
    batch[1].entry = Some(b"bad".into());
    assert_fails(store.commit(&batch, TTL).await, Refused, reason);
    assert_eq!(store.journal(&good, 0, 9).await.unwrap().len(), 1);

    assert_fails(store.commit(&batch[1..], TTL).await, Refused, reason);
    assert_eq!(store.commit(&batch[..1], TTL).await.unwrap(), [true]);
    assert_eq!(store.commit(&append(&bad, 1), TTL).await.unwrap(), [true]);
    store.probe().await.unwrap();

    // These share a transaction.
    let mut runs = [(); 5].map(|()| new_run("job"));
    runs[2].entry = b"bad".into();
    let mut created = join_all(runs.iter().map(|run| store.create_run(run, TTL))).await;
    assert_fails(created.remove(2), Refused, reason);
    assert!(created.iter().all(Result::is_ok), "{created:?}");
    assert!(store.run(&runs[2].record.id).await.unwrap().is_none());
}

async fn too_large_a_write_is_refused(store: &impl Store) {
    // Never touched, so it takes no memory.
    let huge = || vec![0; 1 << 30];
    let run = create_run(store).await;
    let mut writes = append(&run, 1);
    writes[0].entry = Some(huge());
    assert_fails(store.commit(&writes, TTL).await, Refused, "the limit is");
    let mut new = new_run("job");
    new.plan = huge();
    assert_fails(store.create_run(&new, TTL).await, Refused, "the limit is");
    let value = [ValueWrite::new("a", 0, Some(huge()))];
    assert_fails(store.write_values(&value).await, Refused, "the limit is");
    assert_eq!(store.commit(&append(&run, 1), TTL).await.unwrap(), [true]);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn sqlite_refuses_only_the_write_that_it_objects_to() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let store = datatask_sql::SqliteStore::open(&path).await.unwrap();
    too_large_a_write_is_refused(&store).await;
    let mut admin = crate::sqlite::connect(&path).await;
    for (action, reason) in [
        ("SELECT RAISE(ABORT, 'not this')", "not this"),
        ("SELECT RAISE(FAIL, 'not this')", "not this"),
        ("SELECT RAISE(ROLLBACK, 'not this')", "not this"),
        ("INSERT INTO plans VALUES (-1, NULL)", "NOT NULL"),
        ("SELECT zeroblob(2000000000)", "too big"),
    ] {
        let sql = format!(
            "DROP TRIGGER IF EXISTS rule;
             CREATE TRIGGER rule AFTER INSERT ON journal WHEN length(new.entry) = 3
             BEGIN {action}; END"
        );
        let script = sqlx::raw_sql(sqlx::AssertSqlSafe(sql));
        script.execute(&mut admin).await.unwrap();
        only_the_offender_fails(&store, reason).await;
    }
}

#[cfg(all(unix, feature = "postgres"))]
mod postgres {
    use datatask_core::store::StoreErrorKind::Unavailable;
    use datatask_sql::PostgresStore;

    use super::*;
    use crate::server::{Database, execute};

    async fn on_a_bad_entry(database: &Database, action: &str) {
        let sql = format!(
            "CREATE OR REPLACE FUNCTION public.rule() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN {action}; RETURN new; END $$;
             CREATE OR REPLACE TRIGGER rule BEFORE INSERT ON datatask.journal
             FOR EACH ROW WHEN (length(new.entry) = 3) EXECUTE FUNCTION public.rule()"
        );
        execute(&database.url, &sql).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn it_refuses_only_the_write_that_it_objects_to() {
        let database = Database::create().await;
        let store = PostgresStore::connect(&database.url).await.unwrap();
        too_large_a_write_is_refused(&store).await;
        for (action, reason) in [
            ("RAISE 'not this'", "not this"),
            ("RAISE 'not this' USING ERRCODE = 'U0001'", "not this"),
            ("new.entry := NULL", "not-null"),
            ("PERFORM 'x'::text::integer", "invalid input"),
            ("PERFORM repeat('xx', 1000000000)", "too large"),
        ] {
            on_a_bad_entry(&database, action).await;
            only_the_offender_fails(&store, reason).await;
        }

        let mut writes = append(&create_run(&store).await, 1);
        writes[0].entry = Some(b"bad".into());
        for passing in ["disk_full", "deadlock_detected", "out_of_memory"] {
            on_a_bad_entry(&database, &format!("RAISE {passing}")).await;
            assert_fails(store.commit(&writes, TTL).await, Unavailable, passing);
        }
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_write_that_times_out_again_is_refused() {
        let database = Database::create().await;
        let store = PostgresStore::connect(&database.url).await.unwrap();
        // Ends the statement as its timeout would, only sooner.
        let time_out = "PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60)";
        on_a_bad_entry(&database, time_out).await;
        let mut writes = append(&create_run(&store).await, 1);
        writes[0].entry = Some(b"bad".into());
        assert_fails(store.commit(&writes, TTL).await, Unavailable, "cancel");
        only_the_offender_fails(&store, "statement timeout").await;

        // While no write passes, none is to blame.
        let stall = "CREATE FUNCTION public.stall() RETURNS trigger LANGUAGE plpgsql
                     AS $$ BEGIN RAISE query_canceled; END $$;
                     CREATE TRIGGER stall BEFORE UPDATE ON datatask.store
                     EXECUTE FUNCTION public.stall()";
        execute(&database.url, stall).await;
        assert_fails(store.commit(&writes, TTL).await, Unavailable, "cancel");
    }
}
