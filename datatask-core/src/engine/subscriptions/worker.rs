//! Takes a subscription when no other engine holds it, and keeps its lease and its cursor stored.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::delivery::{Consumer, Delivery};
use super::stored::{Holder, Progress, key};
use crate::engine::clock::LeaseTerm;
use crate::engine::lifecycle::Phase;
use crate::engine::read::RunReader;
use crate::engine::shared_state::{self, in_time};
use crate::{Error, RunId};

/// The cursor is stored no more often, so a crash repeats at most this much of the work.
const SAVE_PAUSE: Duration = Duration::from_millis(250);

/// How long a shutdown waits for the last events to be handled, and then for the store.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

pub(super) struct Worker {
    name: String,
    consumer: Box<dyn Consumer>,
    reader: Arc<RunReader>,
    term: LeaseTerm,
    holder: Holder,
    /// Signalled when the host changes the subscription through this engine.
    pub edited: Notify,
}

enum Look {
    Taken(Tenure, Box<Progress>),
    Held,
    Removed,
}

/// The last write of ours that is known to be stored.
struct Tenure {
    version: u64,
    asked_at: Instant,
}

impl Worker {
    pub fn new(
        name: &str,
        consumer: Box<dyn Consumer>,
        reader: Arc<RunReader>,
        term: LeaseTerm,
    ) -> Self {
        let holder = Holder {
            engine: RunId::random().to_string(),
            lease_ms: term.ttl().as_millis() as u64,
        };
        Self {
            name: name.to_owned(),
            consumer,
            reader,
            term,
            holder,
            edited: Notify::new(),
        }
    }

    /// Ends when the engine has stopped, or the subscription is removed.
    pub async fn run(&self) {
        let lifecycle = &self.reader.lifecycle;
        let mut first_seen = (0, Instant::now());
        loop {
            let look = tokio::select! {
                biased;
                look = self.look(&mut first_seen) => look,
                () = self.stopped_for(TIME_TO_LEAVE) => return,
            };
            match look {
                Ok(Look::Taken(tenure, progress)) => self.hold(tenure, *progress).await,
                Ok(Look::Removed) => {
                    return tracing::warn!(
                        subscription = self.name,
                        "it was removed, so its handler ends"
                    );
                }
                Ok(Look::Held) => self.pause().await,
                Err(error) => {
                    tracing::debug!(subscription = self.name, %error, "could not look at it");
                    self.pause().await;
                }
            }
            if lifecycle.has_reached(Phase::Stopped) {
                return;
            }
        }
    }

    async fn pause(&self) {
        tokio::select! {
            () = sleep(self.reader.clock.poll(self.term.poll())) => {}
            () = self.edited.notified() => {}
            () = self.reader.lifecycle.reached(Phase::Stopped) => {}
        }
    }

    async fn stopped_for(&self, time: Duration) {
        self.reader.lifecycle.reached(Phase::Stopped).await;
        sleep(time).await;
    }

    /// `first_seen` is the version that was last read, and when it first was.
    async fn look(&self, first_seen: &mut (u64, Instant)) -> Result<Look, Error> {
        let key = key(&self.name);
        let Some(stored) = in_time(shared_state::read(&*self.reader.store, &key)).await? else {
            return Ok(Look::Removed);
        };
        let mut progress: Progress = shared_state::decode(&stored)?;
        if first_seen.0 != stored.version {
            *first_seen = (stored.version, Instant::now());
        }
        let holds =
            |other: &Holder| *other != self.holder && first_seen.1.elapsed() < other.lease();
        if progress.holder.as_ref().is_some_and(holds) {
            return Ok(Look::Held);
        }
        progress.holder = Some(self.holder.clone());
        Ok(match self.save(stored.version, progress.clone()).await? {
            Some(tenure) => Look::Taken(tenure, Box::new(progress)),
            None => Look::Held,
        })
    }

    /// Delivers events until the subscription is changed by another, or may be taken by one. A handler
    /// that is under way is dropped then.
    async fn hold(&self, mut tenure: Tenure, progress: Progress) {
        let delivery = Delivery::new(&self.name, &self.reader, progress);
        tokio::select! {
            () = self.consumer.consume(&delivery) => {}
            () = self.keep_saving(&mut tenure, &delivery) => return,
            () = self.stopped_for(TIME_TO_FINISH) => {}
        }
        let progress = delivery.progress();
        if !matches!(
            timeout(TIME_TO_LEAVE, self.leave(progress)).await,
            Ok(Ok(()))
        ) {
            tracing::warn!(subscription = self.name, "could not store its cursor");
        }
    }

    /// Returns once the lease is lost or in doubt.
    async fn keep_saving(&self, tenure: &mut Tenure, delivery: &Delivery<'_>) {
        loop {
            let renewal = tenure.asked_at + self.term.renewal_pause();
            tokio::select! {
                () = sleep_until(renewal) => {}
                () = self.edited.notified() => {}
                () = delivery.urgent.notified() => {}
                () = async {
                    delivery.changed.notified().await;
                    sleep_until(tenure.asked_at + SAVE_PAUSE).await;
                } => {}
            }
            let save = async {
                loop {
                    let progress = delivery.progress();
                    match self.save(tenure.version, progress.clone()).await {
                        Ok(saved) => return saved.zip(Some(progress)),
                        Err(_) => sleep(self.term.poll()).await,
                    }
                }
            };
            match timeout_at(tenure.asked_at + self.term.safe(), save).await {
                Ok(Some((saved, progress))) => {
                    *tenure = saved;
                    delivery.stored.send_replace(progress);
                }
                _ => return,
            }
        }
    }

    /// It reads first, since a save may have been dropped after it was stored.
    async fn leave(&self, mut progress: Progress) -> Result<(), Error> {
        progress.holder = None;
        while let Some(stored) = shared_state::read(&*self.reader.store, &key(&self.name)).await? {
            let known: Progress = shared_state::decode(&stored)?;
            // The host may have had it pass over an event meanwhile.
            if known.cursor > progress.cursor {
                progress.cursor = known.cursor;
                progress.stuck = None;
            }
            progress.alerts = known.alerts;
            if known.holder.as_ref() != Some(&self.holder)
                || self.save(stored.version, progress.clone()).await?.is_some()
            {
                break;
            }
        }
        Ok(())
    }

    async fn save(&self, version: u64, mut progress: Progress) -> Result<Option<Tenure>, Error> {
        progress.seen = self.reader.clock.now();
        let asked_at = Instant::now();
        let write = [shared_state::put(key(&self.name), version, &progress)];
        let version = in_time(self.reader.store.write_values(&write)).await?;
        Ok(version.map(|version| Tenure { version, asked_at }))
    }
}
