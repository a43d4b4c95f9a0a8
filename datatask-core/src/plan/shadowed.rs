//! Finds the params of a pipeline that a task also declares, but is not given.

use std::collections::HashSet;

use super::Plan;
use super::check::MAX_PROBLEMS;
use crate::definition::Problem;

impl Plan {
    /// Such a run succeeds with the task's default, whatever value it is given. Each task's param
    /// is reported once.
    pub(super) fn shadowed_params(&self) -> Vec<Problem> {
        let outer = self.definition().params();
        if self.pipeline().is_none() || outer.is_empty() {
            return Vec::new();
        }
        let (mut seen, mut warnings) = (HashSet::new(), Vec::new());
        for step in 0..self.len() as u32 {
            let (given, manifest) = (self.step(step).get_params(), &self.task(step).manifest);
            for (name, _) in manifest.params().iter() {
                if warnings.len() < MAX_PROBLEMS
                    && outer.contains(name)
                    && given.iter().all(|(given, _)| given != name)
                    && seen.insert((self.task_index(step), name))
                {
                    let message = format!(
                        "the task `{}` keeps its own default for `{name}`, not the pipeline's value; to pass that on, set it to `${{{{ params.{name} }}}}` here",
                        manifest.name()
                    );
                    warnings.push(self.step_problem(step, "params", message));
                }
            }
        }
        warnings
    }
}
