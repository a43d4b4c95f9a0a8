//! What there is to draw, and whether it is too much.

use std::collections::{BTreeSet, HashMap};

use datatask_core::Plan;

use crate::error::{Cause, Result};

const MAX_STEPS: usize = 2000;
const MAX_DEPENDENCIES: usize = 100_000;
const MAX_EFFORT: usize = 6000;
const LARGE_EFFORT: usize = 400;

/// This many steps with the same neighbours share a box, where they would make a tall column.
const MIN_GRID: usize = 7;

#[derive(PartialEq, Eq)]
pub(super) struct Shape {
    /// The names of the steps in each box.
    pub boxes: Vec<Vec<String>>,
    pub edges: BTreeSet<(usize, usize)>,
    /// The boxes, and the columns that each edge crosses: the layout places a point for each.
    effort: usize,
}

impl Shape {
    pub fn of(plan: &Plan) -> Result<Self> {
        let size = plan.steps().len();
        if size > MAX_STEPS {
            let message = format!("it has {size} steps, and a graph shows up to 2,000");
            return Err(Cause::GraphTooLarge.because(message));
        }
        let tangled = || {
            Cause::GraphTooLarge.because(format!(
                "its {size} steps have more dependencies, or longer ones, than a graph can show"
            ))
        };
        if plan
            .steps()
            .map(|step| step.dependencies().len())
            .sum::<usize>()
            > MAX_DEPENDENCIES
        {
            return Err(tangled());
        }
        let names: Vec<&str> = plan.steps().map(|step| step.name()).collect();
        let index: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let parents: Vec<BTreeSet<usize>> = plan
            .steps()
            .map(|step| step.dependencies().map(|name| index[name]).collect())
            .collect();
        let shape = Self::boxed(&names, &parents);
        if shape.effort > MAX_EFFORT {
            return Err(tangled());
        }
        Ok(shape)
    }

    pub fn is_large(&self) -> bool {
        self.effort > LARGE_EFFORT
    }

    fn boxed(names: &[&str], parents: &[BTreeSet<usize>]) -> Self {
        let links =
            || (0..names.len()).flat_map(|to| parents[to].iter().map(move |&from| (from, to)));
        let mut children = vec![Vec::new(); names.len()];
        links().for_each(|(from, to)| children[from].push(to));
        let neighbours = |step: usize| (&parents[step], &children[step]);
        let mut twins: HashMap<_, Vec<usize>> = HashMap::new();
        (0..names.len()).for_each(|step| twins.entry(neighbours(step)).or_default().push(step));

        let (mut boxes, mut box_of) = (Vec::<Vec<String>>::new(), Vec::new());
        for (step, name) in names.iter().enumerate() {
            let twins = &twins[&neighbours(step)];
            let home = if twins.len() >= MIN_GRID && twins[0] != step {
                box_of[twins[0]]
            } else {
                boxes.push(Vec::new());
                boxes.len() - 1
            };
            boxes[home].push((*name).to_owned());
            box_of.push(home);
        }
        let edges: BTreeSet<_> = links()
            .map(|(from, to)| (box_of[from], box_of[to]))
            .collect();
        Self {
            effort: boxes.len() + columns_crossed(boxes.len(), &edges),
            boxes,
            edges,
        }
    }
}

/// Like the layout at first, this puts each box as far right as it can go.
fn columns_crossed(boxes: usize, edges: &BTreeSet<(usize, usize)>) -> usize {
    let (mut parents, mut children_left) = (vec![Vec::new(); boxes], vec![0_usize; boxes]);
    for &(from, to) in edges {
        parents[to].push(from);
        children_left[from] += 1;
    }
    let mut from_right = vec![0; boxes];
    let mut ready: Vec<_> = (0..boxes)
        .filter(|&index| children_left[index] == 0)
        .collect();
    while let Some(child) = ready.pop() {
        for &parent in &parents[child] {
            from_right[parent] = from_right[parent].max(from_right[child] + 1);
            children_left[parent] -= 1;
            if children_left[parent] == 0 {
                ready.push(parent);
            }
        }
    }
    edges
        .iter()
        .map(|&(from, to)| from_right[from] - from_right[to])
        .sum()
}
