//! The CPU time of a reported `dbt build`, beside a plain one in the same image.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::measure::{self, Sample, interleave, require, require_variable};
use crate::report::{Figure, Row};

const IMAGE: &str = "datatask-dbt:1";
const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/dbt/shop");
/// Those of the project that `dbt build` gives a result for.
const NODES: usize = 35;

/// Takes the project as its input, adds `$2` views, and builds with `$1`. The last line is its CPU time.
const IN_CONTAINER: &str = r#"
    cd "$(mktemp -d)" && tar -x
    for n in $(seq "$2"); do echo "select * from {{ ref('stg_visits') }}" >models/staging/v$n.sql; done
    export DATATASK_REPORT_PREFIX=::report:: DATATASK_PRODUCES='main.*' TIMEFORMAT='%U %S'
    { time "$1" build; } 2>&1
"#;

pub fn beside_plain_build() -> Result<Vec<Row>> {
    require_variable("DOCKER_HOST", "Docker")?;
    require(IMAGE, Command::new("docker").args(["inspect", IMAGE]))?;
    Ok(vec![compare(0, 7)?, compare(300, 3)?])
}

fn compare(views: usize, rounds: usize) -> Result<Row> {
    let nodes = NODES + views;
    let contenders = [("datatask_dbt.py", nodes), ("dbt", 0)];
    let [ours, plain] = interleave(rounds, contenders, |&(program, expected)| {
        let output = build(program, views)?;
        let total = format!("ERROR=0 SKIP=0 NO-OP=1 TOTAL={nodes}\n");
        ensure!(
            output.contains(&total),
            "{program} did not build every node"
        );
        let reported = output.matches(r#""finished-at""#).count();
        ensure!(reported == expected, "{program} reported {reported} nodes");
        let times = output.lines().last().context("no output")?.split(' ');
        Ok(Sample {
            seconds: times.map(str::parse::<f64>).sum::<Result<_, _>>()?,
            ..Sample::default()
        })
    })?;
    let row = Row::new(format!("{nodes} nodes, CPU"), Figure::millis(ours.seconds));
    let row = row.beside("`dbt build`", Figure::millis(plain.seconds));
    Ok(row.within(1.1))
}

fn build(program: &str, views: usize) -> Result<String> {
    let script = r#"tar -C "$0" -c . | docker run --rm --interactive --entrypoint bash "$@""#;
    let mut command = Command::new("sh");
    command.args(["-c", script, PROJECT, IMAGE, "-ec", IN_CONTAINER, "bash"]);
    Ok(measure::run(command.arg(program).arg(views.to_string()))?.1)
}
