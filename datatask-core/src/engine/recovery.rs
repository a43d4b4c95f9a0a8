//! Looks for the runs of engines that have died or detached.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::clock::LeaseTerm;
use super::held::Held;
use super::lifecycle::{Lifecycle, Phase};
use super::monitor::Monitor;
use super::overlap::EVERY_RUN;
use super::registry::Registry;
use super::takeover::{Fit, Taken, Takeover};
use crate::store::{CancelRequest, StoredRun};
use crate::{Error, RunId, RunQuery, RunState, Store};

/// Runs that are read back at once.
const CONCURRENCY: usize = 4;

const MANY_RUNS: usize = 3000;

/// How often a run that this engine cannot take is read again, unless it gets a cancel request.
const REASSESS_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Recovery {
    pub store: Arc<dyn Store>,
    pub takeover: Arc<Takeover>,
    pub registry: Arc<Registry>,
    pub monitor: Arc<Monitor>,
    pub lifecycle: Lifecycle,
    pub term: LeaseTerm,
    pub abandon_after: Option<Duration>,
}

/// A run with no owner that this engine has passed over.
struct Stranded {
    since: Instant,
    next_look: Instant,
    cancel: Option<CancelRequest>,
    reason: String,
}

/// The runs that have had no owner at every look since each was first seen.
type StrandedRuns = HashMap<RunId, Stranded>;

impl Recovery {
    pub async fn keep_recovering(self: Arc<Self>) -> Infallible {
        let mut stranded = StrandedRuns::new();
        let mut answered = Instant::now();
        loop {
            let look = async {
                let mut orphans = self.store.orphans().await?;
                // Every lease runs out while the store is unavailable, so live owners get time to renew.
                if answered.elapsed() > self.term.renewal_pause() {
                    sleep(self.term.renewal_pause()).await;
                    orphans = self.store.orphans().await?;
                }
                self.take_orphans(orphans, &mut stranded).await?;
                self.abandon_overdue(&mut stranded).await;
                answered = Instant::now();
                Ok::<_, Error>(())
            };
            // An engine that cannot commit would only keep them from one that can.
            if !self.monitor.is_stalled(self.term.ttl())
                && let Err(error) = look.await
            {
                tracing::debug!(%error, "could not look for runs to take over");
            }
            sleep(self.takeover.clock.poll(self.pause())).await;
        }
    }

    /// A look reads every open run. The longest pause is well short of what passes for an outage above.
    fn pause(&self) -> Duration {
        let has_many = self.registry.count() > MANY_RUNS;
        self.term.poll() * if has_many { 3 } else { 1 }
    }

    /// Takes over every run that it can, waiting up to one lease for those that are still held.
    pub async fn resume(&self) -> Result<Vec<Arc<Held>>, Error> {
        let give_up_at = Instant::now() + self.term.ttl() + self.term.poll();
        let mut awaited = self.takeable().await?;
        let mut stranded = StrandedRuns::new();
        let mut taken = Vec::new();
        loop {
            self.lifecycle.refuse_from(Phase::Closing)?;
            let is_last_look = Instant::now() >= give_up_at;
            let orphans = self.store.orphans().await?;
            taken.extend(self.take_orphans(orphans, &mut stranded).await?);
            let open = self.open_runs().await?.into_iter();
            let is_pending = |id: &RunId| {
                let passed_over = stranded.get(id);
                awaited.contains(id) && passed_over.is_none_or(|it| it.next_look < give_up_at)
            };
            awaited = open.map(|run| run.record.id).filter(is_pending).collect();
            if awaited.is_empty() || is_last_look {
                return Ok(taken);
            }
            sleep(self.term.poll() / 4).await;
        }
    }

    /// The open runs that other engines hold, or that none does.
    async fn open_runs(&self) -> Result<Vec<StoredRun>, Error> {
        let query = RunQuery::new().open().limit(EVERY_RUN);
        let mut runs = self.store.runs(&query).await?;
        runs.retain(|run| self.registry.get(&run.record.id).is_none());
        Ok(runs)
    }

    async fn takeable(&self) -> Result<HashSet<RunId>, Error> {
        let cancels = self.cancel_requests().await?;
        let mut takeable = HashSet::new();
        for run in self.open_runs().await? {
            let id = &run.record.id;
            if self.takeover.surely_fits(&run)
                || self.takeover.assess(id, cancels.get(id).copied()).await? <= Fit::OnlyToCancel
            {
                takeable.insert(run.record.id);
            }
        }
        Ok(takeable)
    }

    async fn cancel_requests(&self) -> Result<HashMap<RunId, CancelRequest>, Error> {
        Ok(self.store.cancel_requests().await?.into_iter().collect())
    }

    async fn take_orphans(
        &self,
        mut orphans: Vec<StoredRun>,
        stranded: &mut StrandedRuns,
    ) -> Result<Vec<Arc<Held>>, Error> {
        orphans.retain(|run| self.registry.get(&run.record.id).is_none());
        let mut earlier = std::mem::take(stranded);
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        let cancels = self.cancel_requests().await?;
        let mut looks = Vec::new();
        for run in orphans {
            let cancel = cancels.get(&run.record.id).copied();
            match earlier.remove(&run.record.id) {
                Some(known) if known.cancel == cancel && Instant::now() < known.next_look => {
                    stranded.insert(run.record.id, known);
                }
                known => looks.push(self.look_at(run, cancel, known)),
            }
        }
        let mut taken = Vec::new();
        let mut results = stream::iter(looks).buffered(CONCURRENCY);
        while let Some((id, result)) = results.next().await {
            match result {
                Ok(held) => taken.extend(held),
                Err(passed_over) => drop(stranded.insert(id, passed_over)),
            }
        }
        Ok(taken)
    }

    /// `Ok(None)` if another engine was quicker.
    async fn look_at(
        &self,
        run: StoredRun,
        cancel: Option<CancelRequest>,
        known: Option<Stranded>,
    ) -> (RunId, Result<Option<Arc<Held>>, Stranded>) {
        let id = run.record.id.clone();
        let since = known.as_ref().map_or_else(Instant::now, |it| it.since);
        // An engine that can run the clean-up steps has a while to take the run first.
        let others_turn_ends = since + self.term.renewal_pause();
        let attempt = async {
            if !self.takeover.surely_fits(&run) {
                match self.takeover.assess(&id, cancel).await? {
                    Fit::Unfit(reason) => return Ok(Some(Taken::Unfit(reason))),
                    Fit::OnlyToCancel if Instant::now() < others_turn_ends => return Ok(None),
                    _ => {}
                }
            }
            let taken = self.takeover.take(&id, cancel, Fit::OnlyToCancel).await;
            taken.map(Some)
        };
        let (reason, next_look) = match attempt.await {
            Ok(Some(Taken::Held(held))) => return (id, Ok(Some(held))),
            Ok(Some(Taken::Owned)) => return (id, Ok(None)),
            Ok(Some(Taken::Unfit(reason))) => (reason, Instant::now() + REASSESS_AFTER),
            Ok(None) => ("it waits to be cancelled".to_owned(), others_turn_ends),
            Err(error) => (error.to_string(), Instant::now() + self.term.poll()),
        };
        if known.is_none_or(|known| known.reason != reason) {
            let target = run.record.target;
            tracing::warn!(run = %id, target, reason, "a run is stranded, unless another engine takes it");
        }
        let stranded = Stranded {
            since,
            next_look,
            cancel,
            reason,
        };
        (id, Err(stranded))
    }

    async fn abandon_overdue(&self, stranded: &mut StrandedRuns) {
        let Some(limit) = self.abandon_after else {
            return;
        };
        for (id, run) in stranded.iter_mut() {
            if run.since.elapsed() < limit {
                continue;
            }
            let after = humantime::format_duration(limit);
            let message = format!("no engine took the run for {after}: {}", run.reason);
            match self.takeover.abandon(id, RunState::Failed, message).await {
                Ok(None) => {}
                Ok(Some(remains)) => {
                    tracing::warn!(run = %id, ?remains, "abandoned a stranded run")
                }
                Err(error) => tracing::warn!(run = %id, %error, "could not abandon a stranded run"),
            }
            // If that failed, it is not tried again at every look.
            run.since = Instant::now();
        }
    }
}
