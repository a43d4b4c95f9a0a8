//! A graph that jobs have reported. It may have cycles, and be too large to draw whole.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::Drawing;
use super::shape::Shape;

const MAX_DRAWN: usize = 300;

/// Nodes are known by their index.
pub(crate) struct Network<'a> {
    names: Vec<&'a str>,
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
}

impl<'a> Network<'a> {
    /// Each node's name, with those of its parents. A parent that is no node is left out.
    pub fn new(nodes: impl Iterator<Item = (&'a str, &'a [String])> + Clone) -> Self {
        let names: Vec<_> = nodes.clone().map(|(name, _)| name).collect();
        let index: HashMap<_, _> = names.iter().copied().zip(0..).collect();
        let mut parents = vec![Vec::new(); names.len()];
        let mut children = parents.clone();
        for (node, (_, named)) in nodes.enumerate() {
            for &parent in named.iter().filter_map(|name| index.get(name.as_str())) {
                parents[node].push(parent);
                children[parent].push(node);
            }
        }
        Self {
            names,
            parents,
            children,
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|it| *it == name)
    }

    /// Every node: those nearest to `centre` first, and those with no way to it last.
    pub fn around(&self, centre: Option<usize>) -> Vec<usize> {
        let starts = centre.into_iter().chain(0..self.names.len());
        let reached = self.walk(starts, &[&self.parents, &self.children]);
        reached.into_iter().map(|(_, node)| node).collect()
    }

    /// `centre` with its ancestors and its descendants, nearest first.
    pub fn lineage(&self, centre: usize) -> Vec<usize> {
        let mut reached = self.walk([centre], &[&self.parents]);
        reached.extend(self.walk([centre], &[&self.children]));
        reached.sort_unstable();
        let mut seen = BTreeSet::new();
        let nodes = reached.into_iter().map(|(_, node)| node);
        nodes.filter(|node| seen.insert(*node)).collect()
    }

    /// Breadth first from each start in turn. Each node comes once, with its distance.
    fn walk(
        &self,
        starts: impl IntoIterator<Item = usize>,
        ways: &[&[Vec<usize>]],
    ) -> Vec<(usize, usize)> {
        let mut is_seen = vec![false; self.names.len()];
        let mut reached = Vec::new();
        for start in starts {
            let mut queue = VecDeque::from([(0, start)]);
            while let Some((distance, node)) = queue.pop_front() {
                if !std::mem::replace(&mut is_seen[node], true) {
                    reached.push((distance, node));
                    let neighbours = ways.iter().flat_map(|way| &way[node]);
                    queue.extend(neighbours.map(|next| (distance + 1, *next)));
                }
            }
        }
        reached
    }

    /// Draws as many of the first `nodes` as a graph can show, and says which those are.
    pub fn draw(&self, mut nodes: Vec<usize>) -> (Vec<usize>, Drawing) {
        nodes.truncate(MAX_DRAWN);
        loop {
            // In their own order, so that the drawing is the same around any centre.
            let mut drawn = nodes.clone();
            drawn.sort_unstable();
            let names: Vec<_> = drawn.iter().map(|node| self.names[*node]).collect();
            let place = |parent: &usize| drawn.binary_search(parent).ok();
            let parents_of = |node: &usize| self.parents[*node].iter().filter_map(place).collect();
            let mut parents: Vec<_> = drawn.iter().map(parents_of).collect();
            break_cycles(&mut parents);
            let shape = Shape::boxed(&names, &parents);
            if shape.can_be_drawn() {
                return (drawn, Drawing::of(&shape));
            }
            nodes.truncate(nodes.len() * 2 / 3);
        }
    }
}

/// Removes each edge that leads back to a node on the way to it.
fn break_cycles(parents: &mut [BTreeSet<usize>]) {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        NotYet,
        Open,
        Done,
    }
    // It recurses no deeper than `MAX_DRAWN`.
    fn visit(node: usize, parents: &mut [BTreeSet<usize>], visits: &mut [Visit]) {
        if visits[node] != Visit::NotYet {
            return;
        }
        visits[node] = Visit::Open;
        parents[node].retain(|parent| visits[*parent] != Visit::Open);
        for parent in parents[node].clone() {
            visit(parent, parents, visits);
        }
        visits[node] = Visit::Done;
    }
    let mut visits = vec![Visit::NotYet; parents.len()];
    for node in (0..parents.len()).rev() {
        visit(node, parents, &mut visits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_graph_is_drawn_with_its_centre_however_tangled() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, edges) in [(1, 1), (5, 2), (40, 3), (400, 1), (400, 8)] {
            let node = |index: usize| {
                let parents = Vec::from_iter((0..edges).map(|_| random.usize(..=size).to_string()));
                (index.to_string(), parents)
            };
            let nodes = Vec::from_iter((0..size).map(node));
            let network = Network::new(nodes.iter().map(|(name, from)| (&**name, &from[..])));
            assert_eq!(network.around(None).len(), size);
            let (drawn, _) = network.draw(network.around(Some(size - 1)));
            assert!(drawn.contains(&(size - 1)) && drawn.len() <= MAX_DRAWN);
            assert!(size > 5 || drawn.len() == size);
        }
    }
}
