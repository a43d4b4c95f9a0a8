//! Reads runs back from the store, whichever engine owns them.

mod events;
mod follower;
mod log_page;
mod logs;

use super::shared::Shared;
use crate::offload::offload;
use crate::run::{Header, Model};
use crate::store::StoredRun;
use crate::{Error, Plan, RunId};
pub use events::Events;
pub(super) use follower::Follower;
pub use log_page::LogPage;
pub use logs::{LogQuery, Logs};

/// Journal entries are read this many at a time.
const PAGE: usize = 256;

/// About what a step adds to a stored plan.
const PLAN_BYTES_A_STEP: usize = 64;

/// Gives a wrapper of a boxed stream its `Stream`, `next` and `Debug`.
macro_rules! stream_wrapper {
    ($name:ident, $item:ty) => {
        impl $name {
            /// The next item, or `None` at the end. Cancel safe.
            pub async fn next(&mut self) -> Option<Result<$item, $crate::Error>> {
                futures_util::StreamExt::next(self).await
            }
        }

        impl futures_util::Stream for $name {
            type Item = Result<$item, $crate::Error>;

            fn poll_next(
                mut self: std::pin::Pin<&mut Self>,
                task: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Option<Self::Item>> {
                self.0.as_mut().poll_next(task)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use stream_wrapper;

pub(super) struct Loaded {
    pub run: StoredRun,
    pub header: Header,
    pub model: Model,
    /// How many entries its journal had.
    pub sequence: u64,
}

impl Shared {
    pub async fn stored_run(&self, id: &RunId) -> Result<StoredRun, Error> {
        self.store.run(id).await?.ok_or_else(|| Error::no_run(id))
    }

    pub async fn load_plan(&self, run: &StoredRun) -> Result<(Header, Plan), Error> {
        let header = Header::decode(&run.record)?;
        let id = &run.record.id;
        let bytes = self
            .store
            .plan(id)
            .await?
            .ok_or_else(|| Error::no_run(id))?;
        Ok((
            header,
            offload(bytes.len() / PLAN_BYTES_A_STEP, move || {
                Plan::decode(&bytes)
            })
            .await?,
        ))
    }

    pub async fn load(&self, id: &RunId) -> Result<Loaded, Error> {
        let run = self.stored_run(id).await?;
        let (header, plan) = self.load_plan(&run).await?;
        let (mut model, mut sequence) = (Model::new(plan), 0);
        loop {
            let entries = self.store.journal(id, sequence, PAGE).await?;
            let (count, size) = (entries.len(), model.size());
            sequence += count as u64;
            let replay = move || {
                entries
                    .iter()
                    .try_for_each(|entry| model.replay(entry))
                    .map(|()| model)
            };
            model = offload(size, replay).await?;
            if count < PAGE {
                break;
            }
        }
        // Pruning may have taken the journal between two pages.
        if sequence == 0 || (run.progress.state.is_final() && !model.state.is_final()) {
            return Err(Error::no_run(id));
        }
        Ok(Loaded {
            run,
            header,
            model,
            sequence,
        })
    }
}
