//! The images that a run will need, as far as can be told before its steps' turns come.

use std::collections::{BTreeMap, HashSet};

use super::Model;
use super::values::Values;
use crate::attempt::RunFacts;
use crate::definition::{PullPolicy, RunIf};
use crate::plan::{StepId, TaskId};
use crate::state::StepState;

/// Finding an image fills in all of its step's values, which a large plan must not pay for.
const MAX_TASKS: usize = 100;

/// Those of the steps that run if all goes well, each once and in the steps' order.
pub(super) fn of_later_steps(
    model: &Model,
    facts: &RunFacts,
    params: &BTreeMap<String, String>,
) -> Vec<(TaskId, String)> {
    let plan = &model.plan;
    if plan.tasks().iter().all(|it| it.manifest.image().is_none()) {
        return Vec::new();
    }
    let is_expected = |step: &StepId| {
        model.state_of(*step) == StepState::Pending
            && plan.run_if(*step) != RunIf::Failure
            && plan.when(*step).is_none()
            && plan.task(*step).manifest.pull_policy() != Some(PullPolicy::Never)
    };
    let (mut tasks, mut images) = (HashSet::new(), HashSet::new());
    let first_of_task = |step| {
        let task = plan.task_id(step).filter(|task| tasks.insert(*task))?;
        Some((task, step))
    };
    let new_image = |(task, step): (TaskId, StepId)| {
        let values = Values {
            model,
            facts,
            params,
            node: step.into(),
            is_preview: true,
        };
        let image = values.inputs(step).ok()?.image?;
        (!image.contains("${{") && images.insert(image.clone())).then_some((task, image))
    };
    let steps = plan.order().filter(is_expected).filter_map(first_of_task);
    steps.take(MAX_TASKS).filter_map(new_image).collect()
}
