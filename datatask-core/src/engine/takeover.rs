//! Takes one run that has no owner: to go on with it, to carry out its cancel, or to abandon it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::clock::{Clock, LeaseTerm};
use super::held::{End, Held};
use super::inbox::RefusedRun;
use super::read::{Loaded, RunReader};
use super::registry::{Registry, TakenRun};
use super::resources::Resources;
use super::unreadable;
use crate::offload::offload;
use crate::run::{Halt, Header, Machine, Remaining, Time};
use crate::store::{CancelRequest, Lease, StoredRun};
use crate::sync::lock;
use crate::{Error, RunId, RunState, Store};

/// How long a run is left alone once the store has refused even its end.
const AVOID_FOR: Duration = Duration::from_secs(600);

pub(super) struct Takeover {
    pub store: Arc<dyn Store>,
    pub reader: Arc<RunReader>,
    pub registry: Arc<Registry>,
    pub resources: Arc<Resources>,
    pub clock: Clock,
    pub term: LeaseTerm,
    /// Until when, and why.
    pub avoided: Mutex<HashMap<RunId, (Instant, String)>>,
}

/// How well this engine suits the work that a run has left, best first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// It needs no executor at all.
    NeedsNothing,
    Fits,
    /// It is cancelled and nothing of it is live, but its clean-up steps cannot run here.
    OnlyToCancel,
    /// With the reason.
    Unfit(String),
}

pub(super) enum Taken {
    Held(Arc<Held>),
    /// Another engine was quicker.
    Owned,
    /// With the reason.
    Unfit(String),
}

impl Takeover {
    /// Whether this engine has all that the run ever needed, which its header alone can tell.
    pub fn surely_fits(&self, run: &StoredRun) -> bool {
        let header = Header::decode(&run.record);
        header.is_ok_and(|header| self.resources.lacking(&header.needs).is_empty())
            && self.reason_to_avoid(&run.record.id).is_none()
    }

    /// Reads the run, without claiming it.
    pub async fn assess(&self, id: &RunId, cancel: Option<CancelRequest>) -> Result<Fit, Error> {
        if let Some(reason) = self.reason_to_avoid(id) {
            return Ok(Fit::Unfit(reason));
        }
        match self.reader.load(id).await {
            Ok(loaded) => Ok(self.resume(loaded, 0, cancel).await.1),
            Err(error) => unreadable::reason(error).map(Fit::Unfit),
        }
    }

    /// Takes the run if it fits at least as well as `worst`. A cancel comes before any launch.
    pub async fn take(
        &self,
        id: &RunId,
        cancel: Option<CancelRequest>,
        worst: Fit,
    ) -> Result<Taken, Error> {
        let Some(lease) = self.store.claim(id, self.term.ttl()).await? else {
            return Ok(Taken::Owned);
        };
        let read = async {
            let loaded = self.load_claimed(&lease).await?;
            let cancel = cancel.max(self.cancel_from_above(&loaded.header).await?);
            Ok((loaded, cancel))
        };
        let reason = match read.await {
            Ok((loaded, cancel)) => match self.resume(loaded, lease.epoch, cancel).await {
                (run, fit) if fit <= worst => {
                    tracing::info!(run = %id, target = run.record.target, "taking over a run");
                    return Ok(Taken::Held(self.registry.adopt(run)));
                }
                (_, Fit::Unfit(reason)) => Ok(reason),
                _ => Ok("it has work left for another engine".to_owned()),
            },
            Err(error) => unreadable::reason(error),
        };
        self.give_up(lease).await;
        reason.map(Taken::Unfit)
    }

    /// A cancel of a child's ancestors, which their owners may not have passed on yet.
    async fn cancel_from_above(&self, child: &Header) -> Result<Option<CancelRequest>, Error> {
        let Some(parent) = &child.parent else {
            return Ok(None);
        };
        let mut requests = self.store.cancel_requests().await?.into_iter();
        let mut request = requests
            .find(|(run, _)| *run == parent.run)
            .map(|(_, it)| it);
        if let Some(run) = self.store.run(&parent.run).await?
            && let Ok(header) = Header::decode(&run.record)
        {
            request = request.max(Box::pin(self.cancel_from_above(&header)).await?);
        }
        let least = if parent.cleans_up {
            CancelRequest::Force
        } else {
            CancelRequest::Cancel
        };
        Ok(request.filter(|request| *request >= least))
    }

    /// Ends the run in `state`, and returns what may remain of it. `None` if it has an owner.
    pub async fn abandon(
        &self,
        id: &RunId,
        state: RunState,
        message: String,
    ) -> Result<Option<Vec<String>>, Error> {
        let Some(lease) = self.store.claim(id, self.term.ttl()).await? else {
            return Ok(None);
        };
        let loaded = match self.load_claimed(&lease).await {
            Ok(loaded) => loaded,
            Err(error) => {
                let ended = unreadable::end(&*self.store, &lease, self.clock.now(), state, error);
                let warning = ended.await;
                self.give_up(lease).await;
                return Ok(Some(vec![warning?]));
            }
        };
        let known = loaded.model.warnings().len();
        let children = loaded.model.live_children();
        self.kill(&children).await?;
        let abandon = move |machine: &mut Machine, now| machine.abandon(now, state, message);
        let (mut run, ()) = self.decide(loaded, lease.epoch, abandon).await;
        // Nothing is left to try if the store refuses this.
        run.refusals = 2;
        self.registry.adopt(run).ending().await;
        let status = self.reader.status(id).await?;
        if status.warnings().len() == known {
            let reason = self.reason_to_avoid(id);
            let reason = reason.unwrap_or_else(|| "its end was not stored".to_owned());
            return Err(Error::Conflict(format!(
                "cannot abandon run {id}: {reason}"
            )));
        }
        // The first is the message.
        let mut remains = status.warnings()[known + 1..].to_vec();
        remains.extend(self.abandon_children(&children, state).await?);
        Ok(Some(remains))
    }

    /// Before their parent ends, so that no crash can leave them running unasked.
    async fn kill(&self, children: &[RunId]) -> Result<(), Error> {
        for child in children {
            self.store
                .request_cancel(child, CancelRequest::Force)
                .await?;
        }
        Ok(())
    }

    /// Returns what may remain of them. One whose owner lives is left to that owner, which kills it.
    async fn abandon_children(
        &self,
        children: &[RunId],
        state: RunState,
    ) -> Result<Vec<String>, Error> {
        let give_up_at = Instant::now() + self.term.ttl() + self.term.poll();
        let mut remains = Vec::new();
        for child in children {
            while self
                .store
                .run(child)
                .await?
                .is_some_and(|it| it.progress.open)
            {
                let message = "its parent was abandoned".to_owned();
                match Box::pin(self.abandon(child, state, message)).await? {
                    Some(warnings) => {
                        remains.extend(warnings);
                        break;
                    }
                    None if Instant::now() > give_up_at => break,
                    None => sleep(self.term.poll() / 4).await,
                }
            }
        }
        Ok(remains)
    }

    /// Ends with the driver.
    pub async fn fail_refused_runs(self: Arc<Self>, mut runs: mpsc::UnboundedReceiver<RefusedRun>) {
        while let Some(run) = runs.recv().await {
            let takeover = self.clone();
            tokio::spawn(async move { takeover.fail_refused(run).await });
        }
    }

    /// Goes back to what is stored, and fails the run: first with its clean-up steps, then at once.
    async fn fail_refused(&self, refused: RefusedRun) {
        let RefusedRun { held, error, .. } = &refused;
        let id = &held.record.id;
        let message = format!("the store refused to record it: {error}");
        tracing::warn!(run = %id, error, "the store refused a run's write; failing the run");
        let load = self.reader.retry_unavailable(|| self.reader.load(id));
        match (held.refusals, load.await) {
            (refusals @ 0..2, Ok(loaded)) => {
                let cleans_up = refusals == 0 && loaded.model.can_halt(Halt::FailFast);
                if !cleans_up && let Err(error) = self.kill(&loaded.model.live_children()).await {
                    tracing::warn!(run = %id, %error, "could not end its child runs");
                }
                let fail = move |machine: &mut Machine, now| {
                    if cleans_up {
                        machine.resume(now, Some((Halt::FailFast, message)));
                    } else {
                        machine.abandon(now, RunState::Failed, message);
                    }
                };
                let (mut run, ()) = self.decide(loaded, held.lease.epoch, fail).await;
                run.refusals = refusals + 1;
                self.registry.adopt(run);
            }
            _ => {
                let mut avoided = lock(&self.avoided);
                avoided.retain(|_, (until, _)| *until > Instant::now());
                avoided.insert(id.clone(), (Instant::now() + AVOID_FOR, message));
            }
        }
        let is_replaced = self.registry.get(id).is_some_and(|it| it.id != held.id);
        self.registry.remove(held, End::AskTheStore);
        if !is_replaced {
            self.give_up(held.lease.clone()).await;
        }
    }

    fn reason_to_avoid(&self, id: &RunId) -> Option<String> {
        let avoided = lock(&self.avoided);
        let (until, reason) = avoided.get(id)?;
        (*until > Instant::now()).then(|| reason.clone())
    }

    async fn resume(
        &self,
        loaded: Loaded,
        epoch: u64,
        cancel: Option<CancelRequest>,
    ) -> (TakenRun, Fit) {
        let resume = move |machine: &mut Machine, now| {
            machine.resume(now, cancel.and_then(|request| machine.halt_for(request)));
            machine.remaining()
        };
        let (run, remaining) = self.decide(loaded, epoch, resume).await;
        (run, self.fit(&remaining))
    }

    fn fit(&self, remaining: &Remaining) -> Fit {
        let mut lacking = self.resources.lacking(&remaining.live);
        let ahead = self.resources.lacking(&remaining.ahead);
        if remaining.live.is_empty() && remaining.ahead.is_empty() {
            Fit::NeedsNothing
        } else if lacking.is_empty() && ahead.is_empty() {
            Fit::Fits
        } else if lacking.is_empty() && remaining.is_cancelled {
            Fit::OnlyToCancel
        } else {
            lacking.add(&ahead);
            Fit::Unfit(format!("it needs {lacking}, which this engine lacks"))
        }
    }

    async fn decide<T: Send + 'static>(
        &self,
        loaded: Loaded,
        epoch: u64,
        decide: impl FnOnce(&mut Machine, Time) -> T + Send + 'static,
    ) -> (TakenRun, T) {
        let now = self.clock.now();
        offload(loaded.model.size() + loaded.model.plan.size(), move || {
            let record = loaded.run.record;
            let mut machine = Machine::new(record.id.clone(), loaded.header, loaded.model)
                .with_labels(record.labels.clone());
            let result = decide(&mut machine, now);
            let run = TakenRun {
                record,
                epoch,
                sequence: loaded.sequence,
                machine,
                refusals: 0,
            };
            (run, result)
        })
        .await
    }

    /// A very large run can take longer to read than a lease lasts. A lease that is lost all the
    /// same shows at the first commit.
    async fn load_claimed(&self, lease: &Lease) -> Result<Loaded, Error> {
        let keep_lease = async {
            loop {
                sleep(self.term.renewal_pause()).await;
                self.renew(lease, self.term.ttl()).await;
            }
        };
        tokio::select! {
            biased;
            loaded = self.reader.load(&lease.run) => loaded,
            never = keep_lease => never,
        }
    }

    async fn give_up(&self, lease: Lease) {
        self.renew(&lease, Duration::ZERO).await;
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) {
        if let Err(error) = self.store.renew(std::slice::from_ref(lease), ttl).await {
            tracing::debug!(run = %lease.run, %error, "could not change a lease");
        }
    }
}
