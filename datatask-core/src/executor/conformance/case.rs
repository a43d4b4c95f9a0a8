//! What the checks share: making jobs, releasing them, and comparing results.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};

use super::{Record, Suite, Trial, TrialBuilder};
use crate::definition::{Manifest, ManifestBuilder};
use crate::executor::{Attempt, AttemptBuilder, ExecutorError};
use crate::{AttemptId, Reason, RunId};

/// Ends a script that runs until it is stopped. A trap interrupts `wait`, but not `sleep`; and the
/// loop needs no other program, since a signal may reach the shell's children too.
pub const IDLE: &str = "echo ready; n=0; while [ $((n += 1)) -le 600 ]; do sleep 1 & wait; done";

/// One run of one check.
pub struct Case {
    pub suite: Suite,
    attempts: Mutex<Vec<AttemptId>>,
}

impl Case {
    pub fn new(suite: Suite) -> Self {
        let attempts = Mutex::default();
        Self { suite, attempts }
    }

    pub fn script(&self, script: &str) -> ManifestBuilder {
        let job = Manifest::builder("conformance").cmd(["sh", "-c", script]);
        // Releasing a job that a failed check left running should not take long.
        let job = job.stop_grace(Duration::from_secs(1));
        match &self.suite.image {
            Some(image) => job.image(image),
            None => job,
        }
    }

    pub fn attempt(&self, job: ManifestBuilder) -> Attempt {
        self.attempt_as(AttemptId::new(RunId::random(), "job", 1), job, |a| a)
    }

    pub fn attempt_as(
        &self,
        id: AttemptId,
        job: ManifestBuilder,
        adjust: impl FnOnce(AttemptBuilder) -> AttemptBuilder,
    ) -> Attempt {
        let attempt = job
            .build()
            .and_then(|manifest| adjust(Attempt::builder(id.clone(), manifest)).build())
            .unwrap_or_else(|invalid| panic!("the job is invalid: {invalid}"));
        assert_eq!(self.suite.executor.check(attempt.manifest()), Ok(()));
        let mut attempts = self.attempts.lock().unwrap_or_else(PoisonError::into_inner);
        attempts.push(id);
        attempt
    }

    pub fn trial(&self, attempt: &Attempt) -> TrialBuilder {
        Trial::builder(self.suite.executor.clone(), attempt.clone())
    }

    pub async fn run(&self, job: ManifestBuilder) -> Record {
        self.trial(&self.attempt(job)).run().finish().await
    }

    /// Launches a job that ends with [`IDLE`], and waits until it has got there.
    pub async fn start_idle(&self, attempt: &Attempt) -> Trial {
        let trial = self.trial(attempt).run();
        trial.wait_for_line("ready").await;
        trial
    }

    pub async fn release(&self, id: &AttemptId) {
        let release = || self.suite.executor.release(id);
        let released = release
            .retry(ConstantBuilder::new().with_max_times(10))
            .when(ExecutorError::is_transient);
        match tokio::time::timeout(Duration::from_secs(120), released).await {
            Ok(Ok(())) => {}
            failure => panic!("cannot release {id}: {failure:?}"),
        }
    }

    pub async fn release_all(self) {
        let attempts = self.attempts.lock().map(|ids| ids.clone());
        for id in attempts.unwrap_or_default() {
            self.release(&id).await;
        }
    }
}

#[track_caller]
pub fn assert_exited(record: &Record, code: i32) {
    let outcome = record.outcome();
    let expected = ((code != 0).then_some(Reason::ExitCode), Some(code));
    let found = (outcome.reason(), outcome.exit_code());
    assert_eq!(found, expected, "{record:#?}");
}

#[track_caller]
pub fn assert_failed(record: &Record, reason: Reason) {
    assert_eq!(record.outcome().reason(), Some(reason), "{record:#?}");
}

/// It could not start, and the message names `culprit`.
#[track_caller]
pub fn assert_cannot_start(record: &Record, culprit: &str) {
    assert_failed(record, Reason::CannotStart);
    let message = record.outcome().message().unwrap_or_default();
    assert!(message.contains(culprit), "{message:?} omits {culprit:?}");
}

/// Shows the first difference alone, since logs may be huge.
#[track_caller]
pub fn assert_lines(found: &[String], expected: impl IntoIterator<Item = impl ToString>) {
    let expected: Vec<_> = expected.into_iter().map(|line| line.to_string()).collect();
    let show = |line: Option<&String>| line.map(|l| format!("{l:.200} ({} bytes)", l.len()));
    for at in 0..found.len().max(expected.len()) {
        assert!(
            found.get(at) == expected.get(at),
            "line {at} is {:?}, not {:?}; there are {} lines, for {} written",
            show(found.get(at)),
            show(expected.get(at)),
            found.len(),
            expected.len(),
        );
    }
}
