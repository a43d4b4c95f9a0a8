//! The public engine, with its default settings and its memory store.

use anyhow::{Result, ensure};
use datatask_core::{Engine, Manifest, Pipeline, Step, from_fn};

use crate::count_step;
use crate::shape::Shape;

pub async fn run_graph(shape: Shape, steps: usize) -> Result<()> {
    let task = Manifest::builder("nothing").build()?;
    let names: Vec<_> = (0..steps).map(|step| format!("s{step}")).collect();
    let steps = names.iter().enumerate().map(|(step, name)| {
        Step::new(name, &task).after(shape.parents(step).map(|parent| &names[parent]))
    });
    let pipeline = Pipeline::builder("graph").steps(steps).build()?;
    drop(names);
    run(pipeline).await
}

/// A fan-out whose leaves are the instances of one step, each given its item in a variable.
pub async fn run_for_each(steps: usize) -> Result<()> {
    let task = Manifest::builder("nothing").build()?;
    let leaves = Step::new("leaf", &task)
        .after(["root"])
        .for_each(1..steps)
        .env("ITEM", "${{ item }}");
    let steps = [Step::new("root", &task), leaves];
    run(Pipeline::builder("graph").steps(steps).build()?).await
}

async fn run(pipeline: Pipeline) -> Result<()> {
    let executor = from_fn(|_, _| async { count_step() });
    let engine = Engine::builder(executor).start().await?;
    let status = engine.run(pipeline).await?.wait().await?;
    ensure!(status.is_success(), "the run is {}", status.state());
    Ok(())
}
