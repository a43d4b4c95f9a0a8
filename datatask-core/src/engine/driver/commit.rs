//! Gets writes into the store, and finds out whose fault it is when they fail.

use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use tokio::time::{Instant, sleep, timeout};

use crate::Store;
use crate::engine::background::catch_panic;
use crate::engine::clock::LeaseTerm;
use crate::engine::lifecycle::outage_backoff;
use crate::engine::monitor::Monitor;
use crate::health::{Fault, FaultKind};
use crate::store::{RunWrite, StoreError, StoreErrorKind};

/// A call that takes longer is dropped and made again, which is safe.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Until a batch has failed this often as unavailable, it is taken for an outage without asking.
const FAILURES_TO_SUSPECT: usize = 3;

/// A write that fails as unavailable for this long, while the store takes others, is refused.
const REFUSED_AFTER: Duration = Duration::from_secs(300);
const SUSPECT_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Committer {
    pub store: Arc<dyn Store>,
    pub monitor: Arc<Monitor>,
    pub term: LeaseTerm,
}

pub(super) enum Verdict {
    /// With until when the lease is sure to hold.
    Accepted(Instant),
    /// Another engine has the run.
    Lost,
    /// With the store's reason.
    Refused(String),
}

impl Committer {
    /// Repeats a commit for as long as the store is at fault. `None` if one of the writes seems to be.
    pub async fn commit_batch(&self, writes: &[RunWrite]) -> Option<Vec<Verdict>> {
        let mut delays = None;
        for failures in 1.. {
            let error = match self.call(writes).await {
                Ok(verdicts) => return Some(verdicts),
                Err(error) => error,
            };
            let is_suspect = match error.kind() {
                StoreErrorKind::Refused => true,
                StoreErrorKind::Unavailable if failures < FAILURES_TO_SUSPECT => false,
                _ => Box::pin(self.takes_empty_write(&writes[0])).await,
            };
            if is_suspect {
                break;
            }
            let delays = delays.get_or_insert_with(|| outage_backoff().build());
            sleep(delays.next().unwrap_or_default()).await;
        }
        None
    }

    /// Commits one write of a batch that failed, for as long as that may help.
    pub async fn commit_alone(&self, write: &RunWrite) -> Verdict {
        let run = &write.lease.run;
        let _shown = FailingRun(&self.monitor, run.as_str());
        let mut failing_since = None;
        loop {
            let error = match self.call(std::slice::from_ref(write)).await {
                Ok(mut verdicts) => return verdicts.pop().unwrap_or(Verdict::Lost),
                Err(error) => error,
            };
            if error.kind() == StoreErrorKind::Refused {
                return Verdict::Refused(error.to_string());
            }
            if !self.takes_empty_write(write).await {
                failing_since = None;
            } else if let Some(since) = failing_since {
                let may_pass = error.kind() == StoreErrorKind::Unavailable;
                if !may_pass || Instant::now() > since + REFUSED_AFTER {
                    return Verdict::Refused(error.to_string());
                }
                self.monitor.report(Fault::new(
                    FaultKind::FailingRun,
                    run,
                    format!("its write keeps failing, though the store takes others: {error}"),
                    "mend the store within five minutes, or the run fails",
                ));
            } else {
                failing_since = Some(Instant::now());
            }
            sleep(SUSPECT_PAUSE).await;
        }
    }

    /// Whether the store works, judged by a write that changes nothing but the lease.
    async fn takes_empty_write(&self, like: &RunWrite) -> bool {
        let nothing = RunWrite::new(like.lease.clone(), like.sequence);
        self.call(&[nothing]).await.is_ok()
    }

    async fn call(&self, writes: &[RunWrite]) -> Result<Vec<Verdict>, StoreError> {
        let mut asked_at = Instant::now();
        self.monitor.commit_began(asked_at);
        let commit = catch_panic(async { self.store.commit(writes, self.term.ttl()).await });
        let result = match timeout(CALL_TIMEOUT, commit).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => {
                let message = format!("the store panicked: {panic}");
                Err(StoreError::new(StoreErrorKind::Corrupt, message))
            }
            Err(_) => Err(StoreError::new(
                StoreErrorKind::Unavailable,
                "the store did not answer a commit in five minutes",
            )),
        };
        match &result {
            Err(error) if error.kind() != StoreErrorKind::Refused => {
                self.monitor.commit_failed(error)
            }
            _ => self.monitor.commit_answered(),
        }
        let accepted = result?;
        if asked_at.elapsed() > self.term.renewal_pause() {
            asked_at = Box::pin(self.renew(writes)).await.unwrap_or(asked_at);
        }
        let verdict = |is_accepted| {
            if is_accepted {
                Verdict::Accepted(asked_at + self.term.safe())
            } else {
                Verdict::Lost
            }
        };
        Ok(accepted.into_iter().map(verdict).collect())
    }

    /// After a slow commit nobody knows when the leases began, and steps are about to start on them.
    async fn renew(&self, writes: &[RunWrite]) -> Option<Instant> {
        let leases: Vec<_> = writes.iter().map(|write| write.lease.clone()).collect();
        let asked_at = Instant::now();
        let renewal = self.store.renew(&leases, self.term.ttl());
        let renewed = timeout(self.term.ttl(), renewal).await;
        matches!(renewed, Ok(Ok(_))).then_some(asked_at)
    }
}

/// Clears a run's fault however its commit ends.
struct FailingRun<'a>(&'a Monitor, &'a str);

impl Drop for FailingRun<'_> {
    fn drop(&mut self) {
        self.0.clear(FaultKind::FailingRun, self.1);
    }
}
