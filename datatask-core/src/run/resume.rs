//! What an attempt of a task with `resume` is handed by the attempt just before it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{AttemptNumber, Model, NodeId, Time};
use crate::id::RunId;

/// The work that one attempt got done. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handover {
    /// The value of `DATATASK_DONE`, which is not empty.
    #[serde(rename = "done")]
    pub done: String,
    #[serde(rename = "launched")]
    pub launched_at: Time,
    /// The digest of that attempt's inputs.
    #[serde(rename = "inputs")]
    inputs: String,
}

/// A handover on its way to an attempt. Only the store knows whether another run has come between.
pub(crate) struct Resumption {
    pub handover: Handover,
    /// The run in which the work was done.
    pub run: RunId,
    pub has_same_inputs: bool,
}

/// Only tasks with `resume` take room here.
#[derive(Default)]
pub(super) struct Resumes {
    /// The digest of each attempt's inputs.
    pub inputs: HashMap<(NodeId, AttemptNumber), String>,
    /// For first attempts, from the run that this one retries.
    pub inherited: HashMap<NodeId, Handover>,
}

impl Handover {
    /// `None` if the attempt got nothing done, or its task had no `resume`.
    pub(super) fn of(model: &Model, node: NodeId, number: AttemptNumber) -> Option<Self> {
        let attempt = model.attempts(node).find(|it| it.number == number)?;
        let inputs = model.resumes.inputs.get(&(node, number))?;
        let done = model.parts.get(node, number)?.parts.done();
        (!done.is_empty()).then_some(Self {
            done,
            launched_at: attempt.launched_at?,
            inputs: inputs.clone(),
        })
    }
}

impl Resumption {
    /// For the node's latest attempt. `run` is the model's, and `retried` the one that it retries.
    pub(super) fn of(
        model: &Model,
        node: NodeId,
        run: &RunId,
        retried: Option<&RunId>,
    ) -> Option<Self> {
        let mut attempts = model.attempts(node);
        let inputs = model.resumes.inputs.get(&(node, attempts.next()?.number))?;
        let (handover, run) = match attempts.next() {
            Some(previous) => (Handover::of(model, node, previous.number)?, run),
            None => (model.resumes.inherited.get(&node)?.clone(), retried?),
        };
        Some(Self {
            has_same_inputs: handover.inputs == *inputs,
            handover,
            run: run.clone(),
        })
    }
}
