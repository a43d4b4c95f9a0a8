//! What becomes of a step once all that it waits for has ended.

use super::record::{Halt, Record, Time};
use super::{Machine, Reuse};
use crate::StepState;
use crate::definition::RunIf;
use crate::definition::template::{self, Variable};

impl Machine {
    pub(super) fn decide(&mut self, at: Time, node: u32, reuse: &mut Reuse) {
        match self.model.state_of(node) {
            StepState::Pending => {}
            StepState::Running => return self.settle_group(at, node),
            _ => return,
        }
        if let Some(outputs) = reuse.take(&self.model, node) {
            return self.record(Record::Kept {
                at,
                step: self.model.named(node),
                outputs,
            });
        }
        if let Some((state, why)) = self.reason_not_to_run(node) {
            return self.settle(at, node, state, why.map(str::to_owned));
        }
        match self.unmet_condition(node) {
            Ok(Some(why)) => self.settle(at, node, StepState::Skipped, Some(why)),
            Ok(None) => match self.items(node) {
                Ok(Some(items)) => self.record(Record::Expanded {
                    at,
                    step: self.model.named(node),
                    items,
                }),
                Ok(None) => self.make_ready(node),
                Err(message) => self.refuse(at, node, format!("for-each: {message}")),
            },
            Err(message) => self.refuse(at, node, format!("when: {message}")),
        }
    }

    fn reason_not_to_run(&self, node: u32) -> Option<(StepState, Option<&'static str>)> {
        let step = self.model.step_of(node);
        let upstream = self.model.nodes[step as usize].upstream;
        let run_if = self.model.plan.run_if(step);
        if run_if == RunIf::Success && upstream.failed {
            return Some((StepState::Blocked, None));
        }
        if !self.outlives_halt(node) {
            return Some((StepState::Cancelled, None));
        }
        // A branch that a timeout or `fail-fast` cut short has not done its work either.
        let went_wrong =
            upstream.failed || upstream.cancelled || self.model.halt == Some(Halt::Timeout);
        let why = match run_if {
            RunIf::Failure if !went_wrong => "nothing upstream failed",
            RunIf::Success
                if !upstream.a_parent_was_not_skipped
                    && !self.model.plan.graph().parents(step).is_empty() =>
            {
                "all its dependencies were skipped"
            }
            _ => return None,
        };
        Some((StepState::Skipped, Some(why)))
    }

    /// Whether the node may start or go on, however the run has been cut short.
    pub(super) fn outlives_halt(&self, node: u32) -> bool {
        let Some(halt) = self.model.halt else {
            return true;
        };
        let step = self.model.step_of(node);
        let run_if = self.model.plan.run_if(step);
        match halt {
            Halt::FailFast | Halt::Timeout => run_if != RunIf::Success,
            Halt::Cancel => {
                run_if == RunIf::Always && self.model.nodes[step as usize].upstream.launched
            }
            Halt::Force => false,
        }
    }

    /// Why `when` skips the node. One that uses `item` is judged for each instance.
    fn unmet_condition(&self, node: u32) -> Result<Option<String>, String> {
        let step = self.model.step_of(node);
        let Some(when) = self.model.plan.when(step) else {
            return Ok(None);
        };
        let texts = std::iter::once(&when.input).chain(&when.values);
        let mut expressions = texts.flat_map(|text| template::expressions(text).flatten());
        let per_item = self.model.plan.step(step).get_for_each().is_some()
            && expressions
                .any(|used| matches!(used.variable, Variable::Item | Variable::ItemKey(_)));
        if per_item != (node != step) {
            return Ok(None);
        }
        let input = self.expand(node, &when.input)?;
        let values: Result<Vec<_>, _> = when
            .values
            .iter()
            .map(|text| self.expand(node, text))
            .collect();
        let holds = values?.contains(&input) != when.negated;
        Ok((!holds).then(|| {
            format!(
                "`when` does not hold for {:?}",
                input.chars().take(200).collect::<String>()
            )
        }))
    }

    fn settle_group(&mut self, at: Time, step: u32) {
        let Some(group) = self
            .model
            .groups
            .get(&step)
            .filter(|group| group.unfinished == 0)
        else {
            return;
        };
        let count = |state| {
            group
                .nodes
                .clone()
                .filter(|&node| self.model.state_of(node) == state)
                .count()
        };
        let (state, message) = match (count(StepState::Failed), count(StepState::Cancelled)) {
            (0, 0) => (StepState::Succeeded, None),
            (0, _) if self.model.halt != Some(Halt::Timeout) => (StepState::Cancelled, None),
            (0, _) => (StepState::Failed, Some("the run timed out".to_owned())),
            (failed, _) => (
                StepState::Failed,
                Some(format!("{failed} of {} items failed", group.nodes.len())),
            ),
        };
        self.settle(at, step, state, message);
    }
}
