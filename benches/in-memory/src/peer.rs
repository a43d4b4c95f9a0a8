//! dagx, used as in its own benchmarks.

use anyhow::Result;
use dagx::{DagRunner, TaskHandle, task_fn};

use crate::count_step;
use crate::shape::Shape;

pub async fn run_graph(shape: Shape, steps: usize) -> Result<()> {
    let dag = DagRunner::new();
    let mut handles: Vec<TaskHandle<()>> = Vec::with_capacity(steps);
    for step in 0..steps {
        let mut parents = shape.parents(step).map(|parent| handles[parent]);
        let handle = match (parents.next(), parents.next(), parents.next()) {
            (Some(a), Some(b), Some(c)) => dag
                .add_task(task_fn(|_: ((), (), ())| async { count_step() }))
                .depends_on((&a, &b, &c)),
            (Some(parent), ..) => dag
                .add_task(task_fn(|()| async { count_step() }))
                .depends_on(parent),
            (None, ..) => (&dag.add_task(task_fn(|()| async { count_step() }))).into(),
        };
        handles.push(handle);
    }
    Ok(dag.run(|step| drop(tokio::spawn(step))).await?)
}
