//! Finds out what is wrong, by asking the store and the backends.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use super::alerts::missing_raiser;
use super::background::catch_panic;
use super::clock::LeaseTerm;
use super::lifecycle::{Lifecycle, Phase};
use super::monitor::Monitor;
use super::overlap::ActiveRun;
use super::registry::Registry;
use super::resources::Resources;
use super::schedules::ScheduleStore;
use super::subscriptions::StoredSubscription;
use super::takeover::{Fit, Takeover};
use super::triggers::TriggerStore;
use crate::health::{Fault, FaultKind, Health};
use crate::store::{StoreError, StoreErrorKind};
use crate::{Catalog, Error, Executor, RunId, Store};

const STORE_TIMEOUT: Duration = Duration::from_secs(4);
const BACKEND_TIMEOUT: Duration = Duration::from_secs(5);
const SURVEY_TIMEOUT: Duration = Duration::from_secs(20);

/// A probe's answer serves for this long, so that callers cannot make the engine write much.
const PROBE_LASTS: Duration = Duration::from_secs(1);

/// More runs with no owner than this are listed without being read.
const MAX_ASSESSED: usize = 100;

pub(super) struct HealthCheck {
    pub store: Arc<dyn Store>,
    pub catalog: Arc<dyn Catalog>,
    pub resources: Arc<Resources>,
    pub registry: Arc<Registry>,
    pub takeover: Arc<Takeover>,
    pub schedules: Arc<ScheduleStore>,
    pub triggers: Arc<TriggerStore>,
    pub monitor: Arc<Monitor>,
    pub lifecycle: Lifecycle,
    pub term: LeaseTerm,
    pub recovers: bool,
    /// When the store was last probed, and what was wrong.
    pub last_probe: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
}

impl HealthCheck {
    pub async fn check(&self) -> Health {
        let probes = self.resources.executors();
        let probes = probes.map(|(name, executor)| probe_backend(name, &**executor));
        let (writable, survey, backends) = tokio::join!(
            self.check_store(),
            timeout(SURVEY_TIMEOUT, self.survey()),
            join_all(probes)
        );
        let mut faults = self.monitor.faults();
        faults.extend(backends.into_iter().flatten());
        faults.extend(self.catalog.staleness().map(|why| {
            let fix = "mend its source; changes to definitions do not arrive until then";
            Fault::new(FaultKind::Catalog, "source", why, fix)
        }));
        match writable {
            Ok(()) => {}
            Err(Error::ShutDown) => faults.push(Fault::new(
                FaultKind::Task,
                "driver",
                "the engine has stopped, and runs nothing",
                "start another",
            )),
            Err(error) => faults.push(store_fault(error.to_string())),
        }
        match survey {
            Ok(Ok(found)) => faults.extend(found),
            Ok(Err(error)) => faults.push(store_fault(error.to_string())),
            Err(_) => faults.push(store_fault("it does not answer reads".to_owned())),
        }
        Health::new(faults)
    }

    pub async fn check_store(&self) -> Result<(), Error> {
        self.lifecycle.refuse_from(Phase::Stopped)?;
        let problem = match self.monitor.commit_problem(self.term.ttl()) {
            Some(problem) => Some(problem),
            None => self.probe_store().await,
        };
        match problem {
            Some(problem) => Err(StoreError::new(StoreErrorKind::Unavailable, problem).into()),
            None => Ok(()),
        }
    }

    async fn probe_store(&self) -> Option<String> {
        let mut last = self.last_probe.lock().await;
        if let Some((time, problem)) = &*last
            && time.elapsed() < PROBE_LASTS
        {
            return problem.clone();
        }
        let problem = match timeout(STORE_TIMEOUT, self.store.probe()).await {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("the store is unavailable: a write got no answer in 4 s".to_owned()),
        };
        *last = Some((Instant::now(), problem.clone()));
        problem
    }

    /// The faults of the store's runs, schedules, triggers and subscriptions.
    async fn survey(&self) -> Result<Vec<Fault>, Error> {
        let stranded = self.stranded_runs().await?;
        let ids: HashSet<_> = stranded.iter().map(|(id, _)| id).collect();
        let mut blockers = Vec::new();
        if !stranded.is_empty() {
            blockers = ActiveRun::list(&*self.store, None).await?;
            blockers.retain(|run| ids.contains(&run.id));
        }
        let mut faults = self.schedules.faults(&blockers).await?;
        faults.extend(self.triggers.faults(&blockers).await?);
        faults.extend(stranded.into_iter().map(|(_, fault)| fault));
        let (subscriptions, now) = (
            StoredSubscription::all(&*self.store).await?,
            self.takeover.clock.now(),
        );
        faults.extend(subscriptions.iter().filter_map(|it| it.fault(now)));
        faults.extend(missing_raiser(&subscriptions));
        Ok(faults)
    }

    async fn stranded_runs(&self) -> Result<Vec<(RunId, Fault)>, Error> {
        let mut orphans = self.store.orphans().await?;
        orphans.retain(|run| self.registry.get(&run.record.id).is_none());
        let cancels: HashMap<_, _> = self.store.cancel_requests().await?.into_iter().collect();
        let mut stranded = Vec::new();
        for (index, run) in orphans.into_iter().enumerate() {
            let id = &run.record.id;
            let fit = if index < MAX_ASSESSED {
                self.takeover.assess(id, cancels.get(id).copied()).await?
            } else if self.takeover.surely_fits(&run) {
                Fit::Fits
            } else {
                Fit::Unfit("it may need what this engine lacks".to_owned())
            };
            let (why, fix) = match &fit {
                Fit::Unfit(reason) => (
                    reason.as_str(),
                    format!(
                        "start an engine with its executors, scope, pools and environment, or abandon it: datatask cancel --abandon {id}"
                    ),
                ),
                _ if self.recovers => continue,
                _ => (
                    "nothing has resumed it",
                    "start an engine that recovers: datatask resume".to_owned(),
                ),
            };
            let message = format!("this run of {} has no engine, and {why}", run.record.target);
            let fault = Fault::new(FaultKind::StrandedRun, id, message, fix);
            stranded.push((run.record.id, fault));
        }
        Ok(stranded)
    }
}

fn store_fault(message: String) -> Fault {
    let fix = "mend the database, its disk or the way to it; runs go on by themselves afterwards";
    Fault::new(FaultKind::Store, "database", message, fix)
}

async fn probe_backend(name: &str, executor: &dyn Executor) -> Option<Fault> {
    let message = match timeout(BACKEND_TIMEOUT, catch_panic(executor.probe())).await {
        Ok(Ok(Ok(()))) => return None,
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(panic)) => format!("the executor panicked: {panic}"),
        Err(_) => "its backend is unavailable: there was no answer in 5 s".to_owned(),
    };
    let fix = "start the backend, or mend the way to it; its steps wait until then";
    Some(Fault::new(FaultKind::Backend, name, message, fix))
}
