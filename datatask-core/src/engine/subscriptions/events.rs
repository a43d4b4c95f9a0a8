//! Hands the store's events to a subscription's handler.

use async_trait::async_trait;

use super::delivery::{Consumer, Delivery, Handler};
use crate::engine::lifecycle::Phase;
use crate::engine::read::Feed;
use crate::{Error, Event, EventCursor, EventKind, RunSummary};

pub(in crate::engine) enum EventHandler {
    Events(Handler<Event>),
    RunEnds(Handler<RunSummary>),
}

#[async_trait]
impl Consumer for EventHandler {
    async fn consume(&self, delivery: &Delivery<'_>) {
        let reader = delivery.reader;
        let mut feed = self.feed(delivery);
        loop {
            let committed = reader.registry.next_commit();
            let is_last_look = reader.lifecycle.has_reached(Phase::Stopped);
            match feed.try_next().await {
                Ok(Some(event)) => {
                    let Some(past) = event.cursor() else { continue };
                    let what = || format!("an event of run {}", event.run());
                    let call = || self.call(&event, delivery);
                    if !delivery.deliver(what, past, call).await {
                        return;
                    }
                }
                Ok(None) => {
                    delivery.pass(feed.cursor());
                    if is_last_look {
                        return;
                    }
                    reader.pause_for_events(committed).await;
                }
                Err(Error::Lagged) => delivery.note_gap(),
                Err(error) => {
                    let past = cursor_past(&error, &feed, delivery).await;
                    if !delivery.wait_at_unreadable(error.to_string(), past).await {
                        return;
                    }
                    feed = self.feed(delivery);
                }
            }
        }
    }
}

impl EventHandler {
    fn feed(&self, delivery: &Delivery<'_>) -> Feed {
        let (reader, cursor) = (delivery.reader.clone(), delivery.progress().cursor);
        let mut feed = match self {
            Self::Events(_) => Feed::new(reader, cursor),
            Self::RunEnds(_) => Feed::of_run_ends(reader, cursor),
        };
        feed.report_all_pruning();
        feed
    }

    async fn call(&self, event: &Event, delivery: &Delivery<'_>) -> Result<(), String> {
        match (self, event.kind()) {
            (Self::Events(handle), _) => handle(event.clone()).await,
            (Self::RunEnds(handle), EventKind::RunFinished { .. }) => {
                let read = || delivery.reader.stored_run(event.run());
                match delivery.reader.retry_unavailable(read).await {
                    Ok(run) => handle(RunSummary::new(run)).await,
                    Err(Error::NotFound(_)) => {
                        delivery.note_gap();
                        Ok(())
                    }
                    Err(error) => Err(error.to_string()),
                }
            }
            (Self::RunEnds(_), _) => Ok(()),
        }
    }
}

/// A cursor that is ahead of a store which was restored goes on from that store's end.
async fn cursor_past(error: &Error, feed: &Feed, delivery: &Delivery<'_>) -> EventCursor {
    if let Error::Conflict(_) = error
        && let Ok(page) = delivery.reader.store.feed(0, 0).await
    {
        return EventCursor::after_entry(page.head);
    }
    feed.cursor()
}
