//! From a request to a stored run.

use std::collections::BTreeMap;
use std::sync::Arc;

use backon::{ExponentialBuilder, Retryable};
use chrono::{DateTime, Datelike, SecondsFormat, Utc};

use super::driver::Message;
use super::shared::{Held, Phase, Shared};
use super::{Engine, RunHandle, RunRequest};
use crate::definition::{MAX_TEXT_BYTES, Problem, closest, template};
use crate::offload::offload;
use crate::run::{Header, Machine, Model, Record, Reuse, Time};
use crate::store::{NewRun, RunRecord, StoreErrorKind};
use crate::{Error, Invalid, Plan, RunId, Schedule, Trigger};

const MAX_KEY_BYTES: usize = 512;
const MAX_LABELS: usize = 64;

/// All that a new run is made from.
pub(super) struct Submission {
    pub plan: Plan,
    /// Its `params` are those that were passed, until it is prepared.
    pub header: Header,
    pub labels: BTreeMap<String, String>,
    pub key: Option<String>,
    pub reuse: Reuse,
    pub queued: bool,
}

impl Submission {
    /// A run for `time`, as `schedule` sees that time.
    pub fn new(
        plan: Plan,
        trigger: Trigger,
        time: DateTime<Utc>,
        schedule: Option<&Schedule>,
    ) -> Self {
        let time = Time::from(time).to_utc();
        let mut header = Header::new(
            trigger,
            schedule.map_or(time.fixed_offset(), |schedule| schedule.local(time)),
        );
        header.previous_scheduled_time =
            schedule.and_then(|schedule| Some(schedule.local(schedule.previous_before(time)?)));
        Self {
            plan,
            header,
            labels: BTreeMap::new(),
            key: None,
            reuse: Reuse::None,
            queued: false,
        }
    }
}

/// The stored form of a host's key, which can never be that of a tick.
pub(super) fn host_key(key: Option<String>) -> Result<Option<String>, Invalid> {
    key.map(|key| check_name("key", &key).map(|()| format!("key:{key}")))
        .transpose()
}

/// The key of a tick, whether a schedule fires it or a backfill does.
pub(super) fn tick_key(schedule: &str, tick: DateTime<Utc>) -> String {
    let schedule = &schedule[..schedule.floor_char_boundary(900)];
    format!(
        "tick:{schedule}:{}",
        tick.to_rfc3339_opts(SecondsFormat::Secs, true)
    )
}

/// Checks text that stores index.
pub(super) fn check_name(what: &str, text: &str) -> Result<(), Invalid> {
    if text.is_empty() || text.len() > MAX_KEY_BYTES || text.contains(char::is_control) {
        let message = "make it 1 to 512 bytes of text, with no control character";
        return Err(Invalid::new(vec![Problem::new(what, message)]));
    }
    Ok(())
}

/// Jobs and stores are given the time in RFC 3339, whose years have four digits.
fn check_time(time: DateTime<Utc>) -> Result<(), Invalid> {
    if !(1..=9999).contains(&time.year()) {
        let message = format!("its year is {}; give one from 1 to 9999", time.year());
        return Err(Invalid::new(vec![Problem::new("scheduled-time", message)]));
    }
    Ok(())
}

impl Shared {
    pub async fn plan_request(&self, request: RunRequest) -> Result<Submission, Error> {
        let key = host_key(request.key)?;
        request.scheduled_time.map(check_time).transpose()?;
        let plan = Plan::load_only(&*self.catalog, request.target, request.only).await?;
        let time = request
            .scheduled_time
            .unwrap_or_else(|| self.now().to_utc());
        let mut submission = Submission::new(
            plan.clone(),
            Trigger::Manual,
            time,
            plan.definition().schedule(),
        );
        (submission.header.params, submission.labels, submission.key) =
            (request.params, request.labels, key);
        Ok(submission)
    }

    /// Checks a submission against this engine, and makes the run's first decisions.
    pub async fn prepare(
        self: &Arc<Self>,
        submission: Submission,
    ) -> Result<(NewRun, Machine), Invalid> {
        let shared = self.clone();
        offload(submission.plan.len(), move || {
            shared.prepare_now(submission)
        })
        .await
    }

    fn prepare_now(&self, submission: Submission) -> Result<(NewRun, Machine), Invalid> {
        let Submission {
            plan,
            mut header,
            labels,
            key,
            mut reuse,
            queued,
        } = submission;
        let id = RunId::random();
        plan.check_runnable()?;
        check_labels(&labels)?;
        fill_params(&plan, &mut header, &id)?;
        let (needs, ignored) = self.resources.accept(&plan)?;
        (header.needs, header.revisions) = (needs, plan.revisions().clone());
        header.only.clone_from(&plan.sources().only);

        let now = self.now();
        let record = RunRecord {
            scheduled_time: header.scheduled_time.to_utc(),
            labels,
            header: header.encode(),
            ..RunRecord::new(id.clone(), plan.target(), now.to_utc())
        };
        let mut machine = Machine::new(id, header, Model::new(plan.clone()));
        machine.create(
            now,
            plan.warnings()
                .iter()
                .map(Problem::to_string)
                .chain(ignored),
        );
        if !queued {
            machine.begin(now, &mut reuse);
        }
        let mut progress = machine.model.progress();
        // Even a run with nothing to do is closed by its owner.
        progress.open = true;
        let entry = Record::encode(&std::mem::take(&mut machine.records));
        Ok((
            NewRun {
                record,
                progress,
                key,
                plan: plan.encode()?,
                entry,
            },
            machine,
        ))
    }

    pub fn adopt_new(&self, run: NewRun, machine: Machine) -> Arc<Held> {
        self.adopt(run.record, 1, 1, machine)
    }
}

/// Keeps the driver from ending a cancelling shutdown while a run is on its way to it.
struct Submitting(Arc<Shared>);

impl Submitting {
    fn begin(shared: &Arc<Shared>) -> Result<Self, Error> {
        // Before the check, so that it reaches the driver ahead of any shutdown that the check misses.
        shared.send(Message::SubmitBegan);
        let submitting = Self(shared.clone());
        shared.refuse_from(Phase::Closing).map(|()| submitting)
    }
}

impl Drop for Submitting {
    fn drop(&mut self) {
        self.0.send(Message::SubmitEnded);
    }
}

impl Engine {
    pub(super) async fn submit(&self, submission: Submission) -> Result<RunHandle, Error> {
        self.shared().refuse_from(Phase::Closing)?;
        let (run, machine) = self.shared().prepare(submission).await?;
        let submitting = Submitting::begin(self.shared())?;
        let engine = self.clone();
        // In a task, so that a caller who gives up cannot leave the run stored but unowned.
        let stored = tokio::spawn(async move {
            let _submitting = submitting;
            let shared = engine.shared();
            let id = (|| shared.store.create_run(&run, shared.settings.lease))
                .retry(
                    ExponentialBuilder::new().with_min_delay(std::time::Duration::from_millis(100)),
                )
                .when(|error| error.kind() == StoreErrorKind::Unavailable)
                .await?;
            Ok(match id == run.record.id {
                true => RunHandle::held(engine.clone(), shared.adopt_new(run, machine)),
                false => engine.handle(id),
            })
        });
        stored.await.map_err(|_| Error::ShutDown)?
    }
}

pub(super) fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), Invalid> {
    if labels.len() > MAX_LABELS {
        return Err(Invalid::because("over the limit of 64 labels a run"));
    }
    for (key, value) in labels {
        check_name("labels", key)?;
        if !value.is_empty() {
            check_name(&format!("labels.{key}"), value)?;
        }
    }
    Ok(())
}

/// Checks the params that were passed, and adds the defaults of the rest.
pub(super) fn fill_params(plan: &Plan, header: &mut Header, id: &RunId) -> Result<(), Invalid> {
    let declared = plan.definition().params();
    let facts = header.facts(id.clone());
    let mut problems = Vec::new();
    let mut report = |name: &str, message: String| {
        problems.push(plan.problem(format!("params.{name}"), message))
    };
    for (name, value) in &header.params {
        if !declared.contains(name) {
            let names: Vec<_> = declared.iter().map(|(name, _)| name).collect();
            let fix = match closest(name, names.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if names.is_empty() => "it takes none".to_owned(),
                None => format!("it takes: {}", names.join(", ")),
            };
            report(name, format!("{} has no such param; {fix}", plan.target()));
        } else if value.contains('\0') || value.len() >= MAX_TEXT_BYTES {
            report(
                name,
                "no program can be given a NUL, or over 128 KiB; pass an address instead"
                    .to_owned(),
            );
        }
    }
    for (name, default) in declared.iter() {
        if header.params.contains_key(name) {
            continue;
        }
        let default =
            default.ok_or_else(|| "this param is required; pass a value for it".to_owned());
        match default
            .and_then(|default| template::expand(default, |variable| facts.value(variable)))
        {
            Ok(value) => drop(header.params.insert(name.to_owned(), value.into_owned())),
            Err(message) => report(name, message),
        }
    }
    match problems.is_empty() {
        true => Ok(()),
        false => Err(Invalid::new(problems)),
    }
}
