//! Tells when a run has nothing to do but wait.

use std::collections::HashSet;
use std::time::Duration;

use datatask_core::{Engine, Error, RunHandle, RunStatus, StepState};
use tokio::time::sleep;

use super::report::leaves;

const PAUSE: Duration = Duration::from_millis(500);

/// Gives the run and its live children once they all only wait. It never returns if the run ends first.
pub async fn until_only_waiting(engine: &Engine, run: &RunHandle) -> Result<Vec<RunStatus>, Error> {
    loop {
        sleep(PAUSE).await;
        match waiting_family(engine, run).await {
            Ok(Some(family)) => return Ok(family),
            // A child is named before it is created, and a run outlasts a store that is unavailable.
            Ok(None) | Err(Error::NotFound(_) | Error::Store(_)) => {}
            Err(error) => return Err(error),
        }
    }
}

async fn waiting_family(engine: &Engine, run: &RunHandle) -> Result<Option<Vec<RunStatus>>, Error> {
    let mut family = Vec::new();
    let mut runs = vec![run.clone()];
    while let Some(run) = runs.pop() {
        let status = run.status().await?;
        let mut children = HashSet::new();
        let mut is_waiting = false;
        for step in leaves(&status) {
            let is_running = step.state() == StepState::Running;
            if is_running && (step.decidable() || step.child().is_some()) {
                is_waiting = true;
                children.extend(step.child());
            } else if is_running || step.waiting().is_some() {
                return Ok(None);
            }
        }
        if !is_waiting {
            return Ok(None);
        }
        for child in children {
            runs.push(engine.get_run(child).await?);
        }
        family.push(status);
    }
    Ok(Some(family))
}
