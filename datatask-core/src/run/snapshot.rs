//! Turns a model into the status that hosts see.

use std::cell::OnceCell;
use std::sync::Arc;

use super::status::StepExtras;
use super::{AttemptStatus, Model, NodeId, RunStatus, RunSummary, StepStatus, Time};
use crate::attempt::Outputs;
use crate::plan::StepId;
use crate::report::{Part, PartCounts};
use crate::state::{RunState, StepState};

/// Each gathered key takes room for every instance.
const MAX_GATHERED_KEYS: usize = 100;

/// How many steps an explanation names.
const MAX_NAMED: usize = 3;

pub(crate) struct Snapshot<'a> {
    model: &'a Model,
    /// By step: some of the failures upstream of it, and one more if there are many.
    failures_before: OnceCell<Vec<Vec<StepId>>>,
}

impl<'a> Snapshot<'a> {
    pub fn of(model: &'a Model) -> Self {
        Self {
            model,
            failures_before: OnceCell::new(),
        }
    }

    /// Steps in the order of their declaration, each `for-each` followed by its instances.
    pub fn steps(&self) -> Arc<Vec<StepStatus>> {
        let mut steps = Vec::with_capacity(self.model.size());
        for step in self.model.plan.step_ids() {
            steps.push(self.step(step.into()));
            if let Some(group) = self.model.group(step) {
                steps.extend(group.nodes().map(|node| self.step(node)));
            }
        }
        Arc::new(steps)
    }

    /// `summary` may have been read before the latest records, so the model has the last word.
    pub fn status(
        model: &Model,
        mut summary: RunSummary,
        steps: Arc<Vec<StepStatus>>,
    ) -> RunStatus {
        if summary.state != model.state {
            summary.waiting = None;
        }
        summary.state = model.state;
        summary.started_at = model.started_at.map(Time::to_utc);
        summary.finished_at = model.finished_at.map(Time::to_utc);
        RunStatus {
            summary,
            message: model.cause.as_ref().map(|(_, message)| message.clone()),
            warnings: model.warnings.clone(),
            retries: Vec::new(),
            cancelled_by: None,
            steps,
        }
    }

    pub fn step(&self, node: NodeId) -> StepStatus {
        let model = self.model;
        let instance = model.instance(node);
        let state = model.state_of(node);
        let mut extras = StepExtras {
            message: model.messages.get(&node).cloned(),
            waiting: self.reason_to_wait(node),
            explanation: None,
            instance_of: instance.map(|instance| model.name(instance.step.into()).clone()),
            item: instance.map(|instance| instance.item.clone()),
            child: model.child(node).cloned(),
            awaited_pools: Vec::new(),
            parts: self.part_counts(node),
            decidable: model.parking(node).is_some_and(|it| it.child().is_none()),
            kept: model.node(node).kept,
            failure_allowed: state == StepState::Failed
                && model.plan.step(model.step_of(node)).allows_failure(),
        };
        if state == StepState::Pending && extras.waiting.is_some() {
            let pools = model.pools_of(model.step_of(node));
            extras.awaited_pools.extend(pools.map(str::to_owned));
        }
        extras.explanation = self.explanation(node, &extras);
        StepStatus {
            name: model.name(node).clone(),
            state,
            outputs: self.outputs(node),
            attempts: self.attempts(node),
            extras: (extras != StepExtras::default()).then(|| Box::new(extras)),
        }
    }

    /// Those of one attempt, or else of the latest. `None` if the node has no attempt of that number.
    pub fn parts(&self, node: NodeId, number: Option<u32>) -> Option<Vec<Part>> {
        let mut attempts = self.model.attempts(node);
        let Some(attempt) = attempts.find(|it| number.is_none_or(|n| n == it.number.get())) else {
            return number.is_none().then(Vec::new);
        };
        let reported = self.model.parts.get(node, attempt.number);
        let end = attempt.finished_at.map(Time::to_utc);
        Some(reported.map(|it| it.parts.list(end)).unwrap_or_default())
    }

    fn part_counts(&self, node: NodeId) -> Option<PartCounts> {
        let counts = self.model.reported(node)?.parts.counts();
        Some(match self.model.attempt(node)?.finished_at {
            Some(_) => counts.after_attempt(),
            None => counts.clone(),
        })
    }

    fn attempts(&self, node: NodeId) -> Vec<AttemptStatus> {
        let mut attempts = Vec::with_capacity(self.model.attempts(node).count());
        for attempt in self.model.attempts(node) {
            let detail = attempt.detail.as_ref();
            attempts.push(AttemptStatus {
                number: attempt.number.get(),
                reason: attempt.reason,
                exit_code: attempt.exit_code,
                message: detail.and_then(|detail| detail.message.clone()),
                launched_at: attempt.launched_at.map(Time::to_utc),
                started_at: attempt.started_at.map(Time::to_utc),
                finished_at: attempt.finished_at.map(Time::to_utc),
            });
        }
        attempts.reverse();
        attempts
    }

    fn outputs(&self, node: NodeId) -> Outputs {
        let model = self.model;
        if model.instance(node).is_none()
            && let Some(group) = model.group(model.step_of(node))
        {
            let keys = group.keys(model).take(MAX_GATHERED_KEYS);
            let list = |key: &str| Some((key.to_owned(), group.list(model, key)?.to_owned()));
            return Outputs(keys.filter_map(list).collect());
        }
        let produced = model.produced(node);
        produced.map(|it| it.outputs.clone()).unwrap_or_default()
    }

    fn reason_to_wait(&self, node: NodeId) -> Option<String> {
        let model = self.model;
        let facts = model.node(node);
        match facts.state {
            StepState::Pending
                if facts.unfinished_parents == 0 && model.state == RunState::Running =>
            {
                let mut pools = model.pools_of(model.step_of(node));
                Some(match (pools.next(), pools.next()) {
                    (Some(one), Some(other)) => {
                        format!("waiting for a slot in the pools `{one}` and `{other}`")
                    }
                    (Some(pool), None) => format!("waiting for a slot in the pool `{pool}`"),
                    (None, _) => "waiting for a slot".to_owned(),
                })
            }
            StepState::Running => {
                if let Some(parking) = model.parking(node) {
                    let latest = model.detail(node).and_then(|it| it.waiting.clone());
                    return latest.or_else(|| Some(parking.describe()));
                }
                let detail = model.detail(node)?;
                let Some(time) = detail.retry_at else {
                    return detail.waiting.clone();
                };
                let (time, attempt) = (time.to_text(), model.attempt(node)?);
                let is_poll = model
                    .polls(node)
                    .is_some_and(|it| it.last == attempt.number);
                let next = if is_poll { "polling again" } else { "retrying" };
                Some(if attempt.released {
                    format!("{next} at {time}")
                } else {
                    format!("{next} at {time}, once the last attempt is removed")
                })
            }
            _ => None,
        }
    }

    fn explanation(&self, node: NodeId, extras: &StepExtras) -> Option<String> {
        let model = self.model;
        if extras.kept {
            return Some("its result is kept from the run that this one retries".to_owned());
        }
        if let Some(reason) = extras.waiting.as_ref().or(extras.message.as_ref()) {
            return Some(reason.clone());
        }
        if let Some(reason) = model.attempt(node).and_then(|attempt| attempt.reason) {
            let message = model.detail(node).and_then(|it| it.message.as_deref());
            let mut text = message.unwrap_or(reason.as_str()).to_owned();
            if extras.failure_allowed {
                text.push_str("; it is allowed to fail, so the run does not");
            }
            return Some(text);
        }
        let step = model.step_of(node);
        match model.state_of(node) {
            StepState::Blocked => {
                let failures =
                    &self.failures_before.get_or_init(|| failures_before(model))[step.index()];
                let names = self.names(failures.iter().copied())?;
                Some(format!("not run, because {names} failed"))
            }
            StepState::Pending => {
                let parents = model.plan.parents(step);
                let awaited = parents.filter(|&parent| !model.state_of(parent).is_final());
                let names = self.names(awaited);
                let awaited = names.as_deref().unwrap_or("the run to start");
                Some(format!("waits for {awaited}"))
            }
            _ => None,
        }
    }

    /// Such as `a, b, c and others`.
    fn names(&self, mut steps: impl Iterator<Item = StepId>) -> Option<String> {
        let named = steps.by_ref().take(MAX_NAMED);
        let mut names: Vec<_> = named
            .map(|step| self.model.plan.step(step).name())
            .collect();
        if steps.next().is_some() {
            names.push("others");
        }
        let last = names.pop()?;
        Some(if names.is_empty() {
            last.to_owned()
        } else {
            format!("{} and {last}", names.join(", "))
        })
    }
}

fn failures_before(model: &Model) -> Vec<Vec<StepId>> {
    let plan = &model.plan;
    let mut all: Vec<Vec<StepId>> = vec![Vec::new(); plan.len()];
    for step in plan.order() {
        let mut found = Vec::new();
        for parent in plan.parents(step) {
            let failed =
                model.state_of(parent) == StepState::Failed && !plan.step(parent).allows_failure();
            for failure in all[parent.index()].iter().chain(failed.then_some(&parent)) {
                if found.len() <= MAX_NAMED && !found.contains(failure) {
                    found.push(*failure);
                }
            }
        }
        all[step.index()] = found;
    }
    all
}
