//! The same work on other durable engines, by the scripts in `benches/peers`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::host::{self, RUNS_AT_ONCE, STEPS_A_RUN};
use crate::measure::{self, median, require_variable};
use crate::report::{Figure, Missing, Row, Unit};
use crate::workspace::Workspace;
use crate::{containers, stored};

const WAVES: usize = 10;
const AIRFLOW_STEPS: usize = 10;

/// Runs a peer's script in a folder of its own. It prints a JSON list of seconds as its last line.
fn median_seconds(peer: &str, arguments: &[&str]) -> Result<f64> {
    let programs = std::env::current_exe()?.with_file_name("../peers");
    let python = programs.join(peer).join("bin/python");
    if !python.exists() {
        return Err(Missing(format!("no {peer}: run benches/peers/install")).into());
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("peers/on_{peer}.py"));
    let (folder, mut command) = (Workspace::new()?, Command::new(python));
    command.current_dir(folder.root()).arg(script);
    let (_, output) = measure::run(command.args(arguments))?;
    let last = output.lines().last().context("it printed nothing")?;
    Ok(median(serde_json::from_str::<Vec<f64>>(last)?))
}

fn rate(peer: &str, options: &[&str]) -> Result<Figure> {
    let size = [RUNS_AT_ONCE, STEPS_A_RUN].map(|number| number.to_string());
    let seconds = median_seconds(peer, &[&[&*size[0], &size[1]], options].concat())?;
    let steps = (RUNS_AT_ONCE * STEPS_A_RUN) as f64;
    Ok(Figure(steps / seconds, Unit::StepsASecond))
}

pub fn dbos() -> Result<Vec<Row>> {
    require_variable(host::POSTGRES, "PostgreSQL")?;
    let theirs = rate("dbos", &[])?;
    let ours = stored::rate(&stored::waves_on_postgres(WAVES)?);
    let row = Row::new("1,000 runs at once, on PostgreSQL", ours);
    Ok(vec![row.beside("DBOS", theirs).at_least(20.0)])
}

pub fn temporal() -> Result<Vec<Row>> {
    let (remote, local) = (
        rate("temporal", &["remote"])?,
        rate("temporal", &["local"])?,
    );
    let ours = stored::rate(&stored::waves_on_sqlite(&Workspace::new()?, WAVES)?);
    let row = |name, theirs| Row::new("1,000 runs at once, on SQLite", ours).beside(name, theirs);
    Ok(vec![
        row("activities", remote),
        row("local activities", local),
    ])
}

pub fn airflow_on_docker(image: &str) -> Result<Vec<Row>> {
    containers::require_docker()?;
    airflow("docker", image, "`DockerOperator`")
}

pub fn airflow_on_kubernetes(image: &str) -> Result<Vec<Row>> {
    containers::require_cluster()?;
    airflow("kubernetes", image, "`KubernetesPodOperator`")
}

fn airflow(executor: &str, image: &str, operator: &'static str) -> Result<Vec<Row>> {
    let theirs = median_seconds("airflow", &[executor, image, &AIRFLOW_STEPS.to_string()])?;
    let workspace = containers::chain(image, AIRFLOW_STEPS)?;
    let [ours] = measure::interleave(3, [workspace], |workspace| {
        workspace.run_pipeline(executor, AIRFLOW_STEPS)
    })?;
    let time = |seconds| Figure::millis(seconds / AIRFLOW_STEPS as f64);
    let row = Row::new("chain, a step", time(ours.seconds));
    Ok(vec![row.beside(operator, time(theirs))])
}
