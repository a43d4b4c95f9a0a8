//! Runs for the past ticks of a schedule.

mod request;
mod ticks;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use chrono::{DateTime, FixedOffset, Utc};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use self::request::Subject;
use self::ticks::{History, due_ticks};
use super::lifecycle::Phase;
use super::overlap::{ActiveRun, Line};
use super::schedules::{Spec, encode};
use super::submission::{Submission, tick_key};
use super::{Engine, RunHandle};
use crate::definition::Overlap;
use crate::id::hex;
use crate::{Error, Invalid, Plan, RunId, RunState, Trigger};
pub use request::{BackfillRequest, Rerun};

/// How often it looks whether the live run that it waits for has ended.
const POLL: Duration = Duration::from_millis(250);

/// A planned backfill. Each call of [`next`](Self::next) starts one run, oldest tick first.
///
/// Unless the schedule's `overlap` is `allow`, it gives way: it starts nothing while another run of
/// the target is active, and a tick that comes meanwhile waits only for the runs it has started.
///
/// To stop, drop it; a later backfill of the same range goes on where it left off.
///
/// ```
/// use datatask_core::{BackfillRequest, Engine, Manifest, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
/// let daily = Manifest::builder("report").schedule("@daily").build()?;
/// let week = "2026-03-02T00:00:00Z".parse()?.."2026-03-09T00:00:00Z".parse()?;
///
/// let mut backfill = engine.backfill(BackfillRequest::new(daily, week)).await?;
/// assert_eq!(backfill.ticks().len(), 7);
/// while let Some(run) = backfill.next().await.transpose()? {
///     assert!(run.wait().await?.is_success());
/// }
/// # Ok(()) }
/// ```
#[must_use = "a backfill starts nothing until `next` is called"]
pub struct Backfill {
    engine: Engine,
    plan: Plan,
    /// The schedule whose ticks it runs, with the request's params and labels.
    spec: Spec,
    /// The id that the schedule has, or would have.
    schedule_id: String,
    /// Whether that schedule would give its ticks the same params.
    has_schedules_params: bool,
    /// Of all that decides the params of its runs.
    params_hash: String,
    max_runs: usize,
    /// Newest first.
    ticks: Vec<WantedTick>,
    active: FuturesUnordered<BoxFuture<'static, ()>>,
}

#[derive(Clone)]
struct WantedTick {
    time: DateTime<Utc>,
    /// The run that it does again.
    replaces: Option<RunId>,
    has_other_runs: bool,
}

impl Backfill {
    pub(super) async fn plan(engine: Engine, request: BackfillRequest) -> Result<Self, Error> {
        if request.max_runs == 0 {
            let message = "a backfill with no run at a time would never end; allow 1 or more";
            return Err(Invalid::because(message).into());
        }
        let (plan, schedule_id, mut spec) = Self::find_schedule(&engine, &request).await?;
        let (own_params, own_labels) = (spec.params.clone(), spec.labels.clone());
        spec.schedule = request.schedule.unwrap_or(spec.schedule);
        spec.priority = None;
        spec.params.extend(request.params);
        spec.labels.extend(request.labels);
        let parts = &engine.0;
        let now = parts.admission.clock.utc();
        let due = due_ticks(&spec.schedule, &request.range, now).await?;
        let first = spec.submission(
            plan.clone(),
            Trigger::Backfill,
            *due.first().unwrap_or(&now),
        );
        let vars = parts.admission.validate(first).await?.header.vars;

        let mut shared_labels: BTreeMap<_, _> = own_labels;
        shared_labels.retain(|key, value| spec.labels.get(key) == Some(value));
        let history = History {
            plan: &plan,
            spec: &spec,
            resources: &parts.admission.resources,
            labels: &shared_labels,
            vars: &vars,
        };
        let history = history.read(&*parts.reader.store, &request.range).await?;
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
        Ok(Self {
            params_hash,
            has_schedules_params: spec.params == own_params,
            engine,
            plan,
            spec,
            schedule_id,
            max_runs: request.max_runs,
            ticks,
            active: FuturesUnordered::new(),
        })
    }

    async fn find_schedule(
        engine: &Engine,
        request: &BackfillRequest,
    ) -> Result<(Plan, String, Spec), Error> {
        match &request.subject {
            Subject::Schedule(id) => {
                let spec = engine.0.schedules.stored(id).await?.spec;
                Ok((engine.plan(spec.run_target()).await?, id.clone(), spec))
            }
            Subject::Target(target) => {
                let plan = engine.plan(target.clone()).await?;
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

    /// The ticks that it has yet to start, oldest first, in the schedule's zone.
    pub fn ticks(&self) -> impl ExactSizeIterator<Item = DateTime<FixedOffset>> {
        let oldest_first = self.ticks.iter().rev();
        oldest_first.map(|tick| self.spec.schedule.local(tick.time))
    }

    /// Waits until it has fewer runs active than it may, and has no run to give way to, then starts
    /// the next. `None` once all have been started. After an error, the next call tries the same
    /// tick. Cancel safe.
    pub async fn next(&mut self) -> Option<Result<RunHandle, Error>> {
        let tick = self.ticks.last()?.clone();
        while self.active.len() >= self.max_runs {
            self.active.next().await;
        }
        let submission = self.submission(&tick);
        let key = self.spec.overlap_key.as_deref();
        if submission.queued
            && let Err(error) = give_way(&self.engine, self.plan.target(), key).await
        {
            return Some(Err(error));
        }
        let started = self.engine.submit(submission).await;
        if let Ok(run) = &started {
            let run = run.clone();
            self.active
                .push(async move { drop(run.wait().await) }.boxed());
            self.ticks.pop();
        }
        Some(started)
    }

    /// The key keeps a second backfill, or the schedule itself, from running the tick too.
    fn submission(&self, tick: &WantedTick) -> Submission {
        let mut key = tick_key(&self.schedule_id, tick.time);
        if let Some(run) = &tick.replaces {
            key = format!("{key}:{run}");
        } else if tick.has_other_runs || !self.has_schedules_params {
            key = format!("{key}:{}", self.params_hash);
        }
        let mut submission = self
            .spec
            .submission(self.plan.clone(), Trigger::Backfill, tick.time);
        submission.key = Some(key);
        // A tick may come between its look and its run, and then it waits in the queue.
        submission.queued = self.spec.schedule.overlap() != Overlap::Allow;
        submission
    }
}

/// Waits while a run that is no backfill is active.
async fn give_way(engine: &Engine, target: &str, key: Option<&str>) -> Result<(), Error> {
    let reader = &engine.0.reader;
    let term = engine.0.takeover.term;
    let mut awaited = None;
    let mut last_owned = Instant::now();
    loop {
        reader.lifecycle.refuse_from(Phase::Closing)?;
        let active = ActiveRun::list(&*reader.store, Some(target)).await?;
        let Some(run) = Line::of(&active, key).live_run() else {
            return Ok(());
        };
        let id = &run.id;
        if awaited.replace(id.clone()).as_ref() != Some(id) {
            tracing::warn!("the backfill waits for run {id} of {target}, which goes first");
        }
        if run.is_leased {
            last_owned = Instant::now();
        } else if last_owned.elapsed() > term.ttl() {
            return Err(Error::Conflict(format!(
                "the backfill waits for run {id} of {target}, which has no engine; resume that run, or abandon it"
            )));
        }
        sleep(POLL).await;
    }
}

impl fmt::Debug for Backfill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut backfill = f.debug_struct("Backfill");
        backfill
            .field("target", &self.plan.target())
            .field("ticks", &self.ticks.len())
            .finish_non_exhaustive()
    }
}
