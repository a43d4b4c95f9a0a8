//! What passes between a `pipeline` step and its child run.

use super::header::Parent;
use super::values::Values;
use super::{Header, Model, NodeId, parking};
use crate::attempt::Outcome;
use crate::definition::RunIf;
use crate::definition::template::Place;
use crate::id::RunId;
use crate::plan::Plan;
use crate::state::{Reason, RunState};

/// All that a child run is made from, but for its labels.
#[derive(Clone)]
pub(crate) struct Child {
    pub plan: Plan,
    pub header: Header,
    /// A former owner has seen it stored, so if it is missing, it was pruned.
    pub was_created: bool,
}

impl Child {
    pub(super) fn new(values: Values<'_>, parent: &Header, priority: i8) -> Result<Self, String> {
        let Values { model, node, .. } = values;
        let plan = model.plan.child(model.step_of(node));
        let mut header = parent.for_child(parking::child_params(values)?);
        header.parent = Some(Parent {
            run: values.facts.id.clone(),
            step: model.name(node).to_string(),
            root: parent.root(&model.plan),
            priority,
            nonce: RunId::random(),
            passed: header.params.keys().cloned().collect(),
            cleans_up: model.plan.run_if(model.step_of(node)) == RunIf::Always,
        });
        header.retry_of = model.retried_child(node).cloned();
        Ok(Self {
            plan: plan.ok_or("the plan lacks its pipeline")?.clone(),
            header,
            was_created: model.detail(node).is_some_and(|it| it.handle.is_some()),
        })
    }

    /// What becomes of the step whose child, the run `id`, has ended as `model` says.
    pub fn outcome(id: &RunId, header: &Header, model: &Model) -> Outcome {
        if model.state != RunState::Succeeded {
            let failed = model
                .failed
                .iter()
                .map(|&(_, node)| model.name(node))
                .next();
            let why = match (&model.cause, failed) {
                (Some((_, cause)), _) => format!(": {cause}"),
                (None, Some(step)) => format!(" at the step `{step}`"),
                (None, None) => String::new(),
            };
            let ended = if model.state == RunState::Cancelled {
                "was cancelled"
            } else {
                "failed"
            };
            return Outcome::failed(Reason::ChildRun, format!("its child run {id} {ended}{why}"));
        }
        let values = Values {
            model,
            facts: &header.facts(id.clone(), model.plan.target()),
            params: &header.params,
            node: NodeId::at(0),
            is_preview: false,
        };
        let mut outcome = Outcome::success();
        for (key, text) in model
            .plan
            .pipeline()
            .into_iter()
            .flat_map(|it| it.outputs())
        {
            match values.expand(&Place::VALUE, text) {
                Ok(value) => outcome = outcome.with_output(key, value),
                Err(message) => {
                    let message = format!("outputs.{key} of its child run {id}: {message}");
                    return Outcome::failed(Reason::BadOutput, message);
                }
            }
        }
        outcome
    }
}
