//! Finds a run's children as its steps start them.

use std::collections::HashSet;
use std::future::ready;
use std::time::Duration;

use datatask_core::{Engine, Error, EventKind, Plan, RunHandle};
use futures_util::{Stream, TryStreamExt};
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_millis(100);

/// Whether `name` is one of `steps`, or an instance of one.
pub fn is_among(steps: &HashSet<String>, name: &str) -> bool {
    let declared = name.rsplit_once('[').map(|(step, _)| step);
    steps.contains(name) || declared.is_some_and(|step| steps.contains(step))
}

pub fn pipeline_steps(plan: &Plan) -> HashSet<String> {
    let steps = plan.steps().filter(|step| step.child().is_some());
    steps.map(|step| step.name().to_owned()).collect()
}

/// The name of each of `steps`, or of its instances, as its turn comes.
pub fn started(
    run: &RunHandle,
    steps: HashSet<String>,
) -> impl Stream<Item = Result<String, Error>> + use<> {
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
pub async fn child_of(
    engine: &Engine,
    run: &RunHandle,
    step: &str,
) -> Result<Option<RunHandle>, Error> {
    loop {
        let step = run.step(step).await?;
        if let Some(id) = step.child() {
            match engine.get_run(id).await {
                Err(Error::NotFound(_)) => {}
                child => return child.map(Some),
            }
        }
        if step.state().is_final() {
            return Ok(None);
        }
        sleep(PAUSE).await;
    }
}
