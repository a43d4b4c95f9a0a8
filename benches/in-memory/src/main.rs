//! `in-memory CONTENDER SHAPE STEPS` builds and runs one graph of no-op steps, and prints the
//! seconds that it took.
//!
//! Every contender gets the same runtime and the same step, and is timed from before its graph is
//! built until the result is in hand and dropped.

mod bare;
mod datatask;
mod peer;
mod shape;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, bail, ensure};

static STEPS_RUN: AtomicUsize = AtomicUsize::new(0);

/// All that a step does.
fn count_step() {
    STEPS_RUN.fetch_add(1, Ordering::Relaxed);
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [contender, shape, steps] = &arguments[..] else {
        bail!("usage: in-memory datatask|for-each|dagx|tokio chain|fan-out|layered STEPS");
    };
    let (contender, shape, steps) = (contender.clone(), shape.parse()?, steps.parse()?);
    let runtime = tokio::runtime::Runtime::new()?;
    // In a task, since `block_on` would add a hop between threads to each of a peer's steps.
    let timed = runtime.spawn(async move {
        let began = Instant::now();
        match contender.as_str() {
            "datatask" => datatask::run_graph(shape, steps).await?,
            "for-each" => datatask::run_for_each(steps).await?,
            "dagx" => peer::run_graph(shape, steps).await?,
            "tokio" => bare::run_graph(shape, steps).await?,
            other => bail!("there is no contender {other:?}"),
        }
        Ok(began.elapsed())
    });
    let elapsed = runtime.block_on(timed)??;
    let steps_run = STEPS_RUN.load(Ordering::Relaxed);
    ensure!(steps_run == steps, "{steps_run} of {steps} steps ran");
    println!("{}", elapsed.as_secs_f64());
    Ok(())
}
