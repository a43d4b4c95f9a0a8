//! Many runs at once on a database, and reading a long history.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::host::{self, RUNS_AT_ONCE, STEPS_A_RUN, Wave};
use crate::measure::{self, interleave, median, require, require_variable};
use crate::report::{Figure, Row, Unit};
use crate::workspace::{Status, Workspace};

const WAVES: usize = 100;

pub fn on_sqlite() -> Result<Vec<Row>> {
    let workspace = Workspace::new()?;
    let mut rows = summarise(&waves_on_sqlite(&workspace, WAVES)?);
    rows.extend(read_history(&workspace)?);
    Ok(rows)
}

pub fn on_postgres() -> Result<Vec<Row>> {
    Ok(summarise(&waves_on_postgres(WAVES)?))
}

pub fn waves_on_sqlite(workspace: &Workspace, count: usize) -> Result<Vec<Wave>> {
    let mut command = host::command("runs-on-sqlite")?;
    run_waves(
        command.arg(count.to_string()).arg(workspace.database()),
        count,
    )
}

pub fn waves_on_postgres(count: usize) -> Result<Vec<Wave>> {
    require_variable(host::POSTGRES, "PostgreSQL")?;
    require("PostgreSQL", &mut host::command("reach-postgres")?)?;
    let mut command = host::command("runs-on-postgres")?;
    run_waves(command.arg(count.to_string()), count)
}

fn run_waves(command: &mut Command, count: usize) -> Result<Vec<Wave>> {
    let waves: Vec<Wave> = serde_json::from_str(&measure::run(command)?.1)?;
    ensure!(waves.len() == count, "only {} waves ran", waves.len());
    Ok(waves)
}

pub fn rate(waves: &[Wave]) -> Figure {
    let steps = (RUNS_AT_ONCE * STEPS_A_RUN) as f64;
    let rates = waves.iter().map(|wave| steps / wave.seconds);
    Figure(median(rates), Unit::StepsASecond)
}

fn summarise(waves: &[Wave]) -> Vec<Row> {
    let delay = median(waves.iter().map(|wave| wave.p99_delay));
    let peak_after = |count: usize| Figure::memory(waves[count - 1].peak_bytes);
    vec![
        Row::new("1,000 runs at once", rate(waves)),
        Row::new("p99 delay between steps", Figure::millis(delay)),
        Row::new("peak memory after 100,000 runs", peak_after(WAVES))
            .beside("after 10,000", peak_after(WAVES / 10))
            .within(1.2),
    ]
}

fn read_history(workspace: &Workspace) -> Result<Vec<Row>> {
    let ask = |words: &[&str]| measure::run(workspace.cli()?.args(words).arg("--json"));
    let listed = |output: &str| serde_json::from_str::<Vec<Status>>(output);
    let newest = listed(&ask(&["runs"])?.1)?;
    let id = &newest.last().context("`runs` listed nothing")?.id;
    let [runs, status] = interleave(21, [None, Some(id)], |id| {
        let Some(id) = id else {
            let (sample, output) = ask(&["runs"])?;
            ensure!(listed(&output)?.len() == newest.len(), "`runs` changed");
            return Ok(sample);
        };
        let (sample, output) = ask(&["status", id])?;
        serde_json::from_str::<Status>(&output)?.expect_successes(STEPS_A_RUN)?;
        Ok(sample)
    })?;
    Ok(vec![
        Row::new("`runs` with 100,000 stored", Figure::millis(runs.seconds)).under(50.0),
        Row::new(
            "`status` with 100,000 stored",
            Figure::millis(status.seconds),
        )
        .under(50.0),
    ])
}
