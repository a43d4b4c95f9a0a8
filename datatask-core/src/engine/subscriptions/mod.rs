//! Named cursors on the store's events, each handled by one engine at a time.

mod delivery;
mod events;
mod stored;
mod worker;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::stored::key;
use self::worker::Worker;
use super::alerts;
use super::clock::LeaseTerm;
use super::lifecycle::Phase;
use super::read::RunReader;
use super::shared_state;
use super::submission::check_name;
use crate::sync::lock;
use crate::{Error, Event, EventCursor, RunSummary};
pub(super) use delivery::{Consumer, Delivery, Handler, HandlerError, boxed};
pub(super) use events::EventHandler;
pub(super) use stored::{Progress, Stored as StoredSubscription};

/// The subscriptions in an engine's store. Each is a name, and a cursor on the store's events.
///
/// Its handler gets every event **at least once and in order**. Give it to each replica under the
/// same name: one runs it, and another goes on from its cursor when that one stops or dies. After a
/// crash the last quarter of a second is repeated, so make the handler safe to repeat.
///
/// A handler that fails or panics is given the same event again, with backoff up to a minute.
/// Meanwhile it shows in [health](crate::Engine::health), and delays no run or other subscription.
///
/// ```
/// use datatask_core::{Engine, Manifest, RunState, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
/// let (ledger, mut billed) = tokio::sync::mpsc::unbounded_channel();
/// engine.subscriptions().on_run_end("billing", move |run| {
///     let ledger = ledger.clone();
///     async move { Ok(ledger.send((run.id().clone(), run.state()))?) }
/// }).await?;
///
/// let run = engine.run(Manifest::builder("export").build()?).await?;
/// assert_eq!(billed.recv().await, Some((run.id().clone(), RunState::Succeeded)));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Subscriptions {
    reader: Arc<RunReader>,
    term: LeaseTerm,
    workers: Arc<Mutex<HashMap<String, Arc<Worker>>>>,
    /// Each worker's task holds a receiver.
    running: watch::Sender<()>,
}

impl Subscriptions {
    pub(super) fn new(reader: Arc<RunReader>, term: LeaseTerm) -> Self {
        Self {
            reader,
            term,
            workers: Arc::default(),
            running: watch::Sender::new(()),
        }
    }

    /// Gives `handler` each event, until the engine stops. A name that is new starts from now.
    ///
    /// # Errors
    /// [`Error::Conflict`] if this engine handles the name already.
    pub async fn on_event<F, Fut>(&self, name: &str, handler: F) -> Result<(), Error>
    where
        F: Fn(Event) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.subscribe(name, EventHandler::Events(boxed(handler)))
            .await
    }

    /// Like [`on_event`](Self::on_event), with the summary of each run that ends.
    pub async fn on_run_end<F, Fut>(&self, name: &str, handler: F) -> Result<(), Error>
    where
        F: Fn(RunSummary) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.subscribe(name, EventHandler::RunEnds(boxed(handler)))
            .await
    }

    /// Every subscription in the store, ordered by name.
    pub async fn list(&self) -> Result<Vec<SubscriptionStatus>, Error> {
        let now = self.reader.clock.now();
        let status = |stored: StoredSubscription| SubscriptionStatus {
            problem: stored.fault(now).map(|fault| fault.message().to_owned()),
            cursor: stored.progress.ok().map(|progress| progress.cursor),
            name: stored.name,
        };
        let all = StoredSubscription::all(&*self.reader.store).await?;
        Ok(all.into_iter().map(status).collect())
    }

    /// Passes over the event that a subscription is stuck on, and drops a handler that hangs on it.
    ///
    /// # Errors
    /// [`Error::Conflict`] if it is not stuck.
    pub async fn skip(&self, name: &str) -> Result<(), Error> {
        if self.edit(name, Progress::skip).await? {
            return Ok(());
        }
        let message = format!("the subscription {name:?} is not stuck on any event");
        Err(Error::Conflict(message))
    }

    /// Deletes a subscription's cursor, which ends its handlers in every engine, and says whether
    /// there was one. Do so for one that is no longer wanted, since it holds up pruning.
    pub async fn remove(&self, name: &str) -> Result<bool, Error> {
        let removed = self.delete(name).await?;
        // Alerts are raised only for as long as someone subscribes to them.
        if alerts::subscriber_of(name).is_some() {
            let others = StoredSubscription::all(&*self.reader.store).await?;
            if others
                .iter()
                .all(|it| alerts::subscriber_of(&it.name).is_none())
            {
                self.delete(alerts::RAISER).await?;
            }
        }
        Ok(removed)
    }

    /// Returns once every handler has ended. They do so soon after the engine has stopped.
    pub(super) async fn ended(&self) {
        self.running.closed().await;
    }

    fn key(&self, name: &str) -> Result<String, Error> {
        check_name("subscription", name)?;
        shared_state::require(&*self.reader.store)?;
        Ok(key(name))
    }

    async fn subscribe(&self, name: &str, handler: EventHandler) -> Result<(), Error> {
        if name == alerts::RAISER || alerts::subscriber_of(name).is_some() {
            let message =
                format!("the subscription {name:?} belongs to the alerts; take another name");
            return Err(Error::Conflict(message));
        }
        self.create_at_end(name).await?;
        self.start(name, handler)
    }

    /// Runs `consumer` whenever this engine holds the subscription, which must be stored already.
    pub(super) fn start(&self, name: &str, consumer: impl Consumer) -> Result<(), Error> {
        let running = self.running.subscribe();
        self.reader.lifecycle.refuse_from(Phase::Closing)?;
        let worker = Arc::new(Worker::new(
            name,
            Box::new(consumer),
            self.reader.clone(),
            self.term,
        ));
        match lock(&self.workers).entry(name.to_owned()) {
            Entry::Vacant(entry) => entry.insert(worker.clone()),
            Entry::Occupied(_) => return Err(handled_already(name)),
        };
        let workers = self.workers.clone();
        tokio::spawn(async move {
            worker.run().await;
            lock(&workers).retain(|_, other| !Arc::ptr_eq(other, &worker));
            drop(running);
        });
        Ok(())
    }

    /// Fails as [`start`](Self::start) would if this engine has a consumer for it.
    pub(super) fn refuse_second_handler(&self, name: &str) -> Result<(), Error> {
        if lock(&self.workers).contains_key(name) {
            return Err(handled_already(name));
        }
        Ok(())
    }

    /// Stores one that starts with the next event, unless it is there already.
    pub(super) async fn create_at_end(&self, name: &str) -> Result<(), Error> {
        let cursor = EventCursor::after_entry(self.reader.store.feed(0, 0).await?.head);
        let progress = Progress::new(cursor, self.reader.clock.now());
        self.create(name, &progress).await
    }

    /// Does nothing if it is there already.
    pub(super) async fn create(&self, name: &str, progress: &Progress) -> Result<(), Error> {
        let write = shared_state::put(self.key(name)?, 0, progress);
        self.reader.store.write_values(&[write]).await?;
        Ok(())
    }

    /// Stores what `change` makes of it, if that says that it changed anything, and says the same.
    pub(super) async fn edit(
        &self,
        name: &str,
        change: impl Fn(&mut Progress) -> bool,
    ) -> Result<bool, Error> {
        let (store, key) = (&*self.reader.store, self.key(name)?);
        while let Some(stored) = shared_state::read(store, &key).await? {
            let mut progress = shared_state::decode(&stored)?;
            if !change(&mut progress) {
                return Ok(false);
            }
            let write = shared_state::put(&key, stored.version, &progress);
            if store.write_values(&[write]).await?.is_some() {
                if let Some(worker) = lock(&self.workers).get(name) {
                    worker.edited.notify_one();
                }
                return Ok(true);
            }
        }
        Err(Error::NotFound(format!(
            "there is no subscription {name:?}"
        )))
    }

    async fn delete(&self, name: &str) -> Result<bool, Error> {
        let removed = shared_state::remove(&*self.reader.store, &self.key(name)?).await?;
        if let Some(worker) = lock(&self.workers).remove(name) {
            worker.edited.notify_one();
        }
        Ok(removed)
    }
}

fn handled_already(name: &str) -> Error {
    Error::Conflict(format!(
        "this engine handles the subscription {name:?} already; give each handler a name of its own"
    ))
}

impl fmt::Debug for Subscriptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscriptions").finish_non_exhaustive()
    }
}

/// A subscription at one moment. It serialises with a key for each method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionStatus {
    name: String,
    cursor: Option<EventCursor>,
    problem: Option<String>,
}

impl SubscriptionStatus {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How far it has got, as stored. `None` if that cannot be read.
    pub fn cursor(&self) -> Option<EventCursor> {
        self.cursor
    }

    /// What is wrong with it, as health says.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
