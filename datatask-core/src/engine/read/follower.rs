//! Follows one run's journal as it grows.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::Retryable;
use tokio::time::{Instant, sleep, sleep_until};

use super::PAGE;
use crate::engine::driver::patient_backoff;
use crate::engine::shared::{Held, Phase, Shared};
use crate::run::{Header, Record};
use crate::store::StoreErrorKind;
use crate::{Error, RunId};

/// How often another engine's run is looked at.
pub(super) const POLL: Duration = Duration::from_millis(200);

/// A reader of a busy run gets this much of it at a time, rather than making a query a commit.
pub(super) const GATHER: Duration = Duration::from_millis(20);

pub(in crate::engine) struct Follower {
    pub shared: Arc<Shared>,
    pub id: RunId,
    held: Option<Arc<Held>>,
    seen_commits: u64,
    seen_end: bool,
    last_woken: Instant,
    sequence: u64,
}

impl Follower {
    pub fn new(shared: Arc<Shared>, id: RunId, held: Option<Arc<Held>>) -> Self {
        Self {
            shared,
            id,
            held,
            seen_commits: 0,
            seen_end: false,
            last_woken: Instant::now(),
            sequence: 0,
        }
    }

    pub fn held(&self) -> Option<Arc<Held>> {
        self.held.clone()
    }

    /// The next records, and whether they reach the journal's present end.
    pub(super) async fn read(&mut self, patient: bool) -> Result<(Vec<Record>, bool), Error> {
        let read = || async {
            if self.sequence == 0 {
                Header::decode(&self.shared.stored_run(&self.id).await?.record)?;
            }
            Ok(self
                .shared
                .store
                .journal(&self.id, self.sequence, PAGE)
                .await?)
        };
        let entries = if patient {
            self.patiently(read).await?
        } else {
            read().await?
        };
        self.sequence += entries.len() as u64;
        let mut records = Vec::new();
        for entry in &entries {
            records.append(&mut Record::decode(entry)?);
        }
        Ok((records, entries.len() < PAGE))
    }

    pub async fn patiently<T, F: Future<Output = Result<T, Error>>>(
        &self,
        read: impl FnMut() -> F,
    ) -> Result<T, Error> {
        self.shared.patiently(read).await
    }

    /// Returns when there may be more to read.
    pub async fn changed(&mut self) -> Result<(), Error> {
        if let Some(held) = self.held.as_ref().filter(|_| !self.seen_end) {
            let changed = held.changed.notified();
            if held.end.get().is_none() && held.commits.load(Ordering::Acquire) == self.seen_commits
            {
                changed.await;
            }
            tokio::select! {
                _ = held.ending() => self.seen_end = true,
                () = sleep_until(self.last_woken + GATHER) => {}
            }
            (self.seen_commits, self.last_woken) =
                (held.commits.load(Ordering::Acquire), Instant::now());
            return Ok(());
        }
        self.shared.refuse_from(Phase::Stopped)?;
        sleep(POLL).await;
        self.patiently(|| self.shared.stored_run(&self.id)).await?;
        if let Some(held) = self
            .shared
            .held(&self.id)
            .filter(|held| held.end.get().is_none())
        {
            (self.held, self.seen_commits, self.seen_end) = (Some(held), 0, false);
        }
        Ok(())
    }
}

impl Shared {
    /// Repeats a read for as long as the store is away and the engine is not.
    pub async fn patiently<T, F: Future<Output = Result<T, Error>>>(
        &self,
        read: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let is_passing = |error: &Error| {
            matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::Unavailable)
                && self.refuse_from(Phase::Stopped).is_ok()
        };
        read.retry(patient_backoff()).when(is_passing).await
    }
}
