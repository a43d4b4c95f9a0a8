//! Stores a new run, and hands it to the driver.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::admission::Admission;
use super::clock::LeaseTerm;
use super::held::Held;
use super::lifecycle::{Lifecycle, Phase};
use super::registry::Registry;
use super::submission::Submission;
use crate::store::StoreErrorKind;
use crate::{Error, RunId, Store};

#[derive(Clone)]
pub(super) struct Submitter {
    pub admission: Arc<Admission>,
    pub store: Arc<dyn Store>,
    pub registry: Arc<Registry>,
    pub lifecycle: Lifecycle,
    pub term: LeaseTerm,
}

pub(super) enum Submitted {
    Created(Arc<Held>),
    /// This run has its key.
    Existing(RunId),
}

impl Submitter {
    pub async fn submit(&self, submission: Submission) -> Result<Submitted, Error> {
        self.lifecycle.refuse_from(Phase::Closing)?;
        let (run, machine) = self.admission.prepare(submission).await?;
        // Before the check, so that it reaches the driver ahead of any shutdown that the check misses.
        let expected = self.registry.inbox.expect_run();
        self.lifecycle.refuse_from(Phase::Closing)?;
        let (store, registry, ttl) = (self.store.clone(), self.registry.clone(), self.term.ttl());
        // In a task, so that a caller who gives up cannot leave the run stored but unowned.
        let stored = tokio::spawn(async move {
            let _expected = expected;
            let id = (|| store.create_run(&run, ttl))
                .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)))
                .when(|error| error.kind() == StoreErrorKind::Unavailable)
                .await?;
            Ok(if id == run.record.id {
                Submitted::Created(registry.adopt_new(run, machine))
            } else {
                Submitted::Existing(id)
            })
        });
        stored.await.map_err(|_| Error::ShutDown)?
    }
}
