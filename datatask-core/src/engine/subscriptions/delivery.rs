//! One engine's tenure of a subscription: how far it has got, and each item until it is taken.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::stored::{Progress, Stuck};
use crate::EventCursor;
use crate::engine::background::catch_panic;
use crate::engine::lifecycle::Phase;
use crate::engine::read::RunReader;
use crate::sync::lock;

/// A handler that takes longer shows in health. It is not stopped.
const SLOW: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const MAX_MESSAGE_CHARS: usize = 1000;

pub(in crate::engine) type HandlerError = Box<dyn std::error::Error + Send + Sync>;
pub(in crate::engine) type Handler<T> =
    Box<dyn Fn(T) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub(in crate::engine) fn boxed<T, Fut>(
    handler: impl Fn(T) -> Fut + Send + Sync + 'static,
) -> Handler<T>
where
    Fut: Future<Output = Result<(), HandlerError>> + Send + 'static,
{
    Box::new(move |item| handler(item).map_err(|error| format!("{error:#}")).boxed())
}

/// What an engine does while it holds a subscription. The future is dropped when it loses that.
#[async_trait]
pub(in crate::engine) trait Consumer: Send + Sync + 'static {
    /// Returns once the engine has stopped, and all that can be handled has been.
    async fn consume(&self, delivery: &Delivery<'_>);
}

pub(in crate::engine) struct Delivery<'a> {
    name: &'a str,
    pub reader: &'a Arc<RunReader>,
    /// Ahead of what is stored.
    progress: Mutex<Progress>,
    pub(super) stored: watch::Sender<Progress>,
    /// Signalled when the progress should be stored soon.
    pub(super) changed: Notify,
    /// Signalled when it must be stored at once.
    pub(super) urgent: Notify,
}

impl<'a> Delivery<'a> {
    pub(super) fn new(name: &'a str, reader: &'a Arc<RunReader>, progress: Progress) -> Self {
        Self {
            name,
            reader,
            stored: watch::Sender::new(progress.clone()),
            progress: Mutex::new(progress),
            changed: Notify::new(),
            urgent: Notify::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        lock(&self.progress).clone()
    }

    /// Calls the handler until it takes `what`, which ends at `past`. Says whether it did, and did not
    /// give up because the engine has stopped.
    pub async fn deliver<F>(
        &self,
        what: impl Fn() -> String,
        past: EventCursor,
        call: impl Fn() -> F,
    ) -> bool
    where
        F: Future<Output = Result<(), String>>,
    {
        let backoff = ExponentialBuilder::new().with_max_delay(LONGEST_BACKOFF);
        let mut delays = backoff.without_max_times().build();
        loop {
            let mut call = pin!(catch_panic(async { call().await }));
            let result = match timeout(SLOW, &mut call).await {
                Ok(result) => result,
                Err(_) => {
                    self.note_stuck(format!("its handler hangs on {}", what()), past);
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
                    self.note_stuck(format!("its handler fails on {}: {error}", what()), past);
                }
            }
            if !self.pause(delays.next().unwrap_or(LONGEST_BACKOFF)).await {
                return false;
            }
        }
    }

    /// Shows that what ends at `past` cannot be read, and waits until it is time to try again. Says
    /// whether that time came before the engine stopped.
    pub async fn wait_at_unreadable(&self, message: String, past: EventCursor) -> bool {
        self.note_stuck(message, past);
        self.pause(LONGEST_BACKOFF).await
    }

    /// Says whether it lasted, and was not cut short because the engine has stopped.
    pub async fn pause(&self, time: Duration) -> bool {
        tokio::select! {
            () = sleep(time) => true,
            () = self.reader.lifecycle.reached(Phase::Stopped) => false,
        }
    }

    pub fn pass(&self, cursor: EventCursor) {
        let mut progress = lock(&self.progress);
        let was_stuck = progress.stuck.take().is_some();
        if std::mem::replace(&mut progress.cursor, cursor) != cursor || was_stuck {
            self.changed.notify_one();
        }
    }

    /// Changes the progress, and returns once that is stored: whoever goes on will know of it.
    pub async fn store(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut lock(&self.progress));
        let (wanted, mut stored) = (self.progress(), self.stored.subscribe());
        self.urgent.notify_one();
        // The sender is ours, so this cannot fail.
        let _ = stored.wait_for(|stored| *stored == wanted).await;
    }

    pub fn note_gap(&self) {
        tracing::warn!(
            subscription = self.name,
            "events were pruned before it read them"
        );
        lock(&self.progress).gap = Some(self.reader.clock.now());
        self.changed.notify_one();
    }

    fn note_stuck(&self, message: String, past: EventCursor) {
        let stuck = Stuck { message, past };
        if lock(&self.progress).stuck.replace(stuck.clone()).as_ref() != Some(&stuck) {
            tracing::warn!(subscription = self.name, "{}", stuck.message);
            self.changed.notify_one();
        }
    }
}
