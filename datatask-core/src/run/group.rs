//! The instances of one `for-each` step, and their outputs gathered into lists.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use serde_json::Value;

use super::{Model, NodeId};
use crate::state::StepState;

pub(super) struct Group {
    nodes: Range<usize>,
    pub unfinished: usize,
    gathered: OnceLock<Gathered>,
}

/// Made once, since each instance of a later step may name it.
struct Gathered {
    /// Each list is built when it is first used, since it takes room for every instance.
    lists: BTreeMap<String, OnceLock<String>>,
    /// By key, a secret that was masked in some instance's value.
    masked: BTreeMap<String, String>,
    /// What any key gives when no instance ran.
    gaps: Option<String>,
}

impl Group {
    pub fn new(nodes: Range<usize>) -> Self {
        Self {
            unfinished: nodes.len(),
            nodes,
            gathered: OnceLock::new(),
        }
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        self.nodes.clone().map(NodeId::at)
    }

    pub fn node(&self, position: usize) -> Option<NodeId> {
        self.nodes.clone().nth(position).map(NodeId::at)
    }

    /// The keys that any instance set, once all have ended.
    pub fn keys(&self, model: &Model) -> impl Iterator<Item = &str> {
        let gathered = self.gathered(model).into_iter();
        gathered.flat_map(|gathered| gathered.lists.keys().map(String::as_str))
    }

    /// A JSON list, with `null` for an instance without the key.
    pub fn list(&self, model: &Model, key: &str) -> Option<&str> {
        let gathered = self.gathered(model)?;
        let Some(list) = gathered.lists.get(key) else {
            return gathered.gaps.as_deref();
        };
        let value = |node| model.produced(node)?.outputs.get(key);
        Some(list.get_or_init(|| Value::from_iter(self.nodes().map(value)).to_string()))
    }

    pub fn masked_secret(&self, model: &Model, key: &str) -> Option<&str> {
        self.gathered(model)?.masked.get(key).map(String::as_str)
    }

    fn gathered(&self, model: &Model) -> Option<&Gathered> {
        (self.unfinished == 0).then(|| self.gathered.get_or_init(|| self.gather(model)))
    }

    fn gather(&self, model: &Model) -> Gathered {
        let mut lists = BTreeMap::new();
        let mut masked = BTreeMap::new();
        for produced in self.nodes().filter_map(|node| model.produced(node)) {
            for (key, _) in produced.outputs.iter() {
                lists.entry(key.to_owned()).or_default();
            }
            masked.extend(produced.masked.clone());
        }
        let none_ran = self
            .nodes()
            .all(|node| model.state_of(node) == StepState::Skipped);
        let gaps = || Value::from(vec![Value::Null; self.nodes.len()]).to_string();
        Gathered {
            lists,
            masked,
            gaps: none_ran.then(gaps),
        }
    }
}
