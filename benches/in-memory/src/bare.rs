//! The floor: a loop that spawns each ready step, and keeps no name, status or history.

use anyhow::Result;
use tokio::task::JoinSet;

use crate::count_step;
use crate::shape::Shape;

pub async fn run_graph(shape: Shape, steps: usize) -> Result<()> {
    let mut children = vec![Vec::new(); steps];
    let mut unfinished_parents = Vec::with_capacity(steps);
    for step in 0..steps {
        unfinished_parents.push(shape.parents(step).len());
        for parent in shape.parents(step) {
            children[parent].push(step);
        }
    }
    let run = async |step: usize| {
        count_step();
        step
    };
    let roots = (0..steps).filter(|&step| unfinished_parents[step] == 0);
    let mut running: JoinSet<_> = roots.map(run).collect();
    while let Some(ended) = running.join_next().await {
        for &child in &children[ended?] {
            unfinished_parents[child] -= 1;
            if unfinished_parents[child] == 0 {
                running.spawn(run(child));
            }
        }
    }
    Ok(())
}
