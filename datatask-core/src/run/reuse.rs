//! Which results of an earlier run a retry keeps.

use std::collections::{HashMap, VecDeque};

use super::Model;
use crate::definition::RunIf;
use crate::{Invalid, Outputs, Plan, StepState};

pub(crate) enum Reuse {
    None,
    Results {
        steps: HashMap<u32, Outputs>,
        /// By step and the item's JSON. Equal items are matched in order.
        instances: HashMap<(u32, String), VecDeque<Outputs>>,
    },
}

impl Reuse {
    /// Keeps each step of `plan` that succeeded in `earlier`, unless it must run again or lies
    /// downstream of one that must. `from` names one more that must, or one instance.
    pub fn new(earlier: &Model, plan: &Plan, from: Option<&str>) -> Result<Self, Invalid> {
        let from_step = from.and_then(|name| plan.graph().index_of(name));
        let from_instance = match from.filter(|_| from_step.is_none()) {
            None => None,
            Some(name) => {
                let mut instances = earlier.plan.len() as u32..earlier.nodes.len() as u32;
                let found = instances.find(|&node| &**earlier.name(node) == name);
                Some(found.ok_or_else(|| Invalid::because(plan.no_such_step(name)))?)
            }
        };
        let (mut steps, mut instances) = (HashMap::new(), HashMap::<_, VecDeque<_>>::new());
        let outputs = |node| earlier.outputs.get(&node).cloned().unwrap_or_default();
        let succeeded =
            |node| earlier.state_of(node) == StepState::Succeeded && Some(node) != from_instance;
        let mut is_clean = vec![false; plan.len()];
        for &step in plan.graph().order() {
            let own = plan.step(step);
            let must_run = own.reruns()
                || plan.run_if(step) != RunIf::Success
                || from_step == Some(step)
                || plan
                    .graph()
                    .parents(step)
                    .iter()
                    .any(|&parent| !is_clean[parent as usize]);
            let Some(old) = earlier
                .plan
                .graph()
                .index_of(own.name())
                .filter(|_| !must_run)
            else {
                continue;
            };
            let same_list = own.get_for_each() == earlier.plan.step(old).get_for_each();
            let mut clean = same_list && succeeded(old);
            if own.get_for_each().is_none() {
                steps.extend(clean.then(|| (step, outputs(old))));
            } else if let Some(group) = earlier.groups.get(&old) {
                clean &= from_instance.is_none_or(|node| !group.nodes.contains(&node));
                for node in group.nodes.clone().filter(|&node| succeeded(node)) {
                    let item = earlier
                        .instance(node)
                        .map(|instance| instance.item.to_string());
                    instances
                        .entry((step, item.unwrap_or_default()))
                        .or_default()
                        .push_back(outputs(node));
                }
            }
            is_clean[step as usize] = clean;
        }
        Ok(Self::Results { steps, instances })
    }

    pub(super) fn take(&mut self, model: &Model, node: u32) -> Option<Outputs> {
        let Self::Results { steps, instances } = self else {
            return None;
        };
        match model.instance(node) {
            Some(instance) => instances
                .get_mut(&(instance.step, instance.item.to_string()))?
                .pop_front(),
            None => steps.remove(&node),
        }
    }
}
