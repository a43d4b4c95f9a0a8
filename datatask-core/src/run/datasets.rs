//! Which datasets a run's steps have updated, and what that means for the store's record of them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::{DateTime, FixedOffset};

use super::header::Producer;
use super::{Header, Model, NodeId, Time};
use crate::id::RunId;
use crate::plan::StepId;
use crate::report::{DatasetReport, Subject};
use crate::state::StepState;

/// A step's reports beyond this many are passed over.
pub(super) const MAX_DATASETS: usize = 20_000;

/// What each step has reported, with its instances and in all its attempts.
#[derive(Default)]
pub(super) struct Updated(HashMap<StepId, BTreeMap<Subject, DatasetReport>>);

impl Updated {
    pub fn add(&mut self, step: StepId, reports: &[DatasetReport]) {
        let by_subject = reports.iter().map(|it| (it.subject.clone(), it.clone()));
        self.0.entry(step).or_default().extend(by_subject);
    }

    pub fn get(&self, step: StepId, subject: &Subject) -> Option<&DatasetReport> {
        self.0.get(&step)?.get(subject)
    }

    pub fn reports(&self, step: StepId) -> impl Iterator<Item = &DatasetReport> {
        self.0.get(&step).into_iter().flat_map(BTreeMap::values)
    }

    pub fn count(&self, step: StepId) -> usize {
        self.0.get(&step).map_or(0, BTreeMap::len)
    }

    pub fn names(&self, step: StepId) -> Vec<String> {
        let subjects = self.0.get(&step).into_iter().flat_map(BTreeMap::keys);
        subjects.filter_map(Subject::dataset).cloned().collect()
    }
}

/// What a step that has just ended updates by its keys alone. One that did no work updates nothing.
pub(super) fn declared(model: &Model, step: StepId) -> Vec<DatasetReport> {
    let has_run = |node: NodeId| model.attempt(node).is_some();
    let instances = model
        .group(step)
        .into_iter()
        .flat_map(|group| group.nodes());
    if model.state_of(step) != StepState::Succeeded || !instances.chain([step.into()]).any(has_run)
    {
        return Vec::new();
    }
    let datasets = model.plan.datasets(step);
    let names = datasets.declared().map(str::to_owned);
    let mut subjects = Vec::from_iter(names.map(Subject::Dataset));
    subjects.retain(|subject| model.updated.get(step, subject).is_none());
    if datasets.produces().next().is_none() && datasets.consumes().next().is_some() {
        subjects.push(Subject::Target(model.plan.target().to_owned()));
    }
    subjects.into_iter().map(DatasetReport::new).collect()
}

/// A report with all that is known of its run. It is stored before the record that holds it.
#[derive(Clone)]
pub(crate) struct Publication {
    pub report: DatasetReport,
    pub max_age: Option<Duration>,
    pub run: RunId,
    pub target: String,
    pub step: String,
    pub at: Time,
    pub scheduled: DateTime<FixedOffset>,
    /// The scheduled time, but no later than when the run began.
    pub fresh_at: Time,
    pub producer: Producer,
    pub environment: Option<String>,
}

impl Publication {
    pub(super) fn new(
        (run, header, model): (&RunId, &Header, &Model),
        node: NodeId,
        at: Time,
        mut report: DatasetReport,
    ) -> Self {
        let step = model.step_of(node);
        let datasets = model.plan.datasets(step);
        if report.from.is_empty() {
            report.from.extend(datasets.consumes().cloned());
        }
        let scheduled = Time::from(header.scheduled_time.to_utc());
        Self {
            max_age: report.subject.dataset().and_then(|it| datasets.max_age(it)),
            report,
            run: run.clone(),
            target: model.plan.target().to_owned(),
            step: model.name(node).to_string(),
            at,
            scheduled: header.scheduled_time,
            fresh_at: scheduled.min(model.started_at.unwrap_or(at)),
            producer: header.producer(&model.plan),
            environment: header.needs.environment.clone(),
        }
    }
}
