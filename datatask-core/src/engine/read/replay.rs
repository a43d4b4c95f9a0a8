//! A run's model, built from its plan and its journal.

use super::page_size::PageSize;
use crate::format::Unreadable;
use crate::offload::offload;
use crate::plan::{Binding, Sources};
use crate::run::{Header, Model};
use crate::store::StoredRun;
use crate::{Error, Plan, RunId, Store};

/// About what a step adds to a stored plan or a journal.
const BYTES_A_STEP: usize = 64;

pub(in crate::engine) struct Loaded {
    pub run: StoredRun,
    pub header: Header,
    pub model: Model,
    /// How many entries of its journal have been applied.
    pub sequence: u64,
}

pub(super) async fn load_plan(store: &dyn Store, run: &StoredRun) -> Result<(Header, Plan), Error> {
    let header = Header::decode(&run.record)?;
    let id = &run.record.id;
    let Some(bytes) = store.plan(id).await? else {
        return Err(missing(store, id, "its plan").await);
    };
    let facts = header.facts(id.clone(), &run.record.target);
    offload(bytes.len() / BYTES_A_STEP, move || {
        let binding = Binding {
            facts: &facts,
            params: Some(&header.params),
        };
        let plan = Plan::assemble(Sources::decode(&bytes)?, Vec::new())
            .and_then(|plan| binding.apply(&plan))
            .map_err(|error| Unreadable::damaged("a run's plan", error))?;
        Ok((header, plan))
    })
    .await
}

impl Loaded {
    pub(super) async fn read(store: &dyn Store, run: StoredRun) -> Result<Self, Error> {
        let (header, plan) = load_plan(store, &run).await?;
        let (model, header) = offload(plan.len(), || (Model::new(plan, &header), header)).await;
        let loaded = Self {
            run,
            header,
            model,
            sequence: 0,
        };
        loaded.catch_up(store).await
    }

    /// Applies the entries that are new.
    pub(super) async fn catch_up(mut self, store: &dyn Store) -> Result<Self, Error> {
        let id = self.run.record.id.clone();
        let mut size = PageSize::new();
        loop {
            let entries = store.journal(&id, self.sequence, size.get()).await?;
            let is_last = size.note(entries.iter().map(Vec::len));
            let bytes: usize = entries.iter().map(Vec::len).sum();
            let replay = move || {
                for entry in &entries {
                    self.model.replay(entry)?;
                    self.sequence += 1;
                }
                Ok::<_, Unreadable>(self)
            };
            self = offload(bytes / BYTES_A_STEP, replay).await?;
            if is_last {
                break;
            }
            tokio::task::consume_budget().await;
        }
        // Pruning may have taken the journal between two pages.
        let lacks_its_end = self.run.progress.state.is_final() && !self.model.state.is_final();
        if self.sequence == 0 || lacks_its_end {
            return Err(missing(store, &id, "its journal").await);
        }
        Ok(self)
    }
}

/// A part of a run is missing: the run has been pruned meanwhile, or else it is damaged.
async fn missing(store: &dyn Store, id: &RunId, part: &str) -> Error {
    match store.run(id).await {
        Ok(Some(_)) => {
            Unreadable::damaged(format!("run {id}"), format!("some of {part} is missing")).into()
        }
        Ok(None) => Error::no_run(id),
        Err(error) => error.into(),
    }
}
