//! Places boxes and routes edges, from left to right.

use std::ops::Range;

use serde::Serialize;

use super::layout::{Layout, Spot};
use super::shape::Shape;

const STEP_HEIGHT: i64 = 52;
const GRID_GAP: i64 = 12;
const MARGIN: i64 = 36;
const COLUMN_GAP: i64 = 56;
/// Many edges need more room to be told apart.
const LARGE_COLUMN_GAP: i64 = 96;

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
        let heights: Vec<_> = boxes.iter().map(|step_box| step_box.height).collect();
        let layout = Layout::new(&heights, &shape.edges);
        let gap = if shape.is_large() {
            LARGE_COLUMN_GAP
        } else {
            COLUMN_GAP
        };
        let columns = columns(&boxes, &layout, gap);
        for (step_box, spot) in boxes.iter_mut().zip(&layout.boxes) {
            let column = &columns[spot.column];
            step_box.centre_on((column.start + column.end) / 2, MARGIN + spot.level);
        }
        let mut edges = Vec::new();
        for (&(from, to), spots) in shape.edges.iter().zip(&layout.routes) {
            let points = route(&boxes[from], spots, &boxes[to], &columns);
            edges.push(Edge { from, to, points });
        }

        let corners = boxes
            .iter()
            .map(|each| [each.x + each.width, each.y + each.height]);
        let points = corners.chain(edges.iter().flat_map(|edge| edge.points.iter().copied()));
        let extent = |axis: usize| points.clone().map(|point| point[axis]).max().unwrap_or(0);
        Self {
            width: extent(0) + MARGIN,
            height: extent(1) + MARGIN,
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
        let across = step_width + GRID_GAP;
        let down = STEP_HEIGHT + GRID_GAP;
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
        self.x = x - self.width / 2;
        self.y = y - self.height / 2;
        for step in &mut self.steps {
            step.x += self.x;
            step.y += self.y;
        }
    }
}

/// The left and right of each column, which is as wide as its widest box.
fn columns(boxes: &[StepBox], layout: &Layout, gap: i64) -> Vec<Range<i64>> {
    let count = layout.boxes.iter().map(|spot| spot.column + 1).max();
    let mut widths = vec![0; count.unwrap_or(0)];
    for (step_box, spot) in boxes.iter().zip(&layout.boxes) {
        widths[spot.column] = step_box.width.max(widths[spot.column]);
    }
    let mut columns = Vec::new();
    let mut left = MARGIN;
    for width in widths {
        columns.push(left..left + width);
        left += width + gap;
    }
    columns
}

/// An edge runs level through each column, where it has a lane, and bends only between columns.
fn route(from: &StepBox, spots: &[Spot], to: &StepBox, columns: &[Range<i64>]) -> Vec<[i64; 2]> {
    let mut points = Vec::new();
    for spot in spots {
        let column = &columns[spot.column];
        points.push([column.start, MARGIN + spot.level]);
        points.push([column.end, MARGIN + spot.level]);
    }
    if let [first, .., last] = &mut points[..] {
        first[0] = from.x + from.width;
        last[0] = to.x;
    }
    points.dedup();
    points
}

fn pixel(position: f64) -> i64 {
    position.round() as i64
}
