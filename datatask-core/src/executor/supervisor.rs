//! The other end of a [`Context`](super::Context).

use std::fmt;
use std::future::poll_fn;
use std::mem::take;
use std::sync::Arc;
use std::task::Poll;

use chrono::{DateTime, Utc};
use tokio::sync::oneshot;

use super::context::WallClock;
use super::context::{Shared, State};
use super::{Outcome, Reports, Sieve, Stop};
use crate::LogStream;
use crate::logs::LogBatch;

/// Hears what an executor reports through its [`Context`](super::Context), and asks it to stop.
///
/// The engine has one for each attempt; a scheduler of your own does likewise. Collect updates
/// while the executor runs, since checkpoints and logs wait for you, and drain the rest afterwards.
/// Once it is dropped, logs are discarded and checkpoints refused.
///
/// ```
/// use datatask_core::executor::Update;
/// use datatask_core::{Attempt, AttemptId, Context, Executor, Manifest, RunId, from_fn};
///
/// fn on_update(update: Update) {
///     match update {
///         // Store `checkpoint.handle()` first, to attach to the workload after a restart.
///         Update::Checkpoint(checkpoint) => checkpoint.confirm(),
///         other => println!("{other:?}"),
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let executor = from_fn(|_, context| async move { context.log("hello").await });
/// let id = AttemptId::new(RunId::random(), "greet", 1);
/// let attempt = Attempt::builder(id.clone(), Manifest::builder("greet").build()?).build()?;
///
/// let (context, supervisor) = Context::new();
/// let mut run = executor.run(attempt, context);
/// let outcome = loop {
///     tokio::select! {
///         outcome = &mut run => break supervisor.redact(outcome?),
///         update = supervisor.next() => on_update(update),
///     }
/// };
/// while let Some(update) = supervisor.try_next() {
///     on_update(update);
/// }
/// executor.release(&id).await?;
/// assert!(outcome.is_success());
/// # Ok(()) }
/// ```
pub struct Supervisor(pub(super) Arc<Shared>);

/// Something that an executor reported.
#[derive(Debug)]
#[non_exhaustive]
pub enum Update {
    /// Why the attempt waits.
    Waiting(String),
    /// The program has been running since this time.
    Started(DateTime<Utc>),
    /// Log lines, with secrets masked.
    Logs(LogBatch),
    /// A handle to store before the executor goes on.
    Checkpoint(Checkpoint),
}

/// A request to store a workload's handle. Dropping it refuses, and nothing is started.
#[derive(Debug)]
pub struct Checkpoint {
    pub(super) handle: String,
    pub(super) stored: oneshot::Sender<()>,
}

impl Checkpoint {
    /// What to pass to [`Context::resume`](super::Context::resume) after a restart.
    pub fn handle(&self) -> &str {
        &self.handle
    }

    /// Tells the executor that the handle is stored.
    pub fn confirm(self) {
        // The executor may have been stopped meanwhile.
        let _ = self.stored.send(());
    }
}

impl Supervisor {
    /// Waits for the next update. Cancel safe; meant for one caller at a time.
    pub async fn next(&self) -> Update {
        self.next_with_reports().await.0
    }

    /// The next update, if there is one already.
    pub fn try_next(&self) -> Option<Update> {
        self.try_next_with_reports().map(|(update, _)| update)
    }

    /// From now on, reports are taken out of the log.
    pub(crate) fn use_sieve(&self, sieve: Sieve) {
        self.0.lock().sieve = Some(sieve);
    }

    /// Reports come with [`Update::Logs`], whose batch may then have a cursor and no line.
    pub(crate) async fn next_with_reports(&self) -> (Update, Reports) {
        poll_fn(|task| {
            let mut state = self.0.lock();
            let update = self.take_update(&mut state);
            if update.is_none() {
                state.supervisor = Some(task.waker().clone());
            }
            update.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub(crate) fn try_next_with_reports(&self) -> Option<(Update, Reports)> {
        self.take_update(&mut self.0.lock())
    }

    /// Asks the attempt to stop. A milder request than an earlier one changes nothing.
    pub fn stop(&self, stop: Stop) {
        self.0.request_stop(stop);
    }

    /// Masks the attempt's secrets in the message and outputs of its outcome.
    pub fn redact(&self, mut outcome: Outcome) -> Outcome {
        outcome.hide(&self.0.lock().masks);
        outcome
    }

    /// Asks for a stop that is withdrawn if the executor finds that the attempt has started.
    pub(crate) fn stop_unless_started(&self) {
        self.0.lock().start_is_overdue = true;
        self.0.changed.notify_waiters();
    }

    /// Restores what was known before a restart.
    pub(crate) fn assume_started(&self, time: DateTime<Utc>) {
        self.0.lock().started_at = Some(time);
    }

    pub(crate) fn use_clock(&self, clock: WallClock) {
        self.0.lock().clock = Some(clock);
    }

    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.0.now()
    }

    pub(crate) fn assume_log_cursor(&self, cursor: Option<String>) {
        self.0.lock().cursor = cursor;
    }

    /// Waits for a stop that is no mere missed start, and is stronger than `seen`. Cancel safe.
    pub(crate) async fn stop_stronger_than(&self, seen: Option<Stop>) -> Stop {
        self.0
            .until(|state| state.stop.filter(|_| state.stop > seen))
            .await
    }

    /// Cancel safe.
    pub(crate) async fn reattach_requested(&self) -> &'static str {
        self.0.until(|state| state.reattach.take()).await
    }

    pub(crate) fn start_was_overdue(&self) -> bool {
        self.0.lock().start_is_overdue
    }

    pub(crate) fn requested_stop(&self) -> Option<Stop> {
        self.0.lock().stop()
    }

    pub(crate) fn started_at(&self) -> Option<DateTime<Utc>> {
        self.0.lock().started_at
    }

    pub(crate) fn reason_to_wait(&self) -> Option<String> {
        self.0.lock().waiting.clone()
    }

    fn take_update(&self, state: &mut State) -> Option<(Update, Reports)> {
        if let Some(update) = take_progress(state) {
            return Some((update, Reports::default()));
        }
        if state.backlog() == 0 {
            return None;
        }
        let dropped = take(&mut state.dropped_lines);
        if dropped > 0 {
            let note = format!(
                "{dropped} lines were dropped here: they came faster than the store took them"
            );
            state
                .logs
                .push(LogStream::System, Utc::now(), note.as_bytes());
        }
        self.0.changed.notify_waiters();
        let logs = Update::Logs(take(&mut state.logs));
        Some((logs, take(&mut state.reports)))
    }
}

fn take_progress(state: &mut State) -> Option<Update> {
    if let Some(time) = state.started_at.filter(|_| take(&mut state.start_is_news)) {
        return Some(Update::Started(time));
    }
    if take(&mut state.waiting_is_news) {
        return state.waiting.clone().map(Update::Waiting);
    }
    (!state.checkpoints.is_empty()).then(|| Update::Checkpoint(state.checkpoints.remove(0)))
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            let mut state = self.0.lock();
            state.unsupervised = true;
            state.checkpoints.clear();
            state.logs = LogBatch::new();
            state.reports = Reports::default();
            drop(state);
            self.0.changed.notify_waiters();
        }
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Supervisor").finish_non_exhaustive()
    }
}
