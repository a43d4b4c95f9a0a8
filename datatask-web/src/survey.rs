//! What the reads that look at many runs share.

use datatask_core::store::StoreErrorKind;
use datatask_core::{Engine, Error, RunQuery, RunState, RunSummary};

use crate::error::Result;

const MAX_RUNS: usize = 1000;

/// The newest runs in one state, up to [`MAX_RUNS`].
pub(crate) struct Newest {
    pub runs: Vec<RunSummary>,
    pub is_complete: bool,
}

impl Newest {
    pub async fn read(engine: &Engine, state: RunState) -> Result<Self> {
        let query = RunQuery::new().state(state).limit(MAX_RUNS + 1);
        let mut runs = engine.runs(&query).await?;
        let is_complete = runs.len() <= MAX_RUNS;
        runs.truncate(MAX_RUNS);
        Ok(Self { runs, is_complete })
    }
}

/// `None` for a run that was pruned just now, or is damaged. It must not hide all the others.
pub(crate) async fn if_readable<T>(
    read: impl Future<Output = std::result::Result<T, Error>>,
) -> Result<Option<T>> {
    match read.await {
        Err(Error::NotFound(_)) => Ok(None),
        Err(Error::Store(error))
            if matches!(
                error.kind(),
                StoreErrorKind::Corrupt | StoreErrorKind::Newer
            ) =>
        {
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}
