//! Has the images of a run's later steps fetched while its earlier ones run.

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::Executor;
use crate::engine::background::catch_panic;
use crate::run::Machine;

/// Its task ends when it is dropped.
#[derive(Default)]
pub(super) struct Prefetch {
    has_begun: bool,
    task: Option<JoinSet<()>>,
}

impl Prefetch {
    /// Only the first call counts. `executors` are by the plan's task.
    pub fn begin(&mut self, machine: &Machine, executors: &[Arc<dyn Executor>]) {
        if std::mem::replace(&mut self.has_begun, true) {
            return;
        }
        let images = machine.later_images().into_iter();
        let images = images.map(|(task, image)| (executors[task.index()].clone(), image));
        let images = Vec::from_iter(images);
        if images.is_empty() {
            return;
        }
        // One at a time, so that the image that is needed next comes first.
        self.task = Some(JoinSet::from_iter([async move {
            for (executor, image) in images {
                if let Err(panic) = catch_panic(async { executor.prefetch(&image).await }).await {
                    tracing::warn!(
                        image,
                        panic,
                        "the executor panicked while it fetched an image"
                    );
                }
            }
        }]));
    }
}
