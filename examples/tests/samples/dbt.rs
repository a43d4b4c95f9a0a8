//! Real dbt, from the generic image, on a project that Git serves.

use std::fs;

use datatask_core::definition::ManifestBuilder;
use datatask_core::{BackfillRequest, Manifest, Pipeline, Step};
use serde_json::{Value, json};

use crate::backend::{Backend, Volume};
use crate::git::{COMMIT, GitServer};
use crate::stage::{Ended, Stage};

const EVENTS: &str = "data/events.csv";

crate::in_containers! {
    bad_source_data_blocks_the_models_until_it_is_mended,
    a_backfill_loads_each_day_of_a_week,
}

async fn bad_source_data_blocks_the_models_until_it_is_mended(backend: Backend) {
    let (stage, _warehouse) = stage_with_warehouse(backend).await;
    let project = serve_project().await;
    project.commit_edit(EVENTS, "\n4,u2,", "\n4,,");
    let failed = stage.run("dbt/sessions", &[]).await;
    failed.assert_states("failed: test=failed build=blocked");
    let why = "Failure in test source_not_null_tracking_events_user_id";
    assert!(failed.log("test").contains(why), "{failed:#?}");

    project.commit_edit(EVENTS, "\n4,,", "\n4,u9,");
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
    let _project = serve_project().await;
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
    let (stage, project) = (Stage::new(Backend::Docker).await, serve_project().await);
    let first = project.head();
    project.git(&["tag", "--annotate", "--no-sign", "--message=One", "v1"]);
    project.commit_edit(EVENTS, "\n4,u2,", "\n4,u9,");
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
    let (stage, project) = (Stage::new(Backend::Docker).await, serve_project().await);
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

async fn serve_project() -> GitServer {
    GitServer::start("sessions", "dbt/project").await
}
