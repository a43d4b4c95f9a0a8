//! No-op steps in memory. The `in-memory` program runs one graph, and checks that each step ran.

use anyhow::Result;

use crate::measure::{self, Sample, interleave};
use crate::report::{Figure, Row};
use crate::workspace::sibling;

const STEPS: usize = 100_000;

/// With how many times dagx's time each may take.
const SHAPES: [(&str, f64); 3] = [("chain", 2.0), ("fan-out", 1.0), ("layered", 1.0)];

/// Its time is that of one step.
fn sample(contender: &str, shape: &str, steps: usize) -> Result<Sample> {
    let mut command = sibling("in-memory")?;
    let (process, output) = measure::run(command.args([contender, shape, &steps.to_string()]))?;
    Ok(Sample {
        seconds: output.trim().parse::<f64>()? / steps as f64,
        ..process
    })
}

fn time(sample: Sample) -> Figure {
    Figure::micros(sample.seconds)
}

fn memory(sample: Sample) -> Figure {
    Figure::memory(sample.peak_bytes)
}

pub fn beside_peers() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (shape, times) in SHAPES {
        let contenders = ["datatask", "dagx", "tokio"];
        let [ours, dagx, tokio] = interleave(7, contenders, |name| sample(name, shape, STEPS))?;
        let step = || Row::new(format!("{shape}, a step"), time(ours));
        let peak = Row::new(format!("{shape}, peak memory"), memory(ours));
        rows.extend([
            step().beside("dagx", time(dagx)).within(times),
            step().beside("bare tokio", time(tokio)),
            peak.beside("dagx", memory(dagx)).under(150.0),
        ]);
    }
    Ok(rows)
}

pub fn million() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (shape, _) in SHAPES {
        let sizes = [10 * STEPS, STEPS];
        let [large, small] = interleave(3, sizes, |&steps| sample("datatask", shape, steps))?;
        let step = Row::new(format!("{shape}, a step"), time(large));
        let peak = Row::new(format!("{shape}, peak memory"), memory(large));
        rows.extend([
            step.beside("at 100,000", time(small)).within(1.5),
            peak.beside("at 100,000", memory(small)),
        ]);
    }
    Ok(rows)
}

pub fn for_each() -> Result<Vec<Row>> {
    let contenders = ["for-each", "datatask"];
    let [instances, steps] = interleave(21, contenders, |name| sample(name, "fan-out", 10_001))?;
    let row = Row::new("10,000 items, a step", time(instances));
    Ok(vec![row.beside("static fan-out", time(steps)).within(2.0)])
}
