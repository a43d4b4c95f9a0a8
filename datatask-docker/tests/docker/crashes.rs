//! A host that is killed at random moments. It is this binary again, with a file for a store.

use std::env;
use std::fs;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use datatask_core::definition::Volume;
use datatask_core::executor::Update;
use datatask_core::executor::conformance::FixedSecret;
use datatask_core::{Attempt, AttemptId, Context, Executor, RunId};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::support::*;

const TEST: &str =
    "crashes::a_host_killed_at_any_moment_starts_the_job_once_and_keeps_its_whole_log";

/// All that the host has stored. It is replaced atomically.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Stored {
    handle: Option<String>,
    cursor: Option<String>,
    lines: Vec<String>,
    exit_code: Option<i32>,
}

impl Stored {
    fn load(path: &Path) -> Self {
        fs::read(path).map_or_else(
            |_| Self::default(),
            |json| serde_json::from_slice(&json).unwrap(),
        )
    }

    fn save(&self, path: &Path) {
        let draft = path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(self).unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }
}

fn job(run: RunId) -> Attempt {
    let text = "echo start >>/counter/starts; for i in $(seq 10); do seq ${i}00 ${i}99; sleep 0.05; done; exit 5";
    let job = script(text).volume(Volume::new(format!("counter-{run}"), "/counter"));
    let manifest = job.svc_account_secret(FixedSecret::NAME).build().unwrap();
    Attempt::builder(AttemptId::new(run, "job", 1), manifest)
        .build()
        .unwrap()
}

async fn host(run: RunId, path: &Path) {
    let (executor, attempt, mut stored) = (executor().await, job(run), Stored::load(path));
    while stored.exit_code.is_none() {
        let (context, supervisor) = Context::resume(stored.handle.clone(), stored.cursor.clone());
        let mut store = |update| match update {
            Update::Checkpoint(checkpoint) => {
                stored.handle = Some(checkpoint.handle().to_owned());
                stored.save(path);
                checkpoint.confirm();
            }
            // On one thread, the context's cursor is that of the batch just taken.
            Update::Logs(batch) => {
                stored
                    .lines
                    .extend(batch.lines().map(|line| line.text().into_owned()));
                stored.cursor = context.log_cursor();
                stored.save(path);
            }
            _ => {}
        };
        let mut following = pin!(executor.attach(attempt.clone(), context.clone()));
        let end = loop {
            tokio::select! {
                update = supervisor.next() => store(update),
                end = &mut following => break end,
            }
        };
        std::iter::from_fn(|| supervisor.try_next()).for_each(store);
        match end {
            Ok(outcome) => {
                stored.exit_code =
                    Some(outcome.exit_code().unwrap_or_else(|| panic!("{outcome:?}")))
            }
            Err(error) if error.is_transient() => sleep(Duration::from_millis(50)).await,
            Err(error) => panic!("{error}"),
        }
        stored.save(path);
    }
    executor.release(attempt.id()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_host_killed_at_any_moment_starts_the_job_once_and_keeps_its_whole_log() {
    if let (Ok(run), Some(path)) = (env::var("HOST_RUN"), env::var_os("HOST_STORE")) {
        return host(run.parse().unwrap(), Path::new(&path)).await;
    }
    let wanted = env::var("DATATASK_TEST_KILLS").map_or(30, |kills| kills.parse().unwrap());
    let (executor, folder) = (executor().await, TempDir::new().unwrap());
    let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
    while kills < wanted {
        let run_id = RunId::random();
        let path = folder.path().join(run_id.as_str());
        // Each life may be longer than the last, so that one is enough on the slowest machine.
        for longest in (1..).map(|life| life * 100) {
            let mut command = this_test(TEST);
            command
                .env("HOST_RUN", run_id.as_str())
                .env("HOST_STORE", &path);
            let mut host = command.stdout(Stdio::null()).spawn().unwrap();
            match timeout(Duration::from_millis(random.u64(..longest)), host.wait()).await {
                Ok(status) if status.as_ref().unwrap().success() => break,
                Ok(status) => panic!("the host failed: {status:?}"),
                Err(_) => host.kill().await.unwrap(),
            }
            kills += 1;
        }
        let stored = Stored::load(&path);
        assert_eq!(stored.exit_code, Some(5));
        assert!(
            stored
                .lines
                .iter()
                .cloned()
                .eq((100..1100).map(|n| n.to_string())),
            "{stored:?}"
        );
        assert_eq!(
            leftovers(&job(run_id.clone()).id().workload_name()).await,
            ""
        );

        let counter = format!("counter-{run_id}");
        let starts = script("cat /counter/starts").volume(Volume::new(&counter, "/counter"));
        assert_eq!(run(&executor, starts).await.stdout(), ["start"]);
        docker(&["volume", "rm", &counter]).await;
    }
}
