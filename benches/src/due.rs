//! 10,000 schedules that are due in one minute, through `serve`.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use datatask_core::{Engine, Manifest, RunSummary, Schedule, ScheduleRequest};

use crate::report::{Figure, Row};
use crate::serve::{SCHEDULES, Server, add_scheduled_tasks};
use crate::workspace::Workspace;
use crate::{host, http, measure};

const TIME_TO_PREPARE: TimeDelta = TimeDelta::seconds(25);
const TIME_TO_RUN: TimeDelta = TimeDelta::minutes(5);
const POLL: Duration = Duration::from_millis(50);

pub fn in_one_minute() -> Result<Vec<Row>> {
    let in_files = time_until_stored(|workspace, crontab| {
        add_scheduled_tasks(workspace, |_| crontab.to_owned())
    })?;
    let of_tenants = time_until_stored(|workspace, crontab| {
        let mut command = host::command("put-tenants")?;
        measure::run(command.arg(workspace.database()).arg(crontab)).map(drop)
    })?;
    let row = |which, seconds| {
        let work = format!("10,000 schedules {which}, until all runs are stored");
        Row::new(work, Figure::millis(seconds)).under(5000.0)
    };
    Ok(vec![
        row("in files", in_files),
        row("of one target", of_tenants),
    ])
}

pub async fn put_tenants(engine: &Engine, crontab: &str) -> Result<()> {
    let task = Manifest::builder("true").cmd(["true"]).build()?;
    for tenant in (0..SCHEDULES).map(|index| format!("customer-{index}")) {
        let request = ScheduleRequest::new(&tenant, task.clone(), Schedule::new(crontab)?);
        engine.schedules().put(request.overlap_key(tenant)).await?;
    }
    Ok(())
}

/// The seconds from the tick until the API lists the last run. All must then succeed.
fn time_until_stored(add_schedules: impl Fn(&Workspace, &str) -> Result<()>) -> Result<f64> {
    let tick = (Utc::now() + TIME_TO_PREPARE).duration_round_up(TimeDelta::minutes(1))?;
    let workspace = Workspace::new()?;
    add_schedules(&workspace, &tick.format("%M %H * * *").to_string())?;
    let server = Server::start(&workspace)?;
    ensure!(Utc::now() < tick, "the server was not ready by its tick");
    sleep((tick - Utc::now()).to_std().unwrap_or_default());

    let is_last = |run: &RunSummary| run.position() >= SCHEDULES as u64;
    let stored = wait_for(&server, tick, "limit=1", |run| run.is_some_and(is_last))?;
    wait_for(&server, tick, "limit=1&state=queued,running", |run| {
        run.is_none()
    })?;
    let mut list = workspace.cli()?;
    list.args(["runs", "--json", "--status=succeeded", "--limit=20000"]);
    let count = serde_json::from_str::<Vec<RunSummary>>(&measure::run(&mut list)?.1)?.len();
    ensure!(count == SCHEDULES, "{count} runs succeeded");
    Ok((stored - tick).as_seconds_f64())
}

/// When the newest run that `query` lists was first found to be as wanted.
fn wait_for(
    server: &Server,
    tick: DateTime<Utc>,
    query: &str,
    is_wanted: impl Fn(Option<&RunSummary>) -> bool,
) -> Result<DateTime<Utc>> {
    loop {
        let page = http::get(server.address, &format!("/api/runs?{query}"))?;
        if is_wanted(serde_json::from_str::<Vec<RunSummary>>(&page)?.first()) {
            return Ok(Utc::now());
        }
        ensure!(Utc::now() < tick + TIME_TO_RUN, "the runs took too long");
        sleep(POLL);
    }
}
