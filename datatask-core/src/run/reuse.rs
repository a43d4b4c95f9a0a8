//! Which results of an earlier run a retry keeps.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::model::{Produced, Role};
use super::resume::Handover;
use super::{Model, NodeId};
use crate::definition::{Invalid, RunIf, Task};
use crate::id::RunId;
use crate::plan::{Plan, StepId, uses};
use crate::state::StepState;

/// A success is kept if its step need not run again, and everything upstream of it has ended as it
/// did before without running: kept, or skipped again.
pub(crate) struct Reuse {
    earlier: Arc<Model>,
    /// The steps that the retry was told to start from, or whose params it changes.
    must_run: HashSet<StepId>,
    /// The earlier instance that it was told to start from.
    from_instance: Option<NodeId>,
    /// Outputs that were masked and that the plan uses. Only running their step again can mend them.
    unusable: HashSet<(String, String)>,
    /// By step, once it has been judged: whether all upstream of it is as it was.
    has_same_inputs: Vec<bool>,
    /// Earlier instances that may be kept, by step and the item's JSON. Equal items match in order.
    instances: HashMap<(StepId, String), VecDeque<NodeId>>,
    /// Likewise, those that are not kept.
    unfinished: HashMap<(StepId, String), VecDeque<NodeId>>,
    /// By `for-each` step: whether it has the same instances, with the same results.
    same_groups: HashMap<StepId, bool>,
}

/// What a node that is not kept can still go on from.
pub(super) enum Progress {
    /// The earlier child, whose successes its own child may keep.
    Child(RunId),
    Parts(Handover),
}

impl Reuse {
    /// `from` names one more step of `plan`, or one instance of `earlier`, that must run again.
    pub fn new(
        earlier: Arc<Model>,
        plan: &Plan,
        from: Option<&str>,
        changed_params: &HashSet<String>,
    ) -> Result<Self, Invalid> {
        let from_step = from.and_then(|name| plan.find_step(name));
        let mut from_instance = None;
        if let Some(name) = from
            && from_step.is_none()
        {
            let found = earlier.find_instance(name);
            from_instance = Some(found.ok_or_else(|| Invalid::because(plan.no_such_step(name)))?);
        }
        let mut unusable = HashSet::new();
        if earlier.has_masked_outputs() {
            unusable = uses::outputs(plan);
        }
        let mut must_run = uses::steps_using(plan, changed_params);
        must_run.extend(from_step);
        let mut will_run = must_run.clone();
        let from_group = from_instance.and_then(|node| earlier.instance(node));
        will_run
            .extend(from_group.and_then(|it| plan.find_step(earlier.plan.step(it.step).name())));
        must_run.extend(approvals_to_repeat(&earlier, plan, will_run));
        Ok(Self {
            earlier,
            must_run,
            from_instance,
            unusable,
            has_same_inputs: vec![false; plan.len()],
            instances: HashMap::new(),
            unfinished: HashMap::new(),
            same_groups: HashMap::new(),
        })
    }

    /// What a node of the new run keeps. Each is asked about once, after its dependencies have ended.
    pub(super) fn take(&mut self, model: &Model, node: NodeId) -> Option<Produced> {
        let step = model.step_of(node);
        let old = match model.role(node) {
            Role::Instance(instance) => {
                let matches = self.instances.get_mut(&(step, instance.item.to_string()))?;
                matches.pop_front()?
            }
            Role::Group(_) => {
                let old = self.earlier_step_to_keep(model, step)?;
                self.note_instances(step, old);
                return None;
            }
            Role::Single => {
                let old = self.earlier_step_to_keep(model, step)?;
                let was_single = matches!(self.earlier.role(old.into()), Role::Single);
                (was_single && self.may_keep(old.into())).then_some(old.into())?
            }
        };
        Some(self.earlier.produced(old).cloned().unwrap_or_default())
    }

    /// For a node that keeps nothing.
    pub(super) fn take_progress(&mut self, model: &Model, node: NodeId) -> Option<Progress> {
        let step = model.step_of(node);
        let has_child = model.plan.child(step).is_some();
        if !has_child && !model.plan.task(step).manifest.resume() {
            return None;
        }
        let old = match model.role(node) {
            Role::Instance(it) => self
                .unfinished
                .get_mut(&(step, it.item.to_string()))?
                .pop_front()?,
            Role::Group(_) => return None,
            Role::Single => self.earlier_step_to_keep(model, step)?.into(),
        };
        let earlier = &self.earlier;
        if self.from_instance == Some(old) {
            None
        } else if has_child {
            // If the node never began, it is the child that it would have retried.
            let child = earlier.child(old).or(earlier.retried_child(old));
            child.cloned().map(Progress::Child)
        } else if earlier.state_of(old) == StepState::Succeeded {
            // It runs again for its outputs, which a job that skips everything would not give.
            None
        } else {
            Handover::of(earlier, old, earlier.attempt(old)?.number).map(Progress::Parts)
        }
    }

    fn earlier_step_to_keep(&mut self, model: &Model, step: StepId) -> Option<StepId> {
        let plan = &model.plan;
        let same_inputs = !self.must_run.contains(&step)
            && plan
                .parents(step)
                .all(|parent| self.is_as_before(model, parent));
        self.has_same_inputs[step.index()] = same_inputs;
        let always_runs = plan.step(step).reruns() || plan.run_if(step) != RunIf::Success;
        if !same_inputs || always_runs {
            return None;
        }
        self.earlier.plan.find_step(plan.step(step).name())
    }

    fn note_instances(&mut self, step: StepId, old: StepId) {
        let earlier = self.earlier.clone();
        for node in earlier.group(old).iter().flat_map(|group| group.nodes()) {
            let Some(instance) = earlier.instance(node) else {
                continue;
            };
            let key = (step, instance.item.to_string());
            if self.may_keep(node) {
                self.instances.entry(key).or_default().push_back(node);
            } else {
                self.unfinished.entry(key).or_default().push_back(node);
            }
        }
    }

    fn may_keep(&self, old: NodeId) -> bool {
        let earlier = &self.earlier;
        let step = earlier.plan.step(earlier.step_of(old)).name();
        let is_unusable = |key: &String| self.unusable.contains(&(step.to_owned(), key.clone()));
        earlier.state_of(old) == StepState::Succeeded
            && self.from_instance != Some(old)
            && !earlier
                .produced(old)
                .is_some_and(|produced| produced.masked.keys().any(is_unusable))
    }

    /// Whether a step that has ended with nothing launched leaves its dependants as they were.
    fn is_as_before(&mut self, model: &Model, step: StepId) -> bool {
        let earlier = &self.earlier;
        let Some(old) = earlier.plan.find_step(model.plan.step(step).name()) else {
            return false;
        };
        let state = model.state_of(step);
        if !self.has_same_inputs[step.index()]
            || state != earlier.state_of(old)
            || !matches!(state, StepState::Succeeded | StepState::Skipped)
        {
            return false;
        }
        *self.same_groups.entry(step).or_insert_with(|| {
            fn results(model: &Model, step: StepId) -> impl Iterator<Item = impl PartialEq> {
                let nodes = model
                    .group(step)
                    .into_iter()
                    .flat_map(|group| group.nodes());
                nodes.map(|node| {
                    let item = model.instance(node).map(|instance| &instance.item);
                    (item, model.state_of(node))
                })
            }
            results(model, step).eq(results(earlier, old))
        })
    }
}

/// An approval covered what ran after it then, so it is asked again if anything after it runs now.
fn approvals_to_repeat(earlier: &Model, plan: &Plan, mut will_run: HashSet<StepId>) -> Vec<StepId> {
    let is_approval = |step: &StepId| matches!(plan.step(*step).task(), Task::Approval(_));
    if !plan.step_ids().any(|step| is_approval(&step)) {
        return Vec::new();
    }
    let was_done = |step: StepId| {
        let old = earlier.plan.find_step(plan.step(step).name());
        old.is_some_and(|old| {
            let (then, now) = (earlier.plan.step(old), plan.step(step));
            matches!(
                earlier.state_of(old),
                StepState::Succeeded | StepState::Skipped
            ) && then.get_when() == now.get_when()
                && then.get_for_each() == now.get_for_each()
        })
    };
    let runs_by_itself = |step: &StepId| {
        !was_done(*step) || plan.step(*step).reruns() || plan.run_if(*step) != RunIf::Success
    };
    will_run.extend(plan.step_ids().filter(runs_by_itself));
    // All that follows a step which runs does so too, and so does each approval before it.
    let mut rest = Vec::from_iter(will_run.iter().copied());
    let mut searched = HashSet::new();
    while let Some(step) = rest.pop() {
        rest.extend(plan.children(step).filter(|child| will_run.insert(*child)));
        let mut upstream = Vec::from_iter(plan.parents(step));
        while let Some(before) = upstream.pop() {
            if searched.insert(before) {
                upstream.extend(plan.parents(before));
                rest.extend(Some(before).filter(|it| is_approval(it) && will_run.insert(*it)));
            }
        }
    }
    will_run.into_iter().filter(is_approval).collect()
}
