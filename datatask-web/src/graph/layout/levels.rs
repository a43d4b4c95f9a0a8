//! Gives each node a level, so that chains and long edges run straight, after Brandes and Köpf.
//!
//! The graph is drawn four times, once from each corner, and a node takes its median level.

use super::order::Order;
use super::{Layered, Side};

pub(super) fn assign(graph: &Layered, order: &Order) -> Vec<i64> {
    let mut flipped = order.clone();
    for column in &mut flipped.columns {
        column.reverse();
        for (row, &node) in column.iter().enumerate() {
            flipped.rows[node] = row;
        }
    }
    let sides = [Side::Left, Side::Right];
    let from_top = sides.map(|side| stack(graph, order, &blocks(graph, order, side)));
    let from_bottom = sides.map(|side| stack(graph, &flipped, &blocks(graph, &flipped, side)));

    let extents = from_top
        .iter()
        .chain(&from_bottom)
        .filter_map(|levels| levels.iter().max());
    let bottom = extents.min().copied().unwrap_or(0);
    let median = |node: usize| {
        let mut four = [
            from_top[0][node],
            from_top[1][node],
            bottom - from_bottom[0][node],
            bottom - from_bottom[1][node],
        ];
        four.sort_unstable();
        (four[1] + four[2]).div_euclid(2)
    };
    let levels: Vec<_> = (0..graph.nodes.len()).map(median).collect();
    let tops = graph
        .nodes
        .iter()
        .zip(&levels)
        .map(|(node, level)| level - node.height.unwrap_or(0) / 2);
    let top = tops.min().unwrap_or(0);
    levels.into_iter().map(|level| level - top).collect()
}

/// Joins each node to a middle neighbour on its `side`, unless that would cross another join.
/// Joined nodes are a block, and share a level. Returns the first node of each node's block.
fn blocks(graph: &Layered, order: &Order, side: Side) -> Vec<usize> {
    let mut block: Vec<_> = (0..graph.nodes.len()).collect();
    let mut columns: Vec<_> = order.columns.iter().collect();
    if let Side::Right = side {
        columns.reverse();
    }
    for column in columns {
        let limits = rows_reserved_by_lanes(graph, order, column, side);
        let mut first_free_row = 0;
        for (&node, limit) in column.iter().zip(limits) {
            let mut neighbours = graph.nodes[node].neighbours(side).to_vec();
            if neighbours.is_empty() {
                continue;
            }
            neighbours.sort_unstable_by_key(|&other| order.rows[other]);
            let middle = &neighbours[(neighbours.len() - 1) / 2..=neighbours.len() / 2];
            let free_rows = first_free_row..limit;
            if let Some(&other) = middle
                .iter()
                .find(|&&other| free_rows.contains(&order.rows[other]))
            {
                block[node] = block[other];
                first_free_row = order.rows[other] + 1;
            }
        }
    }
    block
}

/// For each node of `column`, the first row on its `side` that a long edge below it runs to.
/// Joins stay above that row, so that it is the long edge that runs straight.
fn rows_reserved_by_lanes(
    graph: &Layered,
    order: &Order,
    column: &[usize],
    side: Side,
) -> Vec<usize> {
    let mut limits = vec![usize::MAX; column.len()];
    for row in (1..column.len()).rev() {
        let node = &graph.nodes[column[row]];
        limits[row - 1] = match node.neighbours(side) {
            &[other] if node.is_lane() && graph.nodes[other].is_lane() => {
                limits[row].min(order.rows[other])
            }
            _ => limits[row],
        };
    }
    limits
}

/// Puts each block as high as it can go, then lowers it onto the blocks beneath to close the gaps.
fn stack(graph: &Layered, order: &Order, block: &[usize]) -> Vec<i64> {
    let mut beneath = vec![Vec::new(); block.len()];
    let mut unplaced_above = vec![0_usize; block.len()];
    for pair in order.columns.iter().flat_map(|column| column.windows(2)) {
        let distance = graph.nodes[pair[0]].reach() + graph.nodes[pair[1]].reach();
        beneath[block[pair[0]]].push((block[pair[1]], distance));
        unplaced_above[block[pair[1]]] += 1;
    }
    let mut levels = vec![0; block.len()];
    let mut ready: Vec<_> = (0..block.len())
        .filter(|&one| unplaced_above[one] == 0)
        .collect();
    let mut placed = Vec::new();
    while let Some(upper) = ready.pop() {
        placed.push(upper);
        for &(lower, distance) in &beneath[upper] {
            levels[lower] = i64::max(levels[lower], levels[upper] + distance);
            unplaced_above[lower] -= 1;
            if unplaced_above[lower] == 0 {
                ready.push(lower);
            }
        }
    }
    for upper in placed.into_iter().rev() {
        let room = beneath[upper]
            .iter()
            .map(|&(lower, distance)| levels[lower] - distance);
        if let Some(lowest) = room.min() {
            levels[upper] = lowest;
        }
    }
    block.iter().map(|&first| levels[first]).collect()
}
