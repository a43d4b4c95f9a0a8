//! TLS to PostgreSQL, with psql as the measure.

use std::fs;
use std::process::{Command, Stdio};

use datatask_core::Store;
use datatask_core::store::StoreErrorKind::{Misconfigured, Unavailable};
use datatask_sql::PostgresStore;

use crate::postgres::assert_refused;
use crate::server::{Server, number};
use crate::support::{Child, TTL, append, assert_fails, create_run};

/// Defines `authority NAME` and `issue AUTHORITY FILE COMMON_NAME`, which write `.crt` and `.key`.
const OPENSSL: &str = r#"
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    authority() { $new -subj /CN=$1 -addext subjectAltName=DNS:localhost -keyout $1.key -out $1.crt; }
    issue() {
        $new -CA $1.crt -CAkey $1.key -subj /CN=$3 -addext subjectAltName=DNS:$3 \
            -addext basicConstraints=CA:FALSE -keyout $2.key -out $2.crt
    }
"#;

fn offer_tls(server: &Server, script: &str) {
    server.reconfigure(&format!(
        "{OPENSSL}\n{script}\necho 'ssl = on' >> postgresql.conf"
    ));
}

fn url(server: &Server, host: &str, query: &str) -> String {
    let query = query.replace('$', &format!("{}/", server.data().display()));
    format!("{}?{query}", server.url().replace("127.0.0.1", host))
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs, and openssl"]
async fn it_connects_to_no_server_that_psql_refuses() {
    if let Some(url) = Child::role() {
        match PostgresStore::connect(url).await {
            Ok(_) => return,
            Err(error) => assert_eq!(error.kind(), Misconfigured, "{error}"),
        }
        std::process::exit(2);
    }
    let server = Server::start();
    for query in ["sslmode=require", "sslrootcert=system", "ssl=true"] {
        let url = url(&server, "localhost", query);
        assert_refused(&url, Misconfigured, "does not support TLS").await;
    }
    // The system trusts `public`, and the certificate does not name 127.0.0.1.
    let script = "authority public; authority other; issue public server localhost
                  mkdir -p home/.postgresql; cp other.crt home/.postgresql/root.crt";
    offer_tls(&server, script);
    let (name, address) = ("localhost", "127.0.0.1");
    #[rustfmt::skip]
    let cases = [
        // The host, the query, a variable, and whether psql and the store connect.
        (name, "sslmode=require", "", Some(true), true),
        (name, "sslmode=require&sslrootcert=$other.crt", "", Some(false), false),
        (name, "sslmode=verify-ca&sslrootcert=$other.crt", "", Some(false), false),
        (name, "sslmode=verify-full&sslrootcert=$other.crt", "", Some(false), false),
        (name, "sslmode=verify-full&sslrootcert=$public.crt", "", Some(true), true),
        (name, "sslmode=prefer&sslrootcert=$other.crt", "", Some(true), true),
        (address, "sslmode=require&sslrootcert=$public.crt", "", Some(true), true),
        (address, "sslmode=verify-ca&sslrootcert=$public.crt", "", Some(true), true),
        (address, "sslmode=verify-full&sslrootcert=$public.crt", "", Some(false), false),
        (address, "sslmode=verify-ca", "", Some(false), false),
        (name, "sslmode=require", "PGSSLROOTCERT=other.crt", Some(false), false),
        (name, "sslmode=require", "HOME=home", Some(false), false),
        (name, "sslmode=require&sslrootcert=$public.crt", "PGSSLROOTCERT=other.crt", Some(true), true),
        (name, "sslrootcert=$other.crt", "PGSSLMODE=require", Some(false), false),
        (name, "sslrootcert=$other.crt", "PGREQUIRESSL=1", Some(false), false),
        (name, "", "PGSSLMODE=verify_full", Some(false), false),
        (name, "", "PGGSSENCMODE=require", Some(false), false),
        (name, "", "PGCHANNELBINDING=require", Some(false), false),
        // psql takes the system's roots only from 16 on, and only if it is told to.
        (name, "sslmode=verify-full", "", Some(false), true),
        (name, "sslmode=verify-full", "SSL_CERT_FILE=other.crt", Some(false), false),
        (name, "sslrootcert=system", "HOME=home", None, true),
        (name, "", "PGSSLROOTCERT=system", None, true),
        (address, "sslrootcert=system", "", None, false),
    ];
    for (host, query, variable, psql_connects, store_connects) in cases {
        let url = url(&server, host, query);
        let status = |mut command: Command| {
            command
                .current_dir(server.data())
                .env("HOME", server.data());
            command
                .env("SSL_CERT_FILE", "public.crt")
                .env_remove("SSL_CERT_DIR");
            command.envs(variable.split_once('='));
            command.status().unwrap().code()
        };
        let expected = |connects| Some(if connects { 0 } else { 2 });
        let store = Child::command("tls::it_connects_to_no_server_that_psql_refuses", &url);
        assert_eq!(status(store), expected(store_connects), "{url} {variable}");
        if let Some(connects) = psql_connects {
            let mut psql = Command::new("psql");
            psql.args([&url, "-Xqc", ""]).stderr(Stdio::null());
            assert_eq!(status(psql), expected(connects), "psql {url} {variable}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs, and openssl"]
async fn a_self_signed_certificate_can_be_its_own_root_until_it_expires() {
    let server = Server::start();
    offer_tls(&server, "authority server");
    let url = url(
        &server,
        "localhost",
        "sslmode=verify-full&sslrootcert=$server.crt",
    );
    let store = PostgresStore::connect(&url).await.unwrap();
    let run = create_run(&store).await;
    let mut writes = append(&run, 1);
    let entry: Vec<u8> = (0..=250).cycle().take(3 << 20).collect();
    writes[0].entry = Some(entry.clone());
    assert_eq!(store.commit(&writes, TTL).await.unwrap(), [true]);
    assert!(store.journal(&run, 1, 1).await.unwrap() == [entry]);
    let encrypted = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE ssl AND application_name = 'datatask'";
    assert_eq!(number(&server.url(), encrypted).await, 3);
    assert_refused(
        &url.replace("test-password", "hunter2"),
        Misconfigured,
        "password",
    )
    .await;

    server.reconfigure(
        "openssl x509 -in server.crt -key server.key -days -1 -out old.crt; mv old.crt server.crt",
    );
    assert_refused(&url, Misconfigured, "xpired").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs, and openssl"]
async fn rotated_certificates_need_no_restart() {
    let server = Server::start();
    let script =
        "authority old; authority new; issue old server localhost; issue old client datatask
                  cp old.crt trusted.crt; cp old.crt root.crt
                  echo \"ssl_ca_file = 'trusted.crt'\" >> postgresql.conf
                  echo 'hostssl all all 127.0.0.1/32 cert' > pg_hba.conf";
    offer_tls(&server, script);
    let client = "sslmode=require&sslcert=$client.crt&sslkey=$client.key";
    let verified = url(
        &server,
        "localhost",
        &format!("{client}&sslrootcert=$root.crt"),
    );
    let verifying = PostgresStore::connect(verified).await.unwrap();
    let trusting = PostgresStore::connect(url(&server, "localhost", client));
    let trusting = trusting.await.unwrap();

    offer_tls(
        &server,
        "issue new server localhost; issue new next datatask; cp new.crt trusted.crt",
    );
    let copy = |from, to| fs::copy(server.data().join(from), server.data().join(to)).unwrap();
    assert_fails(verifying.orphans().await, Unavailable, "certificate");
    copy("new.crt", "root.crt");
    assert_fails(verifying.orphans().await, Unavailable, "is unavailable");
    assert_fails(trusting.orphans().await, Unavailable, "is unavailable");
    copy("next.crt", "client.crt");
    copy("next.key", "client.key");
    create_run(&verifying).await;
    create_run(&trusting).await;
}
