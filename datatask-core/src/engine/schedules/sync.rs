//! Keeps the stored schedules and triggers in step with the catalog's files.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::source::Source;
use super::spec::Spec;
use super::store::ScheduleStore;
use crate::catalog::CatalogError;
use crate::definition::Problem;
use crate::engine::admission::Admission;
use crate::engine::background::catch_panic;
use crate::engine::monitor::Monitor;
use crate::engine::submission::MAX_KEY_BYTES;
use crate::engine::triggers::{self, Declared, TriggerStore};
use crate::health::{Fault, FaultKind};
use crate::sync::lock;
use crate::{Catalog, CrossCheck, Definition, Error, Invalid, Plan, Reference, Target, Trigger};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A large catalog is looked at less often, so that looking takes a third of 1% of a core.
const PAUSE_PER_LOOK: u32 = 300;

/// How long the catalog may take over one file, before the next is read without it.
const FILE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long an engine's start waits for the first sync, and how long any later one may take.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const SYNC_TIMEOUT: Duration = Duration::from_secs(600);

pub(in crate::engine) const WITHDRAWN: &str =
    "no file has this schedule any more; it stays paused in case one does, and resuming removes it";

pub(in crate::engine) struct ScheduleSync {
    schedules: Arc<ScheduleStore>,
    triggers: Arc<TriggerStore>,
    admission: Arc<Admission>,
    monitor: Arc<Monitor>,
    last: std::sync::Mutex<LastSync>,
}

/// The catalog as it was last synced.
#[derive(Default)]
struct LastSync {
    fingerprint: Option<u64>,
    problems: Vec<Problem>,
    look_took: Duration,
    /// When to read it again though it has not changed: a problem may lie in a pool's size.
    recheck_at: Option<Instant>,
}

/// What a file says of when it runs.
enum Found {
    Nothing,
    Schedule(Box<Spec>),
    /// With its plan, if it can run.
    Triggers(Definition, Option<Plan>),
    /// It cannot be read, so what is stored stays as it was.
    Broken,
}

impl ScheduleSync {
    pub fn new(
        schedules: Arc<ScheduleStore>,
        triggers: Arc<TriggerStore>,
        admission: Arc<Admission>,
        monitor: Arc<Monitor>,
    ) -> Self {
        Self {
            schedules,
            triggers,
            admission,
            monitor,
            last: Default::default(),
        }
    }

    /// Fails only if the store does.
    pub async fn first_sync(&self) -> Result<(), Error> {
        match self.sync_within(START_TIMEOUT).await {
            Err(Error::Catalog(_)) => Ok(()),
            result => result,
        }
    }

    pub async fn keep_syncing(self: Arc<Self>) -> Infallible {
        loop {
            let pause = lock(&self.last).look_took * PAUSE_PER_LOOK;
            let pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            sleep(self.admission.clock.poll(pause)).await;
            if let Err(error) = self.sync_within(SYNC_TIMEOUT).await {
                tracing::debug!(%error, "could not sync the catalog's schedules");
            }
        }
    }

    /// Shows a catalog that fails, hangs or panics in health.
    async fn sync_within(&self, limit: Duration) -> Result<(), Error> {
        let mut sync = std::pin::pin!(catch_panic(self.sync_if_changed()));
        let mut result = timeout(START_TIMEOUT, &mut sync).await;
        if result.is_err() {
            self.report(&unavailable("it does not answer".to_owned()));
            result = timeout(limit - START_TIMEOUT, sync).await;
        }
        let result = match result {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(unavailable(format!("it or an executor panicked: {panic}"))),
            Err(_) => Err(unavailable("it does not answer".to_owned())),
        };
        match &result {
            Err(error @ Error::Catalog(_)) => self.report(error),
            _ => self.monitor.clear(FaultKind::Catalog, "schedules"),
        }
        result
    }

    fn report(&self, error: &Error) {
        self.monitor.report(Fault::new(
            FaultKind::Catalog,
            "schedules",
            format!("cannot sync the catalog's schedules: {error}"),
            "mend the catalog; the schedules that are stored go on meanwhile",
        ));
    }

    async fn sync_if_changed(&self) -> Result<(), Error> {
        let began = Instant::now();
        let fingerprint = self.admission.catalog.fingerprint().await?;
        let is_unchanged = {
            let mut last = lock(&self.last);
            last.look_took = began.elapsed();
            fingerprint.is_some()
                && fingerprint == last.fingerprint
                && last.recheck_at.is_none_or(|time| began < time)
        };
        if is_unchanged {
            return Ok(());
        }
        let mut source = Source::new(self.admission.resources.environment.clone());
        let problems = self.sync_noting(&mut source).await?;
        // Not in `sync`, which an engine that fires nothing may call.
        source.write(&*self.schedules.store).await?;
        let mut last = lock(&self.last);
        if fingerprint.is_none() {
            last.look_took = began.elapsed();
        }
        for problem in problems.iter().filter(|it| !last.problems.contains(it)) {
            tracing::warn!(%problem, "a definition is broken");
        }
        last.fingerprint = fingerprint;
        last.recheck_at = (!problems.is_empty())
            .then(|| Instant::now() + LONGEST_PAUSE.max(began.elapsed() * PAUSE_PER_LOOK));
        last.problems = problems;
        Ok(())
    }

    /// Returns what is wrong in the files. One that the catalog cannot give is an error, once the
    /// rest are synced.
    pub(super) async fn sync(&self) -> Result<Vec<Problem>, Error> {
        self.sync_noting(&mut Source::default()).await
    }

    async fn sync_noting(&self, source: &mut Source) -> Result<Vec<Problem>, Error> {
        // Read first, so that a schedule which a replica adds meanwhile is not taken for removed.
        let stored = self.schedules.list().await?.into_iter();
        let mut stored: HashMap<_, _> = stored.map(|stored| (stored.id, stored.spec)).collect();
        let mut stored_triggers = self.triggers.records().await?;
        let snapshot = self.admission.catalog.snapshot().await?;
        let catalog = snapshot.as_deref().unwrap_or(&*self.admission.catalog);
        let mut problems = Vec::new();
        let mut failure = None;
        let (mut declared, mut triggered) = (BTreeMap::new(), Vec::new());
        let listed = catalog.list().await?;
        for reference in &listed {
            let id = reference.as_str();
            let read = timeout(FILE_TIMEOUT, self.read_file(catalog, reference)).await;
            let hung = |_| Err(unavailable(format!("it does not answer for {reference}")));
            let (found, invalid) = match read.unwrap_or_else(hung) {
                Ok(read) => read,
                Err(error) => {
                    stored.remove(id);
                    stored_triggers.retain(|record| record.target != id);
                    failure.get_or_insert(error);
                    continue;
                }
            };
            problems.extend(invalid.iter().flat_map(Invalid::problems).cloned());
            match found {
                Found::Nothing => {}
                Found::Schedule(spec) => {
                    self.put(id, stored.remove(id), Some(&spec), invalid.as_ref())
                        .await?
                }
                Found::Triggers(definition, plan) => {
                    let definition = Some(definition);
                    declared.insert(
                        id.to_owned(),
                        Declared {
                            definition,
                            invalid,
                        },
                    );
                    triggered.extend(plan);
                }
                Found::Broken => {
                    let is_stored = stored.contains_key(id)
                        || stored_triggers.iter().any(|record| record.target == id);
                    if let (false, Some(invalid)) = (is_stored, &invalid) {
                        source.add_unreadable(id, invalid);
                    }
                    self.put(id, stored.remove(id), None, invalid.as_ref())
                        .await?;
                    let definition = None;
                    declared.insert(
                        id.to_owned(),
                        Declared {
                            definition,
                            invalid,
                        },
                    );
                }
            }
        }
        for (id, _) in stored.iter().filter(|(_, spec)| spec.from_catalog) {
            self.withdraw(id).await?;
        }
        let across = CrossCheck::of_triggers(&triggered, &listed);
        for (id, declared) in declared.iter_mut().filter(|(_, it)| it.invalid.is_none()) {
            problems.extend_from_slice(across.problems(id));
            declared.invalid = Invalid::unless_empty(across.problems(id).to_vec()).err();
        }
        self.triggers
            .sync(&stored_triggers, &declared, &listed)
            .await?;
        failure.map_or(Ok(problems), Err)
    }

    /// Stores a file's schedule, or only its problem if there is no `new` one, unless `old` is the same.
    async fn put(
        &self,
        id: &str,
        old: Option<Spec>,
        new: Option<&Spec>,
        invalid: Option<&Invalid>,
    ) -> Result<(), Error> {
        let edit = |old: Option<&Spec>| {
            let mut spec = new.or(old)?.clone();
            spec.keep_pause_of(old);
            spec.problem = invalid.map(Invalid::to_string);
            old.is_none_or(|old| old.from_catalog).then_some(spec)
        };
        if edit(old.as_ref()).is_some_and(|new| Some(new) != old) {
            self.schedules.edit(id, edit).await?;
        }
        Ok(())
    }

    /// Keeps a paused schedule, since a checkout or a deploy may take its file away for a moment.
    async fn withdraw(&self, id: &str) -> Result<(), Error> {
        let edit = |old: Option<&Spec>| {
            let mut spec = old.filter(|old| old.from_catalog && old.paused)?.clone();
            spec.withdrawn = true;
            spec.problem = Some(WITHDRAWN.to_owned());
            Some(spec)
        };
        let stored = self.schedules.edit(id, edit).await?;
        if stored.is_some_and(|stored| stored.spec.from_catalog && !stored.spec.paused) {
            self.schedules.remove(id).await?;
        }
        Ok(())
    }

    async fn read_file(
        &self,
        catalog: &dyn Catalog,
        reference: &Reference,
    ) -> Result<(Found, Option<Invalid>), Error> {
        let entry = match catalog.get(reference).await {
            Ok(entry) => entry,
            Err(CatalogError::NotFound { .. }) => return Ok((Found::Nothing, None)),
            Err(CatalogError::Invalid(invalid)) => return Ok((Found::Broken, Some(invalid))),
            Err(error) => return Err(error.into()),
        };
        let definition = entry.definition().clone();
        let (key, id) = match definition.schedule() {
            Some(_) => ("schedule", reference.to_string()),
            None if definition.triggers().is_empty() => return Ok((Found::Nothing, None)),
            None => ("triggers", triggers::record_id(reference.as_str())),
        };
        if id.len() > MAX_KEY_BYTES {
            let most = MAX_KEY_BYTES + reference.as_str().len() - id.len();
            let message =
                format!("a scheduled reference takes at most {most} bytes; shorten its path");
            let problem = Problem::new(key, message).in_file(reference.as_str());
            return Ok((Found::Nothing, Some(Invalid::new(vec![problem]))));
        }
        let spec = definition.schedule().map(|schedule| {
            let mut spec = Spec::new(id, schedule.clone());
            spec.from_catalog = true;
            spec.deadline = definition.deadline();
            Box::new(spec.in_lowest_format())
        });
        let checked = async {
            // Triggers are checked against each other by reference, which an entry lacks.
            let target = match spec {
                Some(_) => Target::from(entry),
                None => Target::from(reference),
            };
            let plan = Plan::load(catalog, target).await?;
            let sample = match &spec {
                Some(spec) => {
                    spec.submission(plan.clone(), Trigger::Schedule, self.schedules.clock.utc())
                }
                None => triggers::sample(plan.clone(), &self.admission),
            };
            self.admission.validate(sample).await.map(|_| plan)
        };
        let (plan, invalid) = match checked.await {
            Ok(plan) => (Some(plan), None),
            Err(Error::Invalid(invalid)) => (None, Some(invalid)),
            Err(error) => return Err(error),
        };
        Ok((
            spec.map_or(Found::Triggers(definition, plan), Found::Schedule),
            invalid,
        ))
    }
}

fn unavailable(message: String) -> Error {
    CatalogError::unavailable(message).into()
}
