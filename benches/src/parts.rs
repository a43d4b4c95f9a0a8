//! What a job's reports cost the engine.

use std::path::Path;

use anyhow::{Result, ensure};
use datatask_core::report::PartState;
use datatask_core::{Engine, Manifest, ProcessExecutor, Shutdown};
use datatask_sql::SqliteStore;

use crate::host;
use crate::measure::{self, cpu_seconds_of, median};
use crate::report::{Figure, Row};
use crate::workspace::Workspace;

const PARTS: usize = 5000;
const ROUNDS: usize = 5;

/// Reports each part three times, as a dbt build does, and pauses `$2` seconds after every ten.
const JOB: &str = r#"
    say() { printf '%s{"part":"model.shop.table_%s",%s}\n' "$DATATASK_REPORT_PREFIX" "$1" "$2"; }
    for n in $(seq "$1"); do
        say $n "\"kind\":\"model\",\"after\":[\"model.shop.table_$((n - 1))\",\"model.shop.table_$((n / 2))\"]"
    done
    for n in $(seq "$1"); do
        say $n '"state":"running"'
        say $n "\"state\":\"succeeded\",\"message\":\"INSERT $n\",\"metrics\":{\"rows\":$n},\"fingerprint\":\"9f2c41d0$n\""
        case $2-$n in 0-*) ;; *0) sleep "$2";; esac
    done
"#;

pub fn five_thousand() -> Result<Vec<Row>> {
    let row = |work: &str, pause: &str| {
        let sample = |_| {
            let workspace = Workspace::new()?;
            let mut command = host::command("report-parts")?;
            command.arg(workspace.root().join("runs.db")).arg(pause);
            Ok(measure::run(&mut command)?.1.trim().parse()?)
        };
        let seconds = median((0..ROUNDS).map(sample).collect::<Result<Vec<f64>>>()?);
        Ok(Row::new(work, Figure::millis(seconds)).under(1000.0))
    };
    [
        row("5,000 parts at once, CPU", "0"),
        row("5,000 parts in 500 bursts, CPU", "0.03"),
    ]
    .into_iter()
    .collect()
}

/// This process's CPU time, without the job's, from the start of the run until its parts are read.
pub async fn cpu_seconds(file: &Path, pause: &str) -> Result<f64> {
    let store = SqliteStore::open(file).await?;
    let engine = Engine::builder(ProcessExecutor::new()).store(store);
    let engine = engine.start().await?;
    let job = Manifest::builder("build").cmd(["sh", "-c", JOB, "sh", &PARTS.to_string(), pause]);

    let before = cpu_seconds_of(std::process::id())?;
    let run = engine.run(job.build()?).await?;
    let status = run.wait().await?;
    let parts = run.parts("build").await?;
    let seconds = cpu_seconds_of(std::process::id())? - before;

    engine.shutdown(Shutdown::Cancel).await;
    let done = parts.iter().filter(|it| it.state() == PartState::Succeeded);
    let count = done.count();
    ensure!(
        status.is_success() && count == PARTS,
        "the run is {}, with {count} of {PARTS} parts done",
        status.state()
    );
    Ok(seconds)
}
