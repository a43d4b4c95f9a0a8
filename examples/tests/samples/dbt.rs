//! Real dbt, from the generic image, on a project that Git serves.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use datatask_core::BackfillRequest;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::backend::{Backend, Volume, succeed};
use crate::stage::{EXAMPLES, Ended, Stage, copy_of, replace_in};

crate::in_containers! {
    bad_source_data_blocks_the_models_until_it_is_mended,
    a_backfill_loads_each_day_of_a_week,
}

async fn bad_source_data_blocks_the_models_until_it_is_mended(backend: Backend) {
    let (stage, _warehouse) = stage_with_warehouse(backend).await;
    let project = GitServer::start().await;
    project.commit_to_events("\n4,u2,", "\n4,,");
    let failed = stage.run("dbt/sessions", &[]).await;
    failed.assert_states("failed: test=failed build=blocked");
    let why = "Failure in test source_not_null_tracking_events_user_id";
    assert!(failed.log("test").contains(why), "{failed:#?}");

    project.commit_to_events("\n4,,", "\n4,u9,");
    let mended = failed.retry().await;
    mended.assert_states("succeeded: test=succeeded build=succeeded");

    let rows = rows(&stage.run("dbt/query", &[]).await, "query");
    let session = |row: &Value| format!("{}:{}", row["user_id"].as_str().unwrap(), row["events"]);
    let sessions: Vec<_> = rows.as_array().unwrap().iter().map(session).collect();
    let expected = "u1:2 u9:1 u1:1 u2:2 u3:1 u1:1 u3:1 u2:1 u1:1 u3:1";
    assert_eq!(sessions.join(" "), expected);
}

async fn a_backfill_loads_each_day_of_a_week(backend: Backend) {
    let (stage, _warehouse) = stage_with_warehouse(backend).await;
    let _project = GitServer::start().await;
    // dbt is slow to start, so only the last day reports, and on the whole week.
    let file = "cookbook/daily-dbt/pipeline.json";
    let when = r#""when": {"input": "${{ params.day }}", "in": ["2026-03-08"]}, "dependance""#;
    stage.edit(file, r#""dependance""#, when);
    stage.edit(file, "where day = '${{ params.day }}'", "order by day");

    let week = backfill_a_week(&stage).await;
    let days = week.iter().zip([4, 1, 2, 2, 1, 1, 1]);
    let expected = days.map(|((day, _), events)| json!({"day": day, "events": events}));
    assert_eq!(rows(&week[6].1, "report"), expected.collect::<Value>());
}

#[tokio::test]
async fn a_backfill_hands_dbt_each_date_and_its_own_braces() {
    let stage = Stage::new(Backend::Process).await;
    for task in ["load-day", "query"] {
        stage.edit(&format!("dbt/{task}/manifest.json"), "dbt.sh", "echo");
    }
    for (day, ended) in backfill_a_week(&stage).await {
        let vars = format!(r#"--vars {{"day": "{day}"}}"#);
        assert!(ended.log("load").ends_with(&vars), "{ended:#?}");
        let query = format!("from {{{{ ref('daily_events') }}}} where day = '{day}'");
        assert!(ended.log("report").ends_with(&query), "{ended:#?}");
    }
}

/// Seven successful runs, each with the day that it should be for.
async fn backfill_a_week(stage: &Stage) -> Vec<(String, Ended)> {
    let [from, to] = ["2026-03-02T00:00:00Z", "2026-03-09T00:00:00Z"].map(|t| t.parse().unwrap());
    let request = BackfillRequest::new("cookbook/daily-dbt", from..to);
    let mut backfill = stage.engine.backfill(request.clone()).await.unwrap();
    let mut week = Vec::new();
    while let Some(run) = backfill.next().await {
        let ended = Ended::of(run.unwrap()).await;
        assert!(ended.status.is_success(), "{ended:#?}");
        week.push((format!("2026-03-{:02}", 2 + week.len()), ended));
    }
    assert_eq!(week.len(), 7);
    let again = stage.engine.backfill(request).await.unwrap();
    assert_eq!(again.ticks().len(), 0);
    week
}

/// What `dbt show` printed, after the line that names the commit.
fn rows(ended: &Ended, step: &str) -> Value {
    let log = ended.log(step);
    let printed = log
        .split_once('\n')
        .map(|(_, rest)| serde_json::from_str::<Value>(rest));
    match printed {
        Some(Ok(printed)) => printed["show"].clone(),
        _ => panic!("no rows in {ended:#?}"),
    }
}

async fn stage_with_warehouse(backend: Backend) -> (Stage, Volume) {
    let (stage, volume) = (Stage::new(backend).await, Volume::new(backend));
    for task in ["test-sources", "build-sessions", "load-day", "query"] {
        let file = format!("dbt/{task}/manifest.json");
        stage.edit(&file, r#""warehouse""#, &format!("{:?}", volume.name));
    }
    (stage, volume)
}

/// Serves a copy of the sample project as `git://10.200.0.1/sessions`, where the image looks.
struct GitServer {
    daemon: Child,
    project: TempDir,
    _repositories: TempDir,
    _port: MutexGuard<'static, ()>,
}

impl GitServer {
    async fn start() -> Self {
        static PORT: Mutex<()> = Mutex::const_new(());
        let _port = PORT.lock().await;
        let (project, repositories) = (copy_of("dbt/project"), TempDir::new().unwrap());
        std::os::unix::fs::symlink(project.path(), repositories.path().join("sessions")).unwrap();
        let daemon = git_inside_testbed()
            .args([
                "daemon",
                "--export-all",
                "--reuseaddr",
                "--listen=10.200.0.1",
            ])
            .arg(format!("--base-path={}", repositories.path().display()))
            .process_group(0)
            .spawn()
            .unwrap();
        let server = Self {
            daemon,
            project,
            _repositories: repositories,
            _port,
        };
        server.git(&["init"]);
        server.commit();
        for _ in 0..300 {
            let mut probe = git_inside_testbed();
            let probe = probe.args(["ls-remote", "git://10.200.0.1/sessions"]);
            if probe.output().unwrap().status.success() {
                return server;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("git daemon did not come up in the testbed");
    }

    fn commit_to_events(&self, from: &str, to: &str) {
        replace_in(&self.project.path().join("data/events.csv"), from, to);
        self.commit();
    }

    fn commit(&self) {
        self.git(&["add", "."]);
        self.git(&["commit", "--no-gpg-sign", "--message=Edit"]);
    }

    fn git(&self, arguments: &[&str]) {
        let author = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        let mut git = Command::new("git");
        succeed(git.current_dir(&self.project).args(author).args(arguments));
    }
}

impl Drop for GitServer {
    fn drop(&mut self) {
        // The daemon is some forks away from the script, but in its process group.
        let kill = format!("kill -9 -{}", self.daemon.id());
        let _ = Command::new("sh").args(["-c", &kill]).status();
        let _ = self.daemon.wait();
    }
}

fn git_inside_testbed() -> Command {
    let mut testbed = Command::new(format!("{EXAMPLES}/../.ci/testbed"));
    testbed.args(["inside", "git"]);
    testbed
}
