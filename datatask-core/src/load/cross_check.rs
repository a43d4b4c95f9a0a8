//! What is wrong only between definitions: triggers in a cycle, and events that nothing gives.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use petgraph::visit::EdgeRef;

use crate::catalog::CatalogError;
use crate::definition::datasets::matches;
use crate::definition::{Problem, Shift, Task, closest};
use crate::{Catalog, Error, Invalid, On, Plan, Reference};

/// The faults that lie between a catalog's definitions, which no one plan shows.
///
/// ```
/// use datatask_core::{CrossCheck, Manifest, MemoryCatalog, On};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let catalog = MemoryCatalog::new();
/// catalog.insert("a", Manifest::builder("a").trigger(On::run("b")).build()?)?;
/// catalog.insert("b", Manifest::builder("b").trigger(On::run("a")).build()?)?;
///
/// let check = CrossCheck::of(&catalog).await?;
/// assert!(check.problems("a")[0].message().contains("cycle"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct CrossCheck {
    problems: HashMap<String, Vec<Problem>>,
    warnings: HashMap<String, Vec<Problem>>,
}

impl CrossCheck {
    /// Loads every definition. Those that are invalid by themselves are left out.
    pub async fn of(catalog: &dyn Catalog) -> Result<Self, Error> {
        let listed = catalog.list().await?;
        let mut plans = Vec::new();
        for reference in &listed {
            match Plan::load(catalog, reference).await {
                Ok(plan) => plans.push(plan),
                Err(
                    Error::Invalid(_)
                    | Error::NotFound(_)
                    | Error::Catalog(CatalogError::Invalid(_)),
                ) => {}
                Err(error) => return Err(error),
            }
        }
        let mut check = Self::of_triggers(&plans, &listed);
        check.find_endless_waits(&plans);
        // One that was left out may be the producer.
        if plans.len() == listed.len() {
            check.find_unproduced(&plans);
        }
        Ok(check)
    }

    /// What keeps the triggers of the definition with this reference from firing.
    pub fn problems(&self, reference: &str) -> &[Problem] {
        self.problems.get(reference).map_or(&[], Vec::as_slice)
    }

    /// Its triggers and waits on datasets that no definition in the catalog produces, and its waits for
    /// something that waits for it in turn.
    pub fn warnings(&self, reference: &str) -> &[Problem] {
        self.warnings.get(reference).map_or(&[], Vec::as_slice)
    }

    /// `plans` need hold only those that have triggers.
    pub(crate) fn of_triggers(plans: &[Plan], listed: &[Reference]) -> Self {
        let mut check = Self {
            problems: HashMap::new(),
            warnings: HashMap::new(),
        };
        let listed = BTreeSet::from_iter(listed.iter().map(Reference::as_str));
        let triggered = Vec::from_iter(plans.iter().filter(|it| triggers(it).next().is_some()));
        let declared = Declared::of(&triggered);
        let mut graph = DiGraph::new();
        let nodes = HashMap::<_, _>::from_iter(
            triggered
                .iter()
                .map(|it| (it.target(), graph.add_node(*it))),
        );
        for &plan in &triggered {
            for (index, on) in triggers(plan) {
                if let Some(producer) = on.producer().filter(|it| !listed.contains(it)) {
                    let fix = match closest(producer, listed.iter().copied()) {
                        Some(meant) => format!("did you mean `{meant}`?"),
                        None => "name a task or pipeline by its reference".to_owned(),
                    };
                    let message = format!("there is no `{producer}`; {fix}");
                    add(
                        &mut check.problems,
                        plan,
                        plan.problem(format!("triggers[{index}].run"), message),
                    );
                }
                for producer in on.producer().into_iter().chain(declared.producers(on)) {
                    if let Some(&from) = nodes.get(producer) {
                        graph.add_edge(from, nodes[plan.target()], index);
                    }
                }
            }
        }
        for cycle in kosaraju_scc(&graph) {
            let members = BTreeSet::from_iter(cycle);
            let names = members.iter().map(|it| graph[*it].target());
            let names = Vec::from_iter(names.take(10)).join(", ");
            let edges = members.iter().flat_map(|it| graph.edges(*it));
            for edge in edges.filter(|edge| members.contains(&edge.target())) {
                let (from, plan) = (graph[edge.source()].target(), graph[edge.target()]);
                let message = format!(
                    "following `{from}` closes a cycle of triggers among {names}; remove one of them"
                );
                add(
                    &mut check.problems,
                    plan,
                    plan.problem(format!("triggers[{}]", edge.weight()), message),
                );
            }
        }
        check
    }

    /// Only a warning, since a `when` or another schedule may keep the waits of a cycle apart.
    fn find_endless_waits(&mut self, plans: &[Plan]) {
        let declared = Declared::of(&Vec::from_iter(plans));
        let mut graph = DiGraph::new();
        let nodes =
            HashMap::<_, _>::from_iter(plans.iter().map(|it| (it.target(), graph.add_node(it))));
        for plan in plans {
            let mut add_need = |target: Option<&str>, wait| {
                if let Some(&needed) = target.and_then(|it| nodes.get(it)) {
                    graph.add_edge(nodes[plan.target()], needed, wait);
                }
            };
            if let [on] = plan.definition().triggers() {
                add_need(on.producer(), None);
            }
            for member in plan.descendants().into_iter().chain([plan]) {
                for step in member.step_ids() {
                    if let Task::Wait(wait) = member.step(step).task()
                        && !wait.offset().is_some_and(Shift::is_backwards)
                    {
                        let by_dataset = wait
                            .dataset_name()
                            .and_then(|it| declared.only_producer(it));
                        let needed = wait.producer().map(Reference::as_str).or(by_dataset);
                        add_need(needed, Some((member, step)));
                    }
                }
            }
        }
        for cycle in kosaraju_scc(&graph) {
            let members = BTreeSet::from_iter(cycle);
            let edges = members.iter().flat_map(|it| graph.edges(*it));
            for edge in edges.filter(|edge| members.contains(&edge.target())) {
                let Some((member, step)) = *edge.weight() else {
                    continue;
                };
                let (waiter, needed) =
                    (graph[edge.source()].target(), graph[edge.target()].target());
                let message = format!(
                    "this may never end, since `{needed}` needs `{waiter}` for the same time; add an `offset` such as `-1d`"
                );
                add(
                    &mut self.warnings,
                    member,
                    member.step_problem(step, "wait", message),
                );
            }
        }
    }

    fn find_unproduced(&mut self, plans: &[Plan]) {
        let produced = BTreeSet::from_iter(plans.iter().flat_map(produced));
        let patterns = Vec::from_iter(produced.iter().filter(|it| it.ends_with('*')));
        let is_produced = |wanted: &str| {
            let start = wanted.trim_end_matches('*');
            let next = produced.range(start..).next();
            next.is_some_and(|name| matches(wanted, name))
                || patterns.iter().any(|it| matches(it, start))
        };
        let message = |name: &str| {
            let meant = closest(name, produced.iter().copied());
            let fix = meant.map_or("add it to a `produces`".to_owned(), |it| {
                format!("did you mean `{it}`?")
            });
            format!("no definition produces `{name}`; {fix}")
        };
        for plan in plans {
            for (index, on) in triggers(plan) {
                if let Some(name) = on.pattern().filter(|it| !is_produced(it)) {
                    let problem = plan.problem(format!("triggers[{index}].dataset"), message(name));
                    add(&mut self.warnings, plan, problem);
                }
            }
            for step in plan.step_ids() {
                if let Task::Wait(wait) = plan.step(step).task()
                    && let Some(name) = wait.dataset_name().filter(|it| !is_produced(it))
                {
                    add(
                        &mut self.warnings,
                        plan,
                        plan.step_problem(step, "wait.dataset", message(name)),
                    );
                }
            }
        }
    }
}

/// The targets that are sure to update each dataset. A pattern in `produces` may or may not.
struct Declared<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Declared<'a> {
    fn of(plans: &[&'a Plan]) -> Self {
        let mut targets: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for plan in plans {
            for name in produced(plan).filter(|name| !name.ends_with('*')) {
                targets.entry(name).or_default().push(plan.target());
            }
        }
        Self(targets)
    }

    fn only_producer(&self, dataset: &str) -> Option<&'a str> {
        let (first, others) = self.0.get(dataset)?.split_first()?;
        others.iter().all(|it| it == first).then_some(first)
    }

    fn producers(&self, on: &On) -> Vec<&'a str> {
        let Some(pattern) = on.pattern() else {
            return Vec::new();
        };
        let from = self.0.range(pattern.trim_end_matches('*')..);
        let fitting = from.take_while(|(name, _)| matches(pattern, name));
        fitting.flat_map(|(_, targets)| targets).copied().collect()
    }
}

fn triggers(plan: &Plan) -> impl Iterator<Item = (usize, &On)> {
    plan.definition().triggers().iter().enumerate()
}

/// Every entry of `produces` in it and in its children.
fn produced(plan: &Plan) -> impl Iterator<Item = &str> {
    let family = plan.descendants().into_iter().chain([plan]);
    let steps = family.flat_map(|plan| plan.step_ids().map(|step| plan.datasets(step)));
    steps
        .flat_map(|step| step.produces())
        .map(|entry| entry.name())
}

fn add(to: &mut HashMap<String, Vec<Problem>>, plan: &Plan, problem: Problem) {
    let located = plan.sources().locate(Invalid::new(vec![problem]));
    let problems = to.entry(plan.target().to_owned()).or_default();
    problems.extend_from_slice(located.problems());
}
