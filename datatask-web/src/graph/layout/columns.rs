//! Gives each box a column, to the right of those that it depends on.

/// How often every box is moved to shorten its edges.
const PASSES: usize = 4;

pub(super) struct Links {
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
    /// Each box comes before its parents.
    children_first: Vec<usize>,
}

/// The most columns that `edges` will cross in all. It is known before any memory is spent on them.
pub(in crate::graph) fn columns_crossed(boxes: usize, edges: &[(usize, usize)]) -> usize {
    let columns = Links::new(boxes, edges).rightmost_columns();
    edges
        .iter()
        .map(|&(from, to)| columns[to] - columns[from])
        .sum()
}

impl Links {
    pub fn new(boxes: usize, edges: &[(usize, usize)]) -> Self {
        let mut parents = vec![Vec::new(); boxes];
        let mut children = vec![Vec::new(); boxes];
        for &(from, to) in edges {
            parents[to].push(from);
            children[from].push(to);
        }
        let mut children_left: Vec<_> = children.iter().map(Vec::len).collect();
        let mut ready: Vec<_> = (0..boxes)
            .filter(|&node| children_left[node] == 0)
            .collect();
        let mut children_first = Vec::new();
        while let Some(node) = ready.pop() {
            children_first.push(node);
            for &parent in &parents[node] {
                children_left[parent] -= 1;
                if children_left[parent] == 0 {
                    ready.push(parent);
                }
            }
        }
        Self {
            parents,
            children,
            children_first,
        }
    }

    pub fn columns(&self) -> Vec<usize> {
        let mut columns = self.rightmost_columns();
        // No move makes the edges longer in all, so `columns_crossed` stays a bound.
        for _ in 0..PASSES {
            for &node in &self.children_first {
                if self.children[node].len() > self.parents[node].len()
                    && let Some(nearest) = self.nearest_child(node, &columns)
                {
                    columns[node] = nearest - 1;
                }
            }
            for &node in self.children_first.iter().rev() {
                if self.parents[node].len() >= self.children[node].len()
                    && let Some(nearest) = self.nearest_parent(node, &columns)
                {
                    columns[node] = nearest + 1;
                }
            }
        }
        self.align_parts_left(&mut columns);
        columns
    }

    fn rightmost_columns(&self) -> Vec<usize> {
        let mut columns = vec![self.parents.len(); self.parents.len()];
        for &node in &self.children_first {
            if let Some(nearest) = self.nearest_child(node, &columns) {
                columns[node] = nearest - 1;
            }
        }
        columns
    }

    fn nearest_child(&self, node: usize, columns: &[usize]) -> Option<usize> {
        self.children[node]
            .iter()
            .map(|&child| columns[child])
            .min()
    }

    fn nearest_parent(&self, node: usize, columns: &[usize]) -> Option<usize> {
        self.parents[node]
            .iter()
            .map(|&parent| columns[parent])
            .max()
    }

    /// Moves each connected part of the graph so that it starts in column 0.
    fn align_parts_left(&self, columns: &mut [usize]) {
        let mut leftmost_first: Vec<_> = (0..columns.len()).collect();
        leftmost_first.sort_by_key(|&node| columns[node]);
        let mut is_moved = vec![false; columns.len()];
        for first in leftmost_first {
            let shift = columns[first];
            let mut stack = vec![first];
            while let Some(node) = stack.pop() {
                if !is_moved[node] {
                    is_moved[node] = true;
                    columns[node] -= shift;
                    stack.extend(self.parents[node].iter().chain(&self.children[node]));
                }
            }
        }
    }
}
