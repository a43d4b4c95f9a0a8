//! Follows one run's journal as it grows.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::RunReader;
use super::page_size::PageSize;
use crate::engine::held::Held;
use crate::engine::lifecycle::Phase;
use crate::run::{Header, Record};
use crate::{Error, RunId};

/// How often another engine's run is looked at.
pub(super) const POLL: Duration = Duration::from_millis(200);

/// A reader of a busy run gets this much of it at a time, rather than making a query a commit.
pub(super) const GATHER: Duration = Duration::from_millis(20);

/// What a reader does when the store is unavailable.
#[derive(Clone, Copy)]
pub(super) enum OnOutage {
    Wait,
    Fail,
}

pub(in crate::engine) struct Follower {
    pub reader: Arc<RunReader>,
    pub id: RunId,
    held: Option<Arc<Held>>,
    seen_commits: u64,
    seen_end: bool,
    last_woken: Instant,
    sequence: u64,
    page_size: PageSize,
}

impl Follower {
    pub fn new(reader: Arc<RunReader>, id: RunId, held: Option<Arc<Held>>) -> Self {
        Self {
            reader,
            id,
            held,
            seen_commits: 0,
            seen_end: false,
            last_woken: Instant::now(),
            sequence: 0,
            page_size: PageSize::new(),
        }
    }

    pub fn held(&self) -> Option<Arc<Held>> {
        self.held.clone()
    }

    /// The next records, and whether they reach the journal's present end.
    pub(super) async fn read(&mut self, on_outage: OnOutage) -> Result<(Vec<Record>, bool), Error> {
        let read = || async {
            if self.sequence == 0 {
                Header::decode(&self.reader.stored_run(&self.id).await?.record)?;
            }
            let limit = self.page_size.get();
            Ok(self
                .reader
                .store
                .journal(&self.id, self.sequence, limit)
                .await?)
        };
        let entries = self.call(on_outage, read).await?;
        self.sequence += entries.len() as u64;
        let is_last = self.page_size.note(entries.iter().map(Vec::len));
        let mut records = Vec::new();
        for entry in &entries {
            records.append(&mut Record::decode(entry)?);
        }
        // A store in memory answers at once, and a long journal would hold the thread.
        tokio::task::consume_budget().await;
        Ok((records, is_last))
    }

    pub(super) async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        on_outage: OnOutage,
        mut read: impl FnMut() -> F,
    ) -> Result<T, Error> {
        match on_outage {
            OnOutage::Wait => self.reader.retry_unavailable(read).await,
            OnOutage::Fail => read().await,
        }
    }

    /// Returns when there may be more to read.
    pub async fn changed(&mut self) -> Result<(), Error> {
        if let Some(held) = self.held.as_ref().filter(|_| !self.seen_end) {
            held.changed_since(self.seen_commits).await;
            tokio::select! {
                _ = held.ending() => self.seen_end = true,
                () = sleep_until(self.last_woken + GATHER) => {}
            }
            self.seen_commits = held.commits();
            self.last_woken = Instant::now();
            return Ok(());
        }
        let reader = &self.reader;
        reader.lifecycle.refuse_from(Phase::Stopped)?;
        sleep(POLL).await;
        reader
            .retry_unavailable(|| reader.stored_run(&self.id))
            .await?;
        if let Some(held) = reader.registry.get(&self.id).filter(|it| !it.has_ended()) {
            self.held = Some(held);
            self.seen_commits = 0;
            self.seen_end = false;
        }
        Ok(())
    }
}
