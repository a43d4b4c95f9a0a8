//! Finds the steps that an executor runs.

use std::collections::HashSet;

use datatask_core::{Plan, PlannedStep};

/// Those of `plan` and of its child pipelines at any depth, each with the plan that it is in.
pub fn jobs(plan: &Plan) -> Vec<(&Plan, PlannedStep<'_>)> {
    let mut jobs = Vec::new();
    let mut seen = HashSet::new();
    let mut plans = vec![plan];
    while let Some(plan) = plans.pop() {
        for step in plan.steps() {
            if step.task().is_job() {
                jobs.push((plan, step));
            } else if let Some(child) = step.child()
                && seen.insert(child.target())
            {
                plans.push(child);
            }
        }
    }
    jobs
}
