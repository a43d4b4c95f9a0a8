//! A definition resolved into all that a run of it needs.

mod bind;
mod check;
mod children;
mod datasets;
mod pairing;
mod shadowed;
mod stored;
mod upstream;
pub(crate) mod uses;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chrono::{DateTime, Utc};

use self::children::{Children, Family};

use crate::definition::names::is_pool_template;
use crate::definition::{
    AttemptLimits, Defaults, Definition, EnvVar, ForEach, Graph, Invalid, Manifest, Params,
    Pipeline, Problem, Reference, RunIf, Step, Task, When, closest,
};
pub(crate) use bind::Binding;
pub(crate) use check::MAX_PROBLEMS;
pub(crate) use datasets::StepDatasets;
pub(crate) use pairing::{Pairing, Window};
pub(crate) use stored::{Locate, Source, Sources};

/// A task or pipeline with every task that it names, checked as a whole. Cheap to clone.
///
/// A run keeps its plan, so editing files never changes a run in flight.
#[derive(Clone)]
pub struct Plan(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    target: String,
    sources: Sources,
    steps: Steps,
    graph: Arc<Graph>,
    /// Each manifest once, however many steps share it.
    tasks: Vec<PlannedTask>,
    /// By step.
    work: Vec<Work>,
    children: Children,
    size: usize,
    /// Some name of a secret, a volume or a pool takes `${{ }}`, until a [`Binding`] fills it in.
    has_names_to_fill: bool,
    /// Some step or task has `produces` or `consumes`.
    has_datasets: bool,
    is_bound: bool,
    /// It was bound for a run that has aliases for secrets.
    is_aliased: bool,
    /// The pools that were filled in.
    pools: HashMap<StepId, Option<String>>,
    warnings: Vec<Problem>,
}

/// A step's place in its plan, in the order of declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StepId(u32);

impl StepId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A place among a plan's [tasks](Plan::tasks).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TaskId(u32);

impl TaskId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The kind of a step: what it does when its turn comes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    /// Attempts of this task, on an executor.
    Task(TaskId),
    /// It is parked, until a time, a decision or the end of a child run.
    Parked,
}

/// How long an approval, a poll or a wait for data lasts, unless its step says.
const PATIENCE: Duration = Duration::from_hours(24);

/// Stands for the task of a step that runs none. It sets nothing.
static NO_TASK: LazyLock<PlannedTask> = LazyLock::new(|| PlannedTask {
    manifest: Manifest::placeholder(),
    folder: None,
    is_literal: true,
    first_step: StepId(0),
});

static NO_DEFAULTS: LazyLock<Defaults> = LazyLock::new(Defaults::default);

#[derive(Clone)]
enum Steps {
    All(Pipeline),
    /// A manifest by itself, or the step at this index of a pipeline.
    Lone(Step, usize),
}

#[derive(Clone)]
pub(crate) struct PlannedTask {
    pub manifest: Manifest,
    pub folder: Option<Arc<Path>>,
    /// It has no params and no `${{ }}`, so that an attempt can use it as it is.
    pub is_literal: bool,
    first_step: StepId,
}

impl Plan {
    /// The reference that it was loaded from, or else its definition's name.
    pub fn target(&self) -> &str {
        &self.0.target
    }

    /// The reference that it was loaded from.
    pub fn reference(&self) -> Option<&Reference> {
        self.0.sources.reference.as_ref()
    }

    /// The task or pipeline, as it was written.
    pub fn definition(&self) -> &Definition {
        &self.0.sources.root.definition
    }

    /// Its steps, in the order of their declaration. A task by itself is one step of its own name.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = PlannedStep<'_>> {
        self.step_ids().map(|id| PlannedStep { plan: self, id })
    }

    /// The commit at which each Git repository was read.
    pub fn revisions(&self) -> &BTreeMap<String, String> {
        &self.0.sources.revisions
    }

    /// What is probably a mistake in its files, though it can run.
    pub fn warnings(&self) -> &[Problem] {
        &self.0.warnings
    }

    /// Lays out `sources`, which must hold every task that the steps name.
    pub(crate) fn assemble(sources: Sources, warnings: Vec<Problem>) -> Result<Self, Invalid> {
        let children = Family::children_of(&sources)?;
        Self::with_children(sources, warnings, children)
    }

    fn with_children(
        sources: Sources,
        warnings: Vec<Problem>,
        children: Children,
    ) -> Result<Self, Invalid> {
        let steps = Steps::select(&sources)?;
        let graph = match &steps {
            Steps::All(pipeline) => pipeline.graph().clone(),
            Steps::Lone(step, _) => {
                let name = [step.shared_name().clone()];
                Arc::new(Graph::from_names(&name, std::iter::empty())?)
            }
        };
        let mut tasks: Vec<PlannedTask> = Vec::new();
        let mut known = HashMap::new();
        let mut previous = (0, TaskId(0));
        let mut work = Vec::with_capacity(graph.len());
        let mut size = graph.len();
        let mut has_names_to_fill = false;
        let mut has_datasets = false;
        for (index, step) in (0..).zip(steps.as_slice()) {
            if let Some(ForEach::List(items)) = step.get_for_each() {
                size += items.len();
            }
            has_names_to_fill |=
                step.get_pool().is_some_and(is_pool_template) || !step.name_templates().is_empty();
            has_datasets |= !step.is_plain() && !step.get_datasets().is_empty();
            let (manifest, folder) = match step.task() {
                Task::Inline(manifest) => (manifest, &sources.root.folder),
                Task::Reference(reference) => {
                    let missing = || Invalid::because(format!("the plan lacks `{reference}`"));
                    let source = sources.tasks.get(reference).ok_or_else(missing)?;
                    (&source.definition, &source.folder)
                }
                Task::Pipeline(_) | Task::Wait(_) | Task::Approval(_) => {
                    work.push(Work::Parked);
                    continue;
                }
            };
            if previous.0 != manifest.identity() {
                let task = *known.entry(manifest.identity()).or_insert_with(|| {
                    tasks.push(PlannedTask {
                        manifest: manifest.clone(),
                        folder: folder.clone(),
                        is_literal: manifest.params().is_empty() && manifest.templates().is_empty(),
                        first_step: StepId(index),
                    });
                    TaskId(tasks.len() as u32 - 1)
                });
                previous = (manifest.identity(), task);
            }
            work.push(Work::Task(previous.1));
        }
        has_names_to_fill |= !sources.root.definition.defaults().templates().is_empty()
            || tasks.iter().any(|PlannedTask { manifest, .. }| {
                manifest.pool().is_some_and(is_pool_template)
                    || !manifest.name_templates().is_empty()
            });
        has_datasets |= tasks.iter().any(|it| !it.manifest.datasets().is_empty());
        let target = match &sources.reference {
            Some(reference) => reference.to_string(),
            None => one_line(sources.root.definition.name()),
        };
        Ok(Self(Arc::new(Inner {
            target,
            sources,
            steps,
            graph,
            tasks,
            work,
            children,
            size,
            has_names_to_fill,
            has_datasets,
            is_bound: false,
            is_aliased: false,
            pools: HashMap::new(),
            warnings,
        })))
    }

    /// Like [`assemble`](Self::assemble), with the checks and warnings that span its files.
    pub(crate) fn checked(
        sources: Sources,
        warnings: Vec<Problem>,
        now: DateTime<Utc>,
    ) -> Result<Self, Invalid> {
        let mut plan = Self::assemble(sources, warnings)?;
        if plan.pipeline().is_some() {
            check::steps(&plan).map_err(|invalid| plan.sources().locate(invalid))?;
        }
        let mut found = shadowed::params(&plan);
        for child in plan.descendants() {
            check::steps(child).map_err(|invalid| child.sources().locate(invalid))?;
            found.extend(shadowed::params(child));
        }
        if !plan.sources().producers.is_empty() {
            let mut seen = HashSet::new();
            let moved = |step| {
                let pairing = Pairing::of(&plan, step).filter(|it| seen.insert(it.producer))?;
                pairing.daylight_saving_warning(&plan, step, now)
            };
            found.extend(plan.step_ids().filter_map(moved).take(MAX_PROBLEMS));
        }
        plan.sources().place(&mut found);
        found.retain(|warning| !plan.warnings().contains(warning));
        let inner = Arc::get_mut(&mut plan.0).expect("a new plan is not shared");
        inner.warnings.append(&mut found);
        Ok(plan)
    }

    /// A task by itself is checked only when it is run: it may be a service, or be meant for a pipeline.
    pub(crate) fn check_runnable(&self) -> Result<(), Invalid> {
        match self.pipeline() {
            Some(_) => Ok(()),
            None => check::steps(self),
        }
    }

    /// The plan with its names as they are written, though it may have been bound for another run.
    pub(crate) fn unbound(&self) -> Result<Self, Invalid> {
        if !self.0.is_bound {
            return Ok(self.clone());
        }
        Self::assemble(self.sources().clone(), self.warnings().to_vec())
    }

    pub(crate) fn sources(&self) -> &Sources {
        &self.0.sources
    }

    pub(crate) fn len(&self) -> usize {
        self.0.work.len()
    }

    /// Its steps, and the items of the `for-each` lists that are written in it.
    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    pub(crate) fn step_ids(&self) -> impl ExactSizeIterator<Item = StepId> + use<> {
        (0..self.len() as u32).map(StepId)
    }

    pub(crate) fn step_at(&self, index: usize) -> Option<StepId> {
        (index < self.len()).then_some(StepId(index as u32))
    }

    pub(crate) fn find_step(&self, name: &str) -> Option<StepId> {
        self.0.graph.index_of(name).map(StepId)
    }

    /// The steps that `step` waits for, each once.
    pub(crate) fn parents(&self, step: StepId) -> impl ExactSizeIterator<Item = StepId> {
        self.0.graph.parents(step.0).iter().copied().map(StepId)
    }

    pub(crate) fn children(&self, step: StepId) -> impl Iterator<Item = StepId> {
        self.0.graph.children(step.0).iter().copied().map(StepId)
    }

    /// Every step, each after all its parents.
    pub(crate) fn order(&self) -> impl Iterator<Item = StepId> {
        self.0.graph.order().iter().copied().map(StepId)
    }

    pub(crate) fn pipeline(&self) -> Option<&Pipeline> {
        match self.definition() {
            Definition::Pipeline(pipeline) => Some(pipeline),
            Definition::Manifest(_) => None,
        }
    }

    pub(crate) fn step(&self, step: StepId) -> &Step {
        &self.0.steps.as_slice()[step.index()]
    }

    pub(crate) fn tasks(&self) -> &[PlannedTask] {
        &self.0.tasks
    }

    pub(crate) fn work(&self, step: StepId) -> Work {
        self.0.work[step.index()]
    }

    pub(crate) fn task_id(&self, step: StepId) -> Option<TaskId> {
        match self.work(step) {
            Work::Task(task) => Some(task),
            Work::Parked => None,
        }
    }

    /// An empty one for a step that runs no job.
    pub(crate) fn task(&self, step: StepId) -> &PlannedTask {
        match self.work(step) {
            Work::Task(task) => &self.0.tasks[task.index()],
            Work::Parked => &NO_TASK,
        }
    }

    pub(crate) fn child(&self, step: StepId) -> Option<&Self> {
        match self.step(step).task() {
            Task::Pipeline(reference) => self.0.children.get(reference),
            _ => None,
        }
    }

    /// The plans of its children, and of theirs, each once.
    pub(crate) fn descendants(&self) -> Vec<&Self> {
        let mut found = BTreeMap::new();
        let mut rest = Vec::from_iter(&self.0.children);
        while let Some((reference, plan)) = rest.pop() {
            if found.insert(reference, plan).is_none() {
                rest.extend(&plan.0.children);
            }
        }
        found.into_values().collect()
    }

    pub(crate) fn has_parked_steps(&self) -> bool {
        self.0.work.iter().any(|work| matches!(work, Work::Parked))
    }

    pub(crate) fn has_datasets(&self) -> bool {
        self.0.has_datasets
    }

    pub(crate) fn datasets(&self, step: StepId) -> StepDatasets<'_> {
        StepDatasets::of(self, step)
    }

    /// The name of the task or pipeline that the step runs, and the params that it declares.
    pub(crate) fn declared_params(&self, step: StepId) -> (&str, &Params) {
        match self.child(step) {
            Some(child) => (child.target(), child.definition().params()),
            None => {
                let manifest = &self.task(step).manifest;
                (manifest.name(), manifest.params())
            }
        }
    }

    /// How long a parked or polling step may take in all.
    pub(crate) fn patience(&self, step: StepId) -> Option<Duration> {
        let step = self.step(step);
        let has_default = match step.task() {
            Task::Approval(_) => true,
            Task::Wait(wait) => wait.is_for_data(),
            _ => step.get_poll().is_some(),
        };
        step.get_limits()
            .timeout
            .or(has_default.then_some(PATIENCE))
    }

    pub(crate) fn run_if(&self, step: StepId) -> RunIf {
        match self.0.steps {
            Steps::All(_) => self.step(step).get_run_if(),
            Steps::Lone(..) => RunIf::Success,
        }
    }

    pub(crate) fn when(&self, step: StepId) -> Option<&When> {
        self.step(step)
            .get_when()
            .filter(|_| matches!(self.0.steps, Steps::All(_)))
    }

    /// The pipeline's, which only a step that runs a job takes.
    pub(crate) fn defaults(&self, step: StepId) -> &Defaults {
        match self.work(step) {
            Work::Task(_) => self.definition().defaults(),
            Work::Parked => &NO_DEFAULTS,
        }
    }

    pub(crate) fn pool(&self, step: StepId) -> Option<&str> {
        match self.0.pools.get(&step) {
            Some(filled) => filled.as_deref(),
            None => self
                .defaults(step)
                .pool_for(self.step(step), &self.task(step).manifest),
        }
    }

    /// The priority of the step's task, or else of the pipeline.
    pub(crate) fn priority(&self, step: StepId) -> Option<i8> {
        let own = self.task(step).manifest.priority();
        own.or_else(|| self.pipeline()?.priority())
    }

    /// The step's limits, over its manifest's, over the pipeline's defaults.
    pub(crate) fn limits(&self, step: StepId) -> AttemptLimits {
        let mut limits = self
            .defaults(step)
            .limits_for(self.step(step), &self.task(step).manifest);
        if limits.timeout.is_none() {
            limits.timeout = self.patience(step);
        }
        limits
    }

    /// The variables that the step lays over its task's, the pipeline's defaults included.
    pub(crate) fn env(&self, step: StepId) -> impl Iterator<Item = &EnvVar> {
        self.defaults(step)
            .env_for(self.step(step), &self.task(step).manifest)
    }

    /// The lowest stored format that can hold its keys.
    pub(crate) fn format(&self) -> u32 {
        if self.0.has_names_to_fill {
            2
        } else {
            self.sources().format()
        }
    }

    /// A problem with the step's pool, wherever that is written.
    pub(crate) fn pool_problem(&self, step: StepId, message: impl Into<String>) -> Problem {
        if self.step(step).get_pool().is_some() {
            self.step_problem(step, "pool", message)
        } else if self.task(step).manifest.pool().is_some() {
            self.task_problem(self.task(step), "pool", message)
        } else {
            self.problem("defaults.pool", message)
        }
    }

    /// A problem with the definition that is run.
    pub(crate) fn problem(&self, path: impl Into<String>, message: impl Into<String>) -> Problem {
        self.sources().root.problem(path, message)
    }

    /// A problem with one of a step's own keys.
    pub(crate) fn step_problem(
        &self,
        step: StepId,
        key: &str,
        message: impl Into<String>,
    ) -> Problem {
        let index = match self.0.steps {
            Steps::All(_) => step.index(),
            Steps::Lone(_, index) => index,
        };
        match self.definition() {
            Definition::Pipeline(_) => self.problem(format!("tasks[{index}].{key}"), message),
            Definition::Manifest(_) => self.problem(key, message),
        }
    }

    /// A problem with one of a task's keys, wherever the task is written.
    pub(crate) fn task_problem(
        &self,
        task: &PlannedTask,
        key: &str,
        message: impl Into<String>,
    ) -> Problem {
        let source = match self.step(task.first_step).task() {
            Task::Reference(reference) => self.sources().tasks.get(reference),
            _ => None,
        };
        match (source, self.pipeline()) {
            (Some(source), _) => source.problem(key, message),
            (None, Some(_)) => {
                self.step_problem(task.first_step, &format!("manifest.{key}"), message)
            }
            (None, None) => self.problem(key, message),
        }
    }

    /// Says that there is no step called `name`, and which was probably meant.
    pub(crate) fn no_such_step(&self, name: &str) -> String {
        no_such_step(name, self.0.steps.as_slice())
    }
}

impl Steps {
    fn select(sources: &Sources) -> Result<Self, Invalid> {
        let lone;
        let candidates = match (&sources.root.definition, &sources.only) {
            (Definition::Pipeline(pipeline), None) => return Ok(Self::All(pipeline.clone())),
            (Definition::Pipeline(pipeline), Some(_)) => pipeline.steps(),
            (Definition::Manifest(manifest), _) => {
                lone = [Step::new(one_line(manifest.name()), manifest)];
                &lone
            }
        };
        let index = match &sources.only {
            None => 0,
            Some(name) => candidates
                .iter()
                .position(|step| step.name() == name)
                .ok_or_else(|| Invalid::because(no_such_step(name, candidates)))?,
        };
        if let Definition::Pipeline(pipeline) = &sources.root.definition {
            check::needs_no_approval(pipeline, index)?;
        }
        Ok(Self::Lone(candidates[index].clone(), index))
    }

    fn as_slice(&self) -> &[Step] {
        match self {
            Self::All(pipeline) => pipeline.steps(),
            Self::Lone(step, _) => std::slice::from_ref(step),
        }
    }
}

fn no_such_step(name: &str, steps: &[Step]) -> String {
    let names = || steps.iter().map(Step::name);
    let fix = match closest(name, names().take(10_000)) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("name one such as {:?}", names().take(8).collect::<Vec<_>>()),
    };
    format!("there is no step named {name:?}; {fix}")
}

/// A definition's name is any text, but a target or a step goes in variables and indexes.
pub(crate) fn one_line(name: &str) -> String {
    let visible = |character: char| {
        if character.is_control() {
            ' '
        } else {
            character
        }
    };
    name.chars().take(200).map(visible).collect()
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("Plan");
        plan.field("target", &self.target())
            .field("steps", &self.len())
            .finish_non_exhaustive()
    }
}

/// One step of a [`Plan`].
#[derive(Clone, Copy, Debug)]
pub struct PlannedStep<'a> {
    plan: &'a Plan,
    pub(crate) id: StepId,
}

impl<'a> PlannedStep<'a> {
    /// Its name.
    pub fn name(self) -> &'a str {
        self.plan.step(self.id).name()
    }

    /// The names of the steps that it waits for.
    pub fn dependencies(self) -> impl ExactSizeIterator<Item = &'a str> {
        let parents = self.plan.parents(self.id);
        parents.map(move |parent| self.plan.step(parent).name())
    }

    /// When it runs, once those have ended.
    pub fn run_if(self) -> RunIf {
        self.plan.run_if(self.id)
    }

    /// Whether it has an instance for each item of a list.
    pub fn is_for_each(self) -> bool {
        self.plan.step(self.id).get_for_each().is_some()
    }

    /// What it does, as that is written.
    pub fn task(self) -> &'a Task {
        self.plan.step(self.id).task()
    }

    /// The plan of the pipeline that it runs as a child.
    pub fn child(self) -> Option<&'a Plan> {
        self.plan.child(self.id)
    }

    /// The task that it runs, without the step's overrides. An empty one, with no name, for a step
    /// that [runs no job](Task::is_job).
    pub fn manifest(self) -> &'a Manifest {
        &self.plan.task(self.id).manifest
    }

    /// The reference of that task, unless it is written inline.
    pub fn reference(self) -> Option<&'a Reference> {
        match self.plan.step(self.id).task() {
            Task::Reference(reference) => Some(reference),
            Task::Inline(_) => self
                .plan
                .reference()
                .filter(|_| self.plan.pipeline().is_none()),
            _ => None,
        }
    }

    /// The folder of the file that the task is written in.
    pub fn folder(self) -> Option<&'a Path> {
        self.plan.task(self.id).folder.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_plan_prefers_the_priority_of_a_task_to_that_of_its_pipeline() {
        let file = r#"{"name": "p", "priority": 5, "tasks": [
            {"name": "a", "manifest": {"name": "m", "priority": 0}},
            {"name": "b", "manifest": {"name": "m"}}]}"#;
        let sources = Sources::of(Source::of(Definition::from_json(file).unwrap()));
        let stored = Sources::decode(&sources.encode().unwrap()).unwrap();
        let plan = Plan::assemble(stored, Vec::new()).unwrap();
        let priorities: Vec<_> = plan.step_ids().map(|step| plan.priority(step)).collect();
        assert_eq!(priorities, [Some(0), Some(5)]);
        assert_eq!(plan.format(), 2);
    }
}
