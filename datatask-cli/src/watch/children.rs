//! Finds a run's children as its steps start them.

use std::collections::HashSet;
use std::future::ready;
use std::time::Duration;

use datatask_core::EventKind;
use futures_util::{Stream, TryStreamExt};
use tokio::time::sleep;

use crate::failure::Result;
use crate::session::{Run, Shape};

const PAUSE: Duration = Duration::from_millis(100);

/// Whether `name` is one of `steps`, or an instance of one.
pub fn is_among(steps: &HashSet<String>, name: &str) -> bool {
    let declared = name.rsplit_once('[').map(|(step, _)| step);
    steps.contains(name) || declared.is_some_and(|step| steps.contains(step))
}

pub fn pipeline_steps(shape: &Shape) -> HashSet<String> {
    let steps = shape.steps.iter().filter(|step| step.pipeline.is_some());
    steps.map(|step| step.name.clone()).collect()
}

/// The name of each of `steps`, or of its instances, as its turn comes.
pub fn started(run: &Run, steps: HashSet<String>) -> impl Stream<Item = Result<String>> + use<> {
    let mut seen = HashSet::new();
    run.events().try_filter_map(move |event| {
        ready(Ok(match event.kind() {
            EventKind::AttemptWaiting { step, .. }
                if is_among(&steps, step) && seen.insert(step.clone()) =>
            {
                Some(step.clone())
            }
            _ => None,
        }))
    })
}

/// Waits for the child of `step` to be created. `None` if the step ends without one.
pub async fn child_of(run: &Run, step: &str) -> Result<Option<Run>> {
    loop {
        let step = run.step(step).await?;
        if let Some(id) = step.child() {
            match run.other(id).await {
                Err(failure) if failure.is_not_found() => {}
                child => return child.map(Some),
            }
        }
        if step.state().is_final() {
            return Ok(None);
        }
        sleep(PAUSE).await;
    }
}
