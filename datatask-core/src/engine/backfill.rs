//! Runs for the past ticks of a schedule.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;

use chrono::{DateTime, FixedOffset, Utc};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::request::params_and_labels;
use super::submit::{Submission, check_labels, fill_params, tick_key};
use super::{Engine, RunHandle};
use crate::{
    Error, Invalid, Plan, RunId, RunQuery, RunState, RunSummary, Schedule, Target, Trigger,
};

const MAX_TICKS: usize = 100_000;
const PAGE: usize = 1000;

/// Which ticks that already have a run a backfill runs again. One whose run is active never is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rerun {
    /// None of them.
    #[default]
    None,
    /// Those whose latest run failed or was cancelled.
    Failed,
    /// All of them.
    All,
}

/// The ticks to make up for, for [`Engine::backfill`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BackfillRequest {
    target: Target,
    range: Range<DateTime<Utc>>,
    schedule: Option<Schedule>,
    params: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    rerun: Rerun,
    max_runs: usize,
}

impl BackfillRequest {
    /// A run for each tick of the target's schedule in `range` that has none, one at a time.
    ///
    /// Ticks that are not due yet are left to the schedule. A run of [one step](crate::RunRequest::only)
    /// does not count as a tick's run.
    pub fn new(target: impl Into<Target>, range: Range<DateTime<Utc>>) -> Self {
        Self {
            target: target.into(),
            range,
            schedule: None,
            params: BTreeMap::new(),
            labels: BTreeMap::new(),
            rerun: Rerun::None,
            max_runs: 1,
        }
    }

    params_and_labels!();

    /// Uses the ticks of this schedule, rather than the definition's own.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.schedule = Some(schedule);
        self
    }

    /// Also runs some ticks that already have a run.
    pub fn rerun(mut self, rerun: Rerun) -> Self {
        self.rerun = rerun;
        self
    }

    /// How many of its runs may be active at once.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.max_runs = runs;
        self
    }
}

/// A planned backfill. Each call of [`next`](Self::next) starts one run, oldest tick first.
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
    request: BackfillRequest,
    plan: Plan,
    schedule: Schedule,
    /// Each with the run that it replaces, newest tick first.
    ticks: Vec<(DateTime<Utc>, Option<RunId>)>,
    active: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl Engine {
    /// Finds the ticks that `request` asks for, and starts nothing yet.
    ///
    /// # Errors
    /// The target has no schedule, the range is empty, in the future or over 100,000 ticks, or as
    /// [`Engine::run`].
    pub async fn backfill(&self, request: BackfillRequest) -> Result<Backfill, Error> {
        let plan = self.plan(request.target.clone()).await?;
        let Some(schedule) = request
            .schedule
            .as_ref()
            .or(plan.definition().schedule())
            .cloned()
        else {
            let message = "a backfill runs the ticks of a schedule, and there is none; add one";
            return Err(Invalid::new(vec![plan.problem("schedule", message)]).into());
        };
        let ticks = due_ticks(&schedule, &request.range, self.shared().now().to_utc()).await?;
        let latest = self.latest_runs(plan.target(), &request.range).await?;
        let wanted =
            ticks
                .into_iter()
                .rev()
                .filter_map(|tick| match (latest.get(&tick), request.rerun) {
                    (None, _) => Some((tick, None)),
                    (
                        Some((id, RunState::Failed | RunState::Cancelled)),
                        Rerun::Failed | Rerun::All,
                    )
                    | (Some((id, RunState::Succeeded)), Rerun::All) => {
                        Some((tick, Some(id.clone())))
                    }
                    (Some(_), _) => None,
                });
        let ticks = wanted.collect();
        let backfill = Backfill {
            engine: self.clone(),
            request,
            plan,
            schedule,
            ticks,
            active: FuturesUnordered::new(),
        };
        backfill.check()?;
        Ok(backfill)
    }

    /// By scheduled time.
    async fn latest_runs(
        &self,
        target: &str,
        range: &Range<DateTime<Utc>>,
    ) -> Result<HashMap<DateTime<Utc>, (RunId, RunState)>, Error> {
        let mut query = RunQuery::new()
            .target(target)
            .scheduled_from(range.start)
            .scheduled_before(range.end)
            .limit(PAGE);
        let mut latest = HashMap::new();
        loop {
            let page = self.shared().store.runs(&query).await?;
            query.before_position = page.get(PAGE - 1).map(|run| run.position);
            let summaries = page.into_iter().map(RunSummary::new);
            for run in summaries.filter(|run| run.only().is_none()) {
                latest
                    .entry(run.scheduled_time().to_utc())
                    .or_insert((run.id().clone(), run.state()));
            }
            if query.before_position.is_none() {
                return Ok(latest);
            }
        }
    }
}

/// A tick that ran early would find no data, and would never run at its own time.
async fn due_ticks(
    schedule: &Schedule,
    range: &Range<DateTime<Utc>>,
    now: DateTime<Utc>,
) -> Result<Vec<DateTime<Utc>>, Invalid> {
    let Range { start, end } = *range;
    if start >= end {
        return Err(Invalid::because(format!(
            "the range from {start} to {end} is empty; its end is excluded"
        )));
    }
    if start > now {
        return Err(Invalid::because(format!(
            "the range starts in the future, at {start}; a backfill runs only ticks that are due"
        )));
    }
    let just_before = start
        .checked_sub_signed(chrono::TimeDelta::nanoseconds(1))
        .unwrap_or(start);
    let ticks = std::iter::successors(schedule.next_after(just_before), |&tick| {
        schedule.next_after(tick)
    });
    let mut within = Vec::new();
    for tick in ticks
        .take_while(|&tick| tick < end && tick <= now)
        .take(MAX_TICKS + 1)
    {
        within.push(tick);
        tokio::task::consume_budget().await;
    }
    match within.len() > MAX_TICKS {
        true => Err(Invalid::because(
            "over the limit of 100,000 ticks a backfill; shorten the range",
        )),
        false => Ok(within),
    }
}

impl Backfill {
    /// The ticks that it has yet to start, oldest first, in the schedule's zone.
    pub fn ticks(&self) -> impl ExactSizeIterator<Item = DateTime<FixedOffset>> {
        self.ticks
            .iter()
            .rev()
            .map(|(tick, _)| self.schedule.local(*tick))
    }

    /// Waits until it has fewer runs active than it may, then starts the next. `None` once all
    /// have been started. After an error, the next call tries the same tick. Cancel safe.
    pub async fn next(&mut self) -> Option<Result<RunHandle, Error>> {
        let (tick, replaced) = self.ticks.last()?.clone();
        while self.active.len() >= self.request.max_runs {
            self.active.next().await;
        }
        let started = self.engine.submit(self.submission(tick, replaced)).await;
        if let Ok(run) = &started {
            let run = run.clone();
            self.active
                .push(async move { drop(run.wait().await) }.boxed());
            self.ticks.pop();
        }
        Some(started)
    }

    /// The key keeps a second backfill, or the schedule itself, from running the tick too.
    fn submission(&self, tick: DateTime<Utc>, replaced: Option<RunId>) -> Submission {
        let mut submission = Submission::new(
            self.plan.clone(),
            Trigger::Backfill,
            tick,
            Some(&self.schedule),
        );
        let suffix = replaced.map(|id| format!(":{id}")).unwrap_or_default();
        submission.key = Some(tick_key(self.plan.target(), tick) + &suffix);
        (submission.header.params, submission.labels) =
            (self.request.params.clone(), self.request.labels.clone());
        submission
    }

    fn check(&self) -> Result<(), Invalid> {
        if self.request.max_runs == 0 {
            return Err(Invalid::because(
                "a backfill with no run at a time would never end; allow 1 or more",
            ));
        }
        self.plan.check_runnable()?;
        check_labels(&self.request.labels)?;
        let tick = self.ticks.last().map(|(tick, _)| *tick).unwrap_or_default();
        fill_params(
            &self.plan,
            &mut self.submission(tick, None).header,
            &RunId::random(),
        )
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
