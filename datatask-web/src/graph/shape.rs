//! What there is to draw, and whether it is too much.

use std::collections::{BTreeSet, HashMap};

use datatask_core::Plan;

use super::layout::columns_crossed;
use crate::error::{Cause, Result};

const MAX_STEPS: usize = 2000;
const MAX_DEPENDENCIES: usize = 100_000;
const MAX_EFFORT: usize = 6000;
const LARGE_EFFORT: usize = 400;

/// This many steps with the same neighbours share a box, where they would make a tall column.
const MIN_GRID: usize = 7;

pub(super) struct Shape {
    /// The names of the steps in each box.
    pub boxes: Vec<Vec<String>>,
    pub edges: Vec<(usize, usize)>,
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
        if !shape.can_be_drawn() {
            return Err(tangled());
        }
        Ok(shape)
    }

    pub fn can_be_drawn(&self) -> bool {
        self.effort <= MAX_EFFORT
    }

    pub fn is_large(&self) -> bool {
        self.effort > LARGE_EFFORT
    }

    pub fn boxed(names: &[&str], parents: &[BTreeSet<usize>]) -> Self {
        let links =
            || (0..names.len()).flat_map(|to| parents[to].iter().map(move |&from| (from, to)));
        let mut children = vec![Vec::new(); names.len()];
        for (from, to) in links() {
            children[from].push(to);
        }
        let neighbours = |step: usize| (&parents[step], &children[step]);
        let mut twins: HashMap<_, Vec<usize>> = HashMap::new();
        for step in 0..names.len() {
            twins.entry(neighbours(step)).or_default().push(step);
        }

        let mut boxes: Vec<Vec<String>> = Vec::new();
        let mut box_of = Vec::new();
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
        let edges = Vec::from_iter(edges);
        Self {
            effort: boxes.len() + columns_crossed(boxes.len(), &edges),
            boxes,
            edges,
        }
    }
}
