//! Alerts: raised once into a log in the store, and handed from there to each subscriber.
//!
//! Raising is one subscription on the events, and each subscriber is one on the log.

mod alert;
mod conditions;
mod failure;
mod filter;
mod links;
mod log;
mod mailbox;
mod raiser;
mod runs;
mod status;
mod subject;
mod subjects;
mod subscriber;
mod text;

use std::fmt;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use self::log::Log;
use self::mailbox::Mailboxes;
use self::raiser::{Raiser, Watch};
use self::runs::RunAlerts;
use self::subjects::Subjects;
use self::subscriber::Subscriber;
use super::lifecycle::Phase;
use super::monitor::Monitor;
use super::read::RunReader;
use super::shared_state;
use super::submission::check_name;
use super::subscriptions::{
    EventHandler, HandlerError, Progress, StoredSubscription, Subscriptions, boxed,
};
use crate::health::{Fault, FaultKind};
use crate::store::StoreErrorKind;
use crate::{Error, EventCursor};
pub use alert::{Alert, AlertKind};
pub(super) use conditions::Conditions;
pub use filter::Filter;
pub(super) use mailbox::Mailbox;
pub use status::{AlertStatus, Delivery, DeliveryState};

/// The name of the subscription that raises them.
pub(super) const RAISER: &str = "alerts";
const SUBSCRIBER_PREFIX: &str = "alerts/";

const MAX_LISTED: usize = 1000;

/// The name of the subscriber whose subscription this is, if it is one's.
pub(super) fn subscriber_of(subscription: &str) -> Option<&str> {
    subscription.strip_prefix(SUBSCRIBER_PREFIX)
}

/// Nobody would be told that nobody is told.
pub(super) fn missing_raiser(subscriptions: &[StoredSubscription]) -> Option<Fault> {
    let names = || subscriptions.iter().map(|it| it.name.as_str());
    let is_missing =
        names().any(|name| subscriber_of(name).is_some()) && names().all(|name| name != RAISER);
    is_missing.then(|| {
        let message = "it was removed, so no alert is raised";
        Fault::new(
            FaultKind::Subscription,
            RAISER,
            message,
            "restart an engine that subscribes to alerts",
        )
    })
}

/// The alerts in an engine's store. See [`alert`](crate::alert).
#[derive(Clone)]
pub struct Alerts {
    reader: Arc<RunReader>,
    subscriptions: Subscriptions,
    conditions: Arc<Conditions>,
    monitor: Arc<Monitor>,
    log: Arc<Log>,
    /// Where the dashboard is.
    url: Option<String>,
    /// This engine's raiser holds a receiver.
    raising: watch::Sender<()>,
}

impl Alerts {
    pub(super) fn new(
        conditions: Conditions,
        subscriptions: Subscriptions,
        monitor: Arc<Monitor>,
    ) -> Self {
        let reader = conditions.takeover.reader.clone();
        Self {
            log: Arc::new(Log {
                store: reader.store.clone(),
                appended: Notify::new(),
            }),
            url: conditions.admission.values.url.clone(),
            conditions: Arc::new(conditions),
            raising: watch::Sender::new(()),
            reader,
            subscriptions,
            monitor,
        }
    }

    /// Gives `handler` each alert that `filter` admits, **at least once and in order**, until the engine
    /// stops. A name that is new starts from now. Subscribe in each replica, and at each start. An engine
    /// with an environment gets no alert of another.
    ///
    /// It is the [subscription](Subscriptions) `alerts/NAME`: one engine at a time runs it, and a handler
    /// that fails gets the same alert again, with the same id, while it shows in health.
    ///
    /// # Errors
    /// [`Error::Conflict`] if this engine handles the name already.
    pub async fn subscribe<F, Fut>(
        &self,
        name: &str,
        filter: Filter,
        handler: F,
    ) -> Result<(), Error>
    where
        F: Fn(Alert) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        check_name("subscriber", name)?;
        filter.check()?;
        shared_state::require(&*self.reader.store)?;
        self.reader.lifecycle.refuse_from(Phase::Closing)?;
        let subscription = format!("{SUBSCRIBER_PREFIX}{name}");
        self.subscriptions.refuse_second_handler(&subscription)?;
        self.store_mailbox(&subscription, filter).await?;
        self.start_raising().await?;
        let subscriber = Subscriber {
            name: name.to_owned(),
            handler: boxed(handler),
            log: self.log.clone(),
            url: self.url.clone(),
            raising: self.raising.clone(),
        };
        self.subscriptions.start(&subscription, subscriber)
    }

    /// Up to `limit` of the stored alerts, and at most 1,000, newest first. For the next page, pass the
    /// [position](AlertStatus::position) of the last as `before`.
    pub async fn list(&self, before: Option<u64>, limit: usize) -> Result<Vec<AlertStatus>, Error> {
        if !self.reader.store.keeps_values() {
            return Ok(Vec::new());
        }
        let head = self.log.head().await?;
        let last = before.map_or(head.last, |it| head.last.min(it.saturating_sub(1)));
        let after = last.saturating_sub(limit.min(MAX_LISTED) as u64);
        let entries = self.log.read(after.max(head.pruned) + 1..=last).await?;
        let mailboxes = Mailboxes::read(&*self.reader.store).await?;
        let mut listed = Vec::new();
        for (position, entry) in entries.into_iter().rev() {
            match entry {
                Ok(log::Entry { alert, to }) => listed.push(AlertStatus {
                    alert: alert.linked_to(self.url.as_deref()),
                    position,
                    deliveries: to
                        .into_iter()
                        .map(|name| mailboxes.delivery(name, position))
                        .collect(),
                }),
                Err(error) => tracing::warn!(%error, "ignoring an alert"),
            }
        }
        Ok(listed)
    }

    /// Raises a [test](AlertKind::Test) alert for every subscriber, from any process.
    ///
    /// # Errors
    /// [`Error::Conflict`] if there is no subscriber.
    pub async fn raise_test(&self) -> Result<Alert, Error> {
        let mut alert = Alert::test(self.reader.clock.utc());
        alert.url = Some(links::ALERTS.to_owned());
        let entries = [Mailboxes::read(&*self.reader.store)
            .await?
            .address(alert.clone())];
        if entries[0].to.is_empty() {
            let message =
                "nobody subscribes to alerts; start a server with `notify` in its configuration";
            return Err(Error::Conflict(message.to_owned()));
        }
        while !self
            .log
            .append(self.log.head().await?, &entries, Vec::new())
            .await?
        {}
        Ok(alert.linked_to(self.url.as_deref()))
    }

    /// A known subscriber keeps its place, and takes the new filter for the alerts to come.
    async fn store_mailbox(&self, subscription: &str, filter: Filter) -> Result<(), Error> {
        let last = self.log.head().await?.last;
        let mut progress = Progress::new(EventCursor::after_entry(last), self.reader.clock.now());
        let environment = &self.conditions.admission.resources.environment;
        progress.alerts = Some(Mailbox::new(filter.clone(), environment.clone(), last + 1));
        self.subscriptions.create(subscription, &progress).await?;
        let set_filter = |progress: &mut Progress| {
            let mailbox = progress.alerts.as_mut();
            mailbox.is_some_and(|it| it.choose(&filter, environment))
        };
        match self.subscriptions.edit(subscription, set_filter).await {
            // One that cannot be read shows in health, and must not keep the engine from starting.
            Err(error) if error.store_kind() == Some(StoreErrorKind::Corrupt) => Ok(()),
            result => result.map(drop),
        }
    }

    async fn start_raising(&self) -> Result<(), Error> {
        self.subscriptions.create_at_end(RAISER).await?;
        let subjects = Subjects(self.log.clone());
        let runs = Arc::new(RunAlerts {
            reader: self.reader.clone(),
            subjects: subjects.clone(),
        });
        let on_event = move |event| {
            let runs = runs.clone();
            async move { Ok(runs.on_event(&event).await?) }
        };
        let raiser = Raiser {
            events: EventHandler::Events(boxed(on_event)),
            watch: Watch {
                conditions: self.conditions.clone(),
                subjects,
                clock: self.reader.clock.clone(),
                monitor: self.monitor.clone(),
            },
            _raising: self.raising.subscribe(),
        };
        match self.subscriptions.start(RAISER, raiser) {
            // An earlier subscriber has started it.
            Err(Error::Conflict(_)) => Ok(()),
            result => result,
        }
    }
}

impl fmt::Debug for Alerts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alerts").finish_non_exhaustive()
    }
}
