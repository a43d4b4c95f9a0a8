//! The dependencies of a pipeline, checked and laid out in flat arrays.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};
use petgraph::algo::{kosaraju_scc, toposort};
use petgraph::graph::DiGraph;

use super::problem::{At, Problems, quoted};
use super::{Invalid, MAX_STEPS};

const TASKS: At<'static> = At::Key(&At::Root, "tasks");
const NONE: u32 = u32::MAX;

/// A directed graph with no cycle. Steps are numbered in the order of their declaration.
#[derive(Debug)]
pub(crate) struct Graph {
    names: Names,
    parents: Lists,
    children: Lists,
    order: Vec<u32>,
}

impl Graph {
    /// Builds a graph of mere names. In each edge `(from, to)`, `to` waits for `from`.
    pub(crate) fn from_names<'a>(
        names: &[Arc<str>],
        edges: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Invalid> {
        let mut problems = Problems::default();
        let graph = Names::new(names.to_vec(), &mut problems).and_then(|names| {
            let mut dependencies = vec![Vec::new(); names.list.len()];
            for (from, to) in edges {
                match names.find(to) {
                    Some(step) => dependencies[step as usize].push(from),
                    None => names.report_unknown(to, &TASKS, &mut problems),
                }
            }
            Self::link(
                names,
                dependencies.into_iter().map(Vec::into_iter),
                &mut problems,
            )
        });
        problems.finish(graph)
    }

    /// Builds the graph from each step's name and dependencies. `None` comes with a problem.
    pub(super) fn build<'a>(
        names: Vec<Arc<str>>,
        dependencies: impl Iterator<Item = impl Iterator<Item = &'a str>>,
        problems: &mut Problems,
    ) -> Option<Self> {
        Self::link(Names::new(names, problems)?, dependencies, problems)
    }

    fn link<'a>(
        names: Names,
        dependencies: impl Iterator<Item = impl Iterator<Item = &'a str>>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let count = names.list.len();
        let mut parents = Lists {
            starts: Vec::with_capacity(count + 1),
            items: Vec::with_capacity(count),
        };
        parents.starts.push(0);
        let mut latest_child = vec![NONE; count];
        let (mut declared_in_order, mut all_known) = (true, true);
        for (step, dependencies) in (0u32..).zip(dependencies) {
            for (position, name) in dependencies.enumerate() {
                let Some(parent) = names.find(name) else {
                    all_known = false;
                    names.report_unknown(
                        name,
                        &TASKS.index(step as usize).key("dependance").index(position),
                        problems,
                    );
                    continue;
                };
                // Naming a dependency twice means the same as naming it once.
                if std::mem::replace(&mut latest_child[parent as usize], step) != step {
                    parents.items.push(parent);
                    declared_in_order &= parent < step;
                }
            }
            parents.starts.push(parents.items.len() as u32);
        }
        let order = if declared_in_order {
            (0..count as u32).collect()
        } else {
            sort(&names.list, &parents, problems)?
        };
        all_known.then(|| Self {
            children: parents.reversed(),
            names,
            parents,
            order,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.order.len()
    }

    /// The steps that `step` waits for, each once.
    pub(crate) fn parents(&self, step: u32) -> &[u32] {
        self.parents.of(step)
    }

    /// The steps that wait for `step`, in the order of their declaration.
    pub(crate) fn children(&self, step: u32) -> &[u32] {
        self.children.of(step)
    }

    /// Every step, each after all its parents.
    pub(crate) fn order(&self) -> &[u32] {
        &self.order
    }

    pub(crate) fn index_of(&self, name: &str) -> Option<u32> {
        self.names.find(name)
    }
}

#[derive(Debug)]
struct Names {
    list: Vec<Arc<str>>,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Names {
    fn new(list: Vec<Arc<str>>, problems: &mut Problems) -> Option<Self> {
        if list.len() > MAX_STEPS {
            problems.add(&TASKS, super::pipeline::TOO_MANY_STEPS);
            return None;
        }
        let hasher = DefaultHashBuilder::default();
        let mut table = HashTable::with_capacity(list.len());
        let name_of = |step: &u32| &*list[*step as usize];
        for (step, name) in (0u32..).zip(&list) {
            let is_same = |other: &u32| name_of(other) == &**name;
            match table.entry(hasher.hash_one(&**name), is_same, |other| {
                hasher.hash_one(name_of(other))
            }) {
                Entry::Vacant(entry) => drop(entry.insert(step)),
                // A missing name has its own problem.
                Entry::Occupied(_) if name.is_empty() => {}
                Entry::Occupied(first) => problems.add(
                    &TASKS.index(step as usize).key("name"),
                    format_args!(
                        "tasks[{}] is already named {}; give each step its own name",
                        first.get(),
                        quoted(name)
                    ),
                ),
            }
        }
        Some(Self {
            list,
            table,
            hasher,
        })
    }

    fn find(&self, name: &str) -> Option<u32> {
        let is_same = |step: &u32| &*self.list[*step as usize] == name;
        self.table
            .find(self.hasher.hash_one(name), is_same)
            .copied()
    }

    #[cold]
    fn report_unknown(&self, name: &str, at: &At<'_>, problems: &mut Problems) {
        let candidates = self.list.iter().take(10_000).map(|name| &**name);
        let fix = problems.suggest(name, candidates, "write the `name` of another step");
        problems.add(
            at,
            format_args!("there is no step named {}; {fix}", quoted(name)),
        );
    }
}

/// A list of steps for each step, end to end.
#[derive(Debug)]
struct Lists {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Lists {
    fn of(&self, step: u32) -> &[u32] {
        let step = step as usize;
        &self.items[self.starts[step] as usize..self.starts[step + 1] as usize]
    }

    fn pairs(&self) -> impl DoubleEndedIterator<Item = (u32, u32)> {
        (0..self.starts.len() as u32 - 1)
            .flat_map(|step| self.of(step).iter().map(move |&item| (step, item)))
    }

    /// A counting sort: each start begins as its list's end, and walks back as the list fills.
    fn reversed(&self) -> Self {
        let mut starts = vec![0u32; self.starts.len()];
        for &item in &self.items {
            starts[item as usize] += 1;
        }
        for step in 1..starts.len() {
            starts[step] += starts[step - 1];
        }
        let mut items = vec![0; self.items.len()];
        for (step, item) in self.pairs().rev() {
            starts[item as usize] -= 1;
            items[starts[item as usize] as usize] = step;
        }
        Self { starts, items }
    }
}

/// A topological order, or a problem for each knot of cycles. Neither algorithm recurses.
fn sort(names: &[Arc<str>], parents: &Lists, problems: &mut Problems) -> Option<Vec<u32>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(names.len(), parents.items.len());
    for _ in names {
        graph.add_node(());
    }
    graph.extend_with_edges(parents.pairs().map(|(step, parent)| (parent, step)));
    if let Ok(order) = toposort(&graph, None) {
        return Some(order.into_iter().map(|node| node.index() as u32).collect());
    }
    for component in kosaraju_scc(&graph) {
        let mut knot: Vec<u32> = component.iter().map(|node| node.index() as u32).collect();
        knot.sort_unstable();
        if let Some(cycle) = cycle_in(&knot, parents) {
            let shown: Vec<&str> = cycle
                .iter()
                .chain(&cycle[..1])
                .map(|&step| &*names[step as usize])
                .collect();
            problems.add(
                &TASKS.index(cycle[0] as usize).key("dependance"),
                format_args!(
                    "these steps form a cycle, each waiting for the next: {}; remove one of these dependencies",
                    shown.join(" -> ")
                ),
            );
        }
    }
    None
}

/// Follows parents inside a sorted, strongly connected set until a step comes round again.
fn cycle_in(knot: &[u32], parents: &Lists) -> Option<Vec<u32>> {
    let mut place_in_path = vec![NONE; knot.len()];
    let mut path = Vec::new();
    let mut member = 0;
    while place_in_path[member] == NONE {
        place_in_path[member] = path.len() as u32;
        path.push(knot[member]);
        member = parents
            .of(knot[member])
            .iter()
            .find_map(|parent| knot.binary_search(parent).ok())?;
    }
    Some(path.split_off(place_in_path[member] as usize))
}
