//! The PostgreSQL store alone.

use std::net::TcpListener;
use std::time::Duration;

use datatask_core::store::StoreErrorKind::{self, Corrupt, Misconfigured, Newer, Unavailable};
use datatask_core::store::conformance::Suite;
use datatask_core::{RunQuery, RunState, Store};
use datatask_sql::PostgresStore;
use rustix::process::Signal;
use tokio::time::timeout;

use crate::server::{Database, Server, execute, number, with_login};
use crate::support::{Child, TTL, append, create_run, until};

pub async fn assert_refused(url: &str, kind: StoreErrorKind, hint: &str) {
    let error = PostgresStore::connect(url).await.unwrap_err();
    let text = format!("{error} {error:?}");
    assert_eq!(error.kind(), kind, "{text}");
    assert!(text.contains(hint) && !text.contains("hunter"), "{text}");
}

async fn assert_refused_untouched(database: &Database, kind: StoreErrorKind, hint: &str) {
    let before = database.dump();
    assert_refused(&database.url, kind, hint).await;
    assert_eq!(database.dump(), before);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn it_conforms_whatever_the_databases_defaults() {
    let database =
        Database::create_with("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'").await;
    let Database { name, url } = &database;
    let strict = format!("ALTER DATABASE {name} SET default_transaction_isolation = serializable");
    execute(url, &strict).await;
    let url = url.clone();
    let suite = Suite::with_handles(move || {
        let url = url.clone();
        async move {
            execute(&url, "DROP SCHEMA IF EXISTS datatask CASCADE").await;
            let handles = [(); 2].map(|()| PostgresStore::connect(&url));
            futures_util::future::try_join_all(handles).await.unwrap()
        }
    });
    suite.require_values().run_all().await;
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    // Were one taken for an address, it would be this one.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    for url in [
        format!("mysql://me:hunter2@{host}/db"),
        format!("me:hunter2@{host}/db"),
        format!("postgres://{host}/hunter2@{host}/db"),
        format!("postgres://{host}?hunter2@{host}/db"),
        format!("postgres://{host}#hunter2@{host}/db"),
        format!("postgres://me:hunter2@{host}x/db"),
        format!("postgres://me:hunter2@{host}/db?sslmode=maybe"),
        format!("postgres://me:hunter%ff@{host}/db"),
    ] {
        assert_refused(&url, Misconfigured, "the PostgreSQL URL is invalid").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    let url = format!("postgres://me@{host}/db?password=hunter2");
    assert_refused(
        &url,
        Unavailable,
        &format!("{host}/db is unavailable: no answer within 5 s"),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_database_or_encoding_is_explained() {
    let database = Database::create_with("TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'").await;
    let wrong_password = with_login(&database.url, "datatask:hunter2");
    assert_refused(
        &wrong_password,
        Misconfigured,
        "password authentication failed",
    )
    .await;
    assert_refused(
        &format!("{}x", database.url),
        Misconfigured,
        "does not exist",
    )
    .await;
    assert_refused_untouched(&database, Misconfigured, "its encoding is LATIN1").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_user_needs_only_a_schema_of_its_own_in_a_shared_database() {
    let database = Database::create().await;
    let Database { name: user, url } = &database;
    let set_up = format!("CREATE TABLE runs (x int); CREATE USER {user} PASSWORD 'hunter/2'");
    execute(url, &set_up).await;
    let own_url = with_login(url, &format!("{user}:hunter%2F2"));
    assert_refused(&own_url, Misconfigured, "permission denied").await;
    execute(url, "CREATE SCHEMA datatask").await;
    assert_refused(&own_url, Misconfigured, "USAGE").await;

    execute(url, &format!("ALTER SCHEMA datatask OWNER TO {user}")).await;
    let store = PostgresStore::connect(&own_url).await.unwrap();
    let run = create_run(&store).await;
    assert!(store.run(&run).await.unwrap().is_some());
    assert!(!format!("{store:?}").contains("hunter"));
    store.close().await;
    execute(url, &format!("DROP OWNED BY {user}; DROP USER {user}")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_foreign_damaged_or_newer_schema_is_refused_untouched() {
    let database = Database::create().await;
    let url = &database.url;
    execute(
        url,
        "CREATE SCHEMA datatask; CREATE TABLE datatask.theirs (x int)",
    )
    .await;
    assert_refused_untouched(&database, Corrupt, "not a DataTask store").await;

    execute(url, "DROP SCHEMA datatask CASCADE").await;
    create_run(&PostgresStore::connect(url).await.unwrap()).await;
    execute(url, "DROP TABLE datatask.journal").await;
    assert_refused_untouched(&database, Corrupt, "restore it from a backup").await;

    let newer = "INSERT INTO datatask.datatask_migrations VALUES (99, '', now(), true, '', 0)";
    execute(url, newer).await;
    assert_refused_untouched(&database, Newer, "format 99").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_that_freezes_while_it_writes_blocks_nobody() {
    if let Some(url) = Child::role() {
        let store = PostgresStore::connect(url).await.unwrap();
        let run = create_run(&store).await;
        let write = async {
            for sequence in 1.. {
                assert_eq!(
                    store.commit(&append(&run, sequence), TTL).await.unwrap(),
                    [true]
                );
            }
        };
        return tokio::select! { () = write => {}, () = Child::released() => {} };
    }
    let database = Database::create().await;
    let store = PostgresStore::connect(&database.url).await.unwrap();
    let test = "postgres::a_client_that_freezes_while_it_writes_blocks_nobody";
    let child = Child::spawn(test, &database.url);
    let head = async || store.feed(0, 0).await.unwrap().head;
    for _ in 0..15 {
        let before = head().await;
        until("the child writes", async || head().await > before + 2).await;
        child.signal(Signal::STOP);
        // Sooner than the server would end an idle transaction.
        timeout(Duration::from_millis(4500), create_run(&store))
            .await
            .unwrap();
        child.signal(Signal::CONT);
    }
    child.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn it_outlives_a_crash_of_the_server() {
    let server = Server::start();
    // The store must not take up this invitation to lose acknowledged writes.
    execute(
        &server.url(),
        "ALTER DATABASE postgres SET synchronous_commit = off",
    )
    .await;
    let store = PostgresStore::connect(server.url()).await.unwrap();
    let runs = futures_util::future::join_all([(); 6].map(|()| create_run(&store))).await;

    server.run("restart");
    assert_eq!(store.runs(&RunQuery::new()).await.unwrap().len(), 6);
    assert_eq!(
        store.commit(&append(&runs[0], 1), TTL).await.unwrap(),
        [true]
    );

    server.run("crash");
    assert_eq!(store.orphans().await.unwrap_err().kind(), Unavailable);
    assert_refused(&server.url(), Unavailable, "refused").await;
    server.run("up");
    assert_eq!(
        store.commit(&append(&runs[0], 2), TTL).await.unwrap(),
        [true]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn listing_the_active_runs_reads_no_others() {
    let database = Database::create().await;
    let url = &database.url;
    PostgresStore::connect(url).await.unwrap().close().await;
    let fill = "
        ALTER TABLE datatask.runs SET (autovacuum_enabled = off);
        INSERT INTO datatask.runs
        SELECT n, 'run' || n, state, state <> 'succeeded', 1, 0, 1, NULL, n, n, NULL, NULL, NULL,
            'job', 'job', '{}', ''
        FROM generate_series(1, 100000) n, coalesce(
            ('{queued,running}'::text[])[n % 2000], 'succeeded'
        ) state";
    let active = RunQuery::new()
        .state(RunState::Queued)
        .state(RunState::Running);
    let active = active.limit(usize::MAX);
    let rows_read = async || {
        let others = "SELECT count(*) FROM pg_stat_activity
                      WHERE datname = current_database() AND pid <> pg_backend_pid()";
        until("all have reported", async || number(url, others).await == 0).await;
        let sql = "SELECT (seq_tup_read + (
                       SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'runs'
                   ))::bigint FROM pg_stat_user_tables WHERE relname = 'runs'";
        number(url, sql).await
    };
    // Without statistics, and then with them.
    for change in [fill, "ANALYZE"] {
        execute(url, change).await;
        let before = rows_read().await;
        let store = PostgresStore::connect(url).await.unwrap();
        assert_eq!(store.runs(&active).await.unwrap().len(), 100);
        store.close().await;
        let read = rows_read().await - before;
        assert!((100..1000).contains(&read), "{read} rows after {change}");
    }
}
