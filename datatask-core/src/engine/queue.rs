//! Brings the driver what only the store knows: cancel requests, and whose turn has come.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::clock::Clock;
use super::inbox::Message;
use super::overlap::{ActiveRun, Line};
use super::registry::Registry;
use crate::Store;
use crate::store::StoreError;

const POLL: Duration = Duration::from_millis(400);

/// Up to this many targets are asked about one by one, and more in one query for every active run.
const FEW_TARGETS: usize = 8;

/// That query is repeated no sooner than it takes for this many active runs a second to be read.
const RUNS_READ_A_SECOND: u32 = 500;

pub(super) struct QueueKeeper {
    pub store: Arc<dyn Store>,
    pub registry: Arc<Registry>,
    pub clock: Clock,
}

/// What was last seen of other engines' runs, whose ends are not announced.
struct Survey {
    feed_head: Option<u64>,
    next: Instant,
}

impl QueueKeeper {
    pub async fn keep_polling(self: Arc<Self>) -> Infallible {
        let mut survey = Survey {
            feed_head: None,
            next: Instant::now(),
        };
        let poll = self.clock.poll(POLL);
        let mut next_poll = Instant::now() + poll;
        loop {
            self.registry.holds_any().await;
            let moved = timeout_at(next_poll, self.registry.moved_queues()).await;
            let is_due = Instant::now() >= next_poll;
            if is_due {
                next_poll = Instant::now() + poll;
            }
            let look = async {
                // Cancels go first, so that a run which a newer tick has replaced does not begin.
                self.deliver_cancels().await?;
                self.advance(&moved.unwrap_or_default()).await?;
                if is_due {
                    self.survey(&mut survey).await?;
                }
                Ok::<_, StoreError>(())
            };
            if let Err(error) = look.await {
                tracing::debug!(%error, "could not look for cancel requests and queued runs");
                survey.feed_head = None;
            }
        }
    }

    async fn deliver_cancels(&self) -> Result<(), StoreError> {
        for (id, request) in self.store.cancel_requests().await? {
            if let Some(held) = self.registry.get(&id) {
                self.registry.inbox.send(Message::Cancel(held.id, request));
            }
        }
        Ok(())
    }

    /// Looks at every queue, unless nothing has been written to the store since the last time.
    async fn survey(&self, survey: &mut Survey) -> Result<(), StoreError> {
        if Instant::now() < survey.next || !self.registry.has_queued_runs() {
            return Ok(());
        }
        let head = Some(self.store.feed(0, 0).await?.head);
        if head != survey.feed_head {
            let read = self.advance(&self.registry.queued_targets()).await?;
            survey.feed_head = head;
            survey.next = Instant::now() + Duration::from_secs(read as u64) / RUNS_READ_A_SECOND;
        }
        Ok(())
    }

    /// Begins the queued runs of `targets` whose turn has come, and says how many runs it read.
    async fn advance(&self, targets: &HashSet<String>) -> Result<usize, StoreError> {
        let mut active = Vec::new();
        if targets.len() > FEW_TARGETS {
            active = ActiveRun::list(&*self.store, None).await?;
        } else {
            for target in targets {
                active.extend(ActiveRun::list(&*self.store, Some(target)).await?);
            }
        }
        let mut lines: HashMap<_, Line<'_>> = HashMap::new();
        for run in active.iter().filter(|run| targets.contains(&run.target)) {
            let line = lines.entry((&run.target, &run.overlap_key)).or_default();
            line.0.push(run);
        }
        for run in lines.values().flat_map(Line::ready) {
            if let Some(held) = self.registry.get(&run.id) {
                self.registry.inbox.send(Message::Begin(held.id));
            }
        }
        Ok(active.len())
    }
}
