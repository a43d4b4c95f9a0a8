//! Holds the instances of each `for-each` step to its `max-parallel`.

use std::collections::{HashMap, VecDeque};

use super::{Model, NodeId};
use crate::plan::StepId;

#[derive(Default)]
pub(super) struct Gates(HashMap<StepId, Gate>);

struct Gate {
    limit: u32,
    admitted: u32,
    queue: VecDeque<NodeId>,
}

impl Gates {
    /// Whether the node may go on now. If not, a later [`leave`](Self::leave) returns it.
    pub fn enter(&mut self, model: &Model, node: NodeId) -> bool {
        let Some(gate) = self.gate(model, node) else {
            return true;
        };
        if gate.admitted >= gate.limit {
            gate.queue.push_back(node);
            return false;
        }
        gate.admitted += 1;
        true
    }

    /// Counts a node whose attempt is under way already.
    pub fn count(&mut self, model: &Model, node: NodeId) {
        if let Some(gate) = self.gate(model, node) {
            gate.admitted += 1;
        }
    }

    /// Returns the instance that takes the node's place.
    pub fn leave(&mut self, model: &Model, node: NodeId) -> Option<NodeId> {
        let gate = self.gate(model, node)?;
        let next = gate.queue.pop_front();
        if next.is_none() {
            gate.admitted -= 1;
        }
        next
    }

    fn gate(&mut self, model: &Model, node: NodeId) -> Option<&mut Gate> {
        let step = model.instance(node)?.step;
        let limit = model.plan.step(step).get_max_parallel()?;
        Some(self.0.entry(step).or_insert_with(|| Gate {
            limit,
            admitted: 0,
            queue: VecDeque::new(),
        }))
    }
}
