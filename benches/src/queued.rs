//! What queued runs cost while nothing happens.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chrono::{TimeDelta, Utc};
use datatask_core::{
    Engine, EngineBuilder, Manifest, RunQuery, RunState, Schedule, ScheduleRequest, Shutdown,
};
use tokio::time::sleep;

use crate::measure::{self, cpu_seconds_of};
use crate::report::{Figure, Row, Unit};
use crate::serve::crontab;
use crate::workspace::Workspace;
use crate::{host, work};

const TARGETS: usize = 1000;
const TIME_TO_QUEUE: Duration = Duration::from_secs(120);
const TIME_TO_SETTLE: Duration = Duration::from_secs(10);

/// Six renewals of every lease.
const WINDOW: Duration = Duration::from_secs(30);

pub fn at_rest() -> Result<Vec<Row>> {
    let (_, percent) = measure::run(&mut host::command("hold-queued-runs")?)?;
    let cpu = Figure(percent.trim().parse()?, Unit::PercentOfACore);
    let row = Row::new("1,000 queued behind 1,000 running, CPU", cpu);
    Ok(vec![row.under(1.0)])
}

pub async fn percent_of_a_core() -> Result<f64> {
    let workspace = Workspace::new()?;
    let engine = start_with_queues(work::engine(&workspace.database()).await?).await?;
    sleep(TIME_TO_SETTLE).await;

    let (began, before) = (Instant::now(), cpu_seconds_of(std::process::id())?);
    sleep(WINDOW).await;
    let used = cpu_seconds_of(std::process::id())? - before;
    let percent = 100.0 * used / began.elapsed().as_secs_f64();
    expect_queues(&engine).await?;
    engine.shutdown(Shutdown::Detach).await;
    Ok(percent)
}

/// Gives each target a run that hangs and a daily schedule, and moves the clock on to their tick.
pub async fn start_with_queues(builder: EngineBuilder) -> Result<Engine> {
    let skipped_seconds = Arc::new(AtomicI64::new(0));
    let skipped = skipped_seconds.clone();
    let clock = move || Utc::now() + TimeDelta::seconds(skipped.load(Ordering::Relaxed));
    // Slots are left over, for a neighbour.
    let builder = builder.max_parallel(2 * TARGETS).fire_schedules(true);
    let engine = builder.clock(clock).start().await?;

    let (daily, mut tick) = (crontab(0), None);
    for index in 0..TARGETS {
        let name = format!("target-{index}");
        let task = Manifest::builder(&name).env("DO", "hang").build()?;
        engine.run(task.clone()).await?;
        let request = ScheduleRequest::new(name, task, Schedule::new(&daily)?);
        tick = engine.schedules().put(request).await?.next_tick();
    }
    let until_tick = tick.context("the schedules have no tick")?.to_utc() - Utc::now();
    skipped_seconds.store(until_tick.num_seconds(), Ordering::Relaxed);

    let began = Instant::now();
    while let Err(error) = expect_queues(&engine).await {
        if began.elapsed() > TIME_TO_QUEUE {
            return Err(error);
        }
        sleep(Duration::from_millis(250)).await;
    }
    Ok(engine)
}

pub async fn expect_queues(engine: &Engine) -> Result<()> {
    for state in [RunState::Queued, RunState::Running] {
        let query = RunQuery::new().state(state).limit(2 * TARGETS);
        let count = engine.runs(&query).await?.len();
        ensure!(count == TARGETS, "{count} of {TARGETS} runs are {state}");
    }
    Ok(())
}
