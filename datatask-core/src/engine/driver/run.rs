//! A run as the driver holds it.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::{Instrument, Span, info_span};

use super::attempt::{AttemptTask, Origin};
use super::parked::{Parker, Watcher};
use super::prefetch::Prefetch;
use super::relay::{Outlet, Relay};
use super::release::Release;
use super::slots::{Lane, ReadyQueue};
use super::timers::{Timer, Timers};
use super::unsaved::{Action, Unsaved, cuts};
use crate::engine::clock::deadline;
use crate::engine::held::{Held, HoldId};
use crate::engine::inbox::{Adoption, AttemptEvent, LogRoom, Message, Output};
use crate::engine::lifecycle::DrainScope;
use crate::engine::resources::Resources;
use crate::executor::Sieve;
use crate::run::{Attachment, Halt, LogPlace, Machine, NodeId, Publication, Record, Time};
use crate::store::{RunProgress, RunWrite};
use crate::{Attempt, Context, Executor, Outcome, Pipeline, Reason, RunState};

/// A run that is taken over past its timeout has this long to find that its attempts had ended.
const TIME_TO_ATTACH: Duration = Duration::from_secs(5);

pub(super) struct Run {
    pub held: Arc<Held>,
    pub machine: Machine,
    span: Span,
    /// By the plan's task.
    executors: Vec<Arc<dyn Executor>>,
    prefetch: Prefetch,
    /// How many entries the journal has, with the one being committed.
    sequence: u64,
    /// As of that entry. `None` until this owner has written one.
    progress: Option<RunProgress>,
    is_taken_over: bool,
    pub unsaved: Unsaved,
    /// It has changed since its last write.
    pub is_dirty: bool,
    /// A write of its own is on its way, and the next must wait for it.
    pub is_writing: bool,
    /// By lane.
    pub ready: Vec<ReadyQueue>,
    pub live: HashMap<NodeId, Live>,
    pub parked: HashMap<NodeId, Watcher>,
    pub max_parallel: usize,
    /// As of the last look at its claims on shared pools.
    pub known_halt: Option<Halt>,
    pub releases: HashMap<NodeId, JoinHandle<()>>,
    /// Releases that have neither ended nor been delayed.
    pub awaited_releases: HashSet<NodeId>,
    deadline: Option<Instant>,
    pub timeout_timer: Option<Instant>,
}

/// An attempt that holds a slot.
pub(super) struct Live {
    pub lane: Lane,
    pub since: Time,
    pub context: Context,
    /// Absent until its launch is stored.
    pub task: Option<JoinHandle<()>>,
}

/// What follows once a run's write is stored.
pub(super) struct Receipt {
    pub hold: HoldId,
    pub actions: Vec<Action>,
    /// To be stored before the write, which may speak of them.
    pub publications: Vec<Publication>,
    /// The run had ended and tried every release, as of this write.
    pub is_over: bool,
    pub closes: bool,
    pub leaves_queue: bool,
    pub finishes: bool,
    _log_room: Option<LogRoom>,
}

impl Run {
    pub fn new(adoption: Adoption, resources: &Resources) -> Self {
        let Adoption {
            held,
            machine,
            sequence,
            progress,
        } = adoption;
        let plan = &machine.model.plan;
        let max_parallel = plan.pipeline().and_then(Pipeline::max_parallel);
        Self {
            span: info_span!(parent: None, "run", run = %held.lease.run, target = plan.target()),
            executors: resources.executors_for(plan, &machine.header.needs),
            prefetch: Prefetch::default(),
            max_parallel: max_parallel.map_or(usize::MAX, |limit| limit as usize),
            is_taken_over: progress.is_none(),
            progress,
            held,
            machine,
            sequence,
            unsaved: Unsaved::default(),
            is_dirty: false,
            is_writing: false,
            ready: Vec::new(),
            live: HashMap::new(),
            parked: HashMap::new(),
            known_halt: None,
            releases: HashMap::new(),
            awaited_releases: HashSet::new(),
            deadline: None,
            timeout_timer: None,
        }
    }

    fn executor(&self, node: NodeId) -> Arc<dyn Executor> {
        let model = &self.machine.model;
        let task = model.plan.task_id(model.step_of(node));
        self.executors[task.expect("only a job is launched or released").index()].clone()
    }

    /// Called once an attempt runs, and so no longer needs the network for its own image.
    pub fn prefetch_images(&mut self) {
        self.prefetch.begin(&self.machine, &self.executors);
    }

    pub fn uses_shared_pools(&self) -> bool {
        !self.machine.header.needs.shared_pools.is_empty()
    }

    /// Whether it has ended, and each release has been tried.
    pub fn is_over(&self) -> bool {
        self.awaited_releases.is_empty() && self.machine.model.state.is_final()
    }

    /// Says whether an attempt was launched, and so takes a slot in `lane`.
    pub fn launch(&mut self, outlet: &Arc<Outlet>, now: Time, node: NodeId, lane: Lane) -> bool {
        if self.deadline.is_some_and(|time| time <= Instant::now()) {
            self.time_out(now);
        }
        let Some(attempt) = self.machine.launch(now, node) else {
            return false;
        };
        self.add_attempt(outlet, now, node, lane, attempt, Origin::New);
        true
    }

    /// Follows an attempt of an earlier owner's.
    pub fn attach(&mut self, outlet: &Arc<Outlet>, now: Time, node: NodeId, lane: Lane) {
        match self.machine.attachment(node) {
            Ok(Attachment {
                attempt,
                handle,
                started_at,
            }) => {
                let origin = Origin::Inherited { handle, started_at };
                self.add_attempt(outlet, now, node, lane, attempt, origin);
            }
            Err(error) => {
                self.add_live(now, node, lane, Context::new().0);
                let message = format!("cannot attach to it again: {error}");
                let ended =
                    AttemptEvent::Ended(None, Outcome::failed(Reason::Interrupted, message));
                outlet
                    .inbox
                    .send(Message::Attempt(self.held.id, node, ended));
            }
        }
    }

    fn add_attempt(
        &mut self,
        outlet: &Arc<Outlet>,
        now: Time,
        node: NodeId,
        lane: Lane,
        attempt: Attempt,
        origin: Origin,
    ) {
        let model = &self.machine.model;
        let limits = model.plan.limits(model.step_of(node));
        let reported = model.reported(node);
        let sieve = Sieve::new(attempt.clone(), reported.map(|it| &it.parts));
        let last_report = reported.map(|it| it.log.clone()).unwrap_or_default();
        let relay = Relay::new(outlet.clone(), self.held.clone(), node, last_report);
        let mut task =
            AttemptTask::new(self.executor(node), attempt, &limits, sieve, relay, origin);
        task.resumption = self.machine.resumption(node).map(Box::new);
        self.add_live(now, node, lane, task.context.clone());
        self.unsaved.actions.push(Action::Start(task));
    }

    fn add_live(&mut self, since: Time, node: NodeId, lane: Lane, context: Context) {
        let live = Live {
            lane,
            since,
            context,
            task: None,
        };
        self.live.insert(node, live);
    }

    pub fn add_output(&mut self, now: Time, node: NodeId, output: Output, room: LogRoom) {
        let Output { chunk, reports } = output;
        if !chunk.lines.is_empty() {
            self.machine.logged(node);
        }
        if !reports.parts.is_empty() {
            let log = LogPlace {
                lines: chunk.lines.end,
                cursor: chunk.cursor.clone(),
            };
            self.machine.parts_reported(now, node, reports.parts, log);
        }
        if !reports.datasets.is_empty() {
            self.machine.datasets_reported(now, node, reports.datasets);
        }
        for why in &reports.refusals {
            self.machine.report_refused(now, node, why);
        }
        self.unsaved.add_logs(chunk, room);
    }

    /// Takes all that is unsaved. `None` if there is nothing to store, and nothing waits.
    pub fn next_write(&mut self, max_log_bytes: u64) -> Option<(RunWrite, Receipt)> {
        let stored_state = self.progress.as_ref().map(|progress| progress.state);
        let mut write = RunWrite::new(self.held.lease.clone(), self.sequence);
        let progress = self.machine.model.progress();
        let state = progress.state;
        if self.progress.as_ref() != Some(&progress) {
            write.progress = Some(progress.clone());
            self.progress = Some(progress);
        }
        if write.progress.is_some() || !self.machine.records.is_empty() {
            write.entry = Some(Record::encode(&self.machine.records));
            self.machine.records.clear();
            self.sequence += 1;
        }
        let unsaved = std::mem::take(&mut self.unsaved);
        write.cuts = cuts(&unsaved.logs, max_log_bytes);
        write.logs = unsaved.logs;
        let is_idle = write.entry.is_none() && write.logs.is_empty() && unsaved.actions.is_empty();
        if is_idle && !self.is_over() {
            return None;
        }
        let receipt = Receipt {
            hold: self.held.id,
            actions: unsaved.actions,
            publications: std::mem::take(&mut self.machine.publications),
            is_over: self.is_over(),
            closes: self.machine.model.is_closed(),
            leaves_queue: state != RunState::Queued
                && stored_state.is_none_or(|state| state == RunState::Queued),
            finishes: state.is_final() && !stored_state.is_some_and(RunState::is_final),
            _log_room: unsaved.log_room,
        };
        Some((write, receipt))
    }

    /// Does what waited for a write.
    pub fn act(&mut self, outlet: &Outlet, parker: &Parker, action: Action) {
        match action {
            Action::Park(node) => parker.park(self, node),
            Action::Unpark(node) => parker.unpark(self, node),
            Action::Start(task) => {
                if let Some(live) = self.live.get_mut(&task.node()) {
                    let span = task.span(&self.span);
                    live.task = Some(if span.is_disabled() {
                        tokio::spawn(task.run())
                    } else {
                        tokio::spawn(task.run().instrument(span))
                    });
                }
            }
            Action::Stop(node, stop) => {
                if let Some(live) = self.live.get(&node) {
                    live.context.request_stop(stop);
                } else if let Some(Watcher::Child(stopper, _)) = self.parked.get(&node) {
                    stopper.send_replace(Some(stop));
                }
            }
            Action::Confirm(checkpoint, _storing) => checkpoint.confirm(),
            Action::Release(node) => {
                let release = Release {
                    executor: self.executor(node),
                    attempt: self.machine.attempt_id(node),
                    inbox: outlet.inbox.clone(),
                    hold: self.held.id,
                    node,
                };
                self.releases.insert(node, tokio::spawn(release.run()));
            }
        }
    }

    /// Whether a drain should go on for the sake of one of its attempts.
    pub fn holds_up(&self, scope: DrainScope) -> bool {
        // One with no checkpoint may not have said yet that it ends with the engine.
        let is_awaited = |live: &Live| {
            scope == DrainScope::All
                || live.context.ends_with_engine()
                || live.context.handle().is_none()
        };
        !self.awaited_releases.is_empty() || self.live.values().any(is_awaited)
    }

    /// The attempts whose tasks have been started.
    pub fn followed(&self) -> impl Iterator<Item = (NodeId, &Context)> {
        let followed = self.live.iter().filter(|(_, live)| live.task.is_some());
        followed.map(|(node, live)| (*node, &live.context))
    }

    /// Sets the timer for the run's timeout, once it has begun.
    pub fn watch_timeout(&mut self, now: Time, timers: &mut Timers) {
        if self.deadline.is_none()
            && let Some(timeout) = self.timeout()
            && let Some(started_at) = self.machine.model.started_at
        {
            let mut left = timeout.saturating_sub(now.since(started_at));
            self.deadline = Some(deadline(left));
            if self.is_taken_over && left.is_zero() {
                left = TIME_TO_ATTACH;
            }
            self.timeout_timer = Some(timers.set(left, Timer::Timeout(self.held.id)));
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.machine.model.plan.pipeline()?.timeout()
    }

    pub fn time_out(&mut self, now: Time) {
        if let Some(timeout) = self.timeout() {
            let timeout = humantime::format_duration(timeout);
            let message = format!("the run timed out after {timeout}");
            self.machine.halt(now, Halt::Timeout, message);
        }
    }

    /// Detaches from its attempts, children and releases. They have let go once the tasks have ended.
    pub fn abort_tasks(&mut self) -> Vec<JoinHandle<()>> {
        let attempts = self.live.values_mut().filter_map(|live| live.task.take());
        let children = self
            .parked
            .drain()
            .filter_map(|(_, watcher)| match watcher {
                Watcher::Child(_, task) => Some(task),
                Watcher::Lot => None,
            });
        let releases = self.releases.drain().map(|(_, task)| task);
        let tasks = attempts.chain(children).chain(releases);
        tasks.inspect(JoinHandle::abort).collect()
    }
}
