//! An executor's line to whoever supervises its attempt.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use chrono::{DateTime, Utc};
use serde::Serialize;
use tokio::sync::{Notify, oneshot};

use super::{Checkpoint, ExecutorError, Reports, Sieve, Stop, Supervisor};
use crate::LogStream;
use crate::logs::{LogBatch, Masks};

/// Writers wait while the supervisor has this much to collect.
const LOG_BUFFER: usize = 256 << 10;
/// Writers that cannot wait lose their lines beyond this.
const LOG_BURST: usize = 4 << 20;

pub(crate) type WallClock = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

#[derive(Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    /// Signalled when a stop is requested or logs are collected.
    pub changed: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub handle: Option<String>,
    pub cursor: Option<String>,
    pub masks: Masks,
    pub started_at: Option<DateTime<Utc>>,
    pub start_is_news: bool,
    pub waiting: Option<String>,
    pub waiting_is_news: bool,
    pub logs: LogBatch,
    /// Absent where nobody takes reports, which then stay in the log.
    pub sieve: Option<Sieve>,
    /// Taken out of `logs`, and collected with them.
    pub reports: Reports,
    /// Lines that found `logs` full.
    pub dropped_lines: u64,
    pub checkpoints: Vec<Checkpoint>,
    pub stop: Option<Stop>,
    /// The start deadline has passed, which is a reason to stop only until it starts.
    pub start_is_overdue: bool,
    /// By the function that runs as this attempt.
    pub stop_is_watched: bool,
    pub finishes_despite_stop: bool,
    /// The layers that were asked to run the attempt, and have not passed that on yet.
    pub pending_layers: Vec<usize>,
    /// Why the executor's future is to be dropped, and the attempt attached to again.
    pub reattach: Option<&'static str>,
    pub ends_with_engine: bool,
    /// In place of the system's, under an engine whose time is simulated.
    pub clock: Option<WallClock>,
    pub supervisor: Option<Waker>,
    pub unsupervised: bool,
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.lock()
            .clock
            .as_ref()
            .map_or_else(Utc::now, |now| now())
    }

    pub fn request_stop(&self, stop: Stop) {
        let mut state = self.lock();
        state.stop = state.stop.max(Some(stop));
        drop(state);
        self.changed.notify_waiters();
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        let supervisor = state.supervisor.take();
        drop(state);
        if let Some(supervisor) = supervisor {
            supervisor.wake();
        }
    }

    pub async fn until<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(value) = found(&mut self.lock()) {
                return value;
            }
            changed.await;
        }
    }
}

impl State {
    pub fn stop(&self) -> Option<Stop> {
        let overdue = self.start_is_overdue && self.started_at.is_none();
        self.stop.max(overdue.then_some(Stop::Kill))
    }

    /// The bytes of output that the supervisor has yet to collect.
    pub fn backlog(&self) -> usize {
        self.logs.size() + self.reports.bytes
    }

    /// Reports are taken first, since a mask could break their prefix or their JSON.
    fn write(&mut self, mut batch: LogBatch) {
        if self.unsupervised {
            return;
        }
        if let Some(sieve) = &mut self.sieve {
            batch = sieve.sift(batch, &self.masks, &mut self.reports);
        }
        self.logs.append(self.masks.hide_in_batch(batch));
    }
}

/// What an executor reports an attempt's progress and logs to, and hears of a stop from.
///
/// Clones share one attempt. The same context is given to [`attach`](super::Executor::attach)
/// after a transient error.
///
/// ```
/// use datatask_core::{Context, Failure};
///
/// # async fn copy(table: &str) -> std::io::Result<()> { Ok(()) }
/// async fn copy_tables(context: Context) -> Result<(), Failure> {
///     for table in ["orders", "payments"] {
///         if context.stop().is_some() {
///             break;
///         }
///         copy(table).await?;
///         context.log(format!("copied {table}")).await;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Context(pub(super) Arc<Shared>, Holder);

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Executor,
    /// Looking out for a stop earns a function its grace. Whatever wraps it must not.
    Function,
}

impl Context {
    /// A context for a new attempt, and its other end, for using an executor with no engine.
    pub fn new() -> (Self, Supervisor) {
        Self::resume(None, None)
    }

    /// A context for attaching to an attempt, given its last checkpoint and log cursor.
    pub fn resume(handle: Option<String>, log_cursor: Option<String>) -> (Self, Supervisor) {
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                handle,
                cursor: log_cursor,
                ..State::default()
            }),
            changed: Notify::new(),
        });
        (Self(shared.clone(), Holder::Executor), Supervisor(shared))
    }

    /// The handle of the last [`checkpoint`](Self::checkpoint) that was stored.
    pub fn handle(&self) -> Option<String> {
        self.0.lock().handle.clone()
    }

    /// Stores `handle` durably, waiting while the store is unavailable.
    ///
    /// # Errors
    /// This engine no longer owns the attempt. Return the error, and start nothing.
    pub async fn checkpoint(&self, handle: impl Into<String>) -> Result<(), ExecutorError> {
        let handle = handle.into();
        let (stored, confirmation) = oneshot::channel();
        let checkpoint = Checkpoint {
            handle: handle.clone(),
            stored,
        };
        self.0.update(|state| {
            if !state.unsupervised {
                state.checkpoints.push(checkpoint);
            }
        });
        confirmation.await.map_err(|_| {
            ExecutorError::permanent("the checkpoint was refused: the attempt has another owner")
        })?;
        self.0.lock().handle = Some(handle);
        Ok(())
    }

    /// Says why the attempt is not running yet, such as `pulling image x` or `quota exceeded`.
    /// If it misses its `start-timeout`, it fails with the last reason given.
    pub fn waiting(&self, reason: impl Into<String>) {
        let mut reason = reason.into();
        self.0.update(|state| {
            state.masks.hide_in_text(&mut reason);
            state.waiting_is_news |= state.waiting.as_ref() != Some(&reason);
            state.waiting = Some(reason);
        });
    }

    /// Says that the program is running, which starts its `timeout` and clears the reason to wait.
    /// Say it again after attaching; the first time given counts.
    pub fn started(&self) {
        self.started_at(self.0.now());
    }

    /// Like [`started`](Self::started), with the time that the backend recorded.
    pub fn started_at(&self, time: DateTime<Utc>) {
        self.0.update(|state| {
            state.start_is_news |= state.waiting.take().is_some() || state.started_at.is_none();
            state.waiting_is_news = false;
            state.started_at.get_or_insert(time);
        });
    }

    /// The stop that has been requested so far, if any.
    pub fn stop(&self) -> Option<Stop> {
        let mut state = self.0.lock();
        state.stop_is_watched |= self.1 == Holder::Function;
        state.stop()
    }

    /// Waits until a stop of either kind is requested. Cancel safe.
    pub async fn stop_requested(&self) -> Stop {
        self.0.lock().stop_is_watched |= self.1 == Holder::Function;
        self.0.until(|state| state.stop()).await
    }

    /// Waits until the request is [`Stop::Kill`]. Cancel safe.
    pub async fn kill_requested(&self) {
        let killed = |state: &mut State| (state.stop() == Some(Stop::Kill)).then_some(());
        self.0.until(killed).await;
    }

    /// For a function that is past its point of no return: on a timeout or a cancel it gets its
    /// `stop-grace`, and what it returns within that time is the attempt's result. Otherwise an
    /// attempt that was asked to stop counts as stopped, whatever its function returns.
    ///
    /// A forced cancel still drops it at once. Other executors always report the true result.
    pub fn finish_despite_stop(&self) {
        let mut state = self.0.lock();
        state.stop_is_watched = true;
        state.finishes_despite_stop = true;
    }

    pub(super) fn for_function(&self) -> Self {
        Self(self.0.clone(), Holder::Function)
    }

    pub(crate) fn request_stop(&self, stop: Stop) {
        self.0.request_stop(stop);
    }

    pub(crate) fn request_reattach(&self, reason: &'static str) {
        self.0.lock().reattach = Some(reason);
        self.0.changed.notify_waiters();
    }

    /// Says that the workload is gone once the executor's future is dropped.
    pub(super) fn end_with_engine(&self) {
        self.0.lock().ends_with_engine = true;
    }

    pub(crate) fn ends_with_engine(&self) -> bool {
        self.0.lock().ends_with_engine
    }

    /// Whether a stop has been requested, without counting as looking out for one.
    pub(super) fn is_stopping(&self) -> bool {
        self.0.lock().stop().is_some()
    }

    /// Waits for a stop, then says whether the function has been looking out for one.
    pub(super) async fn stop_is_watched_when_requested(&self) -> bool {
        let watched = |state: &mut State| state.stop().map(|_| state.stop_is_watched);
        self.0.until(watched).await
    }

    /// Replaces `secret` with `***` in all later logs, outputs and messages of this attempt. Of a
    /// secret with several lines, each line of 8 bytes or more is masked.
    pub fn mask(&self, secret: impl AsRef<[u8]>) {
        self.0.lock().masks.add("a secret", secret.as_ref());
    }

    /// Like [`mask`](Self::mask), for a key of a secret that the manifest names. If an output holds
    /// the value, the step that uses the output fails with these names.
    pub fn mask_secret(&self, name: &str, key: &str, value: impl AsRef<[u8]>) {
        let name = format!("the key `{key}` of the secret `{name}`");
        self.0.lock().masks.add(&name, value.as_ref());
    }

    /// Writes text to the attempt's log, as standard output.
    pub async fn log(&self, text: impl AsRef<str>) {
        self.write_logs(lines(LogStream::Stdout, text.as_ref()))
            .await;
    }

    /// Makes a [report](crate::report): a [`PartReport`](crate::report::PartReport), or anything
    /// else that serialises as the object that a program would print. One that is refused goes to
    /// the log, and gives the run a warning. With no engine, all go to the log.
    pub async fn report(&self, report: impl Serialize) {
        let prefix = self.0.lock().sieve.as_ref().and_then(Sieve::prefix);
        let json = serde_json::to_string(&report).unwrap_or_else(|error| error.to_string());
        let mut batch = LogBatch::new();
        let line = prefix.unwrap_or_default() + &json;
        batch.push(LogStream::Stdout, self.0.now(), line.as_bytes());
        self.write_logs(batch).await;
    }

    /// Never waits. If the store is too far behind, the log says how many lines were dropped.
    pub(crate) fn log_now(&self, stream: LogStream, text: &str) {
        let batch = lines(stream, text);
        self.0.update(|state| {
            if state.backlog() >= LOG_BURST {
                state.dropped_lines += u64::from(batch.lines);
            } else {
                state.write(batch);
            }
        });
    }

    /// Writes lines and their cursor, waiting while the store is behind. If the future is dropped
    /// early, neither is written. Batches of up to a few hundred KiB keep memory low.
    pub async fn write_logs(&self, batch: LogBatch) {
        let has_room = |state: &mut State| (state.backlog() < LOG_BUFFER).then_some(());
        self.0.until(has_room).await;
        self.0.update(|state| {
            if batch.cursor.is_some() {
                state.cursor.clone_from(&batch.cursor);
            }
            state.write(batch);
        });
    }

    /// The cursor of the last batch written. After a restart, that of the last one stored.
    pub fn log_cursor(&self) -> Option<String> {
        self.0.lock().cursor.clone()
    }
}

fn lines(stream: LogStream, text: &str) -> LogBatch {
    let (mut batch, now) = (LogBatch::new(), Utc::now());
    for line in text.strip_suffix('\n').unwrap_or(text).split('\n') {
        batch.push(stream, now, line.as_bytes());
    }
    batch
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.lock();
        f.debug_struct("Context")
            .field("handle", &state.handle)
            .field("stop", &state.stop())
            .finish_non_exhaustive()
    }
}
