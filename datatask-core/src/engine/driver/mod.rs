//! The one task that owns an engine's runs. Everything else sends it messages.
//!
//! It has one commit in flight at a time. Decisions made meanwhile gather for the next, so a step's
//! end and the next step's launch share a commit, and so do busy runs.

mod attempt;
mod call;
mod commit;
mod deadlines;
mod parked;
mod permits;
mod prefetch;
mod relay;
mod release;
mod resume;
mod run;
mod slots;
mod timers;
mod unsaved;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::commit::{Committer, Verdict};
use self::parked::Parker;
use self::permits::Permits;
use self::relay::Outlet;
use self::run::{Receipt, Run};
use self::slots::Slots;
use self::timers::{Timer, Timers};
use self::unsaved::Action;
use self::writes::{Batch, Committed, Writes};
use super::clock::{Clock, LeaseTerm};
use super::held::{End, HoldId};
use super::inbox::{Adoption, AttemptEvent, Message, RefusedRun};
use super::lifecycle::{DrainScope, Lifecycle, Phase, Shutdown};
use super::metrics;
use super::monitor::Monitor;
use super::parked::{Children, Lot};
use super::pools::Broker;
use super::registry::Registry;
use super::resources::Resources;
use crate::Store;
use crate::run::{Effect, NodeId, Time};
use crate::store::CancelRequest;

/// How long a shutdown waits for a store that is unavailable.
const LEAVE_WITHIN: Duration = Duration::from_secs(5);

/// Messages handled between two looks at the commit and the timers.
const BURST: usize = 1024;

/// Launches tried between two looks at everything else, so that no run can hold the driver.
const LAUNCHES_A_TURN: usize = 256;

/// How long log lines and progress may wait for a commit.
const LAZY_DELAY: Duration = Duration::from_millis(25);

/// Log bytes that are worth a commit of their own.
const LOG_BYTES_TO_COMMIT: usize = 1 << 20;

/// What a driver works with.
pub(super) struct DriverParts {
    pub store: Arc<dyn Store>,
    pub registry: Arc<Registry>,
    pub resources: Arc<Resources>,
    pub broker: Arc<Broker>,
    pub lot: Arc<Lot>,
    pub children: Arc<Children>,
    pub monitor: Arc<Monitor>,
    pub lifecycle: Lifecycle,
    pub clock: Clock,
    pub term: LeaseTerm,
    pub refused: mpsc::UnboundedSender<RefusedRun>,
    pub max_parallel: usize,
    pub max_log_bytes: u64,
}

/// When a change must be stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Commit {
    /// It may be put off a little, to share a later commit.
    Soon,
    Now,
}

enum Mode {
    Serving,
    /// The host has gone, and it ends with its last run.
    Unattended,
    /// It cancels each run, and ends with the last.
    Cancelling(CancelRequest),
    /// It launches nothing, and detaches once these attempts have ended, or else at this time.
    Draining(DrainScope, Instant),
    /// It ends once these attempts, which cannot outlive it, are released, or else at this time.
    Detaching(HashSet<(HoldId, NodeId)>, Instant),
}

pub(super) struct Driver {
    parts: DriverParts,
    outlet: Arc<Outlet>,
    runs: HashMap<HoldId, Box<Run>>,
    slots: Slots,
    permits: Permits,
    parker: Parker,
    timers: Timers,
    writes: Writes,
    /// When it last woke: later than all that it has heard. One reading serves a whole burst.
    now: Time,
    /// The runs with something to commit.
    dirty: Vec<HoldId>,
    next_commit: Commit,
    unsaved_log_bytes: usize,
    expected_runs: usize,
    mode: Mode,
}

impl Driver {
    pub fn new(parts: DriverParts) -> Self {
        let inbox = parts.registry.inbox.clone();
        Self {
            outlet: Arc::new(Outlet::new(
                parts.store.clone(),
                parts.lifecycle.clone(),
                inbox,
                parts.clock.clone(),
            )),
            runs: HashMap::new(),
            slots: Slots::new(parts.max_parallel, parts.resources.clone()),
            permits: Permits::new(parts.broker.clone()),
            parker: Parker {
                lot: parts.lot.clone(),
                children: parts.children.clone(),
            },
            timers: Timers::new(),
            writes: Writes::new(Committer {
                store: parts.store.clone(),
                monitor: parts.monitor.clone(),
                term: parts.term,
            }),
            now: parts.clock.now(),
            dirty: Vec::new(),
            next_commit: Commit::Soon,
            unsaved_log_bytes: 0,
            expected_runs: 0,
            mode: Mode::Serving,
            parts,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut burst = Vec::new();
        loop {
            if self.is_drained() {
                self.detach();
            }
            let mut has_more_to_launch = false;
            if self.writes.takes_batch() {
                // Launching only now means that a store that is unavailable pauses launches.
                has_more_to_launch = self.launch_ready();
                self.commit_if_due();
            }
            if self.is_done() {
                break;
            }
            if has_more_to_launch {
                // A store that answers at once would let it go on without a look at anything else.
                tokio::task::yield_now().await;
                for message in std::iter::from_fn(|| inbox.try_recv().ok()).take(BURST) {
                    self.wake().on_message(message);
                }
                if self.writes.takes_batch() {
                    continue;
                }
            }
            tokio::select! {
                biased;
                committed = self.writes.next() => self.wake().on_committed(committed),
                timer = self.timers.next() => self.wake().on_timer(timer),
                1.. = inbox.recv_many(&mut burst, BURST) => {
                    self.wake();
                    for message in burst.drain(..) {
                        self.on_message(message);
                    }
                }
            }
        }
        self.parts.lifecycle.enter(Phase::Leaving);
        inbox.close();
        while let Ok(message) = inbox.try_recv() {
            self.wake().on_message(message);
        }
        let deadline = match self.mode {
            Mode::Detaching(_, deadline) => deadline,
            _ => Instant::now() + LEAVE_WITHIN,
        };
        if timeout_at(deadline, self.leave()).await.is_err() {
            tracing::warn!(
                "the store is unavailable; this engine's runs are taken over when their leases end"
            );
        }
    }

    fn wake(&mut self) -> &mut Self {
        self.now = self.parts.clock.now();
        self
    }

    fn is_done(&self) -> bool {
        let is_idle = || self.expected_runs == 0 && self.writes.is_empty();
        match &self.mode {
            Mode::Serving | Mode::Draining(..) => false,
            Mode::Unattended => is_idle() && self.runs.is_empty(),
            Mode::Cancelling(_) => is_idle() && self.runs.values().all(|run| run.held.has_ended()),
            Mode::Detaching(awaited, deadline) => awaited.is_empty() || Instant::now() >= *deadline,
        }
    }

    fn is_drained(&self) -> bool {
        let Mode::Draining(scope, deadline) = self.mode else {
            return false;
        };
        Instant::now() >= deadline || !self.runs.values().any(|run| run.holds_up(scope))
    }

    fn is_detaching(&self) -> bool {
        matches!(self.mode, Mode::Detaching(..))
    }

    /// Detaches from every attempt, stores what is known, and gives the leases up.
    async fn leave(&mut self) {
        let tasks = self.runs.values_mut().flat_map(|run| run.abort_tasks());
        futures_util::future::join_all(tasks.collect::<Vec<_>>()).await;
        loop {
            if self.writes.takes_batch() {
                self.next_commit = Commit::Now;
                self.commit_if_due();
            }
            if self.writes.is_empty() {
                break;
            }
            for (receipt, _) in self.writes.next().await {
                self.write_ended(receipt.hold);
            }
        }
        let leases = self.runs.values().map(|run| run.held.lease.clone());
        let leases: Vec<_> = leases.collect();
        if !leases.is_empty()
            && let Err(error) = self.parts.store.renew(&leases, Duration::ZERO).await
        {
            tracing::warn!(%error, "could not give up this engine's leases");
        }
        self.permits.leave().await;
    }

    fn on_message(&mut self, message: Message) {
        match message {
            Message::RunExpected => self.expected_runs += 1,
            Message::RunNoLongerExpected => self.expected_runs -= 1,
            Message::Adopt(adoption) => self.adopt(*adoption),
            Message::Begin(hold) => {
                self.update(hold, Commit::Now, |run, now| run.machine.begin(now, None))
            }
            Message::Granted(hold, node) => {
                let is_draining = matches!(self.mode, Mode::Draining(..));
                if let Some(run) = self.runs.get_mut(&hold)
                    && !(is_draining && self.permits.put_back(self.now, run, node))
                {
                    self.slots.enqueue(run, node);
                }
            }
            Message::ChildCreated(hold, node) => {
                self.update(hold, Commit::Soon, |run, _| run.machine.child_created(node))
            }
            Message::Remark(hold, node, remark) => self.update(hold, Commit::Soon, |run, now| {
                run.machine.remark(now, node, &remark)
            }),
            Message::Unpark(hold, node, outcome) => self.update(hold, Commit::Now, |run, now| {
                run.machine.unparked(now, node, *outcome)
            }),
            Message::Cancel(hold, request) => self.cancel(hold, request),
            Message::LeaseLapsed(hold) => self.on_lapse(hold),
            Message::Lost(hold) => self.lose(hold),
            Message::Attempt(hold, node, event) => self.on_attempt_event(hold, node, event),
            Message::Shutdown(_) if self.is_detaching() => {}
            Message::Drain(scope, limit) => self.drain(scope, limit),
            Message::Shutdown(Shutdown::Detach) => self.detach(),
            Message::Shutdown(Shutdown::Cancel) => self.cancel_all(CancelRequest::Cancel),
            Message::Shutdown(Shutdown::ForceCancel) => self.cancel_all(CancelRequest::Force),
            Message::HostLeft => {
                if let Mode::Serving = self.mode {
                    self.mode = Mode::Unattended;
                }
            }
        }
    }

    fn adopt(&mut self, adoption: Adoption) {
        let run = Box::new(Run::new(adoption, &self.parts.resources));
        let hold = run.held.id;
        tracing::debug!(run = %run.held.record.id, target = run.held.record.target, "driving a run");
        self.permits.adopt(&run);
        self.runs.insert(hold, run);
        self.update(hold, Commit::Now, |_, _| {});
        if let Mode::Cancelling(request) = self.mode {
            self.cancel_for_shutdown(hold, request);
        }
    }

    fn cancel(&mut self, hold: HoldId, request: CancelRequest) {
        self.update(hold, Commit::Now, |run, now| {
            run.machine.cancel(now, request)
        });
    }

    fn cancel_all(&mut self, request: CancelRequest) {
        self.mode = Mode::Cancelling(request);
        for hold in self.runs.keys().copied().collect::<Vec<_>>() {
            self.cancel_for_shutdown(hold, request);
        }
    }

    /// A child is left to its parent, whose clean-up step it may be.
    fn cancel_for_shutdown(&mut self, hold: HoldId, request: CancelRequest) {
        let parent = self
            .runs
            .get(&hold)
            .and_then(|run| run.machine.header.parent.as_ref());
        if parent.is_none_or(|parent| self.parts.registry.get(&parent.run).is_none()) {
            self.cancel(hold, request);
        }
    }

    fn drain(&mut self, scope: DrainScope, limit: Duration) {
        let deadline = self.timers.set(limit, Timer::Leave);
        self.mode = match self.mode {
            Mode::Serving | Mode::Unattended => Mode::Draining(scope, deadline),
            // A second call must not keep the first caller waiting past its limit.
            Mode::Draining(_, earlier) => Mode::Draining(scope, deadline.min(earlier)),
            Mode::Cancelling(_) | Mode::Detaching(..) => return,
        };
        // Other engines can use the permits of the steps that this one will not launch.
        for run in self.runs.values_mut() {
            for node in self.slots.take_ready(run) {
                if !self.permits.put_back(self.now, run, node) {
                    self.slots.enqueue(run, node);
                }
            }
        }
    }

    /// Records the end of what cannot outlive this engine, so that the next need not be in its scope.
    fn detach(&mut self) {
        let mut awaited = HashSet::new();
        for (hold, run) in &mut self.runs {
            run.machine.detach();
            for (node, context) in run.followed().filter(|(_, it)| it.ends_with_engine()) {
                context.request_reattach("its engine was shut down");
                awaited.insert((*hold, node));
            }
        }
        let deadline = self.timers.set(LEAVE_WITHIN, Timer::Leave);
        self.mode = Mode::Detaching(awaited, deadline);
    }

    /// Dropping an executor's future ends a function or a process. A container is attached to again.
    fn on_lapse(&mut self, hold: HoldId) {
        let Some(run) = self.runs.get(&hold) else {
            return;
        };
        for (_, context) in run.followed() {
            context.request_reattach(
                "its engine was cut off from the store, and stopped it before another could retry it",
            );
        }
    }

    fn on_attempt_event(&mut self, hold: HoldId, node: NodeId, event: AttemptEvent) {
        match event {
            AttemptEvent::Waiting(reason) => self.update(hold, Commit::Soon, |run, now| {
                run.machine.waiting(now, node, Some(reason));
            }),
            AttemptEvent::Started(since) => self.update(hold, Commit::Soon, |run, now| {
                run.machine.started(now, node, since);
                run.prefetch_images();
            }),
            AttemptEvent::Checkpoint(checkpoint, storing) => {
                self.update(hold, Commit::Now, |run, _| {
                    run.machine
                        .checkpointed(node, checkpoint.handle().to_owned());
                    run.unsaved
                        .actions
                        .push(Action::Confirm(checkpoint, storing));
                })
            }
            AttemptEvent::Output(output, room) => {
                self.unsaved_log_bytes += output.chunk.data.len() + output.reports.bytes;
                if self.unsaved_log_bytes >= LOG_BYTES_TO_COMMIT {
                    self.next_commit = Commit::Now;
                }
                self.update(hold, Commit::Soon, |run, now| {
                    run.add_output(now, node, *output, room);
                });
            }
            AttemptEvent::Ended(started, outcome) => {
                let Some(run) = self.runs.get_mut(&hold) else {
                    return;
                };
                let Some(live) = run.live.remove(&node) else {
                    return;
                };
                self.slots.give_back(run, live.lane);
                self.update(hold, Commit::Now, |run, now| {
                    let reason = run.machine.ended(now, node, started, outcome);
                    metrics::attempt_finished(reason, now.since(started.unwrap_or(live.since)));
                });
            }
            AttemptEvent::ReleaseDelayed => {
                self.stop_awaiting_release(hold, node);
                self.update(hold, Commit::Now, |_, _| {});
            }
            AttemptEvent::Released(failure) => {
                self.stop_awaiting_release(hold, node);
                if let Some(run) = self.runs.get(&hold) {
                    self.permits.release(run, node);
                }
                self.update(hold, Commit::Soon, |run, now| {
                    run.releases.remove(&node);
                    run.machine.released(now, node, failure);
                });
            }
        }
    }

    fn stop_awaiting_release(&mut self, hold: HoldId, node: NodeId) {
        if let Some(run) = self.runs.get_mut(&hold) {
            run.awaited_releases.remove(&node);
        }
        if let Mode::Detaching(awaited, _) = &mut self.mode {
            awaited.remove(&(hold, node));
        }
    }

    fn on_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Commit => self.next_commit = Commit::Now,
            Timer::Retry(hold, node) => {
                self.update(hold, Commit::Soon, |run, _| run.machine.retry_is_due(node))
            }
            Timer::Timeout(hold) => self.update(hold, Commit::Now, Run::time_out),
            Timer::Leave => {}
        }
    }

    /// Says whether it stopped short of launching all that it could.
    fn launch_ready(&mut self) -> bool {
        if let Mode::Draining(..) | Mode::Detaching(..) = self.mode {
            self.permits.set_room(0);
            return false;
        }
        let mut tried = 0;
        while tried < LAUNCHES_A_TURN
            && let Some((hold, node, lane)) = self.slots.next(&mut self.runs)
        {
            tried += 1;
            if let Some(run) = self.runs.get_mut(&hold) {
                if run.launch(&self.outlet, self.now, node, lane) {
                    self.slots.take(lane);
                    self.permits.launched(run, node);
                } else {
                    self.permits.release(run, node);
                }
            }
            self.update(hold, Commit::Soon, |_, _| {});
        }
        // With no slot free, one step of each pool still gets its permit, to wait its turn here.
        let waiting = self.permits.set_room(self.slots.free().max(1));
        self.slots.report(waiting);
        if tried == LAUNCHES_A_TURN {
            self.next_commit = Commit::Now;
        }
        tried == LAUNCHES_A_TURN
    }

    /// Changes a run, if it is still ours, and follows up on what its machine decided.
    fn update(&mut self, hold: HoldId, commit: Commit, change: impl FnOnce(&mut Run, Time)) {
        let Some(run) = self.runs.get_mut(&hold) else {
            return;
        };
        let now = self.now;
        change(run, now);
        let mut effects = std::mem::take(&mut run.machine.effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Ready(node) => {
                    if !self.permits.want(now, run, node) {
                        self.slots.enqueue(run, node);
                    }
                }
                Effect::RetryAt(node, time) => {
                    self.timers.set(time.since(now), Timer::Retry(hold, node));
                }
                Effect::Attach(node) => {
                    // It is under way, so it takes a slot even if none is free.
                    let lane = self.slots.lane_of(run, node);
                    self.slots.take(lane);
                    run.attach(&self.outlet, now, node, lane);
                }
                Effect::Stop(node, stop) => run.unsaved.actions.push(Action::Stop(node, stop)),
                Effect::Park(node) => run.unsaved.actions.push(Action::Park(node)),
                Effect::Unpark(node) => run.unsaved.actions.push(Action::Unpark(node)),
                Effect::Release(node) => {
                    run.awaited_releases.insert(node);
                    run.unsaved.actions.push(Action::Release(node));
                }
            }
        }
        run.machine.effects = effects;
        self.permits.withdraw_ended(run);
        run.watch_timeout(now, &mut self.timers);
        if commit == Commit::Now || !run.unsaved.actions.is_empty() || run.is_over() {
            self.next_commit = Commit::Now;
        }
        if !run.is_dirty {
            run.is_dirty = true;
            self.dirty.push(hold);
        }
    }

    fn commit_if_due(&mut self) {
        let is_due = std::mem::replace(&mut self.next_commit, Commit::Soon) == Commit::Now;
        if self.dirty.is_empty() {
            return;
        }
        if !is_due {
            return self.timers.commit_within(LAZY_DELAY);
        }
        self.unsaved_log_bytes = 0;
        let mut batch = Batch::default();
        for hold in self.dirty.drain(..) {
            // One whose own write is still on its way is listed again when that ends.
            let Some(run) = self.runs.get_mut(&hold).filter(|run| !run.is_writing) else {
                continue;
            };
            if std::mem::take(&mut run.is_dirty)
                && let Some((write, receipt)) = run.next_write(self.parts.max_log_bytes)
            {
                run.is_writing = true;
                batch.writes.push(write);
                batch.receipts.push(receipt);
            }
        }
        self.writes.send(batch);
    }

    fn write_ended(&mut self, hold: HoldId) {
        if let Some(run) = self.runs.get_mut(&hold) {
            run.is_writing = false;
            self.slots.list_again(run);
            if run.is_dirty {
                self.dirty.push(hold);
                if !run.unsaved.actions.is_empty() || run.is_over() {
                    self.next_commit = Commit::Now;
                }
            }
        }
    }

    fn on_committed(&mut self, committed: Committed) {
        for (receipt, verdict) in committed {
            self.write_ended(receipt.hold);
            match verdict {
                Verdict::Accepted(safe_until) => self.on_accepted(receipt, safe_until),
                Verdict::Lost => self.lose(receipt.hold),
                Verdict::Refused(error) => self.on_refused(receipt.hold, error),
            }
        }
        self.parts.registry.committed();
    }

    fn on_accepted(&mut self, receipt: Receipt, safe_until: Instant) {
        let is_detaching = self.is_detaching();
        let Some(run) = self.runs.get_mut(&receipt.hold) else {
            return;
        };
        let (registry, record) = (&self.parts.registry, &run.held.record);
        run.held.lease_extended(safe_until);
        run.held.committed();
        if receipt.leaves_queue {
            registry.left_queue(&run.held);
        }
        if receipt.finishes {
            let model = &run.machine.model;
            let since = model.started_at.unwrap_or(record.created_at.into());
            metrics::run_finished(model.state, model.finished_at.unwrap_or(since).since(since));
            tracing::info!(run = %record.id, target = record.target, state = %model.state, "run ended");
            registry.move_queue(&record.target);
        }
        if receipt.is_over && !receipt.closes {
            run.held.end(End::AskTheStore);
        }
        for action in receipt.actions {
            if !(is_detaching && matches!(action, Action::Start(_) | Action::Park(_))) {
                run.act(&self.outlet, &self.parker, action);
            }
        }
        if receipt.closes
            && let Some(run) = self.remove(receipt.hold)
        {
            self.permits.close(&run);
            let end = End::Closed(Arc::new(run.machine.model));
            self.parts.registry.remove(&run.held, end);
        }
    }

    /// What the run has in memory is ahead of the store for good, so it is put down, to be read back.
    fn on_refused(&mut self, hold: HoldId, error: String) {
        if let Some(run) = self.remove(hold) {
            self.expected_runs += 1;
            // If nothing is left to fail the run, this engine is stopping, and the next one will.
            let _ = self.parts.refused.send(RefusedRun {
                held: run.held,
                error,
                _expected: self.outlet.inbox.counted_run(),
            });
        }
    }

    fn lose(&mut self, hold: HoldId) {
        if let Some(run) = self.remove(hold) {
            tracing::warn!(run = %run.held.record.id, "another engine has taken the run over");
            self.parts.registry.remove(&run.held, End::AskTheStore);
        }
    }

    fn remove(&mut self, hold: HoldId) -> Option<Box<Run>> {
        let mut run = self.runs.remove(&hold)?;
        self.slots.forget(&run);
        self.permits.forget(&run);
        self.parker.forget(&run);
        run.abort_tasks();
        if let Some(time) = run.timeout_timer {
            self.timers.clear(time, Timer::Timeout(hold));
        }
        if let Mode::Detaching(awaited, _) = &mut self.mode {
            awaited.retain(|(other, _)| *other != hold);
        }
        Some(run)
    }
}

/// Also when the runtime drops the task, or it panics: nobody is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        for run in self.runs.values_mut() {
            run.abort_tasks();
        }
        self.parts.lifecycle.enter(Phase::Stopped);
        for held in self.parts.registry.all() {
            self.parts.registry.remove(&held, End::AskTheStore);
        }
    }
}
