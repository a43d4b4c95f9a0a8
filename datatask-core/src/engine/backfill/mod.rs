//! Runs for the past ticks of a schedule.

mod backfills;
mod keeper;
mod planner;
mod request;
mod status;
mod stored;
mod ticks;

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, FixedOffset};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};

use self::planner::Planned;
use super::lifecycle::Phase;
use super::{Engine, RunHandle};
use crate::Error;
pub use backfills::Backfills;
pub(super) use keeper::BackfillKeeper;
pub use request::{BackfillRequest, Rerun};
pub use status::{BackfillState, BackfillStatus};

/// How often it looks whether a run that it waits for has ended.
const POLL: Duration = Duration::from_millis(250);

/// A planned backfill. Each call of [`next`](Self::next) starts one run, oldest tick first.
///
/// Unless the schedule's `overlap` is `allow`, it gives way: it starts nothing while another run of
/// the target is active, and a tick that comes meanwhile waits only for the runs it has started.
///
/// To stop, drop it; a later backfill of the same range goes on where it left off. For one
/// that goes on by itself, through a restart, see [`Backfills`].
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
    planned: Planned,
    max_runs: usize,
    active: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl Backfill {
    pub(super) async fn plan(engine: Engine, request: BackfillRequest) -> Result<Self, Error> {
        let now = engine.0.admission.clock.utc();
        Ok(Self {
            max_runs: request.max_runs,
            planned: engine.0.backfills.planner.plan(request, now).await?,
            engine,
            active: FuturesUnordered::new(),
        })
    }

    /// The ticks that it has yet to start, oldest first, in the schedule's zone.
    pub fn ticks(&self) -> impl ExactSizeIterator<Item = DateTime<FixedOffset>> {
        let oldest_first = self.planned.ticks.iter().rev();
        oldest_first.map(|tick| self.planned.spec.schedule.local(tick.time))
    }

    /// Waits until it has fewer runs active than it may, and has no run to give way to, then starts
    /// the next. `None` once all have been started. After an error, the next call tries the same
    /// tick. Cancel safe.
    pub async fn next(&mut self) -> Option<Result<RunHandle, Error>> {
        let tick = self.planned.ticks.last()?;
        while self.active.len() >= self.max_runs {
            self.active.next().await;
        }
        if let Err(error) = give_way(&self.engine, &self.planned).await {
            return Some(Err(error));
        }
        let submission = self.planned.submission(tick.time, self.planned.key(tick));
        let started = self.engine.submit(submission).await;
        if let Ok(run) = &started {
            let run = run.clone();
            self.active
                .push(async move { drop(run.wait().await) }.boxed());
            self.planned.ticks.pop();
        }
        Some(started)
    }
}

/// Waits while a run that is no backfill is active.
async fn give_way(engine: &Engine, planned: &Planned) -> Result<(), Error> {
    let reader = &engine.0.reader;
    let term = engine.0.takeover.term;
    let target = planned.plan.target();
    let mut awaited = None;
    let mut last_owned = Instant::now();
    loop {
        reader.lifecycle.refuse_from(Phase::Closing)?;
        let Some((id, is_leased)) = planned.live_run(&*reader.store).await? else {
            return Ok(());
        };
        if awaited.replace(id.clone()).as_ref() != Some(&id) {
            tracing::warn!("the backfill waits for run {id} of {target}, which goes first");
        }
        if is_leased {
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
            .field("target", &self.planned.plan.target())
            .field("ticks", &self.planned.ticks.len())
            .finish_non_exhaustive()
    }
}
