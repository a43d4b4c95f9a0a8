//! The parts that embed an engine, for which this program starts itself again.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use datatask_core::{
    Engine, EngineBuilder, Manifest, Pipeline, RunId, RunQuery, RunStatus, Schedule,
    ScheduleRequest, Shutdown, Step, Store, from_fn,
};
use datatask_sql::{PostgresStore, SqliteStore};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, ConnectOptions, postgres::PgConnectOptions};
use tokio::task::JoinSet;

use crate::measure::{memory_of, percentile};
use crate::serve::{SCHEDULES, crontab};
use crate::{due, log_page, neighbours, pages, parts, queued, waiting};

pub const RUNS_AT_ONCE: usize = 1000;
pub const STEPS_A_RUN: usize = 10;

/// The URL of a user who may create a database.
pub const POSTGRES: &str = "DATATASK_TEST_POSTGRES";

#[derive(clap::Subcommand)]
pub enum Task {
    #[command(hide = true)]
    RunsOnSqlite { waves: usize, file: PathBuf },
    #[command(hide = true)]
    RunsOnPostgres { waves: usize },
    #[command(hide = true)]
    ReachPostgres,
    #[command(hide = true)]
    PutSchedules { file: PathBuf },
    #[command(hide = true)]
    PutTenants { file: PathBuf, crontab: String },
    #[command(hide = true)]
    CountSchedules { file: PathBuf },
    #[command(hide = true)]
    CountLogLines { file: PathBuf },
    #[command(hide = true)]
    ReportParts { file: PathBuf, pause: String },
    #[command(hide = true)]
    HoldQueuedRuns,
    #[command(hide = true)]
    Wait { part: waiting::Part },
    #[command(hide = true)]
    StoreLargeRun { file: PathBuf },
    #[command(hide = true)]
    StoreHistory { workspace: PathBuf, file: PathBuf },
    #[command(hide = true)]
    RunBeside { load: neighbours::Load },
}

/// The cost of one set of runs that were started together.
#[derive(Serialize, Deserialize)]
pub struct Wave {
    pub seconds: f64,
    pub p99_delay: f64,
    /// Of the process, so far.
    pub peak_bytes: f64,
}

/// The command that performs a [`Task`].
pub fn command(task: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(task);
    Ok(command)
}

impl Task {
    #[tokio::main]
    pub async fn perform(self) -> Result<()> {
        match self {
            Self::RunsOnSqlite { waves, file } => {
                let store = SqliteStore::open(file).await?;
                run_waves(store.clone(), waves).await?;
                store.close().await;
            }
            Self::RunsOnPostgres { waves } => run_waves_on_postgres(waves).await?,
            Self::ReachPostgres => drop(postgres()?.connect().await?),
            Self::PutSchedules { file } => put_schedules(&reader(&file).await?).await?,
            Self::PutTenants { file, crontab } => {
                due::put_tenants(&reader(&file).await?, &crontab).await?
            }
            Self::CountSchedules { file } => {
                let schedules = reader(&file).await?.schedules().list().await?;
                let sound = schedules.iter().filter(|one| one.problem().is_none());
                println!("{}", sound.filter_map(|one| one.next_tick()).count());
            }
            Self::CountLogLines { file } => {
                let engine = reader(&file).await?;
                let runs = engine.runs(&RunQuery::new()).await?;
                let id = runs.first().context("there is no run")?.id();
                let run = engine.find_run(id.as_str()).await?;
                println!("{}", run.log_page("s0", 1, 0, 1).await?.total());
            }
            Self::ReportParts { file, pause } => {
                println!("{}", parts::cpu_seconds(&file, &pause).await?)
            }
            Self::HoldQueuedRuns => println!("{}", queued::percent_of_a_core().await?),
            Self::Wait { part } => println!("{}", serde_json::to_string(&part.measure().await?)?),
            Self::StoreLargeRun { file } => println!("{}", log_page::store_run(&file).await?),
            Self::StoreHistory { workspace, file } => {
                println!("{}", pages::store_history(&workspace, &file).await?)
            }
            Self::RunBeside { load } => {
                let times = neighbours::time_runs_beside(load).await?;
                println!("{}", serde_json::to_string(&times)?);
            }
        }
        Ok(())
    }
}

async fn reader(file: &Path) -> Result<Engine> {
    let store = SqliteStore::open(file).await?;
    Ok(EngineBuilder::new().store(store).start().await?)
}

async fn put_schedules(engine: &Engine) -> Result<()> {
    let task = Manifest::builder("true").cmd(["true"]).build()?;
    for index in 0..SCHEDULES {
        let schedule = Schedule::new(&crontab(index))?;
        let request = ScheduleRequest::new(format!("customer-{index}"), task.clone(), schedule);
        engine.schedules().put(request).await?;
    }
    Ok(())
}

fn postgres() -> Result<PgConnectOptions> {
    Ok(std::env::var(POSTGRES)?.parse()?)
}

/// In a database of its own, which is dropped afterwards.
async fn run_waves_on_postgres(waves: usize) -> Result<()> {
    let name = format!("bench_{}", RunId::random());
    let mut admin = postgres()?.connect().await?;
    let create = AssertSqlSafe(format!("CREATE DATABASE \"{name}\""));
    sqlx::raw_sql(create).execute(&mut admin).await?;
    let url = postgres()?.database(&name).to_url_lossy();
    let result =
        async { run_waves(PostgresStore::connect(url.as_str()).await?, waves).await }.await;
    let remove = AssertSqlSafe(format!("DROP DATABASE \"{name}\" WITH (FORCE)"));
    sqlx::raw_sql(remove).execute(&mut admin).await?;
    result
}

/// Prints each [`Wave`], as a JSON list.
async fn run_waves(store: impl Store, count: usize) -> Result<()> {
    let engine = Engine::builder(from_fn(|_, _| async {})).store(store);
    let engine = engine.start().await?;
    let task = Manifest::builder("nothing").build()?;
    let name = |step| format!("s{step}");
    let step = |step: usize| Step::new(name(step), &task).after(step.checked_sub(1).map(name));
    let chain = Pipeline::builder("chain").steps((0..STEPS_A_RUN).map(step));
    let chain = chain.build()?;

    let mut waves = Vec::new();
    for _ in 0..count {
        waves.push(run_wave(&engine, &chain).await?);
    }
    engine.shutdown(Shutdown::Cancel).await;
    println!("{}", serde_json::to_string(&waves)?);
    Ok(())
}

async fn run_wave(engine: &Engine, chain: &Pipeline) -> Result<Wave> {
    let began = Instant::now();
    let run = |_| {
        let (engine, chain) = (engine.clone(), chain.clone());
        async move { delays(&engine.run(chain).await?.wait().await?) }
    };
    let mut runs: JoinSet<_> = (0..RUNS_AT_ONCE).map(run).collect();
    let mut all_delays = Vec::new();
    while let Some(delays) = runs.join_next().await {
        all_delays.extend(delays??);
    }
    Ok(Wave {
        seconds: began.elapsed().as_secs_f64(),
        p99_delay: percentile(all_delays, 99),
        peak_bytes: memory_of(std::process::id(), "VmHWM")?,
    })
}

/// The seconds from each step's start to the next one's. The steps themselves take none.
fn delays(status: &RunStatus) -> Result<Vec<f64>> {
    let attempts = status.steps().iter().flat_map(|step| step.attempts());
    let starts: Vec<_> = attempts.filter_map(|one| one.started_at()).collect();
    ensure!(
        status.is_success() && starts.len() == STEPS_A_RUN,
        "a run is {}, with {} steps started",
        status.state(),
        starts.len()
    );
    let pairs = starts.windows(2);
    Ok(pairs
        .map(|two| (two[1] - two[0]).as_seconds_f64())
        .collect())
}
