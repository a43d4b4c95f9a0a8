//! From a request to the ticks that it wants, and to the run for each.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use super::request::{BackfillRequest, Rerun, Subject};
use super::ticks::{History, due_ticks};
use crate::definition::Overlap;
use crate::engine::admission::Admission;
use crate::engine::overlap::{ActiveRun, Line};
use crate::engine::schedules::{Schedules, Spec, encode};
use crate::engine::submission::{Submission, tick_key};
use crate::id::hex;
use crate::{Error, Invalid, Plan, RunId, RunState, Store, Trigger};

pub(super) struct Planner {
    pub store: Arc<dyn Store>,
    pub admission: Arc<Admission>,
    pub schedules: Schedules,
}

impl Planner {
    /// Finds the ticks that are due at `now`.
    pub async fn plan(
        &self,
        request: BackfillRequest,
        now: DateTime<Utc>,
    ) -> Result<Planned, Error> {
        if request.max_runs == 0 {
            let message = "a backfill with no run at a time would never end; allow 1 or more";
            return Err(Invalid::because(message).into());
        }
        let (plan, schedule_id, mut spec) = self.find_schedule(&request).await?;
        let (own_params, own_labels) = (spec.params.clone(), spec.labels.clone());
        spec.schedule = request.schedule.unwrap_or(spec.schedule);
        spec.priority = None;
        spec.params.extend(request.params);
        spec.labels.extend(request.labels);
        let due = due_ticks(&spec.schedule, &request.range, now).await?;
        let first = spec.submission(
            plan.clone(),
            Trigger::Backfill,
            *due.first().unwrap_or(&now),
        );
        let vars = self.admission.validate(first).await?.header.vars;

        let mut shared_labels: BTreeMap<_, _> = own_labels;
        shared_labels.retain(|key, value| spec.labels.get(key) == Some(value));
        let history = History {
            plan: &plan,
            spec: &spec,
            resources: &self.admission.resources,
            labels: &shared_labels,
            vars: &vars,
        };
        let history = history.read(&*self.store, &request.range).await?;
        let mut ticks = Vec::new();
        for time in due.into_iter().rev() {
            let known = history.get(&time);
            let replaces = match (known.cloned().flatten(), request.rerun) {
                (None, _) => None,
                (
                    Some((id, RunState::Failed | RunState::Cancelled)),
                    Rerun::Failed | Rerun::All,
                )
                | (Some((id, RunState::Succeeded)), Rerun::All) => Some(id),
                (Some(_), _) => continue,
            };
            ticks.push(WantedTick {
                time,
                replaces,
                has_other_runs: known.is_some(),
            });
        }
        let defaults: Vec<_> = plan.definition().params().iter().collect();
        let params_hash = hex(&Sha256::digest(encode(&(&spec.params, defaults, &vars)))[..16]);
        Ok(Planned {
            params_hash,
            has_schedules_params: spec.params == own_params,
            plan,
            spec,
            schedule_id,
            ticks,
        })
    }

    async fn find_schedule(
        &self,
        request: &BackfillRequest,
    ) -> Result<(Plan, String, Spec), Error> {
        let catalog = &*self.admission.catalog;
        match &request.subject {
            Subject::Schedule(id) => {
                let spec = self.schedules.stored(id).await?.spec;
                Ok((
                    Plan::load(catalog, spec.run_target()).await?,
                    id.clone(),
                    spec,
                ))
            }
            Subject::Target(target) => {
                let plan = Plan::load(catalog, target.clone()).await?;
                let schedule = request.schedule.as_ref().or(plan.definition().schedule());
                let Some(schedule) = schedule.cloned() else {
                    let message =
                        "a backfill runs the ticks of a schedule, and there is none; add one";
                    return Err(Invalid::new(vec![plan.problem("schedule", message)]).into());
                };
                let id = plan.target().to_owned();
                Ok((plan, id.clone(), Spec::new(id, schedule)))
            }
        }
    }
}

pub(super) struct Planned {
    pub plan: Plan,
    /// The schedule whose ticks it runs, with the request's params and labels.
    pub spec: Spec,
    /// The id that the schedule has, or would have.
    schedule_id: String,
    /// Whether that schedule would give its ticks the same params.
    has_schedules_params: bool,
    /// Of all that decides the params of its runs.
    params_hash: String,
    /// Newest first.
    pub ticks: Vec<WantedTick>,
}

pub(super) struct WantedTick {
    pub time: DateTime<Utc>,
    /// The run that it does again.
    replaces: Option<RunId>,
    has_other_runs: bool,
}

impl Planned {
    /// It keeps a second backfill, or the schedule itself, from running the tick too.
    pub fn key(&self, tick: &WantedTick) -> String {
        let key = tick_key(&self.schedule_id, tick.time);
        if let Some(run) = &tick.replaces {
            format!("{key}:{run}")
        } else if tick.has_other_runs || !self.has_schedules_params {
            format!("{key}:{}", self.params_hash)
        } else {
            key
        }
    }

    pub fn submission(&self, tick: DateTime<Utc>, key: String) -> Submission {
        let mut submission = self
            .spec
            .submission(self.plan.clone(), Trigger::Backfill, tick);
        submission.key = Some(key);
        // A tick may come between its look and its run, and then it waits in the queue.
        submission.queued = self.gives_way();
        submission
    }

    /// An active run that is no backfill, and goes first. It says too whether an engine holds it.
    pub async fn live_run(&self, store: &dyn Store) -> Result<Option<(RunId, bool)>, Error> {
        if !self.gives_way() {
            return Ok(None);
        }
        let active = ActiveRun::list(store, Some(self.plan.target())).await?;
        let run = Line::of(&active, self.spec.overlap_key.as_deref()).live_run();
        Ok(run.map(|run| (run.id.clone(), run.is_leased)))
    }

    fn gives_way(&self) -> bool {
        self.spec.schedule.overlap() != Overlap::Allow
    }
}
