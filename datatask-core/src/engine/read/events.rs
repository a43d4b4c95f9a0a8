//! Streams of events: one run's, and the whole store's.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};

use super::follower::{GATHER, POLL};
use super::{Follower, PAGE, stream_wrapper};
use crate::engine::shared::{Phase, Shared};
use crate::run::Record;
use crate::store::FeedEntry;
use crate::{Error, Event, EventCursor, EventKind};

/// A stream of [`Event`]s. It waits out a store that is away.
///
/// After [`Error::Lagged`] it goes on. Any other error is its last item.
#[must_use = "a stream does nothing until it is read"]
pub struct Events(BoxStream<'static, Result<Event, Error>>);

stream_wrapper!(Events, Event);

impl Events {
    pub(in crate::engine) fn of_run(follower: Follower) -> Self {
        let pages = stream::try_unfold(Some((follower, false)), |state| async move {
            let Some((mut follower, caught_up)) = state else {
                return Ok::<_, Error>(None);
            };
            if caught_up {
                follower.changed().await?;
            }
            let (records, caught_up) = follower.read(true).await?;
            let mut events = Event::from_records(&follower.id, records);
            let end = events
                .iter()
                .position(|event| matches!(event.kind(), EventKind::RunFinished { .. }));
            events.truncate(end.map_or(events.len(), |end| end + 1));
            Ok(Some((
                stream::iter(events).map(Ok),
                end.is_none().then_some((follower, caught_up)),
            )))
        });
        Self(pages.try_flatten().fuse().boxed())
    }

    pub(in crate::engine) fn of_store(shared: Arc<Shared>, cursor: EventCursor) -> Self {
        let reported_loss = if cursor == EventCursor::START {
            None
        } else {
            Some(cursor.entry)
        };
        let feed = Feed {
            shared,
            cursor,
            reported_loss,
            unread: VecDeque::new(),
        };
        let events = stream::unfold(Some(feed), |feed| async move {
            let mut feed = feed?;
            let item = feed.next().await;
            let goes_on = matches!(item, Ok(_) | Err(Error::Lagged));
            Some((item, goes_on.then_some(feed)))
        });
        Self(events.fuse().boxed())
    }
}

struct Feed {
    shared: Arc<Shared>,
    /// Where the next page starts.
    cursor: EventCursor,
    /// Pruning up to here has been reported. `None` until a reader from the start has begun.
    reported_loss: Option<u64>,
    unread: VecDeque<Event>,
}

impl Feed {
    async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.unread.pop_front() {
                return Ok(event);
            }
            let (shared, after) = (self.shared.clone(), self.cursor.entry);
            let committed = shared.committed.notified();
            let page = shared
                .patiently(|| async { Ok(shared.store.feed(after, PAGE).await?) })
                .await?;
            let is_idle = page.entries.is_empty();
            page.entries.into_iter().for_each(|entry| self.add(entry));
            let reported = self.reported_loss.replace(page.pruned_through);
            if reported.is_some_and(|reported| page.pruned_through > reported.max(after)) {
                return Err(Error::Lagged);
            }
            if is_idle {
                shared.refuse_from(Phase::Stopped)?;
                // Other engines' commits are not announced.
                let _ = timeout(POLL, committed).await;
                sleep(GATHER).await;
            }
        }
    }

    /// An entry in a newer format has no events that this release knows.
    fn add(
        &mut self,
        FeedEntry {
            position,
            run,
            entry,
        }: FeedEntry,
    ) {
        let events = Event::from_records(&run, Record::decode(&entry).unwrap_or_default());
        let (count, before) = (events.len(), position.saturating_sub(1));
        let already_read = if before == self.cursor.entry {
            self.cursor.events
        } else {
            0
        };
        self.cursor = EventCursor {
            entry: position,
            events: 0,
        };
        for (read, mut event) in (1..).zip(events).skip(already_read) {
            event.cursor = Some(if read == count {
                self.cursor
            } else {
                EventCursor {
                    entry: before,
                    events: read,
                }
            });
            self.unread.push_back(event);
        }
    }
}
