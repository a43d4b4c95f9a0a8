//! Gets writes into the store, and finds out whose fault it is when they fail.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use futures_util::future::poll_immediate;
use tokio::time::{Instant, sleep, timeout};

use crate::engine::background::catch_panic;
use crate::engine::clock::LeaseTerm;
use crate::engine::datasets::Publisher;
use crate::engine::lifecycle::outage_backoff;
use crate::engine::monitor::Monitor;
use crate::health::{Fault, FaultKind};
use crate::run::Publication;
use crate::store::{Lease, RunWrite, StoreError, StoreErrorKind};
use crate::{RunId, Store};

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
    pub async fn commit_batch(
        &self,
        writes: &[RunWrite],
        publications: &[&Publication],
    ) -> Option<Vec<Verdict>> {
        let mut delays = None;
        for failures in 1.. {
            let error = match self.call(writes, publications).await {
                Ok(verdicts) => return Some(verdicts),
                Err(error) => error,
            };
            let is_suspect = match error.kind() {
                StoreErrorKind::Refused => true,
                StoreErrorKind::Unavailable if failures < FAILURES_TO_SUSPECT => false,
                _ => Box::pin(self.store_works()).await,
            };
            if is_suspect {
                break;
            }
            let delays = delays.get_or_insert_with(|| outage_backoff().build());
            Box::pin(sleep(delays.next().unwrap_or_default())).await;
        }
        None
    }

    /// Commits one write of a batch that failed, for as long as that may help.
    pub async fn commit_alone(&self, write: &RunWrite, publications: &[&Publication]) -> Verdict {
        let run = &write.lease.run;
        let _shown = FailingRun(&self.monitor, run.as_str());
        let mut failing_since = None;
        loop {
            let error = match self.call(std::slice::from_ref(write), publications).await {
                Ok(mut verdicts) => return verdicts.pop().unwrap_or(Verdict::Lost),
                Err(error) => error,
            };
            if error.kind() == StoreErrorKind::Refused {
                return Verdict::Refused(error.to_string());
            }
            if self.store_works().await {
                self.monitor.report(Fault::new(
                    FaultKind::FailingRun,
                    run,
                    format!("its write keeps failing, though the store takes others: {error}"),
                    "mend the store; after five minutes the run fails, if that can be stored",
                ));
                let since = *failing_since.get_or_insert_with(Instant::now);
                let may_pass = error.kind() == StoreErrorKind::Unavailable;
                let patience = if may_pass {
                    REFUSED_AFTER
                } else {
                    SUSPECT_PAUSE
                };
                // Failing it is of use only if something of it can be stored.
                if since.elapsed() >= patience
                    && self
                        .takes_empty_write(write.lease.clone(), write.sequence)
                        .await
                {
                    return Verdict::Refused(error.to_string());
                }
            } else {
                failing_since = None;
            }
            sleep(SUSPECT_PAUSE).await;
        }
    }

    /// Whether the store takes a probe, and answers a commit that concerns no run.
    async fn store_works(&self) -> bool {
        let probe = timeout(SUSPECT_PAUSE, catch_panic(self.store.probe())).await;
        matches!(probe, Ok(Ok(Ok(()))))
            && self
                .takes_empty_write(Lease::new(RunId::random(), 1), 1)
                .await
    }

    async fn takes_empty_write(&self, lease: Lease, sequence: u64) -> bool {
        self.call(&[RunWrite::new(lease, sequence)], &[])
            .await
            .is_ok()
    }

    async fn call(
        &self,
        writes: &[RunWrite],
        publications: &[&Publication],
    ) -> Result<Vec<Verdict>, StoreError> {
        let mut asked_at = Instant::now();
        self.monitor.commit_began(asked_at);
        let store = &*self.store;
        let mut commit = pin!(catch_panic(async {
            if !publications.is_empty() {
                Box::pin(Publisher(store).publish(publications)).await?;
            }
            store.commit(writes, self.term.ttl()).await
        }));
        // A store that answers at once is spared the timer.
        let answer = match poll_immediate(&mut commit).await {
            Some(answer) => Ok(answer),
            None => Box::pin(timeout(CALL_TIMEOUT, commit)).await,
        };
        let result = match answer {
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
        let mut accepted = result?;
        if asked_at.elapsed() > self.term.renewal_pause() {
            asked_at = Box::pin(self.renew(writes, &mut accepted)).await?;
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
    /// Returns when it asked. If it fails, the commit is made again.
    async fn renew(
        &self,
        writes: &[RunWrite],
        accepted: &mut [bool],
    ) -> Result<Instant, StoreError> {
        let leases: Vec<_> = writes.iter().map(|write| write.lease.clone()).collect();
        let asked_at = Instant::now();
        let renewal = self.store.renew(&leases, self.term.ttl());
        let too_slow = |_| {
            StoreError::new(
                StoreErrorKind::Unavailable,
                "the store is too slow to keep a lease",
            )
        };
        let are_ours = timeout(self.term.safe(), renewal)
            .await
            .map_err(too_slow)??;
        for (is_accepted, is_ours) in accepted.iter_mut().zip(are_ours) {
            *is_accepted &= is_ours;
        }
        Ok(asked_at)
    }
}

/// Clears a run's fault however its commit ends.
struct FailingRun<'a>(&'a Monitor, &'a str);

impl Drop for FailingRun<'_> {
    fn drop(&mut self) {
        self.0.clear(FaultKind::FailingRun, self.1);
    }
}
