//! An engine whose store is unavailable for a while.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::store::StoreErrorKind::Unavailable;
use datatask_core::{Engine, Error, LogQuery, Manifest, Pipeline, Step, Store, from_fn};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::support::{DEADLINE, TTL, assert_fails, create_run, new_run, until};

/// Runs a chain of three steps, and makes the store unavailable while the second is under way.
async fn work_pauses_and_goes_on(
    store: impl Store + Clone,
    break_store: impl FnOnce(),
    mend_store: impl FnOnce(),
) {
    let launches = Arc::new(Mutex::new(Vec::new()));
    let may_end = Arc::new(Semaphore::new(1));
    let shared = (launches.clone(), may_end.clone());
    let executor = from_fn(move |attempt, context| {
        let (launches, may_end) = shared.clone();
        async move {
            let step = attempt.id().step();
            launches.lock().unwrap().push(step.to_owned());
            may_end.acquire().await.unwrap().forget();
            for line in 0..2000 {
                context.log(format!("{step} {line:100}")).await;
            }
        }
    });
    let launched = || launches.lock().unwrap().clone();
    let builder = Engine::builder(executor).store(store.clone()).recover(true);
    let engine = builder.lease(Duration::from_secs(1)).start().await.unwrap();
    let task = Manifest::builder("task").build().unwrap();
    let chain = Pipeline::builder("chain")
        .step(Step::new("a", &task))
        .step(Step::new("b", &task).after(["a"]))
        .step(Step::new("c", &task).after(["b"]));
    let run = engine.run(chain.build().unwrap()).await.unwrap();
    until("the second step runs", async || launched().len() == 2).await;
    let acknowledged = store.journal(run.id(), 0, 100).await.unwrap();

    store.probe().await.unwrap();
    break_store();
    may_end.add_permits(2);
    let large = Manifest::builder("refused").args(["x".repeat(100_000)]);
    let refused = engine.run(large.build().unwrap()).await;
    assert!(matches!(refused, Err(Error::Store(_))), "{refused:?}");
    assert_fails(store.probe().await, Unavailable, "is unavailable");
    sleep(Duration::from_secs(2)).await;
    assert_eq!(launched(), ["a", "b"]);

    mend_store();
    let status = timeout(DEADLINE, run.wait()).await.unwrap().unwrap();
    assert!(status.is_success(), "{status:?}");
    store.probe().await.unwrap();
    assert_eq!(launched(), ["a", "b", "c"]);
    assert!(
        store
            .journal(run.id(), 0, 100)
            .await
            .unwrap()
            .starts_with(&acknowledged)
    );
    for step in ["a", "b", "c"] {
        let mut logs = run.logs(LogQuery::new().step(step));
        for line in 0..2000 {
            let (_, read) = logs.next().await.unwrap().unwrap();
            assert_eq!(read.text(), format!("{step} {line:100}"));
        }
        assert!(logs.next().await.is_none());
    }
}

/// A disk of 16 MiB.
struct SmallDisk(tempfile::TempDir);

impl SmallDisk {
    fn mount() -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]);
        assert!(mount.arg(disk.0.path()).status().unwrap().success());
        disk
    }

    fn fill_but_for(&self, bytes: u64) {
        let path = self.0.path().join("ballast");
        assert!(fs::write(&path, vec![1; 16 << 20]).is_err());
        let ballast = fs::File::options().write(true).open(path).unwrap();
        ballast
            .set_len(ballast.metadata().unwrap().len() - bytes)
            .unwrap();
    }

    fn make_room(&self) {
        fs::remove_file(self.0.path().join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(self.0.path()).status();
    }
}

/// The disk has room for the probe's usual page, and for little more.
async fn the_probe_fails_while_runs_do_not_fit(store: impl Store, disk: &SmallDisk) {
    create_run(&store).await;
    disk.fill_but_for(40 << 10);
    let full = loop {
        if let Err(error) = store.create_run(&new_run("job"), TTL).await {
            break error;
        }
    };
    assert_eq!(full.kind(), Unavailable, "{full}");
    for _ in 0..3 {
        assert_fails(store.probe().await, Unavailable, "is unavailable");
    }
    disk.make_room();
    store.probe().await.unwrap();
    create_run(&store).await;
}

#[cfg(feature = "sqlite")]
#[tokio::test]
#[ignore = "mounts a tmpfs, which needs root"]
async fn the_probe_notices_a_full_disk_under_sqlite() {
    let disk = SmallDisk::mount();
    let store = datatask_sql::SqliteStore::open(disk.0.path().join("runs.db"));
    let store = store.await.unwrap();
    disk.fill_but_for(0);
    assert_fails(store.probe().await, Unavailable, "disk is full");
    disk.make_room();
    the_probe_fails_while_runs_do_not_fit(store, &disk).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL's programs, and mounts a tmpfs, which needs root"]
async fn the_probe_notices_a_full_disk_under_postgres() {
    let disk = SmallDisk::mount();
    let server = crate::server::Server::start();
    let folder = disk.0.path().join("tables");
    let folder = folder.display();
    server.reconfigure(&format!("mkdir {folder}; chown --reference . {folder}"));
    for sql in [
        &format!("CREATE TABLESPACE small LOCATION '{folder}'"),
        "ALTER DATABASE postgres SET default_tablespace = small",
    ] {
        crate::server::execute(&server.url(), sql).await;
    }
    let store = datatask_sql::PostgresStore::connect(server.url());
    the_probe_fails_while_runs_do_not_fit(store.await.unwrap(), &disk).await;
}

#[cfg(feature = "sqlite")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a tmpfs, which needs root"]
async fn a_full_disk_pauses_launches_until_there_is_room() {
    let disk = SmallDisk::mount();
    let path = disk.0.path().join("runs.db");
    let store = datatask_sql::SqliteStore::open(&path).await.unwrap();
    work_pauses_and_goes_on(store, || disk.fill_but_for(0), || disk.make_room()).await;

    let mut connection = crate::sqlite::connect(&path).await;
    let check = sqlx::query_scalar::<_, String>("PRAGMA integrity_check");
    assert_eq!(check.fetch_one(&mut connection).await.unwrap(), "ok");
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn a_lost_database_pauses_launches_until_it_is_back() {
    let server = crate::server::Server::start();
    let store = datatask_sql::PostgresStore::connect(server.url())
        .await
        .unwrap();
    let (crash, start) = (|| drop(server.run("crash")), || drop(server.run("up")));
    work_pauses_and_goes_on(store, crash, start).await;
}
