//! Which PostgreSQL server is reached, and with what password.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use datatask_core::Store;
use datatask_core::store::StoreErrorKind::{Misconfigured, Unavailable};
use datatask_sql::PostgresStore;

use crate::postgres::assert_refused;
use crate::server::{Database, Server, execute, number, with_login};
use crate::support::{Child, assert_fails, create_run, until};

#[tokio::test]
async fn a_key_that_cannot_be_honoured_is_refused_without_its_value() {
    // Were one let through, it would reach only this.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    for (query, hint) in [
        ("ssl_mode=hunter2", "\"ssl_mode\" is not supported"),
        ("sslpassword=hunter2", "not encrypted"),
        ("password=a&hunter2", "has no ="),
        ("sslmode=hunter2", "sslmode is not valid"),
        ("sslmode=", "sslmode is not valid"),
        ("port=hunter2", "port is not valid"),
        ("port=1,2", "one for each host"),
        ("target_session_attrs=hunter2", "read-write"),
        ("channel_binding=require", "sslmode=verify-full"),
        ("gssencmode=require", "gssencmode is supported only as"),
        ("require_auth=hunter2", "require_auth is not supported"),
        ("service=hunter2", "service is not supported"),
        ("sslcrl=hunter2", "sslcrl is not supported"),
        ("ssl_min_protocol_version=TLSv1.3", "TLSv1.2"),
        (
            "sslrootcert=system&sslmode=require",
            "needs sslmode=verify-full",
        ),
        ("sslmode=require&sslrootcert=/dev/null", "no certificate"),
        ("sslmode=require&sslrootcert=/no/such.crt", "/no/such.crt"),
    ] {
        let url = format!("postgres://me:hunter2@{host}/db?{query}");
        assert_refused(&url, Misconfigured, hint).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_keys_of_the_first_release_keep_their_meaning() {
    let database = Database::create().await;
    let Database { name, url } = &database;
    let (login, address) = url["postgres://".len()..].split_once('@').unwrap();
    let (user, password) = login.split_once(':').unwrap();
    let (host, port) = address.split_once('/').unwrap().0.split_once(':').unwrap();
    let keyed = format!(
        "postgresql://x:y@localhost:1/z?host=localhost&hostaddr={host}&port={port}&dbname={name}\
         &user={user}&password={password}&application_name=a+b%26c&ssl-mode=disable\
         &statement-cache-capacity=0&options=-c%20work_mem%3D5MB&options[geqo]=off\
         &connect_timeout=30&keepalives=1&channel_binding=prefer&"
    );
    let store = PostgresStore::connect(keyed).await.unwrap();
    create_run(&store).await;
    let named = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'a b&c'";
    assert!(number(url, named).await > 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn of_several_hosts_it_finds_the_one_that_writes_and_follows_a_failover() {
    let (first, second) = (Server::start(), Server::start());
    PostgresStore::connect(first.url()).await.unwrap();
    first.reconfigure("touch standby.signal");
    let hosts = format!("@127.0.0.1:{},", first.port);
    let url = second.url().replace('@', &hosts) + "?target_session_attrs=read-write";
    let store = PostgresStore::connect(&url).await.unwrap();
    create_run(&store).await;
    let runs = "SELECT count(*) FROM datatask.runs";
    assert_eq!(number(&second.url(), runs).await, 1);

    second.run("crash");
    assert_refused(&url, Unavailable, "target_session_attrs asks for; host 2: ").await;
    execute(&first.url(), "SELECT pg_promote()").await;
    until("it has failed over", async || store.probe().await.is_ok()).await;
    create_run(&store).await;
    assert_eq!(number(&first.url(), runs).await, 1);
}

/// Changes the password of the user that owns the database, and ends its sessions.
async fn rotate(url: &str, password: &str) {
    let user = url.rsplit_once('/').unwrap().1;
    let sql = format!(
        "SET password_encryption = 'scram-sha-256'; ALTER USER {user} PASSWORD '{password}';
         SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '{user}'"
    );
    execute(url, &sql).await;
}

async fn with_own_user(test: impl AsyncFnOnce(&str, &str)) {
    let database = Database::create().await;
    let Database { name: user, url } = &database;
    let sql =
        format!("CREATE USER {user} PASSWORD 'first'; CREATE SCHEMA datatask AUTHORIZATION {user}");
    execute(url, &sql).await;
    test(url, user).await;
    execute(url, &format!("DROP OWNED BY {user}; DROP USER {user}")).await;
}

async fn follows_a_rotation(store: PostgresStore, url: &str, supply: impl Fn(&str)) {
    create_run(&store).await;
    rotate(url, "second").await;
    store.close().await;
    assert_fails(
        store.orphans().await,
        Unavailable,
        "password authentication failed",
    );
    supply("second");
    create_run(&store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_rotated_password_file_needs_no_restart() {
    if let Some(url) = Child::role() {
        let file = std::env::var("PGPASSFILE").unwrap();
        let supply = |password: &str| {
            fs::write(&file, format!("*:*:*:*:{password}\n")).unwrap();
            fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        };
        supply("first");
        let user = url.rsplit_once('/').unwrap().1;
        let store = PostgresStore::connect(with_login(&url, user) + "?connect_timeout=30")
            .await
            .unwrap();
        return follows_a_rotation(store, &url, supply).await;
    }
    with_own_user(async |url, _| {
        let folder = tempfile::tempdir().unwrap();
        let test = "connecting::a_rotated_password_file_needs_no_restart";
        let mut child = Child::command(test, url);
        child.env("PGPASSFILE", folder.path().join("passwords"));
        Child(child.env_remove("PGPASSWORD").spawn().unwrap())
            .finish()
            .await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_can_supply_each_password() {
    with_own_user(async |url, user| {
        let own_url = with_login(url, &format!("{user}:stale")) + "?connect_timeout=30";
        let failed = PostgresStore::connect_with_password(&own_url, async || Err("no token")).await;
        assert_fails(failed, Unavailable, "cannot get a password: no token");

        let current = Arc::new(Mutex::new("first".to_owned()));
        let shared = current.clone();
        let password = move || std::future::ready(Ok::<_, String>(shared.lock().unwrap().clone()));
        let store = PostgresStore::connect_with_password(&own_url, password).await;
        let supply = |password: &str| *current.lock().unwrap() = password.into();
        follows_a_rotation(store.unwrap(), url, supply).await;
    })
    .await;
}
