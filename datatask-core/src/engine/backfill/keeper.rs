//! Carries stored backfills on.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::POLL;
use super::planner::{Planned, Planner};
use super::stored::{End, Order, Progress, RUNNING, Stored};
use crate::engine::monitor::Monitor;
use crate::engine::schedules::Schedules;
use crate::engine::shared_state::in_time;
use crate::engine::submit::{Submitted, Submitter};
use crate::health::{Fault, FaultKind};
use crate::store::{CancelRequest, StoreError, StoredValue};
use crate::sync::lock;
use crate::{Error, RunId, Store};

const UNATTENDED_AFTER: Duration = Duration::from_mins(2);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// A catalog or a store that hangs holds the other backfills up for no longer.
const TURN_TIMEOUT: Duration = Duration::from_secs(120);

pub(in crate::engine) struct BackfillKeeper {
    pub(super) planner: Planner,
    submitter: Submitter,
    monitor: Arc<Monitor>,
    /// Whether it also carries on those that other engines started.
    recovers: bool,
    own: Mutex<HashSet<String>>,
    adopted: Notify,
}

/// What this engine remembers of a backfill between two looks.
#[derive(Default)]
struct Memo {
    planned: Option<Planned>,
    retry_at: Option<Instant>,
    /// The version of one that is for other engines, and when it was first seen.
    unchanged: Option<(u64, Instant)>,
}

impl BackfillKeeper {
    pub fn new(
        submitter: Submitter,
        schedules: Schedules,
        monitor: Arc<Monitor>,
        recovers: bool,
    ) -> Self {
        Self {
            planner: Planner {
                store: submitter.store.clone(),
                admission: submitter.admission.clone(),
                schedules,
            },
            recovers: recovers && submitter.store.keeps_values(),
            submitter,
            monitor,
            own: Mutex::default(),
            adopted: Notify::new(),
        }
    }

    fn store(&self) -> &dyn Store {
        &*self.submitter.store
    }

    pub(super) fn adopt(&self, id: &str) {
        lock(&self.own).insert(id.to_owned());
        self.adopted.notify_one();
    }

    pub async fn keep_going(self: Arc<Self>) -> Infallible {
        let mut memos = HashMap::new();
        loop {
            if !self.recovers && lock(&self.own).is_empty() {
                self.adopted.notified().await;
            }
            let pause = match self.look(&mut memos).await {
                Ok(()) if memos.is_empty() => {
                    let clock = &self.submitter.admission.clock;
                    clock.poll(self.submitter.term.ttl())
                }
                Ok(()) => POLL,
                Err(error) => {
                    tracing::debug!(%error, "could not look for backfills");
                    RETRY_PAUSE
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = self.adopted.notified() => {}
            }
        }
    }

    /// Gives each running backfill a turn, and forgets the others.
    async fn look(&self, memos: &mut HashMap<String, Memo>) -> Result<(), StoreError> {
        let mut ended: HashSet<_> = lock(&self.own).clone();
        ended.extend(memos.keys().cloned());
        for value in in_time(self.store().values_with_prefix(RUNNING)).await? {
            let id = &value.key[RUNNING.len()..];
            if ended.remove(id) || self.recovers {
                let memo = memos.entry(id.to_owned()).or_default();
                self.take_turn(id, &value, memo).await;
            }
        }
        for id in ended {
            self.monitor.clear(FaultKind::Backfill, &id);
            lock(&self.own).remove(&id);
            memos.remove(&id);
        }
        Ok(())
    }

    async fn take_turn(&self, id: &str, value: &StoredValue, memo: &mut Memo) {
        if memo.retry_at.is_some_and(|time| Instant::now() < time) {
            return;
        }
        let result = match Stored::decode(value) {
            Ok(stored) if !self.suits(&stored.record.order) => {
                return self.watch_other(id, value.version, stored, memo).await;
            }
            Ok(stored) => self.advance_or_note(stored, &mut memo.planned).await,
            Err(unreadable) => Err(unreadable.to_string()),
        };
        let Err(problem) = result else {
            return self.monitor.clear(FaultKind::Backfill, id);
        };
        // It is planned again, so that a mended file is read.
        *memo = Memo {
            retry_at: Some(Instant::now() + RETRY_PAUSE),
            ..Memo::default()
        };
        let fix = "mend that, and it goes on; or cancel the backfill";
        let message = format!("it cannot start its next run: {problem}");
        self.monitor
            .report(Fault::new(FaultKind::Backfill, id, message, fix));
    }

    /// Shows one in health that this engine cannot carry on, once it is plain that no other does.
    async fn watch_other(&self, id: &str, version: u64, stored: Stored, memo: &mut Memo) {
        memo.unchanged.take_if(|(known, _)| *known != version);
        let (_, since) = *memo.unchanged.get_or_insert((version, Instant::now()));
        let (order, mut progress) = (stored.record.order, stored.record.progress);
        let is_unattended = since.elapsed() > UNATTENDED_AFTER
            && progress.waiting.is_none()
            && progress.count_ended_runs(self.store()).await.is_ok()
            && progress.active.is_empty();
        if !is_unattended {
            return self.monitor.clear(FaultKind::Backfill, id);
        }
        let executor = order.executor.unwrap_or_default();
        let environment = order
            .environment
            .map_or("no environment".to_owned(), |name| {
                format!("the environment `{name}`")
            });
        let message = format!(
            "no engine carries it on: it needs the executor `{executor}` and {environment}"
        );
        let fix = "start an engine that has those, or cancel the backfill";
        self.monitor
            .report(Fault::new(FaultKind::Backfill, id, message, fix));
    }

    /// Its runs must not move to another environment or backend with the engine that starts them.
    fn suits(&self, order: &Order) -> bool {
        let resources = &self.submitter.admission.resources;
        order.environment == resources.environment
            && resources
                .executor_names()
                .any(|name| Some(name) == order.executor.as_deref())
    }

    /// The error is what stopped it, which is also noted in its record.
    async fn advance_or_note(
        &self,
        mut stored: Stored,
        planned: &mut Option<Planned>,
    ) -> Result<(), String> {
        let problem = match timeout(TURN_TIMEOUT, self.advance(&mut stored, planned)).await {
            Ok(Ok(()) | Err(Error::ShutDown)) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the catalog or the store gave no answer in two minutes".to_owned(),
        };
        let mut progress = stored.record.progress.clone();
        if progress.problem.replace(problem.clone()).as_ref() != Some(&problem)
            && let Err(error) = in_time(stored.save(self.store(), progress)).await
        {
            tracing::debug!(%error, "could not note a backfill's problem");
        }
        Err(problem)
    }

    /// Stores one change after another, until it has to wait or another engine gets ahead.
    async fn advance(
        &self,
        stored: &mut Stored,
        planned: &mut Option<Planned>,
    ) -> Result<(), Error> {
        let order = &stored.record.order.clone();
        let planned = match planned {
            Some(planned) => planned,
            None => {
                let request = order.request(stored.record.progress.latest.unwrap_or(order.from));
                planned.insert(self.planner.plan(request, order.created_at).await?)
            }
        };
        while stored.record.progress.end.is_none() {
            let mut progress = Progress {
                waiting: None,
                problem: None,
                ..stored.record.progress.clone()
            };
            progress.count_ended_runs(self.store()).await?;
            let created = self.start_claimed(order, planned, &mut progress).await?;
            self.claim_next(order, planned, &mut progress).await?;
            if progress == stored.record.progress {
                break;
            }
            if !stored.save(self.store(), progress).await? {
                if let Some(run) = created {
                    self.cancel_if_unwanted(order, &run).await?;
                }
                break;
            }
        }
        Ok(())
    }

    /// Gives the run if this call created it.
    async fn start_claimed(
        &self,
        order: &Order,
        planned: &Planned,
        progress: &mut Progress,
    ) -> Result<Option<RunId>, Error> {
        let Some((tick, key)) = progress.latest.zip(progress.claim.take()) else {
            return Ok(None);
        };
        let mut submission = planned.submission(tick, key);
        submission.executor.clone_from(&order.executor);
        submission.header.started_by.clone_from(&order.by);
        let (run, is_new) = match self.submitter.submit(submission).await? {
            Submitted::Created(held) => (held.record.id.clone(), true),
            Submitted::Existing(id) => (id, false),
        };
        progress.active.push(run.clone());
        Ok(is_new.then_some(run))
    }

    async fn claim_next(
        &self,
        order: &Order,
        planned: &mut Planned,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        while planned
            .ticks
            .pop_if(|tick| Some(tick.time) <= progress.latest)
            .is_some()
        {}
        if progress.active.len() >= order.max_runs {
            return Ok(());
        }
        let Some(tick) = planned.ticks.last() else {
            if progress.active.is_empty() {
                progress.left = 0;
                progress.end = Some(End::by_itself(self.submitter.admission.clock.utc()));
            }
            return Ok(());
        };
        if let Some((run, _)) = planned.live_run(self.store()).await? {
            progress.waiting = Some(format!("it waits for run {run}, which goes first"));
            return Ok(());
        }
        progress.latest = Some(tick.time);
        progress.claim = Some(planned.key(tick));
        progress.left = planned.ticks.len() - 1;
        Ok(())
    }

    /// A cancel that came while the run was being created could not see it.
    async fn cancel_if_unwanted(&self, order: &Order, run: &RunId) -> Result<(), Error> {
        let stored = Stored::find(self.store(), &order.id).await?;
        if stored
            .and_then(|it| it.record.progress.end)
            .is_some_and(|end| end.is_cancel)
        {
            self.store()
                .request_cancel(run, CancelRequest::Cancel)
                .await?;
        }
        Ok(())
    }
}
