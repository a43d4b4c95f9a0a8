//! Streams of events: one run's, and the whole store's.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::feed::Feed;
use super::follower::OnOutage;
use super::{Follower, RunReader, stream_wrapper};
use crate::{Error, Event, EventCursor, EventKind};

/// A stream of [`Event`]s. It waits out a store that is unavailable.
///
/// After [`Error::Lagged`] it goes on. Any other error is its last item: an event that cannot be
/// read is never passed over in silence, and the error names the cursor after it.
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
            let (records, caught_up) = follower.read(OnOutage::Wait).await?;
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

    pub(in crate::engine) fn of_store(reader: Arc<RunReader>, cursor: EventCursor) -> Self {
        let feed = Feed::new(reader, cursor);
        let events = stream::unfold(Some(feed), |feed| async move {
            let mut feed = feed?;
            let item = feed.next().await;
            let goes_on = matches!(item, Ok(_) | Err(Error::Lagged));
            Some((item, goes_on.then_some(feed)))
        });
        Self(events.fuse().boxed())
    }
}
