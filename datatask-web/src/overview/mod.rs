//! Finds what is wrong, and what waits for a person.

mod approvals;
mod failures;

use chrono::{DateTime, FixedOffset, Utc};
use datatask_core::{BackfillState, BackfillStatus, DatasetStatus, Engine, RunState, RunSummary};
use serde::Serialize;

use self::approvals::Approval;
use crate::error::Result;
use crate::guard::Caller;
use crate::survey::Newest;
pub(crate) use approvals::Approvals;

#[derive(Serialize)]
pub(crate) struct Overview {
    running: usize,
    queued: usize,
    failures: Vec<RunSummary>,
    late: Vec<Late>,
    stale: Vec<DatasetStatus>,
    approvals: Vec<Approval>,
    backfills: Vec<BackfillStatus>,
    /// Whether there were few enough active runs to look at them all.
    complete: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Late {
    schedule: String,
    target: String,
    scheduled_time: DateTime<FixedOffset>,
    due: DateTime<Utc>,
}

impl Overview {
    pub async fn read(engine: &Engine, approvals: &Approvals, caller: &Caller) -> Result<Self> {
        let running = Newest::read(engine, RunState::Running).await?;
        let queued = Newest::read(engine, RunState::Queued).await?;
        let standings = engine.standings().await?;
        let late = standings.iter().filter_map(|standing| {
            let late = standing.late()?;
            Some(Late {
                schedule: standing.schedule().to_owned(),
                target: standing.target().to_owned(),
                scheduled_time: late.tick(),
                due: late.due_at(),
            })
        });
        let late = late.collect();
        let mut stale = engine.datasets().list().await?;
        stale.retain(|dataset| dataset.stale);
        let mut backfills = engine.backfills().list().await?;
        backfills.retain(|backfill| backfill.state == BackfillState::Running);
        Ok(Self {
            running: running.runs.len(),
            queued: queued.runs.len(),
            failures: failures::find(engine, &standings).await?,
            late,
            stale,
            approvals: approvals.waiting(engine, &running.runs, caller).await?,
            backfills,
            complete: running.is_complete && queued.is_complete,
        })
    }

    pub fn size(&self) -> usize {
        self.failures.len() + self.late.len() + self.stale.len() + self.approvals.len()
    }
}
