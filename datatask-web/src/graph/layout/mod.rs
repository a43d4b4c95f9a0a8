//! Lays a graph with no cycles out from left to right, by Sugiyama's method: each box gets a column,
//! each column an order, and each node a level.
//!
//! Every phase makes a fixed number of passes, so the time is about linear in the number of boxes
//! and of columns that edges cross.

mod columns;
mod levels;
mod order;

use columns::Links;
pub(super) use columns::columns_crossed;

const BOX_GAP: i64 = 18;
const LANE_GAP: i64 = 8;

/// Where a box's centre is, or where an edge passes through a column.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub column: usize,
    /// From the top of the highest node.
    pub level: i64,
}

pub(super) struct Layout {
    pub boxes: Vec<Spot>,
    /// For each edge, a spot in every column from its first box to its second.
    pub routes: Vec<Vec<Spot>>,
}

impl Layout {
    pub fn new(heights: &[i64], edges: &[(usize, usize)]) -> Self {
        let mut graph = Layered::default();
        for (column, &height) in Links::new(heights.len(), edges)
            .columns()
            .into_iter()
            .zip(heights)
        {
            graph.add_node(column, Some(height));
        }
        let routes: Vec<_> = edges
            .iter()
            .map(|&(from, to)| graph.add_edge(from, to))
            .collect();
        let levels = levels::assign(&graph, &order::untangle(&graph));
        let spot = |node: usize| Spot {
            column: graph.nodes[node].column,
            level: levels[node],
        };
        Self {
            boxes: (0..heights.len()).map(spot).collect(),
            routes: routes
                .into_iter()
                .map(|route| route.into_iter().map(spot).collect())
                .collect(),
        }
    }
}

/// A graph whose edges join only neighbouring columns. A longer edge has a lane in each between.
#[derive(Default)]
struct Layered {
    nodes: Vec<Node>,
}

struct Node {
    column: usize,
    /// A lane has none.
    height: Option<i64>,
    left: Vec<usize>,
    right: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

impl Layered {
    fn add_node(&mut self, column: usize, height: Option<i64>) -> usize {
        self.nodes.push(Node {
            column,
            height,
            left: Vec::new(),
            right: Vec::new(),
        });
        self.nodes.len() - 1
    }

    /// Returns the nodes that it passes, with its ends.
    fn add_edge(&mut self, from: usize, to: usize) -> Vec<usize> {
        let mut route = vec![from];
        for column in self.nodes[from].column + 1..self.nodes[to].column {
            route.push(self.add_node(column, None));
        }
        route.push(to);
        for pair in route.windows(2) {
            self.nodes[pair[0]].right.push(pair[1]);
            self.nodes[pair[1]].left.push(pair[0]);
        }
        route
    }
}

impl Node {
    fn neighbours(&self, side: Side) -> &[usize] {
        match side {
            Side::Left => &self.left,
            Side::Right => &self.right,
        }
    }

    fn is_lane(&self) -> bool {
        self.height.is_none()
    }

    /// How far above and below its centre it keeps other nodes away.
    fn reach(&self) -> i64 {
        self.height.map_or(LANE_GAP, |height| height + BOX_GAP) / 2
    }
}
