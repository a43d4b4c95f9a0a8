//! What becomes of a node once all that it waits for has ended.

use serde_json::Value;

use super::group::Group;
use super::model::Role;
use super::record::Halt;
use super::values::Values;
use super::{Model, NodeId};
use crate::definition::template::{self, Place, Variable};
use crate::definition::{ForEach, RunIf, When};

use crate::state::StepState;

pub(super) enum Verdict {
    /// It ends in this state with no attempt, maybe with a reason.
    End(StepState, Option<String>),
    /// It fails for want of a usable value.
    BadInput(String),
    Expand(Vec<Value>),
    Launch,
}

/// Judges a pending node.
pub(super) fn judge(values: Values<'_>) -> Verdict {
    let Values { model, node, .. } = values;
    if let Some((state, why)) = reason_not_to_run(model, node) {
        return Verdict::End(state, why.map(str::to_owned));
    }
    match unmet_condition(values) {
        Ok(None) => {}
        Ok(Some(why)) => return Verdict::End(StepState::Skipped, Some(why)),
        Err(message) => return Verdict::BadInput(format!("when: {message}")),
    }
    match model.role(node) {
        Role::Group(for_each) => match values.items(for_each) {
            Ok(items) => Verdict::Expand(items),
            Err(message) => Verdict::BadInput(format!("for-each: {message}")),
        },
        Role::Single | Role::Instance(_) => Verdict::Launch,
    }
}

fn reason_not_to_run(model: &Model, node: NodeId) -> Option<(StepState, Option<&'static str>)> {
    let step = model.step_of(node);
    let upstream = model.node(step).upstream;
    let run_if = model.plan.run_if(step);
    if run_if == RunIf::Success && upstream.failed {
        return Some((StepState::Blocked, None));
    }
    if !outlives_halt(model, node) {
        return Some((StepState::Cancelled, None));
    }
    // A branch that a timeout or `fail-fast` cut short has not done its work either.
    let went_wrong = upstream.failed || upstream.cancelled || model.halt == Some(Halt::Timeout);
    let all_skipped = !upstream.a_parent_was_not_skipped && model.plan.parents(step).len() > 0;
    let why = match run_if {
        RunIf::Failure if !went_wrong => "nothing upstream failed",
        RunIf::Success if all_skipped => "all its dependencies were skipped",
        _ if is_gap(model, node) => "its item is null, as where an earlier instance gave no output",
        _ => return None,
    };
    Some((StepState::Skipped, Some(why)))
}

/// Whether the node is the instance for a `null` in a list that a step output.
fn is_gap(model: &Model, node: NodeId) -> bool {
    model.instance(node).is_some_and(|instance| {
        let for_each = model.plan.step(instance.step).get_for_each();
        instance.item.is_null() && matches!(for_each, Some(ForEach::Value(_)))
    })
}

/// Whether the node may start or go on, however the run has been cut short.
pub(super) fn outlives_halt(model: &Model, node: NodeId) -> bool {
    // After a cancel, there is nothing to tidy up unless something upstream was launched.
    may_outlive_halt(model, node)
        && (model.halt != Some(Halt::Cancel) || model.node(model.step_of(node)).upstream.launched)
}

/// Like [`outlives_halt`], for a node whose dependencies may not have ended yet.
pub(super) fn may_outlive_halt(model: &Model, node: NodeId) -> bool {
    let run_if = || model.plan.run_if(model.step_of(node));
    match model.halt {
        None => true,
        Some(Halt::FailFast | Halt::Timeout) => run_if() != RunIf::Success,
        Some(Halt::Cancel) => run_if() == RunIf::Always,
        Some(Halt::Force) => false,
    }
}

/// Why `when` skips the node. One that uses `item` is judged for each instance.
fn unmet_condition(values: Values<'_>) -> Result<Option<String>, String> {
    let Values { model, node, .. } = values;
    let Some(when) = model.plan.when(model.step_of(node)) else {
        return Ok(None);
    };
    let place = match model.role(node) {
        Role::Group(_) if uses_item(when) => return Ok(None),
        Role::Instance(_) if !uses_item(when) => return Ok(None),
        // Up to 10,000 instances are judged at once, so each may put less text together.
        Role::Instance(_) => &Place::ARGUMENT,
        Role::Single | Role::Group(_) => &Place::VALUE,
    };
    let input = values.expand(place, &when.input)?;
    let mut is_listed = false;
    for text in &when.values {
        is_listed |= values.expand(place, text)? == input;
    }
    if is_listed != when.negated {
        return Ok(None);
    }
    let start: String = input.chars().take(200).collect();
    Ok(Some(format!("`when` does not hold for {start:?}")))
}

fn uses_item(when: &When) -> bool {
    std::iter::once(&when.input)
        .chain(&when.values)
        .flat_map(|text| template::expressions(text).flatten())
        .any(|used| matches!(used.variable, Variable::Item | Variable::ItemKey(_)))
}

/// How a `for-each` step ends, once all its instances have.
pub(super) fn judge_group(model: &Model, group: &Group) -> (StepState, Option<String>) {
    let count = |state| {
        let nodes = group.nodes();
        nodes.filter(|&node| model.state_of(node) == state).count()
    };
    match (count(StepState::Failed), count(StepState::Cancelled)) {
        (0, 0) => (StepState::Succeeded, None),
        (0, _) if model.halt != Some(Halt::Timeout) => (StepState::Cancelled, None),
        (0, _) => (StepState::Failed, Some("the run timed out".to_owned())),
        (failed, _) => (
            StepState::Failed,
            Some(format!("{failed} of {} items failed", group.nodes().len())),
        ),
    }
}
