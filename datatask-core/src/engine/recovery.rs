//! Takes over the runs of engines that have died or detached.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::read::Loaded;
use super::shared::{Held, Phase, Shared};
use super::upkeep::EVERY_RUN;
use crate::offload::offload;
use crate::run::{Header, Machine};
use crate::store::{CancelRequest, Lease, StoredRun};
use crate::{Error, RunId, RunQuery};

/// Runs that are read back at once.
const CONCURRENCY: usize = 4;

impl Shared {
    fn recovery_poll(&self) -> Duration {
        (self.settings.lease / 15).min(Duration::from_secs(1))
    }

    pub async fn keep_recovering(self: Arc<Self>) {
        let mut answered = Instant::now();
        loop {
            let look = async {
                let orphans = self.store.orphans().await?;
                // Every lease runs out while the store is away, so live owners get time to renew.
                if answered.elapsed() > self.renewal_pause() {
                    sleep(self.renewal_pause()).await;
                }
                let taken = self.take_orphans(orphans).await;
                answered = Instant::now();
                taken
            };
            match look.await {
                Ok(results) => results
                    .into_iter()
                    .filter_map(Result::err)
                    .for_each(|error| {
                        tracing::warn!(%error, "could not take over a run");
                    }),
                Err(error) => tracing::debug!(%error, "could not look for runs to take over"),
            }
            sleep(self.recovery_poll()).await;
        }
    }

    pub async fn resume(self: &Arc<Self>) -> Result<Vec<Arc<Held>>, Error> {
        let give_up_at = Instant::now() + self.settings.lease + self.recovery_poll();
        let open = RunQuery::new().open().limit(EVERY_RUN);
        let ids = |runs: Vec<StoredRun>| {
            runs.into_iter()
                .filter(|run| self.could_take(run))
                .map(|run| run.record.id)
        };
        let mut awaited: HashSet<RunId> = ids(self.store.runs(&open).await?).collect();
        let mut taken = Vec::new();
        loop {
            self.refuse_from(Phase::Closing)?;
            let is_last_look = Instant::now() >= give_up_at;
            for result in self.take_orphans(self.store.orphans().await?).await? {
                match result {
                    Ok(held) => taken.extend(held),
                    Err(error) => tracing::warn!(%error, "could not take over a run"),
                }
            }
            awaited = ids(self.store.runs(&open).await?)
                .filter(|id| awaited.contains(id))
                .collect();
            if awaited.is_empty() || is_last_look {
                return Ok(taken);
            }
            sleep(self.recovery_poll() / 4).await;
        }
    }

    fn could_take(&self, run: &StoredRun) -> bool {
        self.held(&run.record.id).is_none()
            && Header::decode(&run.record).is_ok_and(|header| self.resources.meets(&header.needs))
    }

    async fn take_orphans(
        self: &Arc<Self>,
        mut orphans: Vec<StoredRun>,
    ) -> Result<Vec<Result<Option<Arc<Held>>, Error>>, Error> {
        orphans.retain(|run| self.could_take(run));
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        let cancels = self.store.cancel_requests().await?;
        let takeovers: Vec<_> = orphans
            .into_iter()
            .map(|run| {
                let cancel = cancels
                    .iter()
                    .find(|(id, _)| *id == run.record.id)
                    .map(|(_, request)| *request);
                self.clone().take(run.record.id, cancel)
            })
            .collect();
        Ok(stream::iter(takeovers)
            .buffered(CONCURRENCY)
            .collect()
            .await)
    }

    /// A very large run can take longer to read than a lease lasts. A lease that is lost all the
    /// same shows at the first commit.
    async fn keep_lease(&self, lease: &Lease) -> Infallible {
        loop {
            sleep(self.renewal_pause()).await;
            if let Err(error) = self
                .store
                .renew(std::slice::from_ref(lease), self.settings.lease)
                .await
            {
                tracing::debug!(%error, "could not renew a lease");
            }
        }
    }

    /// `None` if another engine was quicker. A cancel that was left meanwhile comes before any launch.
    async fn take(
        self: Arc<Self>,
        id: RunId,
        cancel: Option<CancelRequest>,
    ) -> Result<Option<Arc<Held>>, Error> {
        let Some(lease) = self.store.claim(&id, self.settings.lease).await? else {
            return Ok(None);
        };
        let Loaded {
            run,
            header,
            model,
            sequence,
        } = tokio::select! {
            biased;
            loaded = self.load(&id) => loaded?,
            never = self.keep_lease(&lease) => match never {},
        };
        tracing::info!(run = %id, target = run.record.target, "taking over a run");
        let now = self.now();
        let machine = offload(model.size(), move || {
            let mut machine = Machine::new(id, header, model);
            machine.resume(now);
            cancel
                .into_iter()
                .for_each(|request| machine.cancel(now, request));
            machine
        });
        Ok(Some(self.adopt(
            run.record,
            lease.epoch,
            sequence,
            machine.await,
        )))
    }
}
