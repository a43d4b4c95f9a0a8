//! The writes that are on their way to the store.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::commit::{Committer, Verdict};
use super::run::Receipt;
use crate::store::RunWrite;

pub(super) type Committed = Vec<(Receipt, Verdict)>;

/// One batch at a time, and beside it the writes of a batch that failed, each by itself. So a write
/// that the store will not take holds up only its own run.
pub(super) struct Writes {
    committer: Arc<Committer>,
    batch: Option<BoxFuture<'static, Result<Committed, Batch>>>,
    alone: FuturesUnordered<BoxFuture<'static, (Receipt, Verdict)>>,
}

#[derive(Default)]
pub(super) struct Batch {
    pub writes: Vec<RunWrite>,
    pub receipts: Vec<Receipt>,
}

impl Writes {
    pub fn new(committer: Committer) -> Self {
        Self {
            committer: Arc::new(committer),
            batch: None,
            alone: FuturesUnordered::new(),
        }
    }

    pub fn takes_batch(&self) -> bool {
        self.batch.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.batch.is_none() && self.alone.is_empty()
    }

    /// Only while it [takes one](Self::takes_batch).
    pub fn send(&mut self, batch: Batch) {
        if batch.writes.is_empty() {
            return;
        }
        let committer = self.committer.clone();
        let commit = async move {
            let publications =
                Vec::from_iter(batch.receipts.iter().flat_map(|it| &it.publications));
            match committer.commit_batch(&batch.writes, &publications).await {
                Some(verdicts) => Ok(batch.receipts.into_iter().zip(verdicts).collect()),
                None => Err(batch),
            }
        };
        self.batch = Some(commit.boxed());
    }

    /// Waits for verdicts, for ever if nothing is on its way. There are none when a batch has just
    /// been taken apart. Cancel safe.
    pub async fn next(&mut self) -> Committed {
        let batch = async {
            match &mut self.batch {
                Some(commit) => commit.await,
                None => std::future::pending().await,
            }
        };
        let result = if self.alone.is_empty() {
            batch.await
        } else {
            tokio::select! {
                biased;
                Some(committed) = self.alone.next() => return vec![committed],
                result = batch => result,
            }
        };
        self.batch = None;
        result.unwrap_or_else(|failed| {
            for (write, receipt) in failed.writes.into_iter().zip(failed.receipts) {
                let committer = self.committer.clone();
                let commit = async move {
                    let publications = Vec::from_iter(&receipt.publications);
                    let verdict = committer.commit_alone(&write, &publications).await;
                    (receipt, verdict)
                };
                self.alone.push(commit.boxed());
            }
            Vec::new()
        })
    }
}
