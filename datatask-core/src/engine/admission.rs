//! The one way from a request to a run that can be stored. It stores nothing.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::clock::Clock;
use super::pools::PoolSizes;
use super::read::Loaded;
use super::request::{RetryRequest, RunRequest};
use super::resources::Resources;
use super::shared_state;
use super::submission::{
    Submission, check_labels, check_name, check_priority, check_time, fill_params, host_key,
    zone_of,
};
use super::vars::HostValues;
use crate::definition::{Kind, Problem};
use crate::offload::offload;
use crate::plan::{Binding, MAX_PROBLEMS};
use crate::run::{Child, Header, Machine, Model, Record, Reuse};
use crate::store::{CancelRequest, NewRun, RunRecord, StoreError};
use crate::{Catalog, Error, Invalid, Plan, RunId, Target, Trigger};

pub(super) struct Admission {
    pub catalog: Arc<dyn Catalog>,
    pub resources: Arc<Resources>,
    pub pools: Arc<PoolSizes>,
    pub values: HostValues,
    pub clock: Clock,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Params {
    Given,
    /// The definition is checked for whatever request or pipeline may run it.
    Unknown,
}

/// A run to retry, as it was read back.
pub(super) struct EarlierRun {
    pub record: RunRecord,
    pub header: Header,
    pub model: Model,
}

impl From<Loaded> for EarlierRun {
    fn from(loaded: Loaded) -> Self {
        Self {
            record: loaded.run.record,
            header: loaded.header,
            model: loaded.model,
        }
    }
}

impl Admission {
    pub async fn plan_run(&self, request: RunRequest) -> Result<Submission, Error> {
        let key = host_key(request.key)?;
        let time = request.scheduled_time.unwrap_or_else(|| self.clock.utc());
        check_time(time)?;
        let plan = Plan::load_only(&*self.catalog, request.target, request.only).await?;
        let schedule = plan.definition().schedule();
        let mut submission = Submission::new(plan.clone(), Trigger::Manual, time, schedule);
        submission.header.params = request.params;
        submission.header.secret_aliases = request.secret_aliases;
        submission.header.pool = request.pool;
        submission.header.priority = request.priority;
        submission.labels = request.labels;
        submission.key = key;
        Ok(submission)
    }

    pub async fn plan_retry(
        &self,
        earlier: EarlierRun,
        request: RetryRequest,
    ) -> Result<Submission, Error> {
        let EarlierRun {
            record,
            mut header,
            model,
        } = earlier;
        let key = host_key(request.key)?;
        if let Some(parent) = &header.parent {
            return Err(Error::Conflict(format!(
                "run {} is a child of run {}; retry that one, and the child keeps what succeeded",
                record.id, parent.run
            )));
        }
        if !model.state.is_final() {
            let (id, state) = (record.id, model.state);
            let message = format!("run {id} is still {state}; wait for it, or cancel it first");
            return Err(Error::Conflict(message));
        }
        if let Some(name) = &header.needs.environment
            && !self.resources.is_environment_of(&header.needs)
        {
            return Err(Error::Conflict(format!(
                "run {} belongs to the environment `{name}`; retry it there, or start a new run",
                record.id
            )));
        }
        let target = request
            .target
            .unwrap_or_else(|| Target::refreshed(&model.plan));
        let only = model.plan.sources().only.clone();
        let plan = Plan::load_only(&*self.catalog, target, only).await?;

        let declared = plan.definition().params();
        header.params.retain(|name, _| declared.contains(name));
        let mut changed = HashSet::new();
        for (name, value) in request.params {
            if header.params.insert(name.clone(), value.clone()) != Some(value) {
                changed.insert(name);
            }
        }
        // Release 0.1.0 stored no zone.
        if header.format == 1
            && header.timezone.is_none()
            && header
                .schedule
                .as_ref()
                .is_none_or(|id| id == plan.target())
        {
            header.timezone = zone_of(plan.definition().schedule());
        }
        header.of_backfill = header.stems_from_backfill();
        header.coalesces = false;
        header.trigger = Trigger::Retry;
        header.retry_of = Some(record.id);
        header.schedule = None;
        header.behind_backfill = false;
        let earlier_needs = std::mem::take(&mut header.needs);
        let mut submission = Submission::with_header(plan.clone(), header);
        submission.labels = record.labels;
        submission.key = key;
        submission.executor = request.executor.or(Some(earlier_needs.default_executor));
        for (name, executor) in self.resources.executors() {
            let scope = executor.scope();
            if let Some(earlier) = earlier_needs.executors.get(name).filter(|it| **it != scope) {
                submission.warnings.push(format!(
                    "the run that this one retries used the executor `{name}` elsewhere: {earlier}, not {scope}"
                ));
            }
        }
        let reuse = move || Reuse::new(Arc::new(model), &plan, request.from.as_deref(), &changed);
        submission.reuse = Some(offload(submission.plan.size(), reuse).await?);
        Ok(submission)
    }

    /// `earlier` is the child of the same step in the run that its parent retries.
    pub async fn plan_child(
        &self,
        child: Child,
        labels: BTreeMap<String, String>,
        earlier: Option<EarlierRun>,
    ) -> Result<Submission, Error> {
        let Child {
            plan, mut header, ..
        } = child;
        let earlier = earlier.filter(|it| it.record.target == plan.target());
        header.retry_of.take_if(|_| earlier.is_none());
        // It neither waits for the other runs of its pipeline, nor holds them up.
        header.overlap_key = header
            .parent
            .as_ref()
            .map(|parent| format!("child:{}", parent.nonce));
        let mut submission = Submission::with_header(plan.clone(), header);
        submission.labels = labels;
        submission.executor = Some(submission.header.needs.default_executor.clone());
        if let Some(EarlierRun { header, model, .. }) = earlier {
            let (given, declared) = (&mut submission.header.params, plan.definition().params());
            let passed = header.parent.map(|it| it.passed).unwrap_or_default();
            let is_changed = |name: &&String| header.params.get(*name) != given.get(*name);
            let changed: HashSet<_> = given
                .keys()
                .chain(&passed)
                .filter(is_changed)
                .cloned()
                .collect();
            // A param that took its default keeps that value, as the results that are kept did.
            for (name, value) in header.params {
                if declared.contains(&name) && !passed.contains(&name) {
                    given.entry(name).or_insert(value);
                }
            }
            let reuse = move || Reuse::new(Arc::new(model), &plan, None, &changed);
            submission.reuse = Some(offload(submission.plan.size(), reuse).await?);
        }
        Ok(submission)
    }

    /// Finds all that would refuse a run, and completes its header. An engine with no executor,
    /// which may still edit schedules and plan backfills, cannot judge executors and pools.
    fn check(
        &self,
        submission: &mut Submission,
        id: &RunId,
        params: Params,
    ) -> Result<(), Invalid> {
        let checked = self.complete(submission, id, params);
        checked.map_err(|invalid| submission.plan.sources().locate(invalid))
    }

    fn complete(
        &self,
        submission: &mut Submission,
        id: &RunId,
        params: Params,
    ) -> Result<(), Invalid> {
        let Submission {
            plan,
            header,
            labels,
            warnings,
            ..
        } = submission;
        *plan = plan.unbound()?;
        let pinned = header.vars.clone();
        self.values.give(plan, header, warnings)?;
        if params == Params::Given {
            plan.check_runnable()?;
            fill_params(plan, header, id)?;
        }
        for (key, value) in plan.pipeline().iter().flat_map(|it| it.labels().iter()) {
            labels
                .entry(key.to_owned())
                .or_insert_with(|| value.to_owned());
        }
        check_labels(labels)?;
        check_priority(header.priority)?;
        self.check_run_pool(header.pool.as_deref())?;
        let binding = Binding {
            facts: &header.facts(id.clone(), plan.target()),
            params: (params == Params::Given).then_some(&header.params),
        };
        *plan = binding.apply(plan)?;
        // An alias may be meant for another run of the family.
        if header.parent.is_none() && plan.descendants().is_empty() {
            warnings.extend(binding.unused_aliases(plan));
        }
        let is_runnable = plan
            .tasks()
            .iter()
            .all(|task| task.manifest.kind() == Kind::Job);
        if let Some(default) = self.resources.default_executor().filter(|_| is_runnable) {
            let default = submission.executor.as_deref().unwrap_or(default);
            let (needs, ignored) = self.resources.accept(plan, default)?;
            header.needs = needs;
            header.needs.shared_pools.extend(header.pool.clone());
            warnings.extend(ignored);
        }
        if plan.has_parked_steps() || plan.has_datasets() {
            shared_state::require(&*self.pools.store)?;
            header.needs.parks = true;
            self.admit_children(plan, header, &pinned, id, warnings)?;
        }
        if header.has_new_keys() {
            header.format = 2;
        }
        header.revisions = plan.revisions().clone();
        header.only.clone_from(&plan.sources().only);
        Ok(())
    }

    /// Judges its children now, and pins their values, so that none is refused halfway through the run.
    fn admit_children(
        &self,
        plan: &Plan,
        header: &mut Header,
        pinned: &BTreeMap<String, String>,
        id: &RunId,
        warnings: &mut Vec<String>,
    ) -> Result<(), Invalid> {
        for child in plan.descendants() {
            let mut inherited = header.for_child(BTreeMap::new());
            inherited.vars.clone_from(pinned);
            self.values.give(child, &mut inherited, warnings)?;
            let binding = Binding {
                facts: &inherited.facts(id.clone(), child.target()),
                params: None,
            };
            let bound = binding.apply(child)?;
            if self.resources.default_executor().is_some() {
                let (needs, _) = self
                    .resources
                    .accept(&bound, &header.needs.default_executor)?;
                header.needs.add(&needs);
            }
            header.vars.extend(inherited.vars);
            header.url = inherited.url;
        }
        Ok(())
    }

    fn check_run_pool(&self, pool: Option<&str>) -> Result<(), Invalid> {
        let Some(pool) = pool else {
            return Ok(());
        };
        if self.resources.pool_index(pool).is_some() {
            let message = format!(
                "`{pool}` is local to this engine, and a whole run can only be in a shared pool; set its size in the store instead"
            );
            return Err(Invalid::new(vec![Problem::new("pool", message)]));
        }
        check_name("pool", pool)
    }

    /// Refuses a run with a pool that is neither local nor has a size as a shared one.
    async fn check_shared_pools(&self, plan: &Plan, header: &Header) -> Result<(), Error> {
        let mut unknown: HashSet<_> = header.needs.shared_pools.iter().map(|it| &**it).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let fix = if self.resources.keeps_values {
            let is_storable = |pool: &&str| check_name("pool", pool).is_ok();
            let sizes = self.pools.read(unknown.iter().copied().filter(is_storable));
            let sizes = sizes.await?;
            unknown.retain(|pool| !is_storable(pool) || sizes.of(pool).is_none());
            "declare it with its size, set it as a shared pool, or remove this key".to_owned()
        } else {
            let lack = StoreError::keeps_no_values();
            format!(
                "declare it with its size, or remove this key; it cannot be shared, since {lack}"
            )
        };
        let message = |pool| format!("the host declares no pool `{pool}`; {fix}");
        let of_run = header.pool.as_deref().filter(|pool| unknown.remove(pool));
        let mut problems = Vec::from_iter(of_run.map(|pool| Problem::new("pool", message(pool))));
        for plan in std::iter::once(plan).chain(plan.descendants()) {
            for step in plan.step_ids() {
                if unknown.is_empty() || problems.len() == MAX_PROBLEMS {
                    break;
                }
                if let Some(pool) = plan.pool(step).filter(|pool| unknown.remove(pool)) {
                    problems.push(plan.pool_problem(step, message(pool)));
                }
            }
        }
        // Those that a child names by a var are in no plan as they are written.
        let rest = unknown
            .into_iter()
            .map(|pool| Problem::new("pool", message(pool)));
        problems.extend(rest.take(MAX_PROBLEMS.saturating_sub(problems.len())));
        Ok(Invalid::unless_empty(problems).map_err(|invalid| plan.sources().locate(invalid))?)
    }

    /// Checks a submission, and goes no further.
    pub async fn validate(self: &Arc<Self>, submission: Submission) -> Result<Submission, Error> {
        self.validate_with(submission, Params::Given).await
    }

    pub async fn validate_with(
        self: &Arc<Self>,
        mut submission: Submission,
        params: Params,
    ) -> Result<Submission, Error> {
        let admission = self.clone();
        let checked = offload(submission.plan.size(), move || {
            admission.check(&mut submission, &RunId::random(), params)?;
            Ok::<_, Invalid>(submission)
        });
        let checked = checked.await?;
        self.check_shared_pools(&checked.plan, &checked.header)
            .await?;
        Ok(checked)
    }

    pub fn require_executor(&self) -> Result<(), Invalid> {
        match self.resources.default_executor() {
            Some(_) => Ok(()),
            None => Err(Invalid::because(
                "this engine has no executor, so it cannot start a run",
            )),
        }
    }

    /// Checks a submission, and makes the run's first decisions.
    pub async fn prepare(
        self: &Arc<Self>,
        submission: Submission,
    ) -> Result<(NewRun, Machine), Error> {
        self.prepare_as(RunId::random(), submission).await
    }

    pub async fn prepare_as(
        self: &Arc<Self>,
        id: RunId,
        mut submission: Submission,
    ) -> Result<(NewRun, Machine), Error> {
        let admission = self.clone();
        let created = offload(submission.plan.size(), move || {
            admission.check(&mut submission, &id, Params::Given)?;
            admission.require_executor()?;
            admission.create(id, submission)
        });
        let (run, machine) = created.await?;
        self.check_shared_pools(&machine.model.plan, &machine.header)
            .await?;
        Ok((run, machine))
    }

    fn create(&self, id: RunId, submission: Submission) -> Result<(NewRun, Machine), Invalid> {
        let Submission { plan, header, .. } = submission;
        let now = self.clock.now();
        let record = RunRecord {
            scheduled_time: header.scheduled_time.to_utc(),
            labels: submission.labels,
            header: header.encode(),
            ..RunRecord::new(id.clone(), plan.target(), now.to_utc())
        };
        let model = Model::new(plan.clone(), &header);
        let mut machine = Machine::new(id, header, model).with_labels(record.labels.clone());
        let of_files = plan.warnings().iter().map(Problem::to_string);
        machine.create(now, of_files.chain(submission.warnings));
        if submission.is_cancelled {
            machine.cancel(now, CancelRequest::Force);
        } else if !submission.queued {
            machine.begin(now, submission.reuse);
        }
        let mut progress = machine.model.progress();
        // Even a run with nothing to do is closed by its owner.
        progress.open = true;
        let run = NewRun {
            record,
            progress,
            key: submission.key,
            parent: machine.header.parent.as_ref().map(|it| it.run.clone()),
            plan: plan.sources().encode()?,
            entry: Record::encode(&std::mem::take(&mut machine.records)),
        };
        Ok((run, machine))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::{Manifest, MemoryCatalog, MemoryStore, RunState, from_fn};

    fn admission() -> Arc<Admission> {
        let mut resources = Resources::default();
        resources.add_executor("rust".into(), Some(Arc::new(from_fn(|_, _| async {}))));
        Arc::new(Admission {
            catalog: Arc::new(MemoryCatalog::new()),
            resources: Arc::new(resources),
            pools: Arc::new(PoolSizes {
                store: Arc::new(MemoryStore::new()),
                declared: Default::default(),
            }),
            values: HostValues::default(),
            clock: Clock::new(chrono::Utc::now),
        })
    }

    pub async fn prepared() -> (NewRun, Machine) {
        let admission = admission();
        let task = Manifest::builder("task").build().unwrap();
        let submission = admission.plan_run(task.into()).await.unwrap();
        admission.prepare(submission).await.unwrap()
    }

    #[tokio::test]
    async fn a_plain_run_is_begun_and_written_in_format_1() {
        let (run, _) = prepared().await;
        assert_eq!(run.progress.state, RunState::Running);
        assert_eq!(Header::decode(&run.record).unwrap().format, 1);
    }

    #[tokio::test]
    async fn validating_and_preparing_refuse_alike() {
        let admission = admission();
        let task = Manifest::builder("task").pool("nowhere").build().unwrap();
        let submission = async || admission.plan_run(task.clone().into()).await.unwrap();
        let validated = admission.validate(submission().await).await.err().unwrap();
        let prepared = admission.prepare(submission().await).await.err().unwrap();
        assert!(validated.to_string().contains("no pool `nowhere`"));
        assert_eq!(validated.to_string(), prepared.to_string());
    }
}
