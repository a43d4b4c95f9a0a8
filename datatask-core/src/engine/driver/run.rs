//! A run as the driver holds it.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::alarms::{Alarm, Alarms};
use super::attempt::Job;
use super::slots::ReadyQueue;
use crate::engine::resources::Resources;
use crate::engine::shared::Held;
use crate::executor::Checkpoint;
use crate::run::{Halt, Machine, Time};
use crate::store::{LogChunk, RunProgress};
use crate::{Context, Executor, Pipeline, Stop};

/// A run that is taken over past its timeout has this long to find that its attempts had ended.
const TIME_TO_ATTACH: Duration = Duration::from_secs(5);

/// Consecutive batches of a log are stored together up to this size.
const CHUNK_BYTES: usize = 256 << 10;

pub(in crate::engine) struct Run {
    pub(super) held: Arc<Held>,
    pub(super) machine: Machine,
    /// By the index of the plan's task.
    executors: Vec<Arc<dyn Executor>>,
    /// How many entries the journal has, with the one being committed.
    pub(super) sequence: u64,
    /// As of that entry. `None` until this owner has written one.
    pub(super) progress: Option<RunProgress>,
    pub(super) unsaved: Unsaved,
    pub(super) is_dirty: bool,
    /// By lane.
    pub(super) ready: Vec<ReadyQueue>,
    pub(super) live: HashMap<u32, Live>,
    pub(super) max_parallel: usize,
    pub(super) releases: HashMap<u32, JoinHandle<()>>,
    /// Releases that have neither ended nor been delayed.
    pub(super) awaited_releases: HashSet<u32>,
    deadline: Option<Instant>,
    pub(super) timeout_alarm: Option<Instant>,
}

/// An attempt that holds a slot.
pub(super) struct Live {
    pub lane: usize,
    pub since: Time,
    pub context: Context,
    /// Absent until its launch is stored.
    pub task: Option<JoinHandle<()>>,
}

/// What goes in a run's next commit, beside its machine's records, and what waits for that.
#[derive(Default)]
pub(super) struct Unsaved {
    pub logs: Vec<LogChunk>,
    pub log_room: Option<OwnedSemaphorePermit>,
    pub actions: Vec<Action>,
}

pub(super) enum Action {
    Start(Box<Job>),
    Stop(u32, Stop),
    Release(u32),
    Confirm(Checkpoint, oneshot::Sender<()>),
}

impl Unsaved {
    pub fn add_logs(&mut self, chunk: LogChunk, room: OwnedSemaphorePermit) {
        match &mut self.log_room {
            Some(taken) => taken.merge(room),
            None => self.log_room = Some(room),
        }
        let mut recent = self.logs.iter_mut().rev().take(64);
        match recent.find(|earlier| earlier.attempt == chunk.attempt) {
            Some(earlier) if earlier.data.len() + chunk.data.len() <= CHUNK_BYTES => {
                earlier.data.extend(chunk.data);
                (earlier.lines.end, earlier.cursor) = (chunk.lines.end, chunk.cursor);
            }
            _ => self.logs.push(chunk),
        }
    }
}

impl Run {
    pub fn new(held: Arc<Held>, machine: Machine, sequence: u64, resources: &Resources) -> Self {
        let plan = &machine.model.plan;
        let executor = |task: &crate::plan::PlannedTask| {
            resources
                .executor_for(&task.manifest, &machine.header.needs)
                .clone()
        };
        let max_parallel = plan.pipeline().and_then(Pipeline::max_parallel);
        Self {
            executors: plan.tasks().iter().map(executor).collect(),
            max_parallel: max_parallel.map_or(usize::MAX, |limit| limit as usize),
            progress: (held.lease.epoch == 1).then(|| RunProgress {
                open: true,
                ..machine.model.progress()
            }),
            held,
            machine,
            sequence,
            unsaved: Unsaved::default(),
            is_dirty: false,
            ready: Vec::new(),
            live: HashMap::new(),
            releases: HashMap::new(),
            awaited_releases: HashSet::new(),
            deadline: None,
            timeout_alarm: None,
        }
    }

    pub(super) fn executor(&self, node: u32) -> &Arc<dyn Executor> {
        let model = &self.machine.model;
        &self.executors[model.plan.task_index(model.step_of(node))]
    }

    /// Whether it has ended, and each release has been tried.
    pub(super) fn is_over(&self) -> bool {
        self.awaited_releases.is_empty() && self.machine.model.state.is_final()
    }

    /// Sets the alarm for the run's timeout, once it has begun.
    pub(super) fn watch_timeout(&mut self, now: Time, alarms: &mut Alarms) {
        if self.deadline.is_none()
            && let Some(timeout) = self.timeout()
            && let Some(started_at) = self.machine.model.started_at
        {
            let left = timeout.saturating_sub(now.since(started_at));
            let least = if self.held.lease.epoch > 1 && left.is_zero() {
                TIME_TO_ATTACH
            } else {
                Duration::ZERO
            };
            self.deadline = Some(super::deadline(left));
            self.timeout_alarm = Some(alarms.set(left.max(least), Alarm::Timeout(self.held.key)));
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.machine.model.plan.pipeline()?.timeout()
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| deadline <= Instant::now())
    }

    pub(super) fn time_out(&mut self, now: Time) {
        if let Some(timeout) = self.timeout() {
            let message = format!(
                "the run timed out after {}",
                humantime::format_duration(timeout)
            );
            self.machine.halt(now, Halt::Timeout, message);
        }
    }

    /// Detaches from its attempts and releases. They have let go once the tasks have ended.
    pub(super) fn abort_tasks(&mut self) -> Vec<JoinHandle<()>> {
        let attempts = self.live.values_mut().filter_map(|live| live.task.take());
        let tasks = attempts.chain(self.releases.drain().map(|(_, task)| task));
        tasks.inspect(JoinHandle::abort).collect()
    }
}
