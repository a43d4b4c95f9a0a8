//! Calls that wait for a lock.

use datatask_core::Store;
use datatask_core::store::Lease;
use datatask_core::store::StoreErrorKind::Unavailable;
use sqlx::Executor;

use crate::support::{TTL, append, assert_fails, create_run};

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn every_write_to_a_locked_file_fails_by_its_own_deadline() {
    use std::time::Duration;

    use tokio::task::JoinSet;
    use tokio::time;

    use crate::support::new_run;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let store = datatask_sql::SqliteStore::open(&path).await.unwrap();
    let run = create_run(&store).await;
    let mut other = crate::sqlite::connect(&path).await;
    other.execute("BEGIN IMMEDIATE").await.unwrap();

    let mut calls = JoinSet::new();
    for number in 0..9 {
        let (store, run) = (store.clone(), run.clone());
        calls.spawn(async move {
            // Unlike leases keep the creations in separate groups.
            let ttl = TTL * (number + 1);
            match number % 3 {
                0 => store.create_run(&new_run("job"), ttl).await.map(drop),
                1 => store.commit(&append(&run, 1), ttl).await.map(drop),
                _ => store.renew(&[Lease::new(run, 1)], ttl).await.map(drop),
            }
        });
    }
    assert_fails(store.probe().await, Unavailable, "it is locked");
    assert!(calls.try_join_next().is_none());

    time::pause();
    time::advance(Duration::from_secs(60)).await;
    time::resume();
    // Were a call to start its wait only now, it would take another minute.
    let ended = time::timeout(Duration::from_secs(50), calls.join_all()).await;
    for result in ended.unwrap() {
        assert_fails(result, Unavailable, "it is locked");
    }

    other.execute("COMMIT").await.unwrap();
    store.probe().await.unwrap();
    assert_eq!(store.feed(0, 9).await.unwrap().entries.len(), 1);
}

#[cfg(all(unix, feature = "postgres"))]
mod postgres {
    use datatask_sql::PostgresStore;
    use sqlx::{Connection, PgConnection};
    use tokio::task::JoinSet;

    use super::*;
    use crate::server::{Database, number};
    use crate::support::until;

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn slow_reads_delay_no_commit_or_renewal() {
        let database = Database::create().await;
        let store = PostgresStore::connect(&database.url).await.unwrap();
        let run = create_run(&store).await;
        // Opens the connections first, since the reads will wait only so long.
        let leases = [Lease::new(run.clone(), 1)];
        store.renew(&leases, TTL).await.unwrap();
        let plans = [(); 4].map(|()| store.plan(&run));
        futures_util::future::try_join_all(plans).await.unwrap();
        let mut other = PgConnection::connect(&database.url).await.unwrap();
        other.execute("BEGIN; LOCK datatask.plans").await.unwrap();
        let mut reads = JoinSet::new();
        for _ in 0..20 {
            let (store, run) = (store.clone(), run.clone());
            reads.spawn(async move { store.plan(&run).await });
        }
        let waiting = "SELECT count(*) >= 4 FROM pg_locks
                       WHERE relation = 'datatask.plans'::regclass AND NOT granted";
        until("reads wait", async || {
            let query = sqlx::query_scalar(waiting);
            query.fetch_one(&mut other).await.unwrap()
        })
        .await;

        assert_eq!(store.commit(&append(&run, 1), TTL).await.unwrap(), [true]);
        let renewed = store.renew(&leases, TTL).await;
        assert_eq!(renewed.unwrap(), [true]);
        assert!(reads.try_join_next().is_none());
        other.execute("COMMIT").await.unwrap();
        assert!(reads.join_all().await.iter().all(Result::is_ok));
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn the_probe_fails_while_a_table_or_the_turn_is_held() {
        let database = Database::create().await;
        let store = PostgresStore::connect(&database.url).await.unwrap();
        let mut other = PgConnection::connect(&database.url).await.unwrap();
        // The second is how an engine of 0.1.0 takes its turn.
        for lock in [
            "BEGIN; LOCK datatask.journal IN SHARE MODE",
            "BEGIN; SELECT datatask.take_turn()",
        ] {
            store.probe().await.unwrap();
            other.execute(lock).await.unwrap();
            assert_fails(store.probe().await, Unavailable, "is unavailable");
            other.execute("COMMIT").await.unwrap();
        }

        let size = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
                    WHERE relnamespace = 'datatask'::regnamespace AND relname <> 'store'";
        let before = number(&database.url, size).await;
        for _ in 0..50 {
            store.probe().await.unwrap();
        }
        assert_eq!(number(&database.url, size).await, before);
    }
}
