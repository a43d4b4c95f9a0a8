//! Which steps lie upstream of which.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::definition::Graph;

/// The indexes, in order, of the `(source, step)` pairs whose source is not upstream of their step.
///
/// There is one search for each source. It goes nearest first and ends once all its steps are
/// found, so neither a long chain that names its head nor one that names its neighbours is quadratic.
pub(super) fn not_upstream(graph: &Graph, pairs: &[(u32, u32)]) -> Vec<usize> {
    if pairs.is_empty() {
        return Vec::new();
    }
    let mut unfound: BTreeMap<u32, HashSet<u32>> = BTreeMap::new();
    for &(source, step) in pairs {
        unfound.entry(source).or_default().insert(step);
    }
    let mut reached_from = vec![u32::MAX; graph.len()];
    for (&source, steps) in &mut unfound {
        let mut frontier = VecDeque::from([source]);
        while !steps.is_empty()
            && let Some(step) = frontier.pop_front()
        {
            for &child in graph.children(step) {
                if std::mem::replace(&mut reached_from[child as usize], source) != source {
                    steps.remove(&child);
                    frontier.push_back(child);
                }
            }
        }
    }
    let is_unfound = |&index: &usize| unfound[&pairs[index].0].contains(&pairs[index].1);
    (0..pairs.len()).filter(is_unfound).collect()
}
