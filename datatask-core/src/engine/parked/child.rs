//! Sees one `pipeline` step through: creates its child run, passes stops on, and reports its end.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::engine::admission::{Admission, EarlierRun};
use crate::engine::background::catch_panic;
use crate::engine::held::{End, Held};
use crate::engine::inbox::Message;
use crate::engine::read::RunReader;
use crate::engine::takeover::{Fit, Takeover};
use crate::run::{Child, Header, NodeId, Parking};
use crate::store::{CancelRequest, StoreErrorKind, StoredRun};
use crate::{Error, Outcome, Reason, RunId, RunState, Stop};

/// How often a child that another engine holds is looked at.
const POLL: Duration = Duration::from_millis(200);

/// The wall clock is read at least this often on the way to a deadline, since it can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// What all an engine's `pipeline` steps work with.
pub(in crate::engine) struct Children {
    pub admission: Arc<Admission>,
    pub reader: Arc<RunReader>,
    pub takeover: Arc<Takeover>,
}

pub(in crate::engine) struct ChildStep {
    pub children: Arc<Children>,
    pub parent: Arc<Held>,
    pub node: NodeId,
    pub parking: Parking,
    pub id: RunId,
    pub child: Result<Child, String>,
    pub stop: watch::Receiver<Option<Stop>>,
}

impl ChildStep {
    pub async fn run(self) {
        let outcome = match catch_panic(self.follow()).await {
            Ok(Ok(outcome)) => outcome,
            // The next owner goes on with it.
            Ok(Err(error)) if error.store_kind() == Some(StoreErrorKind::Unavailable) => return,
            Ok(Err(error)) => self.give_up(error.to_string()).await,
            Err(panic) => {
                self.give_up(format!("the store or an executor panicked: {panic}"))
                    .await
            }
        };
        self.send(Message::Unpark(
            self.parent.id,
            self.node,
            Box::new(outcome),
        ));
    }

    fn reader(&self) -> &RunReader {
        &self.children.reader
    }

    fn send(&self, message: Message) {
        self.reader().registry.inbox.send(message);
    }

    async fn follow(&self) -> Result<Outcome, Error> {
        let child = match &self.child {
            Ok(child) => child,
            Err(message) => return Ok(Outcome::failed(Reason::BadInput, message)),
        };
        let mut held = None;
        if !child.was_created {
            match self.create(child).await {
                Ok(created) => held = created,
                Err(Error::Invalid(invalid)) => {
                    let message = format!("cannot start its child run: {invalid}");
                    return Ok(Outcome::failed(Reason::BadInput, message));
                }
                Err(error) => return Err(error),
            }
        }
        tokio::select! {
            biased;
            error = self.pass_stops_on() => Err(error),
            ended = self.ending(held) => ended,
            never = self.note_creation(), if !child.was_created => match never {},
        }
    }

    /// After a pause, since a child that ends within it needs no commit for this.
    async fn note_creation(&self) -> Infallible {
        sleep(POLL).await;
        self.send(Message::ChildCreated(self.parent.id, self.node));
        std::future::pending().await
    }

    /// `None` if a former owner has created it.
    async fn create(&self, child: &Child) -> Result<Option<Arc<Held>>, Error> {
        let Children {
            admission,
            reader,
            takeover,
        } = &*self.children;
        let prepare = || async {
            let earlier = self.child_to_retry(child).await?;
            let labels = self.parent.record.labels.clone();
            let mut submission = admission.plan_child(child.clone(), labels, earlier).await?;
            // It is stored all the same, or a former owner that is only slow could still start it.
            submission.is_cancelled = self.cancel_request().is_some();
            admission.prepare_as(self.id.clone(), submission).await
        };
        let exists = || async { Ok(reader.store.run(&self.id).await?.is_some()) };
        if reader.retry_unavailable(exists).await? {
            return Ok(None);
        }
        let (run, machine) = reader.retry_unavailable(prepare).await?;
        let create = || async { Ok(reader.store.create_run(&run, takeover.term.ttl()).await?) };
        reader.retry_unavailable(create).await?;
        // Two owners of the parent may both get here, and only one stored the child. Its header says which.
        let stored = reader
            .retry_unavailable(|| reader.stored_run(&self.id))
            .await?;
        let is_ours = stored.record.header == run.record.header;
        Ok(is_ours.then(|| reader.registry.adopt_new(run, machine)))
    }

    /// One that has been pruned or damaged leaves nothing to keep.
    async fn child_to_retry(&self, child: &Child) -> Result<Option<EarlierRun>, Error> {
        let Some(id) = &child.header.retry_of else {
            return Ok(None);
        };
        match self.reader().load(id).await {
            Ok(loaded) => Ok(Some(loaded.into())),
            Err(error) if error.store_kind() == Some(StoreErrorKind::Unavailable) => Err(error),
            Err(_) => Ok(None),
        }
    }

    fn is_overdue(&self) -> bool {
        let now = self.reader().clock.now();
        self.parking
            .deadline
            .is_some_and(|deadline| deadline <= now)
    }

    fn cancel_request(&self) -> Option<CancelRequest> {
        match *self.stop.borrow() {
            Some(Stop::Kill) => Some(CancelRequest::Force),
            Some(_) => Some(CancelRequest::Cancel),
            None => self.is_overdue().then_some(CancelRequest::Cancel),
        }
    }

    async fn pass_stops_on(&self) -> Error {
        let (clock, mut stop, mut passed_on) = (&self.reader().clock, self.stop.clone(), None);
        loop {
            if let Some(request) = self.cancel_request().filter(|it| Some(*it) > passed_on) {
                if let Err(error) = self.cancel(request).await {
                    return error;
                }
                passed_on = Some(request);
            }
            let deadline = self.parking.deadline.filter(|_| passed_on.is_none());
            let left = deadline.map(|time| time.since(clock.now()).min(clock.poll(LONGEST_SLEEP)));
            tokio::select! {
                Ok(()) = stop.changed() => {}
                () = sleep(left.unwrap_or_default()), if left.is_some() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn cancel(&self, request: CancelRequest) -> Result<(), Error> {
        let reader = self.reader();
        if let Some(held) = reader.registry.get(&self.id) {
            self.send(Message::Cancel(held.id, request));
        }
        let store = || async { Ok(reader.store.request_cancel(&self.id, request).await?) };
        reader.retry_unavailable(store).await
    }

    /// Waits until the child has ended, and its workloads have been removed.
    async fn ending(&self, mut held: Option<Arc<Held>>) -> Result<Outcome, Error> {
        let (reader, id) = (self.reader(), &self.id);
        let mut owned_at = Instant::now();
        loop {
            if let Some(held) = held.take().or_else(|| reader.registry.get(id))
                && let End::Closed(model) = held.ending().await
            {
                let outcome = Child::outcome(id, &Header::decode(&held.record)?, model);
                return Ok(self.explain(outcome, model.state));
            }
            let stored = reader.retry_unavailable(|| reader.stored_run(id)).await?;
            let progress = &stored.progress;
            let is_forced = self.cancel_request() == Some(CancelRequest::Force);
            if !progress.open || (is_forced && progress.state.is_final()) {
                let loaded = reader.retry_unavailable(|| reader.load(id)).await?;
                let outcome = Child::outcome(id, &loaded.header, &loaded.model);
                return Ok(self.explain(outcome, progress.state));
            }
            // Its owner gets time to renew, as after an outage of the store.
            if stored.leased {
                owned_at = Instant::now();
            } else if owned_at.elapsed() > self.children.takeover.term.renewal_pause() {
                owned_at = Instant::now();
                if let Err(error) = self.take_over(&stored).await {
                    tracing::debug!(run = %id, %error, "could not take a child run over");
                }
            }
            sleep(POLL).await;
        }
    }

    /// Even in an engine that does not recover, since the parent could never end otherwise.
    async fn take_over(&self, child: &StoredRun) -> Result<(), Error> {
        let takeover = &self.children.takeover;
        if takeover.surely_fits(child) {
            let mut requests = takeover.store.cancel_requests().await?.into_iter();
            let cancel = requests.find(|(run, _)| *run == self.id).map(|(_, it)| it);
            takeover.take(&self.id, cancel, Fit::OnlyToCancel).await?;
        }
        Ok(())
    }

    /// A cancel that came from the parent is no failure of the child's.
    fn explain(&self, outcome: Outcome, state: RunState) -> Outcome {
        match state {
            RunState::Cancelled if self.stop.borrow().is_some() => Outcome::stopped(),
            RunState::Cancelled if self.is_overdue() => self.parking.timed_out(),
            _ => outcome,
        }
    }

    /// A child that cannot be followed must not outlive its step.
    async fn give_up(&self, why: String) -> Outcome {
        if let Ok(Err(error)) = catch_panic(self.cancel(CancelRequest::Force)).await {
            tracing::warn!(run = %self.id, %error, "could not cancel a child run");
        }
        let message = format!("cannot follow its child run {}: {why}", self.id);
        Outcome::failed(Reason::ChildRun, message)
    }
}
