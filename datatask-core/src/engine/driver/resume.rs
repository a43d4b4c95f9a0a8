//! Decides, just before a launch, whether an attempt may build on the work of the one before it.

use std::time::Duration;

use tokio::time::timeout;

use crate::run::Resumption;
use crate::store::{RunRecord, StoredRun};
use crate::{RunQuery, Store};

/// How many of the target's newest runs are read.
const RUNS_READ: usize = 1000;

/// The attempt hears no stop meanwhile, and starting afresh is always safe.
const TIME_TO_READ: Duration = Duration::from_secs(5);

/// The value of `DATATASK_DONE` for an attempt of `run`, or else why it gets none.
pub(super) async fn done(
    store: &dyn Store,
    run: &RunRecord,
    resumption: Resumption,
) -> Result<String, String> {
    if !resumption.has_same_inputs {
        return Err("its command, `env`, params, volumes or executor have changed".to_owned());
    }
    let query = RunQuery::new().target(&run.target).limit(RUNS_READ);
    let runs = match timeout(TIME_TO_READ, store.runs(&query)).await {
        Ok(Ok(runs)) => runs,
        Ok(Err(error)) => return Err(format!("cannot look for other runs: {error}")),
        Err(_) => return Err("cannot look for other runs: the store is too slow".to_owned()),
    };
    let Some(origin) = runs.iter().find(|it| it.record.id == resumption.run) else {
        let origin = resumption.run;
        return Err(format!(
            "run {origin} is not among the latest 1,000 of this target"
        ));
    };
    // Positions order what happened at one instant, as much does on a simulated clock.
    let since = (resumption.handover.launched_at.to_utc(), origin.position);
    let came_between = |other: &&StoredRun| {
        let (id, progress) = (&other.record.id, &other.progress);
        let ends_later = progress
            .finished_at
            .is_none_or(|end| (end, other.position) > since);
        progress.started_at.is_some() && ends_later && *id != run.id && *id != origin.record.id
    };
    match runs.iter().find(came_between) {
        Some(other) => Err(format!(
            "run {} of the same target may have changed what was done",
            other.record.id
        )),
        None => Ok(resumption.handover.done),
    }
}
