//! Checking a very large pipeline that is written in YAML.

use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};

use crate::measure::{self, interleave};
use crate::report::{Figure, Row};
use crate::workspace::Workspace;

const STEPS: usize = 100_000;

pub fn validate() -> Result<Vec<Row>> {
    let workspace = Workspace::new()?;
    let file = workspace.root().join("big.pipeline.yaml");
    let mut chain = String::from("tasks:\n  - name: s0\n    task: work\n");
    for step in 1..STEPS {
        writeln!(chain, "  - name: s{step}\n    task: work")?;
        writeln!(chain, "    after: [s{}]", step - 1)?;
    }
    fs::write(&file, &chain)?;
    fs::write(workspace.root().join("work.task.yaml"), "cmd: [\"true\"]\n")?;
    let validate = || measure::run(workspace.cli()?.arg("validate"));
    let [sample] = interleave(5, [()], |_| Ok(validate()?.0))?;

    // This shows that the file is read to its end.
    chain.push_str("  - name: last\n    task: work\n    after: [absent]\n");
    fs::write(&file, &chain)?;
    ensure!(validate().is_err(), "a wrong last step passed `validate`");
    Ok(vec![
        Row::new("`validate`, 100,000 steps", Figure::millis(sample.seconds)).under(2000.0),
        Row::new("`validate`, peak memory", Figure::memory(sample.peak_bytes)),
    ])
}
