//! Drives one attempt as an engine would, keeping what the executor reports.

use std::fmt;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Record;
use crate::executor::{
    Attempt, Context, Executor, Outcome, Reports, Sieve, Stop, Supervisor, Update,
};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(120);
const PAUSE_BEFORE_ATTACHING: Duration = Duration::from_millis(500);

/// One attempt, running in the background of a test.
///
/// As an engine would, it collects logs and reports, stores checkpoints, and attaches again after
/// a transient error. It never releases the attempt. Dropping it detaches.
///
/// ```
/// use datatask_core::executor::conformance::Trial;
/// use datatask_core::{Attempt, AttemptId, Manifest, Reason, RunId, Stop, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let executor = from_fn(|_, context| async move {
///     context.log("ready").await;
///     context.stop_requested().await;
/// });
/// let id = AttemptId::new(RunId::random(), "wait", 1);
/// let attempt = Attempt::builder(id, Manifest::builder("wait").build()?).build()?;
///
/// let trial = Trial::builder(executor, attempt).run();
/// trial.wait_for_line("ready").await;
/// trial.stop(Stop::Graceful);
/// assert_eq!(trial.finish().await.outcome().reason(), Some(Reason::Cancelled));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Trial {
    supervisor: Arc<Supervisor>,
    record: watch::Receiver<Record>,
    task: JoinHandle<()>,
    patience: Duration,
}

impl Trial {
    /// Starts describing a trial of `attempt`. To keep the executor, pass an `Arc` of it.
    pub fn builder(executor: impl Executor, attempt: Attempt) -> TrialBuilder {
        TrialBuilder {
            executor: Box::new(executor),
            attempt: attempt.reporting(),
            checkpoints: Checkpoints::Confirm,
            stop: None,
            patience: DEFAULT_PATIENCE,
        }
    }

    /// Asks the attempt to stop.
    pub fn stop(&self, stop: Stop) {
        self.supervisor.stop(stop);
    }

    /// Waits until `holds`, and returns what has been seen by then.
    ///
    /// # Panics
    /// The attempt ends first, or patience runs out. The message says that it waited for `what`.
    pub async fn wait_for(&self, what: &str, holds: impl FnMut(&Record) -> bool) -> Record {
        let mut record = self.record.clone();
        match timeout(self.patience, record.wait_for(holds)).await {
            Ok(Ok(record)) => record.clone(),
            _ => panic!("waited in vain for {what}: {:#?}", *self.record.borrow()),
        }
    }

    /// Waits until the log holds `line`.
    ///
    /// # Panics
    /// As [`wait_for`](Self::wait_for).
    pub async fn wait_for_line(&self, line: &str) -> Record {
        let mut searched = 0;
        let is_logged = |record: &Record| {
            let new = &record.lines()[searched..];
            searched += new.len();
            new.iter().any(|logged| logged.bytes() == line.as_bytes())
        };
        self.wait_for(&format!("the line {line:?}"), is_logged)
            .await
    }

    /// Waits for the executor to return an outcome or a permanent error.
    ///
    /// # Panics
    /// Patience runs out, or the executor panicked.
    pub async fn finish(mut self) -> Record {
        match timeout(self.patience, &mut self.task).await {
            Ok(Err(error)) if error.is_panic() => resume_unwind(error.into_panic()),
            Ok(_) => self.record.borrow().clone(),
            Err(_) => panic!("the attempt did not end: {:#?}", *self.record.borrow()),
        }
    }

    /// Drops the executor's future, as a host that dies does, and returns what had been stored.
    pub async fn detach(self) -> Record {
        self.task.abort();
        self.finish().await
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Describes a [`Trial`]. Made by [`Trial::builder`].
#[must_use]
pub struct TrialBuilder {
    executor: Box<dyn Executor>,
    attempt: Attempt,
    checkpoints: Checkpoints,
    stop: Option<Stop>,
    patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Checkpoints {
    Confirm,
    Refuse,
    LeaveUnanswered,
}

impl TrialBuilder {
    /// Refuses every checkpoint, as an engine that has lost its lease does.
    pub fn refuse_checkpoints(mut self) -> Self {
        self.checkpoints = Checkpoints::Refuse;
        self
    }

    /// Stores checkpoints but never says so, as a host that dies at that instant does.
    pub fn leave_checkpoints_unanswered(mut self) -> Self {
        self.checkpoints = Checkpoints::LeaveUnanswered;
        self
    }

    /// Requests a stop before the executor is called.
    pub fn stop(mut self, stop: Stop) -> Self {
        self.stop = Some(stop);
        self
    }

    /// How long each wait may take before it panics. The default is two minutes.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Calls [`Executor::run`], in a task of the current runtime.
    pub fn run(self) -> Trial {
        self.spawn(Record::default(), true)
    }

    /// Calls [`Executor::attach`] with the handle and log cursor of `earlier`, and adds to that
    /// record. `Record::default()` stands for a host that died before it had stored anything.
    pub fn attach(self, earlier: &Record) -> Trial {
        let mut record = earlier.clone();
        record.end = None;
        self.spawn(record, false)
    }

    fn spawn(self, record: Record, is_new: bool) -> Trial {
        let (context, supervisor) =
            Context::resume(record.handle.clone(), record.log_cursor.clone());
        supervisor.use_sieve(Sieve::new(self.attempt.clone(), Some(&record.parts)));
        let supervisor = Arc::new(supervisor);
        if let Some(stop) = self.stop {
            supervisor.stop(stop);
        }
        let (sender, record) = watch::channel(record);
        Trial {
            record,
            patience: self.patience,
            supervisor: supervisor.clone(),
            task: tokio::spawn(self.supervise(context, supervisor, sender, is_new)),
        }
    }

    async fn supervise(
        self,
        context: Context,
        supervisor: Arc<Supervisor>,
        record: watch::Sender<Record>,
        is_new: bool,
    ) {
        let mut unanswered = Vec::new();
        let mut collect = |(update, reports): (Update, Reports)| {
            record.send_modify(|record| {
                record.note(&update, reports);
                if let Update::Checkpoint(checkpoint) = update
                    && self.checkpoints != Checkpoints::Refuse
                {
                    record.handle = Some(checkpoint.handle().to_owned());
                    match self.checkpoints {
                        Checkpoints::Confirm => checkpoint.confirm(),
                        _ => unanswered.push(checkpoint),
                    }
                }
            });
        };
        let mut work = pin!(self.follow(context, &record, is_new));
        let end = loop {
            tokio::select! {
                update = supervisor.next_with_reports() => collect(update),
                end = &mut work => break end,
            }
        };
        std::iter::from_fn(|| supervisor.try_next_with_reports()).for_each(collect);
        let end = end.map(|outcome| supervisor.redact(outcome));
        record.send_modify(|record| record.end = Some(end));
    }

    async fn follow(
        &self,
        context: Context,
        record: &watch::Sender<Record>,
        mut is_new: bool,
    ) -> Result<Outcome, String> {
        loop {
            let (attempt, context) = (self.attempt.clone(), context.clone());
            let result = match std::mem::take(&mut is_new) {
                true => self.executor.run(attempt, context).await,
                false => self.executor.attach(attempt, context).await,
            };
            match result {
                Err(error) if error.is_transient() => {
                    record.send_modify(|record| record.transient_errors.push(error.to_string()));
                    sleep(PAUSE_BEFORE_ATTACHING).await;
                }
                end => return end.map_err(|error| error.to_string()),
            }
        }
    }
}

impl fmt::Debug for TrialBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrialBuilder")
            .field("attempt", self.attempt.id())
            .finish_non_exhaustive()
    }
}
