//! A step that writes as fast as it can.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::host;
use crate::measure;
use crate::report::{Figure, Row};
use crate::workspace::{Shape, Workspace};

const BYTES: u64 = 1 << 30;
const LINE_BYTES: u64 = 64;

pub fn gibibyte() -> Result<Vec<Row>> {
    let workspace = Workspace::new()?;
    let line = "x".repeat(LINE_BYTES as usize - 1);
    let script = format!("yes {line} | head -c {BYTES}");
    let manifest = json!({"name": "loud", "cmd": ["sh", "-c", script]});
    workspace.add_pipeline(&manifest, Shape::Chain, 1)?;
    let sample = workspace.run_pipeline("process", 1)?;

    let (_, count) = measure::run(host::command("count-log-lines")?.arg(workspace.database()))?;
    let (lines, expected) = (count.trim().parse::<u64>()?, BYTES / LINE_BYTES);
    ensure!(lines == expected, "{lines} of {expected} lines were logged");
    Ok(vec![
        Row::new("1 GiB, peak memory", Figure::memory(sample.peak_bytes)).under(100.0),
        Row::new("1 GiB, the whole command", Figure::millis(sample.seconds)),
    ])
}
