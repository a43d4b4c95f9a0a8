//! Hands one subscription's events to its handler, each until it is taken.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::stored::{Progress, Stuck};
use crate::engine::background::catch_panic;
use crate::engine::lifecycle::Phase;
use crate::engine::read::{Feed, RunReader};
use crate::sync::lock;
use crate::{Error, Event, EventCursor, EventKind};

/// A handler that takes longer shows in health. It is not stopped.
const SLOW: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const MAX_MESSAGE_CHARS: usize = 1000;

pub(super) type Handled = BoxFuture<'static, Result<(), String>>;

pub(super) enum Handler {
    Events(Box<dyn Fn(Event) -> Handled + Send + Sync>),
    RunEnds(Box<dyn Fn(crate::RunSummary) -> Handled + Send + Sync>),
}

/// One engine's tenure of a subscription.
pub(super) struct Delivery<'a> {
    pub name: &'a str,
    pub handler: &'a Handler,
    pub reader: &'a Arc<RunReader>,
    /// Ahead of what is stored.
    pub progress: Mutex<Progress>,
    pub changed: Notify,
}

impl Delivery<'_> {
    /// Returns once the engine has stopped, and all that can be handled has been.
    pub async fn run(&self) {
        let reader = self.reader;
        let mut feed = self.feed();
        loop {
            let committed = reader.registry.next_commit();
            let is_last_look = reader.lifecycle.has_reached(Phase::Stopped);
            match feed.try_next().await {
                Ok(Some(event)) => {
                    if !self.deliver(event).await {
                        return;
                    }
                }
                Ok(None) => {
                    self.pass(feed.cursor());
                    if is_last_look {
                        return;
                    }
                    reader.pause_for_events(committed).await;
                }
                Err(Error::Lagged) => self.note_gap(),
                Err(error) => {
                    let past = self.cursor_past(&error, &feed).await;
                    self.note_stuck(error.to_string(), past);
                    if !self.pause(LONGEST_BACKOFF).await {
                        return;
                    }
                    feed = self.feed();
                }
            }
        }
    }

    fn feed(&self) -> Feed {
        let (reader, cursor) = (self.reader.clone(), lock(&self.progress).cursor);
        let mut feed = match self.handler {
            Handler::Events(_) => Feed::new(reader, cursor),
            Handler::RunEnds(_) => Feed::of_run_ends(reader, cursor),
        };
        feed.report_all_pruning();
        feed
    }

    /// A cursor that is ahead of a store which was restored goes on from that store's end.
    async fn cursor_past(&self, error: &Error, feed: &Feed) -> EventCursor {
        if let Error::Conflict(_) = error
            && let Ok(page) = self.reader.store.feed(0, 0).await
        {
            return EventCursor::after_entry(page.head);
        }
        feed.cursor()
    }

    /// Says whether it did, and did not give up because the engine has stopped.
    async fn deliver(&self, event: Event) -> bool {
        let Some(past) = event.cursor() else {
            return true;
        };
        let backoff = ExponentialBuilder::new().with_max_delay(LONGEST_BACKOFF);
        let mut delays = backoff.without_max_times().build();
        loop {
            let mut call = pin!(catch_panic(self.call(&event)));
            let result = match timeout(SLOW, &mut call).await {
                Ok(result) => result,
                Err(_) => {
                    let run = event.run();
                    self.note_stuck(format!("its handler hangs on an event of run {run}"), past);
                    call.await
                }
            };
            match result.unwrap_or_else(|panic| Err(format!("it panicked: {panic}"))) {
                Ok(()) => {
                    self.pass(past);
                    return true;
                }
                Err(error) => {
                    let error: String = error.chars().take(MAX_MESSAGE_CHARS).collect();
                    let run = event.run();
                    let message = format!("its handler fails on an event of run {run}: {error}");
                    self.note_stuck(message, past);
                }
            }
            if !self.pause(delays.next().unwrap_or(LONGEST_BACKOFF)).await {
                return false;
            }
        }
    }

    async fn call(&self, event: &Event) -> Result<(), String> {
        match (self.handler, event.kind()) {
            (Handler::Events(handle), _) => handle(event.clone()).await,
            (Handler::RunEnds(handle), EventKind::RunFinished { .. }) => {
                let read = || self.reader.stored_run(event.run());
                match self.reader.retry_unavailable(read).await {
                    Ok(run) => handle(crate::RunSummary::new(run)).await,
                    Err(Error::NotFound(_)) => {
                        self.note_gap();
                        Ok(())
                    }
                    Err(error) => Err(error.to_string()),
                }
            }
            (Handler::RunEnds(_), _) => Ok(()),
        }
    }

    /// Says whether it lasted, and was not cut short because the engine has stopped.
    async fn pause(&self, time: Duration) -> bool {
        tokio::select! {
            () = sleep(time) => true,
            () = self.reader.lifecycle.reached(Phase::Stopped) => false,
        }
    }

    fn pass(&self, cursor: EventCursor) {
        let mut progress = lock(&self.progress);
        let was_stuck = progress.stuck.take().is_some();
        if std::mem::replace(&mut progress.cursor, cursor) != cursor || was_stuck {
            self.changed.notify_one();
        }
    }

    fn note_stuck(&self, message: String, past: EventCursor) {
        let stuck = Stuck { message, past };
        if lock(&self.progress).stuck.replace(stuck.clone()).as_ref() != Some(&stuck) {
            tracing::warn!(subscription = self.name, "{}", stuck.message);
            self.changed.notify_one();
        }
    }

    fn note_gap(&self) {
        tracing::warn!(
            subscription = self.name,
            "events were pruned before it read them"
        );
        lock(&self.progress).gap = Some(self.reader.clock.now());
        self.changed.notify_one();
    }
}
