//! Finds the approvals that wait.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use datatask_core::definition::Task;
use datatask_core::{Engine, Error, Plan, RunId, RunSummary};
use serde::Serialize;
use tokio::sync::Mutex;

use crate::error::Result;
use crate::guard::Caller;
use crate::survey::if_readable;

/// A `for-each` may ask thousands at once. The rest are listed as these are decided.
const MAX_OF_ONE_RUN: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Approval {
    run: RunSummary,
    step: String,
    message: Option<String>,
    groups: Vec<String>,
    since: Option<DateTime<Utc>>,
    may_decide: bool,
}

/// The groups of each step that is an approval, by its name.
type Asked = HashMap<String, Vec<String>>;

/// A run's plan never changes, so a running run with no approval is read only once.
#[derive(Default)]
pub(crate) struct Approvals(Mutex<HashMap<RunId, Asked>>);

impl Approvals {
    /// Those that have waited longest come first.
    pub(super) async fn waiting(
        &self,
        engine: &Engine,
        running: &[RunSummary],
        caller: &Caller,
    ) -> Result<Vec<Approval>> {
        let mut plans = self.0.lock().await;
        let ids: HashSet<_> = running.iter().map(RunSummary::id).collect();
        plans.retain(|id, _| ids.contains(id));
        let mut waiting = Vec::new();
        for run in running {
            if !plans.contains_key(run.id()) {
                let plan =
                    if_readable(async { engine.get_run(run.id()).await?.plan().await }).await?;
                plans.insert(
                    run.id().clone(),
                    plan.as_ref().map(asked_in).unwrap_or_default(),
                );
            }
            if let Some(asked) = plans.get(run.id()).filter(|asked| !asked.is_empty()) {
                let found = if_readable(waiting_in(engine, run, asked, caller)).await?;
                waiting.extend(found.into_iter().flatten());
            }
        }
        waiting.sort_by_key(|approval| approval.since);
        Ok(waiting)
    }
}

fn asked_in(plan: &Plan) -> Asked {
    let asked = plan.steps().filter_map(|step| match step.task() {
        Task::Approval(approval) => Some((step.name().to_owned(), approval.groups().to_vec())),
        _ => None,
    });
    asked.collect()
}

async fn waiting_in(
    engine: &Engine,
    run: &RunSummary,
    asked: &Asked,
    caller: &Caller,
) -> std::result::Result<Vec<Approval>, Error> {
    let status = engine.get_run(run.id()).await?.status().await?;
    let decidable = status.steps().iter().filter(|step| step.decidable());
    let approvals = decidable.filter_map(|step| {
        let groups = asked.get(step.instance_of().unwrap_or(step.name()))?;
        let message = step
            .waiting()
            .and_then(|text| text.strip_prefix("waiting for approval: "));
        Some(Approval {
            run: run.clone(),
            step: step.name().to_owned(),
            message: message.map(str::to_owned),
            groups: groups.clone(),
            since: step
                .attempts()
                .last()
                .and_then(|it| it.started_at().or(it.launched_at())),
            may_decide: caller.may_decide(groups),
        })
    });
    Ok(approvals.take(MAX_OF_ONE_RUN).collect())
}
