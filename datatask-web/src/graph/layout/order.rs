//! Orders the nodes of each column so that few edges cross.

use super::{Layered, Side};

/// How often the columns are swept from left to right and back.
const ROUNDS: usize = 6;

/// How often each column is searched for neighbours to swap, in one sweep.
const SWAP_PASSES: usize = 2;

#[derive(Clone)]
pub(super) struct Order {
    /// Each column's nodes, from the top.
    pub columns: Vec<Vec<usize>>,
    /// Each node's index in its column.
    pub rows: Vec<usize>,
}

/// The best order found. Of equally good ones it is the first, which follows the declaration.
pub(super) fn untangle(graph: &Layered) -> Order {
    let mut order = Order::depth_first(graph);
    let mut best = order.clone();
    let mut fewest = order.crossings(graph);
    for side in [Side::Left, Side::Right].repeat(ROUNDS) {
        if fewest == 0 {
            break;
        }
        order.sweep(graph, side);
        let crossings = order.crossings(graph);
        if crossings < fewest {
            fewest = crossings;
            best = order.clone();
        }
    }
    best
}

impl Order {
    /// Keeps each connected part together, and has no crossing in a tree.
    fn depth_first(graph: &Layered) -> Self {
        let count = graph.nodes.iter().map(|node| node.column + 1).max();
        let mut columns = vec![Vec::new(); count.unwrap_or(0)];
        let mut rows = vec![0; graph.nodes.len()];
        let mut is_placed = vec![false; graph.nodes.len()];
        let mut stack: Vec<_> = (0..graph.nodes.len()).rev().collect();
        while let Some(index) = stack.pop() {
            if !is_placed[index] {
                is_placed[index] = true;
                let node = &graph.nodes[index];
                rows[index] = columns[node.column].len();
                columns[node.column].push(index);
                stack.extend(node.right.iter().chain(&node.left).rev());
            }
        }
        Self { columns, rows }
    }

    /// Orders each column in turn by the one on its `side`.
    fn sweep(&mut self, graph: &Layered, side: Side) {
        let count = self.columns.len();
        for step in 1..count {
            match side {
                Side::Left => self.sort_by_neighbours(graph, step, side),
                Side::Right => self.sort_by_neighbours(graph, count - 1 - step, side),
            }
        }
        for _ in 0..SWAP_PASSES {
            for column in 0..count {
                self.swap_where_better(graph, column);
            }
        }
    }

    /// Sorts by the mean row of each node's neighbours. A node that has none keeps its row.
    fn sort_by_neighbours(&mut self, graph: &Layered, column: usize, side: Side) {
        let mut free_rows = Vec::new();
        let mut movers = Vec::new();
        for (row, &node) in self.columns[column].iter().enumerate() {
            let neighbours = graph.nodes[node].neighbours(side);
            if !neighbours.is_empty() {
                let sum: usize = neighbours.iter().map(|&other| self.rows[other]).sum();
                movers.push((sum as f64 / neighbours.len() as f64, node));
                free_rows.push(row);
            }
        }
        movers.sort_by(|one, other| one.0.total_cmp(&other.0));
        for (row, (_, node)) in free_rows.into_iter().zip(movers) {
            self.put(node, column, row);
        }
    }

    fn swap_where_better(&mut self, graph: &Layered, column: usize) {
        for row in 1..self.columns[column].len() {
            let upper = self.columns[column][row - 1];
            let lower = self.columns[column][row];
            if self.crossings_of(graph, lower, upper) < self.crossings_of(graph, upper, lower) {
                self.put(lower, column, row - 1);
                self.put(upper, column, row);
            }
        }
    }

    fn put(&mut self, node: usize, column: usize, row: usize) {
        self.columns[column][row] = node;
        self.rows[node] = row;
    }

    fn neighbour_rows(&self, graph: &Layered, node: usize, side: Side) -> Vec<usize> {
        let neighbours = graph.nodes[node].neighbours(side);
        let mut rows: Vec<_> = neighbours.iter().map(|&other| self.rows[other]).collect();
        rows.sort_unstable();
        rows
    }

    /// How often the edges of two nodes of a column cross each other, with `upper` above `lower`.
    fn crossings_of(&self, graph: &Layered, upper: usize, lower: usize) -> usize {
        let mut crossings = 0;
        for side in [Side::Left, Side::Right] {
            let of_lower = self.neighbour_rows(graph, lower, side);
            for &end in graph.nodes[upper].neighbours(side) {
                crossings += of_lower.partition_point(|&row| row < self.rows[end]);
            }
        }
        crossings
    }

    /// An edge crosses each one that starts above it and ends below it.
    fn crossings(&self, graph: &Layered) -> usize {
        let mut crossings = 0;
        for column in &self.columns {
            let mut sorted_ends: Vec<usize> = Vec::new();
            for &node in column {
                for end in self.neighbour_rows(graph, node, Side::Right) {
                    let place = sorted_ends.partition_point(|&other| other <= end);
                    crossings += sorted_ends.len() - place;
                    sorted_ends.insert(place, end);
                }
            }
        }
        crossings
    }
}
