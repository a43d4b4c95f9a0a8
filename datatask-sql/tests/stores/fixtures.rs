//! Stores that an earlier release left, each with an unfinished run and a schedule.
//!
//! `tests/fixtures/README.md` says how they are made. Those of older formats are in `upgrades.rs`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use datatask_core::executor::LogBatch;
use datatask_core::store::{StoredValue, ValueWrite};
use datatask_core::{
    Attempt, AttemptId, Context, EngineBuilder, Executor, ExecutorError, LogQuery, LogStream,
    Manifest, Outcome, Pipeline, RunQuery, RunRequest, RunState, Schedule, ScheduleRequest,
    Shutdown, Step, Store,
};
use tokio::time::timeout;

use crate::support::{DEADLINE, until};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// Commits a fixture that has just been made and finished, if asked to.
fn save(name: &str, contents: &[u8]) {
    if let Ok(format) = std::env::var("DATATASK_SAVE_FIXTURES") {
        std::fs::write(fixture(&format!("format-{format}.{name}")), contents).unwrap();
    }
}

/// Logs its arguments. The step `transform` ends only once it is attached to.
struct Scripted;

#[async_trait]
impl Executor for Scripted {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        context.checkpoint("workload").await?;
        context.started();
        let mut batch = LogBatch::new();
        batch.push(
            LogStream::Stdout,
            attempt.scheduled_time().to_utc(),
            attempt.args()[0].as_bytes(),
        );
        batch.set_cursor("after-first-line");
        context.write_logs(batch).await;
        if attempt.id().step() == "transform" {
            std::future::pending::<()>().await;
        }
        Ok(Outcome::success().with_output("rows", "42"))
    }

    async fn attach(&self, _: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let (handle, cursor) = (context.handle().unwrap(), context.log_cursor().unwrap());
        context.log(format!("attached to {handle} {cursor}")).await;
        Ok(Outcome::success())
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }
}

fn engine_at(time: &str, store: impl Store) -> EngineBuilder {
    let now = time.parse().unwrap();
    let builder = EngineBuilder::new().executor("scripted", Scripted);
    builder.store(store).clock(move || now)
}

fn request(target: impl Into<datatask_core::Target>) -> RunRequest {
    RunRequest::new(target)
        .param("day", "monday")
        .label("team", "data")
        .key("request-1")
}

/// A fixture's leases must have run out whatever the date of the machine that reads it.
const EXPIRE: &str = "UPDATE runs SET leased_until = 0";

async fn leave_unfinished(store: impl Store + Clone) {
    let engine = engine_at("2025-01-01T12:00:00Z", store.clone());
    let engine = engine.start().await.unwrap();
    let say = |text: &str| Manifest::builder("say").args([text]);
    let step = |name, text| Step::new(name, say(text).build().unwrap());
    let pipeline = Pipeline::builder("etl")
        .required_param("day")
        .step(step("extract", "extracting"))
        .step(step("transform", "transforming").after(["extract"]))
        .step(step("load", "loading ${{ steps.extract.outputs.rows }}").after(["transform"]));
    let run = engine
        .run(request(pipeline.build().unwrap()))
        .await
        .unwrap();

    let report = say("reporting to ${{ params.to }}")
        .name("report")
        .required_param("to");
    let nightly = Schedule::new("0 3 * * *")
        .unwrap()
        .with_timezone("Europe/Paris");
    let schedule = ScheduleRequest::new("nightly", report.build().unwrap(), nightly.unwrap());
    engine
        .schedules()
        .put(schedule.param("to", "finance"))
        .await
        .unwrap();

    let transform = AttemptId::new(run.id().clone(), "transform", 1);
    let has_logged = async || store.last_log_chunk(&transform).await.unwrap().is_some();
    until("the second step has logged", has_logged).await;
    engine.shutdown(Shutdown::Detach).await;
    let value = [ValueWrite::new("fixture/é", 0, Some(vec![0, 255]))];
    assert_eq!(store.write_values(&value).await.unwrap(), Some(1));
}

/// Fixtures have a value from format 2 on.
async fn rewrite_value(store: &impl Store) {
    let values = store.values_with_prefix("fixture/").await.unwrap();
    assert_eq!(values, [StoredValue::new("fixture/é", 1, vec![0, 255])]);
    let write = [ValueWrite::new("fixture/é", 1, Some(Vec::new()))];
    assert!(store.write_values(&write).await.unwrap() > Some(1));
}

pub async fn finish(store: impl Store) {
    let engine = engine_at("2025-01-02T12:00:00Z", store).fire_schedules(true);
    let engine = engine.lease(Duration::from_secs(3)).start().await.unwrap();
    let log_of = async |query: RunQuery| {
        until("there is such a run", async || {
            !engine.runs(&query).await.unwrap().is_empty()
        })
        .await;
        let [summary] = &engine.runs(&query).await.unwrap()[..] else {
            panic!("several runs match {query:?}");
        };
        let run = engine.find_run(summary.id().as_str()).await.unwrap();
        let status = timeout(DEADLINE, run.wait()).await.unwrap().unwrap();
        assert_eq!(status.state(), RunState::Succeeded, "{status:?}");
        let mut lines = Vec::new();
        for step in status.steps() {
            assert_eq!(step.attempts().len(), 1);
            let mut logs = run.logs(LogQuery::new().step(step.name()));
            while let Some(line) = logs.next().await {
                lines.push(line.unwrap().1.text().into_owned());
            }
        }
        (summary.clone(), lines)
    };

    let (etl, lines) = log_of(RunQuery::new().target("etl").label("team", "data")).await;
    let attached = "attached to workload after-first-line";
    assert_eq!(
        lines,
        ["extracting", "transforming", attached, "loading 42"]
    );
    assert_eq!(etl.params()["day"], "monday");
    let other = Manifest::builder("other").required_param("day").build();
    assert_eq!(
        engine.run(request(other.unwrap())).await.unwrap().id(),
        etl.id()
    );

    let (report, lines) = log_of(RunQuery::new().target("report")).await;
    assert_eq!(lines, ["reporting to finance"]);
    assert_eq!(
        report.scheduled_time().to_rfc3339(),
        "2025-01-02T03:00:00+01:00"
    );
    engine.shutdown(Shutdown::Detach).await;
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use datatask_sql::SqliteStore;

    use super::*;

    async fn finish_copy_of(contents: &[u8]) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("runs.db");
        std::fs::write(&path, contents).unwrap();
        let store = SqliteStore::open(path).await.unwrap();
        rewrite_value(&store).await;
        finish(store).await;
    }

    #[tokio::test]
    async fn the_run_in_format_2_is_finished_and_its_schedule_fires() {
        finish_copy_of(&std::fs::read(fixture("format-2.sqlite.db")).unwrap()).await;
    }

    #[tokio::test]
    async fn a_fixture_made_today_is_finished_too() {
        let folder = tempfile::tempdir().unwrap();
        let (path, copy) = (folder.path().join("runs.db"), folder.path().join("copy.db"));
        leave_unfinished(SqliteStore::open(&path).await.unwrap()).await;
        crate::sqlite::execute(&path, EXPIRE).await;
        let backup = sqlx::query("VACUUM INTO $1").bind(copy.to_str());
        backup
            .execute(&mut crate::sqlite::connect(&path).await)
            .await
            .unwrap();
        let contents = std::fs::read(copy).unwrap();
        finish_copy_of(&contents).await;
        save("sqlite.db", &contents);
    }
}

#[cfg(all(unix, feature = "postgres"))]
mod postgres {
    use datatask_sql::PostgresStore;

    use super::*;
    use crate::server::{Database, execute};

    async fn finish_copy_of(dump: &str) {
        let database = Database::create().await;
        execute(&database.url, dump).await;
        let store = PostgresStore::connect(&database.url).await.unwrap();
        rewrite_value(&store).await;
        finish(store).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn the_run_in_format_2_is_finished_and_its_schedule_fires() {
        finish_copy_of(&std::fs::read_to_string(fixture("format-2.postgres.sql")).unwrap()).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_fixture_made_today_is_finished_too() {
        let database = Database::create().await;
        leave_unfinished(PostgresStore::connect(&database.url).await.unwrap()).await;
        execute(
            &database.url,
            &format!("SET search_path = datatask; {EXPIRE}"),
        )
        .await;
        let dump = database.dump();
        finish_copy_of(&dump).await;
        save("postgres.sql", dump.as_bytes());
    }
}
