//! Turns a model into the status that hosts see.

use std::collections::BTreeSet;

use chrono::SecondsFormat;

use super::status::StepExtras;
use super::{AttemptStatus, Model, RunStatus, RunSummary, StepStatus, Time};
use crate::store::RunProgress;
use crate::{Outputs, RunState, StepState};

/// Each gathered key takes room for every instance.
const MAX_GATHERED_KEYS: usize = 100;

impl Model {
    pub fn progress(&self) -> RunProgress {
        RunProgress {
            state: self.state,
            started_at: self.started_at.map(Time::to_utc),
            finished_at: self.finished_at.map(Time::to_utc),
            open: !self.is_closed(),
        }
    }

    /// Steps and instances together.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// `summary` may have been read before the latest records, so the model has the last word.
    pub fn status(&self, mut summary: RunSummary) -> RunStatus {
        let progress = self.progress();
        summary.waiting = summary.waiting.filter(|_| summary.state == self.state);
        (summary.state, summary.started_at, summary.finished_at) =
            (self.state, progress.started_at, progress.finished_at);
        let mut steps = Vec::with_capacity(self.nodes.len());
        for step in 0..self.plan.len() as u32 {
            steps.push(self.step_status(step));
            if let Some(group) = self.groups.get(&step) {
                steps.extend(group.nodes.clone().map(|node| self.step_status(node)));
            }
        }
        let message = self.cause.as_ref().map(|(_, message)| message.clone());
        RunStatus {
            summary,
            message,
            warnings: self.warnings.clone(),
            steps,
        }
    }

    fn step_status(&self, node: u32) -> StepStatus {
        let instance = self.instance(node);
        let extras = StepExtras {
            message: self.messages.get(&node).cloned(),
            waiting: self.reason_to_wait(node),
            instance_of: instance.map(|instance| self.name(instance.step).clone()),
            item: instance.map(|instance| instance.item.clone()),
            kept: self.nodes[node as usize].kept,
            failure_allowed: self.state_of(node) == StepState::Failed
                && self.plan.step(self.step_of(node)).allows_failure(),
        };
        let mut attempts =
            Vec::with_capacity(self.attempt(node).map_or(0, |last| last.number as usize));
        let newest_first = std::iter::successors(self.attempt(node), |attempt| {
            self.attempts.get(attempt.previous? as usize)
        });
        attempts.extend(newest_first.map(|attempt| {
            AttemptStatus {
                number: attempt.number,
                reason: attempt.reason,
                exit_code: attempt.exit_code,
                message: attempt
                    .detail
                    .as_ref()
                    .and_then(|detail| detail.message.clone()),
                launched_at: attempt.launched_at.map(Time::to_utc),
                started_at: attempt.started_at.map(Time::to_utc),
                finished_at: attempt.finished_at.map(Time::to_utc),
            }
        }));
        attempts.reverse();
        StepStatus {
            name: self.name(node).clone(),
            state: self.state_of(node),
            outputs: self.shown_outputs(node),
            attempts,
            extras: (extras != StepExtras::default()).then(|| Box::new(extras)),
        }
    }

    fn shown_outputs(&self, node: u32) -> Outputs {
        let Some(group) = self.groups.get(&node).filter(|group| group.unfinished == 0) else {
            return self.outputs.get(&node).cloned().unwrap_or_default();
        };
        let all = group
            .nodes
            .clone()
            .filter_map(|node| self.outputs.get(&node));
        let keys: BTreeSet<_> = all.flat_map(Outputs::iter).map(|(key, _)| key).collect();
        let gather = |key: &str| Some((key.to_owned(), self.output(node, key)?));
        Outputs(
            keys.into_iter()
                .take(MAX_GATHERED_KEYS)
                .filter_map(gather)
                .collect(),
        )
    }

    fn reason_to_wait(&self, node: u32) -> Option<String> {
        let facts = self.nodes[node as usize];
        match facts.state {
            StepState::Pending
                if facts.unfinished_parents == 0 && self.state == RunState::Running =>
            {
                Some(match self.plan.pool(self.step_of(node)) {
                    Some(pool) => format!("waiting for a slot in the pool `{pool}`"),
                    None => "waiting for a slot".to_owned(),
                })
            }
            StepState::Running => {
                let detail = self.detail(node)?;
                let Some(time) = detail.retry_at else {
                    return detail.waiting.clone();
                };
                let time = time.to_utc().to_rfc3339_opts(SecondsFormat::Secs, true);
                Some(match self.attempt(node)?.released {
                    true => format!("retrying at {time}"),
                    false => format!("retrying at {time}, once the last attempt is removed"),
                })
            }
            _ => None,
        }
    }
}
