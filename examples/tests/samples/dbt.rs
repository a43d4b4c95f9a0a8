//! Real dbt, from the generic image, on a project that Git serves.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use datatask_core::definition::ManifestBuilder;
use datatask_core::{BackfillRequest, Manifest, Pipeline, Step};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::backend::{Backend, Volume, succeed};
use crate::stage::{EXAMPLES, Ended, Stage, copy_of, replace_in};

const COMMIT: &[&str] = &["commit", "--no-gpg-sign", "--message=Edit"];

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
    let file = "cookbook/daily-dbt.pipeline.yaml";
    let when = "when: {input: '${{ params.day }}', in: [2026-03-08]}\n    after:";
    stage.edit(file, "after:", when);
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

#[tokio::test]
#[ignore = "needs the testbed, and the image of .ci/dbt-image"]
async fn a_later_step_runs_the_commit_that_an_earlier_one_ran() {
    let (stage, project) = (Stage::new(Backend::Docker).await, GitServer::start().await);
    let first = project.head();
    project.git(&["tag", "--annotate", "--no-sign", "--message=One", "v1"]);
    project.commit_to_events("\n4,u2,", "\n4,u9,");
    let step = |name, revision| {
        let manifest = dbt_help().env("REVISION", revision);
        Step::new(name, manifest.build().unwrap())
    };
    let pipeline = Pipeline::builder("pinned")
        .step(step("tag", "v1"))
        .step(step("same", "${{ steps.tag.outputs.commit }}").after(["tag"]))
        .step(step("short", &first[..8]).after(["same"]));
    let run = stage.engine.run(pipeline.build().unwrap()).await;
    let ended = Ended::of(run.unwrap()).await;
    ended.assert_states("failed: tag=succeeded same=succeeded short=failed");
    for step in ["tag", "same"] {
        let line = format!("sessions at {first}\n");
        assert!(ended.log(step).starts_with(&line), "{ended:#?}");
    }
    assert!(ended.log("short").contains("its full id"), "{ended:#?}");
}

#[tokio::test]
#[ignore = "needs the testbed, and the image of .ci/dbt-image"]
async fn the_token_reaches_git_packages_on_its_own_host_alone() {
    let (stage, project) = (Stage::new(Backend::Docker).await, GitServer::start().await);
    let package = project.repositories.path().join("package");
    fs::create_dir(&package).unwrap();
    fs::write(package.join("dbt_project.yml"), "name: package").unwrap();
    let in_package = ["-C", package.to_str().unwrap()];
    for command in [&["init"][..], &["add", "."], COMMIT] {
        project.git(&[&in_package, command].concat());
    }
    let (_own, own) = project.serve_privately(8001).await;
    let (_other, other) = project.serve_privately(8002).await;

    let run_with_package_at = async |url: &str| {
        let packages = json!({"packages": [{"git": format!("{url}/package")}]});
        let file = project.project.path().join("packages.yml");
        fs::write(file, packages.to_string()).unwrap();
        project.commit();
        let manifest = dbt_help().env("GIT_BASE_URL", &own);
        let manifest = manifest.env("GIT_TOKEN", "token").build().unwrap();
        Ended::of(stage.engine.run(manifest).await.unwrap()).await
    };
    let ended = run_with_package_at(&own).await;
    ended.assert_states("succeeded: dbt=succeeded");
    assert!(ended.log("dbt").contains("Installed from"), "{ended:#?}");
    let ended = run_with_package_at(&other).await;
    let refusal = "could not read Username for 'http://10.200.0.1:8002'";
    assert!(ended.log("dbt").contains(refusal), "{ended:#?}");
}

/// Clones the project, and asks little of dbt.
fn dbt_help() -> ManifestBuilder {
    Manifest::builder("dbt")
        .image("datatask-dbt:1")
        .args(["--help"])
        .env("REPOSITORY", "sessions")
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
    _daemon: Server,
    project: TempDir,
    repositories: TempDir,
    _port: MutexGuard<'static, ()>,
}

impl GitServer {
    async fn start() -> Self {
        static PORT: Mutex<()> = Mutex::const_new(());
        let _port = PORT.lock().await;
        let (project, repositories) = (copy_of("dbt/project"), TempDir::new().unwrap());
        std::os::unix::fs::symlink(project.path(), repositories.path().join("sessions")).unwrap();
        let mut daemon = inside_testbed("git");
        daemon
            .args([
                "daemon",
                "--export-all",
                "--reuseaddr",
                "--listen=10.200.0.1",
            ])
            .arg(format!("--base-path={}", repositories.path().display()));
        let server = Self {
            _daemon: Server::start(&mut daemon, 9418).await,
            project,
            repositories,
            _port,
        };
        server.git(&["init"]);
        server.commit();
        server
    }

    /// Serves the repositories over HTTP too, to the user `git` with the password `token`. Returns
    /// the URL that they are under.
    async fn serve_privately(&self, port: u16) -> (Server, String) {
        let root = self.repositories.path();
        let programs = root.join("cgi-bin");
        fs::create_dir_all(&programs).unwrap();
        let backend = "#!/bin/sh\nGIT_PROJECT_ROOT=.. GIT_HTTP_EXPORT_ALL=1 exec git http-backend";
        fs::write(programs.join("git"), backend).unwrap();
        succeed(Command::new("chmod").arg("+x").arg(programs.join("git")));
        fs::write(root.join("httpd.conf"), "/:git:token\n").unwrap();
        let address = format!("10.200.0.1:{port}");
        let mut httpd = inside_testbed("busybox");
        httpd.args(["httpd", "-f", "-p", &address, "-c", "httpd.conf", "-h"]);
        let server = Server::start(httpd.arg(root), port).await;
        (server, format!("http://{address}/cgi-bin/git"))
    }

    fn head(&self) -> String {
        let mut git = Command::new("git");
        let output = git.current_dir(&self.project).args(["rev-parse", "HEAD"]);
        let id = String::from_utf8(output.output().unwrap().stdout).unwrap();
        id.trim().to_owned()
    }

    fn commit_to_events(&self, from: &str, to: &str) {
        replace_in(&self.project.path().join("data/events.csv"), from, to);
        self.commit();
    }

    fn commit(&self) {
        self.git(&["add", "."]);
        self.git(COMMIT);
    }

    fn git(&self, arguments: &[&str]) {
        let author = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        let mut git = Command::new("git");
        succeed(git.current_dir(&self.project).args(author).args(arguments));
    }
}

/// A program in the testbed that listens on a port until it is dropped.
struct Server(Child);

impl Server {
    async fn start(command: &mut Command, port: u16) -> Self {
        let server = Self(command.process_group(0).spawn().unwrap());
        for _ in 0..300 {
            let mut sockets = inside_testbed("ss");
            sockets.args(["-Hltn", &format!("sport = :{port}")]);
            if !sockets.output().unwrap().stdout.is_empty() {
                return server;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("{command:?} did not come up");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The daemon is some forks away from the script, but in its process group.
        let kill = format!("kill -9 -{}", self.0.id());
        let _ = Command::new("sh").args(["-c", &kill]).status();
        let _ = self.0.wait();
    }
}

fn inside_testbed(program: &str) -> Command {
    let mut testbed = Command::new(format!("{EXAMPLES}/../.ci/testbed"));
    testbed.args(["inside", program]);
    testbed
}
