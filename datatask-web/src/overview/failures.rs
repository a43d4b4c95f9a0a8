//! Finds the failures that nothing has mended.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use datatask_core::Standing;
use datatask_core::catalog::CatalogError;
use datatask_core::{Engine, RunState, RunSummary};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::survey::{Newest, if_readable};

const READ_AT_ONCE: usize = 4;

/// How many of a target's runs may be active or cancelled before its last result is out of sight.
const LATEST_RUNS: usize = 20;

/// The last result of each target, and of each schedule, if that is a failure. Newest first.
pub(super) async fn find(engine: &Engine, standings: &[Standing]) -> Result<Vec<RunSummary>> {
    let failed = Newest::read(engine, RunState::Failed).await?;
    let mut targets = BTreeSet::from_iter(failed.runs.iter().map(|run| run.target().to_owned()));
    // A job that fails every minute must not hide the others. A catalog that is down shows in health.
    if !failed.is_complete
        && let Ok(references) = engine.catalog().list().await
    {
        targets.extend(references.iter().map(ToString::to_string));
    }
    let results: Vec<_> = stream::iter(targets)
        .map(|target| last_result(engine, target))
        .buffered(READ_AT_ONCE)
        .try_collect()
        .await?;
    let is_failure = |run: &RunSummary| run.state() == RunState::Failed;
    let mut failures = Vec::new();
    for run in results.into_iter().flatten().filter(is_failure) {
        if !is_deleted(engine, &run).await? {
            failures.push(run);
        }
    }

    // Several schedules may share a target, such as one for each tenant.
    for standing in standings {
        if let Some(last) = standing.last_result().filter(|_| standing.is_failing())
            && failures.iter().all(|run| run.id() != last.run())
        {
            let summary = async { engine.get_run(last.run()).await?.summary().await };
            failures.extend(if_readable(summary).await?);
        }
    }
    failures.sort_by_key(|run| Reverse(run.finished_at()));
    Ok(failures)
}

/// Whether the run's definition came from the catalog and has left it, so that no success can follow.
async fn is_deleted(engine: &Engine, run: &RunSummary) -> Result<bool> {
    let Ok(reference) = run.target().parse() else {
        return Ok(false);
    };
    if !matches!(
        engine.catalog().get(&reference).await,
        Err(CatalogError::NotFound { .. })
    ) {
        return Ok(false);
    }
    let plan = if_readable(async { engine.get_run(run.id()).await?.plan().await }).await?;
    Ok(plan.is_some_and(|plan| plan.reference().is_some()))
}

/// By scheduled time, so that a backfill hides nothing. A child's failure is its parent's.
async fn last_result(engine: &Engine, target: String) -> Result<Option<RunSummary>> {
    let counts = |run: &RunSummary| {
        let is_result = matches!(run.state(), RunState::Succeeded | RunState::Failed);
        is_result && run.parent().is_none() && run.only().is_none()
    };
    // Most often the very latest decides.
    for count in [1, LATEST_RUNS] {
        let latest = engine.latest_runs(&target, count).await?;
        let is_all = latest.len() < count;
        let found = latest.into_iter().find(counts);
        if found.is_some() || is_all {
            return Ok(found);
        }
    }
    Ok(None)
}
