//! Places boxes and routes edges, from left to right, with dagre.

use std::collections::BTreeMap;

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir, Ranker};
use serde::Serialize;

use super::shape::Shape;

const STEP_HEIGHT: i64 = 52;
const GRID_GAP: i64 = 12;
const MARGIN: f64 = 36.0;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Drawing {
    width: i64,
    height: i64,
    step_width: i64,
    step_height: i64,
    boxes: Vec<StepBox>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct StepBox {
    x: i64,
    y: i64,
    width: i64,
    height: i64,
    steps: Vec<Place>,
}

#[derive(Serialize)]
struct Place {
    name: String,
    x: i64,
    y: i64,
}

#[derive(Serialize)]
struct Edge {
    from: usize,
    to: usize,
    points: Vec<[i64; 2]>,
}

impl Drawing {
    pub(super) fn of(shape: &Shape) -> Self {
        let longest_name = shape
            .boxes
            .iter()
            .flatten()
            .map(|name| name.chars().count())
            .max();
        let step_width = (60 + 8 * longest_name.unwrap_or(0) as i64).clamp(196, 300);
        let mut boxes: Vec<_> = shape
            .boxes
            .iter()
            .map(|names| StepBox::new(names, step_width))
            .collect();
        let graph = lay_out(shape, &boxes);

        // The width of each column, by its centre.
        let mut columns = BTreeMap::new();
        for (index, step_box) in boxes.iter_mut().enumerate() {
            let node = graph.node(&index.to_string());
            let (x, y) = node.and_then(|node| node.x.zip(node.y)).unwrap_or_default();
            step_box.centre_on(pixel(x), pixel(y));
            let width = columns.entry(pixel(x)).or_insert(0);
            *width = step_box.width.max(*width);
        }
        let route = |&(from, to): &(usize, usize)| {
            let label = graph.edge(&from.to_string(), &to.to_string(), None);
            let points = label.map_or(&[][..], |label| &label.points);
            let bends = points.iter().map(|point| [pixel(point.x), pixel(point.y)]);
            Edge {
                from,
                to,
                points: route(&boxes[from], bends, &boxes[to], &columns),
            }
        };
        let edges: Vec<_> = shape.edges.iter().map(route).collect();

        let corners = boxes
            .iter()
            .map(|each| [each.x + each.width, each.y + each.height]);
        let points = corners.chain(edges.iter().flat_map(|edge| edge.points.iter().copied()));
        let extent = |axis: usize| points.clone().map(|point| point[axis]).max().unwrap_or(0);
        Self {
            width: extent(0) + pixel(MARGIN),
            height: extent(1) + pixel(MARGIN),
            step_width,
            step_height: STEP_HEIGHT,
            boxes,
            edges,
        }
    }
}

impl StepBox {
    /// A grid about half as wide again as it is high, at the origin.
    fn new(names: &[String], step_width: i64) -> Self {
        let count = names.len() as i64;
        let (across, down) = (step_width + GRID_GAP, STEP_HEIGHT + GRID_GAP);
        let columns = pixel((1.5 * (count * down) as f64 / across as f64).sqrt()).max(1);
        let padding = if count > 1 { GRID_GAP } else { 0 };
        let place = |(index, name): (i64, &String)| Place {
            name: name.clone(),
            x: padding + index % columns * across,
            y: padding + index / columns * down,
        };
        Self {
            x: 0,
            y: 0,
            width: columns * across - GRID_GAP + 2 * padding,
            height: (count + columns - 1) / columns * down - GRID_GAP + 2 * padding,
            steps: (0..).zip(names).map(place).collect(),
        }
    }

    fn centre_on(&mut self, x: i64, y: i64) {
        (self.x, self.y) = (x - self.width / 2, y - self.height / 2);
        for step in &mut self.steps {
            (step.x, step.y) = (step.x + self.x, step.y + self.y);
        }
    }

    fn centre(&self) -> [i64; 2] {
        [self.x + self.width / 2, self.y + self.height / 2]
    }
}

fn lay_out(shape: &Shape, boxes: &[StepBox]) -> Graph<NodeLabel, EdgeLabel> {
    let mut graph = Graph::with_options(GraphOptions {
        directed: true,
        multigraph: true,
        compound: false,
    });
    for (index, step_box) in boxes.iter().enumerate() {
        let node = NodeLabel {
            width: step_box.width as f64,
            height: step_box.height as f64,
            ..NodeLabel::default()
        };
        graph.set_node(index.to_string(), Some(node));
    }
    for (from, to) in &shape.edges {
        graph.set_edge(
            from.to_string(),
            to.to_string(),
            Some(EdgeLabel::default()),
            None,
        );
    }
    let options = LayoutOptions {
        rankdir: RankDir::LR,
        nodesep: 18.0,
        edgesep: 8.0,
        ranksep: if shape.is_large() { 96.0 } else { 56.0 },
        marginx: MARGIN,
        marginy: MARGIN,
        // The simplex gives shorter edges, but takes up to ten times as long.
        ranker: if shape.is_large() {
            Ranker::TightTree
        } else {
            Ranker::NetworkSimplex
        },
        // Ties then keep the order of declaration.
        tie_keep_first: true,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));
    graph
}

/// An edge runs level through each column, where it has a lane, and bends only between columns.
fn route(
    from: &StepBox,
    bends: impl Iterator<Item = [i64; 2]>,
    to: &StepBox,
    columns: &BTreeMap<i64, i64>,
) -> Vec<[i64; 2]> {
    let (start, end) = (from.centre(), to.centre());
    let lanes = bends.filter(|[x, _]| start[0] < *x && *x < end[0]);
    let mut points: Vec<_> = std::iter::once(start)
        .chain(lanes)
        .chain([end])
        .filter_map(|[x, y]| {
            columns
                .get(&x)
                .map(|width| [[x - width / 2, y], [x + width / 2, y]])
        })
        .flatten()
        .collect();
    if let [first, .., last] = &mut points[..] {
        (first[0], last[0]) = (from.x + from.width, to.x);
    }
    points.dedup();
    points
}

fn pixel(position: f64) -> i64 {
    position.round() as i64
}
