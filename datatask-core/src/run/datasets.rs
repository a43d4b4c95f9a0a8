//! Which datasets a run's steps have updated, and what that means for the store's record of them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::{DateTime, FixedOffset};

use super::header::Producer;
use super::{AttemptNumber, Header, Model, NodeId, Time};
use crate::id::RunId;
use crate::plan::StepId;
use crate::report::{DatasetReport, Subject};
use crate::state::StepState;

/// A step's reports beyond this many are passed over.
pub(super) const MAX_DATASETS: usize = 20_000;

/// What each step has reported, with its instances and in all its attempts.
#[derive(Default)]
pub(super) struct Updated(HashMap<StepId, BTreeMap<Subject, Update>>);

/// The latest report of a subject, and the attempt that made it.
struct Update {
    report: DatasetReport,
    node: NodeId,
    attempt: Option<AttemptNumber>,
}

impl Update {
    /// Whether a later attempt has started, which may have written the dataset again.
    fn is_overtaken(&self, model: &Model) -> bool {
        model.attempt(self.node).map(|it| it.number) != self.attempt
    }
}

impl Updated {
    pub fn add(
        &mut self,
        step: StepId,
        node: NodeId,
        attempt: Option<AttemptNumber>,
        reports: &[DatasetReport],
    ) {
        let updates = self.0.entry(step).or_default();
        for report in reports.iter().cloned() {
            let update = Update {
                report,
                node,
                attempt,
            };
            updates.insert(update.report.subject.clone(), update);
        }
    }

    fn get(&self, step: StepId, subject: &Subject) -> Option<&Update> {
        self.0.get(&step)?.get(subject)
    }

    fn updates(&self, step: StepId) -> impl Iterator<Item = &Update> {
        self.0.get(&step).into_iter().flat_map(BTreeMap::values)
    }

    pub fn reports(&self, step: StepId) -> impl Iterator<Item = &DatasetReport> {
        self.updates(step).map(|update| &update.report)
    }

    pub fn count(&self, step: StepId) -> usize {
        self.0.get(&step).map_or(0, BTreeMap::len)
    }
}

/// The reports that change something, each filled in from earlier ones of its subject.
pub(super) fn without_repeats(
    model: &Model,
    step: StepId,
    reports: Vec<DatasetReport>,
) -> Vec<DatasetReport> {
    let mut merged: BTreeMap<Subject, DatasetReport> = BTreeMap::new();
    for mut report in reports {
        let stored = model.updated.get(step, &report.subject);
        let earlier = merged.get(&report.subject);
        if let Some(earlier) = earlier.or(stored.map(|it| &it.report)) {
            report.fill_from(earlier);
        }
        merged.insert(report.subject.clone(), report);
    }
    let is_news = |report: &DatasetReport| {
        let stored = model.updated.get(step, &report.subject);
        stored.is_none_or(|it| it.report != *report || it.is_overtaken(model))
    };
    merged.into_values().filter(is_news).collect()
}

/// The datasets for which a step that has ended starts other runs.
///
/// An attempt that failed may have spoilt what an earlier one wrote, so only its own reports count.
pub(super) fn produced(model: &Model, step: StepId) -> Vec<String> {
    let updates = model.updated.updates(step);
    updates
        .filter(|it| model.state_of(it.node) == StepState::Succeeded || !it.is_overtaken(model))
        .filter_map(|it| it.report.subject.dataset().cloned())
        .collect()
}

/// What a step that has just ended updates by its keys alone. One that did no work updates nothing.
pub(super) fn declared(model: &Model, step: StepId) -> Vec<DatasetReport> {
    let has_run = |node: NodeId| model.attempt(node).is_some();
    let did_its_work = match model.group(step) {
        // A day with no items is a day's work too, and others may wait for it.
        Some(group) => group.nodes().next().is_none() || group.nodes().any(has_run),
        None => has_run(step.into()),
    };
    if model.state_of(step) != StepState::Succeeded || !did_its_work {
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
