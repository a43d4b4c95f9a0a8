//! What it costs for pipelines to depend on each other: triggers, waits, parked runs and children.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use datatask_core::{
    Approval, Engine, Manifest, MemoryCatalog, On, Pipeline, ProcessExecutor, RunHandle, RunQuery,
    RunRequest, RunState, Shutdown, Step, Wait,
};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::measure::{self, cpu_seconds_of, median, memory_of, percentile};
use crate::report::{Figure, Row, Unit};
use crate::workspace::Workspace;
use crate::{host, work};

const ROUNDS: i64 = 40;
const PARKED: usize = 10_000;
const CHAIN: usize = 200;
const TIME_TO_SETTLE: Duration = Duration::from_secs(10);

/// Six renewals of every lease.
const WINDOW: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Part {
    OneEngine,
    TwoEngines,
    Parked,
    FunctionChildren,
    ProcessChildren,
}

pub fn rows() -> Result<Vec<Row>> {
    let pair = |part: &str| -> Result<(f64, f64)> {
        let (_, output) = measure::run(host::command("wait")?.arg(part))?;
        Ok(serde_json::from_str(&output)?)
    };
    let mut rows = Vec::new();
    for (part, place, limit) in [
        ("one-engine", "one engine", 100.0),
        ("two-engines", "two engines", 1000.0),
    ] {
        let (trigger, wait) = pair(part)?;
        for (by, seconds) in [("a trigger", trigger), ("a wait", wait)] {
            let work = format!("from producer to consumer by {by}, {place}, p95");
            rows.push(Row::new(work, Figure::millis(seconds)).under(limit));
        }
    }
    let (percent, bytes) = pair("parked")?;
    rows.extend([
        Row::new(
            "10,000 parked runs, CPU",
            Figure(percent, Unit::PercentOfACore),
        )
        .under(2.0),
        Row::new("10,000 parked runs, memory", Figure::memory(bytes)).under(150.0),
    ]);
    for work in ["process", "function"] {
        let (child, plain) = pair(&format!("{work}-children"))?;
        let row = Row::new(format!("a child run of one {work}"), Figure::micros(child));
        rows.push(
            row.beside("a plain step", Figure::micros(plain))
                .within(3.0),
        );
    }
    Ok(rows)
}

impl Part {
    pub async fn measure(self) -> Result<(f64, f64)> {
        let workspace = Workspace::new()?;
        let file = workspace.database();
        match self {
            Self::OneEngine => {
                let engine = start(&file, true).await?;
                delays(&engine, &engine).await
            }
            Self::TwoEngines => {
                delays(&start(&file, false).await?, &start(&file, true).await?).await
            }
            Self::Parked => parked(&start(&file, true).await?).await,
            Self::FunctionChildren => children(&file, Manifest::builder("nothing").build()?).await,
            Self::ProcessChildren => {
                let task = Manifest::builder("true")
                    .executor("process")
                    .cmd(["/bin/true"]);
                children(&file, task.build()?).await
            }
        }
    }
}

async fn start(file: &Path, fires: bool) -> Result<Engine> {
    let task = Manifest::builder("nothing").build()?;
    let catalog = MemoryCatalog::new();
    catalog.insert("load", task.clone())?;
    catalog.insert(
        "follows",
        Manifest::builder("follows")
            .trigger(On::run("load"))
            .build()?,
    )?;
    let waits = Pipeline::builder("waits")
        .step(Step::new("wait", Wait::run("load")))
        .step(Step::new("job", &task).after(["wait"]));
    catalog.insert("waits", waits.build()?)?;
    let builder = work::engine(file).await?.catalog(catalog);
    Ok(builder.fire_schedules(fires).start().await?)
}

/// The seconds from a producer's end to the start of its consumer's job: by a trigger, and by a wait.
async fn delays(producer: &Engine, consumer: &Engine) -> Result<(f64, f64)> {
    let (mut by_trigger, mut by_wait) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let time = DateTime::UNIX_EPOCH + TimeDelta::days(2 * round);
        let waits = consumer
            .run(RunRequest::new("waits").scheduled_time(time))
            .await?;
        // At another moment between two polls each time.
        sleep(Duration::from_millis(50 + 7 * round.unsigned_abs())).await;
        let load = producer
            .run(RunRequest::new("load").scheduled_time(time))
            .await?;
        let ended = load
            .wait()
            .await?
            .summary()
            .finished_at()
            .context("the producer has not ended")?;
        by_wait.push((job_start(&waits).await? - ended).as_seconds_f64());
        let follows = timeout(TIME_TO_SETTLE, effect(consumer, &load)).await??;
        by_trigger.push((job_start(&follows).await? - ended).as_seconds_f64());
    }
    Ok((percentile(by_trigger, 95), percentile(by_wait, 95)))
}

async fn effect(engine: &Engine, cause: &RunHandle) -> Result<RunHandle> {
    loop {
        if let Some(run) = cause.effects().await?.first() {
            return Ok(engine.get_run(run.id()).await?);
        }
        sleep(Duration::from_millis(50)).await;
    }
}

async fn job_start(run: &RunHandle) -> Result<DateTime<Utc>> {
    let status = run.wait().await?;
    ensure!(status.is_success(), "a consumer is {}", status.state());
    let attempt = status
        .steps()
        .last()
        .and_then(|step| step.attempts().first());
    attempt
        .and_then(|it| it.started_at())
        .context("a consumer's job did not start")
}

/// The percent of a core, and the bytes of memory.
async fn parked(engine: &Engine) -> Result<(f64, f64)> {
    let pipeline = Pipeline::builder("asks").step(Step::new("ask", Approval::new("Go on?")));
    let pipeline = pipeline.build()?;
    for _ in 0..PARKED / 100 {
        let run = |_| {
            let (engine, pipeline) = (engine.clone(), pipeline.clone());
            async move { engine.run(pipeline).await.map(drop) }
        };
        let started = JoinSet::from_iter((0..100).map(run)).join_all().await;
        started.into_iter().collect::<Result<(), _>>()?;
    }
    sleep(TIME_TO_SETTLE).await;

    let process = std::process::id();
    let (began, before) = (Instant::now(), cpu_seconds_of(process)?);
    sleep(WINDOW).await;
    let percent = 100.0 * (cpu_seconds_of(process)? - before) / began.elapsed().as_secs_f64();
    let bytes = memory_of(process, "VmRSS")?;
    let running = RunQuery::new().state(RunState::Running).limit(2 * PARKED);
    let count = engine.runs(&running).await?.len();
    ensure!(count == PARKED, "{count} of {PARKED} runs are parked");
    engine.shutdown(Shutdown::Detach).await;
    Ok((percent, bytes))
}

/// The seconds for each link of a chain: of children, and of plain steps.
async fn children(file: &Path, task: Manifest) -> Result<(f64, f64)> {
    let catalog = MemoryCatalog::new();
    let child = Pipeline::builder("child").step(Step::new("job", &task));
    catalog.insert("child", child.build()?)?;
    let builder = work::engine(file).await?.catalog(catalog);
    let engine = builder
        .executor("process", ProcessExecutor::new())
        .start()
        .await?;
    let time = async |step: &dyn Fn(String) -> Step| {
        let name = |index| format!("s{index}");
        let link = |index: usize| step(name(index)).after(index.checked_sub(1).map(name));
        let chain = Pipeline::builder("chain")
            .steps((0..CHAIN).map(link))
            .build()?;
        let began = Instant::now();
        let status = engine.run(chain).await?.wait().await?;
        ensure!(status.is_success(), "a chain is {}", status.state());
        Ok(began.elapsed().as_secs_f64() / CHAIN as f64)
    };
    let (mut children, mut plain) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        children.push(time(&|name| Step::pipeline(name, "child")).await?);
        plain.push(time(&|name| Step::new(name, &task)).await?);
    }
    Ok((median(children), median(plain)))
}
