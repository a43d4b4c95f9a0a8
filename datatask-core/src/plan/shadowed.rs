//! Finds the params of a pipeline that a task also declares, but is not given.

use std::collections::HashSet;

use super::Plan;
use super::check::MAX_PROBLEMS;
use crate::definition::Problem;

/// Such a run succeeds with the task's default, whatever value it is given. Each task's param
/// is reported once.
pub(super) fn params(plan: &Plan) -> Vec<Problem> {
    let outer = plan.definition().params();
    if plan.pipeline().is_none() || outer.is_empty() {
        return Vec::new();
    }
    let (mut seen, mut warnings) = (HashSet::new(), Vec::new());
    for step in plan.step_ids() {
        let given = plan.step(step).get_params();
        let (title, declared) = plan.declared_params(step);
        let kind = if plan.child(step).is_some() {
            "child"
        } else {
            "task"
        };
        for (name, _) in declared.iter() {
            if warnings.len() < MAX_PROBLEMS
                && outer.contains(name)
                && given.iter().all(|(given, _)| given != name)
                && seen.insert((plan.task_id(step), title, name))
            {
                let message = format!(
                    "the {kind} `{title}` keeps its own default for `{name}`, not the pipeline's value; to pass that on, set it to `${{{{ params.{name} }}}}` here"
                );
                warnings.push(plan.step_problem(step, "params", message));
            }
        }
    }
    warnings
}
