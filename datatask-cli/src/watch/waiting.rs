//! Tells when a run has nothing to do but wait.

use std::collections::HashSet;
use std::time::Duration;

use datatask_core::{RunStatus, StepState};
use tokio::time::sleep;

use super::report::leaves;
use crate::failure::Result;
use crate::session::Run;

const PAUSE: Duration = Duration::from_millis(500);

/// Gives the run and its live children once they all only wait. It never returns if the run ends first.
pub async fn until_only_waiting(run: &Run) -> Result<Vec<RunStatus>> {
    loop {
        sleep(PAUSE).await;
        match waiting_family(run).await {
            Ok(Some(family)) => return Ok(family),
            Ok(None) => {}
            // A child is named before it is created, and a run outlasts a store that is unavailable.
            Err(failure) if failure.is_not_found() || failure.is_unavailable() => {}
            Err(failure) => return Err(failure),
        }
    }
}

async fn waiting_family(run: &Run) -> Result<Option<Vec<RunStatus>>> {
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
            runs.push(run.other(child).await?);
        }
        family.push(status);
    }
    Ok(Some(family))
}
