//! The one way from a request to a run that can be stored. It knows no store.

use std::collections::HashSet;
use std::sync::Arc;

use super::clock::Clock;
use super::request::{RetryRequest, RunRequest};
use super::resources::Resources;
use super::submission::{Submission, check_labels, check_time, fill_params, host_key, zone_of};
use super::vars::HostValues;
use crate::definition::{Kind, Problem};
use crate::offload::offload;
use crate::plan::Binding;
use crate::run::{Header, Machine, Model, Record, Reuse};
use crate::store::{NewRun, RunRecord};
use crate::{Catalog, Error, Invalid, Plan, RunId, Target, Trigger};

pub(super) struct Admission {
    pub catalog: Arc<dyn Catalog>,
    pub resources: Arc<Resources>,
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
        let binding = Binding {
            facts: &header.facts(id.clone(), plan.target()),
            params: (params == Params::Given).then_some(&header.params),
        };
        *plan = binding.apply(plan)?;
        warnings.extend(binding.unused_aliases(plan));
        let is_runnable = plan
            .tasks()
            .iter()
            .all(|task| task.manifest.kind() == Kind::Job);
        if let Some(default) = self.resources.default_executor().filter(|_| is_runnable) {
            let default = submission.executor.as_deref().unwrap_or(default);
            let (needs, ignored) = self.resources.accept(plan, default)?;
            if needs.environment.is_some() {
                header.format = 2;
            }
            header.needs = needs;
            warnings.extend(ignored);
        }
        header.revisions = plan.revisions().clone();
        header.only.clone_from(&plan.sources().only);
        Ok(())
    }

    /// Checks a submission, and goes no further.
    pub async fn validate(self: &Arc<Self>, submission: Submission) -> Result<Submission, Invalid> {
        self.validate_with(submission, Params::Given).await
    }

    pub async fn validate_with(
        self: &Arc<Self>,
        mut submission: Submission,
        params: Params,
    ) -> Result<Submission, Invalid> {
        let admission = self.clone();
        offload(submission.plan.size(), move || {
            admission.check(&mut submission, &RunId::random(), params)?;
            Ok(submission)
        })
        .await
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
        mut submission: Submission,
    ) -> Result<(NewRun, Machine), Invalid> {
        let admission = self.clone();
        offload(submission.plan.size(), move || {
            let id = RunId::random();
            admission.check(&mut submission, &id, Params::Given)?;
            admission.require_executor()?;
            admission.create(id, submission)
        })
        .await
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
        let mut machine =
            Machine::new(id, header, Model::new(plan.clone())).with_labels(record.labels.clone());
        let of_files = plan.warnings().iter().map(Problem::to_string);
        machine.create(now, of_files.chain(submission.warnings));
        if !submission.queued {
            machine.begin(now, submission.reuse);
        }
        let mut progress = machine.model.progress();
        // Even a run with nothing to do is closed by its owner.
        progress.open = true;
        let run = NewRun {
            record,
            progress,
            key: submission.key,
            plan: plan.sources().encode()?,
            entry: Record::encode(&std::mem::take(&mut machine.records)),
        };
        Ok((run, machine))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::{Manifest, MemoryCatalog, RunState, from_fn};

    fn admission() -> Arc<Admission> {
        let mut resources = Resources::default();
        resources.add_executor("rust".into(), Some(Arc::new(from_fn(|_, _| async {}))));
        Arc::new(Admission {
            catalog: Arc::new(MemoryCatalog::new()),
            resources: Arc::new(resources),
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
