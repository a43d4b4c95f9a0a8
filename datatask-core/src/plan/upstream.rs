//! Which steps lie upstream of which.

use std::collections::BTreeMap;

use super::{Plan, StepId};

/// One bit for each of the sources that a sweep follows.
type Sources = [u64; 8];
const SOURCES_A_SWEEP: usize = 512;

/// The indexes, in order, of the `(source, step)` pairs whose source is not upstream of their step.
///
/// Sources are followed 512 at a time, in one sweep from the first of them to the last step that
/// names one. So the worst graph costs its size times a 512th of its sources.
pub(super) fn not_upstream(plan: &Plan, pairs: &[(StepId, StepId)]) -> Vec<usize> {
    if pairs.is_empty() {
        return Vec::new();
    }
    let order: Vec<_> = plan.order().collect();
    let mut ranks = vec![0; order.len()];
    for (rank, step) in order.iter().enumerate() {
        ranks[step.index()] = rank;
    }
    let rank = |step: StepId| ranks[step.index()];

    let mut wrong = Vec::new();
    let mut pairs_by_source: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (index, &(source, step)) in pairs.iter().enumerate() {
        if rank(source) >= rank(step) {
            wrong.push(index);
        } else if !plan.parents(step).take(8).any(|parent| parent == source) {
            pairs_by_source.entry(rank(source)).or_default().push(index);
        }
    }

    let sources: Vec<_> = pairs_by_source.into_iter().collect();
    let mut reached: Vec<Sources> = Vec::new();
    for sweep in sources.chunks(SOURCES_A_SWEEP) {
        let asked = sweep.iter().flat_map(|(_, indexes)| indexes);
        let first = sweep[0].0;
        let last = asked
            .map(|&index| rank(pairs[index].1))
            .fold(first, usize::max);
        reached.clear();
        reached.resize(last - first + 1, Sources::default());
        for (bit, (source, _)) in sweep.iter().enumerate() {
            reached[source - first][bit / 64] |= 1 << (bit % 64);
        }
        for (offset, &step) in order[first..=last].iter().enumerate() {
            for parent in plan.parents(step).filter(|&parent| rank(parent) >= first) {
                let inherited = reached[rank(parent) - first];
                for (own, inherited) in reached[offset].iter_mut().zip(inherited) {
                    *own |= inherited;
                }
            }
        }
        for (bit, (_, indexes)) in sweep.iter().enumerate() {
            let is_unreached = |index: &&usize| {
                reached[rank(pairs[**index].1) - first][bit / 64] & 1 << (bit % 64) == 0
            };
            wrong.extend(indexes.iter().filter(is_unreached));
        }
    }
    wrong.sort_unstable();
    wrong
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::definition::{Manifest, Pipeline, Step};
    use crate::plan::{Source, Sources};

    #[test]
    fn sweeps_agree_with_a_plain_search_on_a_random_graph() {
        let mut random = fastrand::Rng::with_seed(1);
        let task = Manifest::builder("task").build().unwrap();
        // Declared backwards, so that the order of declaration is not that of execution.
        let steps = (0..1500).rev().map(|step: usize| {
            let parents = (0..step.min(2)).map(|_| random.usize(step.saturating_sub(60)..step));
            Step::new(step.to_string(), &task).after(parents.map(|parent| parent.to_string()))
        });
        let pipeline = Pipeline::builder("p").steps(steps).build().unwrap();
        let plan = Plan::assemble(Sources::of(Source::of(pipeline.into())), Vec::new()).unwrap();
        let mut any_step = || plan.step_at(random.usize(..1500)).unwrap();
        let pairs: Vec<_> = (0..2500).map(|_| (any_step(), any_step())).collect();

        let is_upstream = |(source, step): (StepId, StepId)| {
            let (mut seen, mut rest) = (HashSet::new(), vec![step]);
            while let Some(step) = rest.pop() {
                rest.extend(plan.parents(step).filter(|&parent| seen.insert(parent)));
            }
            seen.contains(&source)
        };
        let expected: Vec<_> = (0..2500).filter(|&at| !is_upstream(pairs[at])).collect();
        assert!((1300..2300).contains(&expected.len()));
        assert_eq!(not_upstream(&plan, &pairs), expected);
    }
}
