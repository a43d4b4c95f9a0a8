//! The one task that owns an engine's runs. Everything else sends it messages.
//!
//! It has one commit in flight at a time. Decisions made meanwhile gather for the next, so a step's
//! end and the next step's launch share a commit, and so do busy runs.

mod alarms;
mod attempt;
mod call;
mod commit;
mod deadlines;
mod launch;
mod relay;
mod release;
mod run;
mod slots;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::ExponentialBuilder;
use hashbrown::HashMap;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, timeout};

use self::alarms::{Alarm, Alarms};
use self::commit::Commit;
use self::run::Action;
use self::slots::Slots;
use super::Shutdown;
use super::shared::{End, Phase, Shared};
use crate::Outcome;
use crate::executor::Checkpoint;
use crate::run::{Effect, Reuse, Time};
use crate::store::{CancelRequest, LogChunk};
pub(super) use run::Run;

/// How long a shutdown waits for a store that is away.
const LEAVE_WITHIN: Duration = Duration::from_secs(5);

/// Messages handled between two looks at the commit and the alarms.
const BURST: usize = 1024;

/// Log bytes that are worth a commit of their own.
const LOG_BYTES_TO_COMMIT: usize = 1 << 20;

/// For a backend or a store that is away, however long.
pub(super) fn patient_backoff() -> ExponentialBuilder {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
    delays
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
}

/// A run is named by its [`Held::key`](super::shared::Held::key).
pub(super) enum Message {
    /// A host's request is being stored, and a cancelling shutdown must wait for its run.
    SubmitBegan,
    /// After that run's `Adopt`, if it has one.
    SubmitEnded,
    Adopt(Box<Run>),
    /// A queued run's turn has come.
    Begin(u64),
    Cancel(u64, CancelRequest),
    /// Another engine has claimed the run.
    Lost(u64),
    Attempt(u64, u32, News),
    Shutdown(Shutdown),
    /// The host has dropped its last handle.
    Unattended,
}

/// What happened to a node's attempt.
pub(super) enum News {
    Waiting(String),
    Started(Time),
    /// The sender is dropped once the checkpoint is stored.
    Checkpoint(Checkpoint, oneshot::Sender<()>),
    Logs(Box<LogChunk>, OwnedSemaphorePermit),
    Ended(Option<Time>, Outcome),
    /// Its release has failed or is slow, and goes on.
    ReleaseDelayed,
    /// With why it can never be done, if so.
    Released(Option<String>),
}

pub(super) struct Driver {
    shared: Arc<Shared>,
    runs: HashMap<u64, Box<Run>>,
    slots: Slots,
    alarms: Alarms,
    /// When it last woke: later than all that it has heard. One reading serves a whole burst.
    now: Time,
    /// The runs with something to commit.
    dirty: Vec<u64>,
    /// Something waits for that commit. Otherwise it is put off a little, to share a later one.
    urgent: bool,
    unsaved_log_bytes: usize,
    submitting: usize,
    shutdown: Option<Shutdown>,
    unattended: bool,
}

impl Driver {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            slots: Slots::new(shared.settings.max_parallel, &shared.resources.pools),
            now: shared.now(),
            shared,
            runs: HashMap::new(),
            alarms: Alarms::new(),
            dirty: Vec::new(),
            urgent: false,
            unsaved_log_bytes: 0,
            submitting: 0,
            shutdown: None,
            unattended: false,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let upkeep = tokio::spawn(self.shared.clone().keep_up());
        let mut commit: Option<Commit> = None;
        let mut burst = Vec::new();
        while self.shutdown != Some(Shutdown::Detach) {
            if commit.is_none() {
                // Launching only now means that a store that is away pauses launches.
                self.launch_ready();
                commit = self.begin_commit();
                if commit.is_none() && self.is_done() {
                    break;
                }
            }
            tokio::select! {
                biased;
                committed = commit::finished(&mut commit) => self.wake().act_on(committed),
                alarm = self.alarms.next() => self.wake().ring(alarm),
                1.. = inbox.recv_many(&mut burst, BURST) => {
                    self.wake();
                    burst.drain(..).for_each(|message| self.receive(message));
                }
            }
        }
        upkeep.abort();
        let _ = upkeep.await;
        inbox.close();
        while let Ok(message) = inbox.try_recv() {
            self.wake().receive(message);
        }
        if timeout(LEAVE_WITHIN, self.leave(commit)).await.is_err() {
            tracing::warn!(
                "the store did not answer; this engine's runs are taken over when their leases end"
            );
        }
    }

    fn wake(&mut self) -> &mut Self {
        self.now = self.shared.now();
        self
    }

    fn is_done(&self) -> bool {
        match self.shutdown {
            Some(_) if self.submitting > 0 => false,
            Some(_) => self.runs.values().all(|run| run.held.end.get().is_some()),
            None => self.unattended && self.runs.is_empty(),
        }
    }

    /// Detaches from every attempt, stores what is known, and gives the leases up.
    async fn leave(&mut self, mut commit: Option<Commit>) {
        let tasks: Vec<_> = self
            .runs
            .values_mut()
            .flat_map(|run| run.abort_tasks())
            .collect();
        futures_util::future::join_all(tasks).await;
        for _ in 0..2 {
            self.urgent = true;
            commit = commit.or_else(|| self.begin_commit());
            if commit.is_some() {
                commit::finished(&mut commit).await;
            }
        }
        let leases: Vec<_> = self
            .runs
            .values()
            .map(|run| run.held.lease.clone())
            .collect();
        if !leases.is_empty()
            && let Err(error) = self.shared.store.renew(&leases, Duration::ZERO).await
        {
            tracing::warn!(%error, "could not give up this engine's leases");
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::SubmitBegan => self.submitting += 1,
            Message::SubmitEnded => self.submitting -= 1,
            Message::Adopt(run) => self.adopt(run),
            Message::Begin(key) => self.update(key, true, |run, now| {
                run.machine.begin(now, &mut Reuse::None)
            }),
            Message::Cancel(key, request) => self.cancel(key, request),
            Message::Lost(key) => self.lose(key),
            Message::Attempt(key, node, news) => self.hear(key, node, news),
            Message::Shutdown(how) => {
                self.shutdown = Some(how);
                let keys: Vec<_> = self.runs.keys().copied().collect();
                keys.into_iter()
                    .for_each(|key| self.cancel_for_shutdown(key));
            }
            Message::Unattended => self.unattended = true,
        }
    }

    fn adopt(&mut self, run: Box<Run>) {
        let key = run.held.key;
        tracing::debug!(run = %run.held.record.id, target = run.held.record.target, "driving a run");
        if run.held.queued.load(Ordering::Relaxed) {
            self.shared.queue_moved.notify_one();
        }
        self.runs.insert(key, run);
        self.update(key, true, |_, _| {});
        self.cancel_for_shutdown(key);
    }

    fn cancel(&mut self, key: u64, request: CancelRequest) {
        self.update(key, true, |run, now| run.machine.cancel(now, request));
    }

    fn cancel_for_shutdown(&mut self, key: u64) {
        match self.shutdown {
            Some(Shutdown::Cancel) => self.cancel(key, CancelRequest::Cancel),
            Some(Shutdown::ForceCancel) => self.cancel(key, CancelRequest::Force),
            Some(Shutdown::Detach) | None => {}
        }
    }

    fn hear(&mut self, key: u64, node: u32, news: News) {
        match news {
            News::Waiting(reason) => self.update(key, false, |run, now| {
                run.machine.waiting(now, node, Some(reason))
            }),
            News::Started(since) => {
                self.update(key, false, |run, now| run.machine.started(now, node, since))
            }
            News::Checkpoint(checkpoint, storing) => self.update(key, true, |run, _| {
                run.machine
                    .checkpointed(node, checkpoint.handle().to_owned());
                run.unsaved
                    .actions
                    .push(Action::Confirm(checkpoint, storing));
            }),
            News::Logs(chunk, room) => {
                self.unsaved_log_bytes += chunk.data.len();
                self.update(
                    key,
                    self.unsaved_log_bytes >= LOG_BYTES_TO_COMMIT,
                    |run, _| {
                        run.machine.logged(node);
                        run.unsaved.add_logs(*chunk, room);
                    },
                );
            }
            News::Ended(started, outcome) => self.end_attempt(key, node, started, outcome),
            News::ReleaseDelayed => self.update(key, true, |run, _| {
                run.awaited_releases.remove(&node);
            }),
            News::Released(failure) => self.update(key, false, |run, now| {
                run.awaited_releases.remove(&node);
                run.releases.remove(&node);
                run.machine.released(now, node, failure);
            }),
        }
    }

    fn ring(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::Commit => self.urgent = true,
            Alarm::Retry(key, node) => {
                self.update(key, false, |run, _| run.machine.retry_is_due(node))
            }
            Alarm::Timeout(key) => self.update(key, true, Run::time_out),
        }
    }

    /// Changes a run, if it is still ours, and follows up on what its machine decided.
    fn update(&mut self, key: u64, urgent: bool, change: impl FnOnce(&mut Run, Time)) {
        let Some(run) = self.runs.get_mut(&key) else {
            return;
        };
        let now = self.now;
        change(run, now);
        let mut effects = std::mem::take(&mut run.machine.effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Ready(node) => self.slots.enqueue(run, node, &self.shared.resources),
                Effect::RetryAt(node, time) => {
                    self.alarms.set(time.since(now), Alarm::Retry(key, node));
                }
                Effect::Attach(node) => launch::attach(&self.shared, &mut self.slots, run, node),
                Effect::Stop(node, stop) => run.unsaved.actions.push(Action::Stop(node, stop)),
                Effect::Release(node) => {
                    run.awaited_releases.insert(node);
                    run.unsaved.actions.push(Action::Release(node));
                }
            }
        }
        run.machine.effects = effects;
        run.watch_timeout(now, &mut self.alarms);
        self.urgent |= urgent || !run.unsaved.actions.is_empty() || run.is_over();
        if !std::mem::replace(&mut run.is_dirty, true) {
            self.dirty.push(key);
        }
    }

    fn lose(&mut self, key: u64) {
        if let Some(run) = self.remove(key) {
            tracing::warn!(run = %run.held.record.id, "another engine has taken the run over");
            run.held.end(End::AskTheStore);
        }
    }

    fn remove(&mut self, key: u64) -> Option<Box<Run>> {
        let mut run = self.runs.remove(&key)?;
        self.shared.forget(&run.held);
        self.slots.forget(&run);
        run.abort_tasks();
        if let Some(time) = run.timeout_alarm {
            self.alarms.clear(time, Alarm::Timeout(key));
        }
        Some(run)
    }
}

/// Also when the runtime drops the task, or a store panics: nobody is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        self.runs
            .values_mut()
            .for_each(|run| drop(run.abort_tasks()));
        self.shared.enter(Phase::Stopped);
        for held in self.shared.held_where(|_| true) {
            self.shared.forget(&held);
            held.end(End::AskTheStore);
        }
    }
}

/// `delay` from now. A longer one than a few decades could overflow the clock.
fn deadline(delay: Duration) -> Instant {
    Instant::now() + delay.min(Duration::from_hours(30 * 365 * 24))
}
