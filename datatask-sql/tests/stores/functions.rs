//! PostgreSQL's functions, which each release installs for itself.

use datatask_core::store::Lease;
use datatask_core::store::StoreErrorKind::Unavailable;
use datatask_core::{RunId, RunQuery, Store};
use datatask_sql::PostgresStore;

use crate::server::{Database, Server, execute, number, with_login};
use crate::support::{TTL, append, assert_fails, create_run, new_run};

/// Drops the functions whose names match, or do not match, those that carry a revision.
async fn drop_functions(url: &str, operator: &str) {
    let sql = format!(
        "DO $$ DECLARE found regprocedure; BEGIN
             FOR found IN SELECT oid FROM pg_proc
                 WHERE pronamespace = 'datatask'::regnamespace AND proname {operator} '^v[0-9a-f]+_'
             LOOP EXECUTE 'DROP FUNCTION ' || found; END LOOP;
         END $$"
    );
    execute(url, &sql).await;
}

/// Makes a store that has a run, and only the functions of 0.1.0.
async fn store_of_the_first_release(url: &str) -> RunId {
    let run = create_run(&PostgresStore::connect_without_upgrade(url).await.unwrap()).await;
    drop_functions(url, "~").await;
    run
}

async fn assert_only_reads(store: &PostgresStore, run: &RunId, why: &str) {
    assert!(store.run(run).await.unwrap().unwrap().leased);
    assert_eq!(store.runs(&RunQuery::new()).await.unwrap().len(), 1);
    assert!(store.orphans().await.unwrap().is_empty());
    assert_fails(store.probe().await, Unavailable, why);
    assert_fails(
        store.create_run(&new_run("job"), TTL).await,
        Unavailable,
        why,
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn releases_share_a_database_and_leave_each_others_functions_alone() {
    let database = Database::create().await;
    let url = &database.url;
    let run = store_of_the_first_release(url).await;
    let before = database.dump();
    let stores = [(); 3].map(|()| PostgresStore::connect_without_upgrade(url));
    let stores = futures_util::future::try_join_all(stores).await.unwrap();
    assert!(stores[0].run(&run).await.unwrap().is_some());
    assert_eq!(database.dump(), before);

    futures_util::future::join_all(stores.iter().map(create_run)).await;
    let after = database.dump();
    let is_function = |part: &&str| part.starts_with("datatask.");
    for function in before.split("CREATE FUNCTION ").filter(is_function) {
        assert!(after.contains(function.split("$$;").next().unwrap()));
    }
    let as_first_release = format!(
        r#"SET search_path = datatask; SELECT * FROM commit_writes(
            '[{{"id": "{run}", "epoch": 1, "sequence": 1, "next_sequence": 2, "entry": [1, 3]}}]',
            'old', 60000, '[]', '', '[]')"#
    );
    execute(url, &as_first_release).await;
    let store = &stores[0];
    assert_eq!(store.journal(&run, 1, 9).await.unwrap(), [b"old"]);
    let format = "SELECT max(version) FROM datatask.datatask_migrations";
    assert_eq!(number(url, format).await, 1);

    drop_functions(url, "!~").await;
    assert_eq!(store.commit(&append(&run, 2), TTL).await.unwrap(), [true]);
    let released = store
        .renew(&[Lease::new(run.clone(), 1)], Default::default())
        .await;
    assert_eq!(released.unwrap(), [true]);
    assert_eq!(store.orphans().await.unwrap().len(), 1);
    assert!(store.claim(&run, TTL).await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_cannot_install_them_reads_and_writes_as_it_may() {
    let database = Database::create().await;
    let Database { name: user, url } = &database;
    let run = store_of_the_first_release(url).await;
    let reader = format!(
        "CREATE USER {user} PASSWORD 'secret';
         REVOKE TEMPORARY ON DATABASE {user} FROM PUBLIC;
         GRANT USAGE ON SCHEMA datatask TO {user};
         GRANT SELECT ON ALL TABLES IN SCHEMA datatask TO {user}"
    );
    execute(url, &reader).await;
    let store = PostgresStore::connect(with_login(url, &format!("{user}:secret")));
    let store = store.await.unwrap();
    assert_only_reads(&store, &run, "needs CREATE on the schema").await;
    execute(
        url,
        &format!("GRANT TEMPORARY ON DATABASE {user} TO {user}"),
    )
    .await;
    assert_only_reads(&store, &run, "permission denied").await;

    let writer = format!(
        "GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA datatask TO {user};
         GRANT USAGE ON ALL SEQUENCES IN SCHEMA datatask TO {user}"
    );
    execute(url, &writer).await;
    store.probe().await.unwrap();
    let run = create_run(&store).await;
    assert_eq!(store.commit(&append(&run, 1), TTL).await.unwrap(), [true]);
    store.close().await;
    let sessions = format!("SELECT count(*) FROM pg_stat_activity WHERE usename = '{user}'");
    crate::support::until("its sessions end", async || {
        number(url, &sessions).await == 0
    })
    .await;
    execute(url, &format!("DROP OWNED BY {user}; DROP USER {user}")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn a_standby_or_read_only_server_is_read_and_fails_the_probe() {
    let server = Server::start();
    let url = server.url();
    let run = store_of_the_first_release(&url).await;
    server.reconfigure("touch standby.signal");
    let store = PostgresStore::connect(&url).await.unwrap();
    assert_only_reads(&store, &run, "read-only").await;

    execute(&url, "SELECT pg_promote()").await;
    store.probe().await.unwrap();
    server.reconfigure("echo 'default_transaction_read_only = on' >> postgresql.conf");
    assert_only_reads(&store, &run, "read-only").await;
}
