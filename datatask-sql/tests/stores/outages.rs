//! An engine whose store is away for a while.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::{Engine, Error, LogQuery, Manifest, Pipeline, Step, Store, from_fn};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::support::{DEADLINE, until};

/// Runs a chain of three steps, and takes the store away while the second is under way.
async fn work_pauses_and_goes_on(
    store: impl Store + Clone,
    take_away: impl FnOnce(),
    bring_back: impl FnOnce(),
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

    take_away();
    may_end.add_permits(2);
    let large = Manifest::builder("refused").args(["x".repeat(100_000)]);
    let refused = engine.run(large.build().unwrap()).await;
    assert!(matches!(refused, Err(Error::Store(_))), "{refused:?}");
    sleep(Duration::from_secs(2)).await;
    assert_eq!(launched(), ["a", "b"]);

    bring_back();
    let status = timeout(DEADLINE, run.wait()).await.unwrap().unwrap();
    assert!(status.is_success(), "{status:?}");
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

#[cfg(feature = "sqlite")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a tmpfs, which needs root"]
async fn a_full_disk_pauses_launches_until_there_is_room() {
    use std::process::Command;

    struct Mounted(tempfile::TempDir);
    impl Drop for Mounted {
        fn drop(&mut self) {
            let _ = Command::new("umount").arg("-l").arg(self.0.path()).status();
        }
    }
    let disk = Mounted(tempfile::tempdir().unwrap());
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]);
    assert!(mount.arg(disk.0.path()).status().unwrap().success());

    let (path, ballast) = (disk.0.path().join("runs.db"), disk.0.path().join("ballast"));
    let store = datatask_sql::SqliteStore::open(&path).await.unwrap();
    let fill = || assert!(std::fs::write(&ballast, vec![1; 16 << 20]).is_err());
    work_pauses_and_goes_on(store, fill, || std::fs::remove_file(&ballast).unwrap()).await;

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
