//! The events that triggers follow, with what they need to know of each one's run.

use std::sync::Arc;

use crate::definition::datasets::matches;
use crate::engine::read::{Feed, RunReader};
use crate::format::Unreadable;
use crate::run::{Cause, Header};
use crate::store::{StoreErrorKind, StoredRun};
use crate::{Error, EventCursor, EventKind, On, RunId, RunState};

const MAX_NAMED_DATASETS: usize = 20;

pub(super) struct Occurrence {
    /// Just after it.
    pub cursor: EventCursor,
    run: RunId,
    target: String,
    pub header: Header,
    what: What,
}

enum What {
    Ended(RunState),
    Produced { step: String, datasets: Vec<String> },
}

impl Occurrence {
    pub fn fits(&self, on: &On) -> bool {
        let is_followed = match &self.what {
            What::Ended(state) => {
                on.producer() == Some(&self.target)
                    && on.state() == *state
                    && !self.header.is_partial()
            }
            What::Produced { datasets, .. } => datasets.iter().any(|name| follows(on, name)),
        };
        is_followed && (on.takes_backfills() || !self.header.stems_from_backfill())
    }

    pub fn cause(&self, triggers: &[&On]) -> Cause {
        let (step, datasets) = match &self.what {
            What::Ended(_) => (None, &[][..]),
            What::Produced { step, datasets } => (Some(step.clone()), &datasets[..]),
        };
        let followed = datasets
            .iter()
            .filter(|name| triggers.iter().any(|on| follows(on, name)));
        Cause {
            run: self.run.clone(),
            target: self.target.clone(),
            step,
            datasets: followed.take(MAX_NAMED_DATASETS).cloned().collect(),
        }
    }

    /// The targets whose events led here, with its own last.
    pub fn chain(&self) -> Vec<String> {
        let root = self.header.parent.as_ref().map(|it| &it.root.target);
        let mut chain = self.header.chain.clone();
        chain.push(root.unwrap_or(&self.target).clone());
        chain
    }
}

fn follows(on: &On, dataset: &str) -> bool {
    on.pattern()
        .is_some_and(|pattern| matches(pattern, dataset))
}

pub(super) enum Next {
    Occurrence(Box<Occurrence>),
    /// Events were pruned or are damaged.
    Gap,
    /// The feed has no more for now.
    End,
}

pub(super) struct Occurrences {
    reader: Arc<RunReader>,
    feed: Feed,
    /// All that is before it has been handed over.
    position: EventCursor,
}

impl Occurrences {
    pub fn after(reader: Arc<RunReader>, position: EventCursor) -> Self {
        let mut feed = Feed::of(&["\"finished\"", "\"produced\""], reader.clone(), position);
        feed.report_all_pruning();
        Self {
            reader,
            feed,
            position,
        }
    }

    pub fn position(&self) -> EventCursor {
        self.position
    }

    pub async fn next(&mut self) -> Result<Next, Error> {
        loop {
            let before = self.feed.cursor();
            let event = match self.feed.try_next().await {
                Ok(Some(event)) => event,
                Ok(None) => {
                    self.position = self.feed.cursor();
                    return Ok(Next::End);
                }
                Err(Error::Lagged) => return Ok(Next::Gap),
                Err(error) if is_damage(&error) && self.feed.cursor() > before => {
                    return Ok(Next::Gap);
                }
                Err(error) => return Err(error),
            };
            self.position = event.cursor().unwrap_or(self.position);
            let what = match event.kind() {
                EventKind::RunFinished { state } => What::Ended(*state),
                EventKind::StepProduced { step, datasets } => What::Produced {
                    step: step.clone(),
                    datasets: datasets.clone(),
                },
                _ => continue,
            };
            return self.with_run(event.run(), what).await;
        }
    }

    async fn with_run(&self, run: &RunId, what: What) -> Result<Next, Error> {
        let read = || async { Ok(self.reader.store.run(run).await?) };
        let Some(StoredRun { record, .. }) = self.reader.retry_unavailable(read).await? else {
            return Ok(Next::Gap);
        };
        let header = match Header::decode(&record) {
            Err(Unreadable::Damaged { .. }) => return Ok(Next::Gap),
            header => header?,
        };
        Ok(Next::Occurrence(Box::new(Occurrence {
            cursor: self.position,
            run: record.id,
            target: record.target,
            header,
            what,
        })))
    }
}

fn is_damage(error: &Error) -> bool {
    error.store_kind() == Some(StoreErrorKind::Corrupt)
}
