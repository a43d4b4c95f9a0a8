//! A definition resolved into all that a run of it needs.

mod check;
mod diagram;
mod load;
mod shadowed;
mod stored;
mod target;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::definition::{Graph, Limits, Problem, RunIf, Task, When, closest};
use crate::{Definition, Invalid, Manifest, Pipeline, Reference, Step};
pub use diagram::Diagram;
pub use target::Target;

/// A task or pipeline with every task that it names, checked as a whole. Cheap to clone.
///
/// A run keeps its plan, so editing files never changes a run in flight.
#[derive(Clone)]
pub struct Plan(Arc<Inner>);

struct Inner {
    target: String,
    sources: Sources,
    steps: Steps,
    graph: Arc<Graph>,
    /// Each manifest once, however many steps share it.
    tasks: Vec<PlannedTask>,
    task_of_step: Vec<u32>,
    warnings: Vec<Problem>,
}

/// What a plan is made from, and stored as.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sources {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Reference>,
    pub root: Source<Definition>,
    pub tasks: BTreeMap<Reference, Source<Manifest>>,
    /// The one step to run, with no dependencies or conditions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub revisions: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source<T> {
    pub definition: T,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<Arc<Path>>,
}

impl Sources {
    /// A definition that names no task in a catalog.
    pub fn of(root: Source<Definition>) -> Self {
        Self {
            reference: None,
            root,
            tasks: BTreeMap::new(),
            only: None,
            revisions: BTreeMap::new(),
        }
    }
}

impl Source<Definition> {
    /// A definition that is in no file.
    pub fn of(definition: Definition) -> Self {
        Self {
            definition,
            file: None,
            folder: None,
        }
    }
}

enum Steps {
    All(Pipeline),
    /// A manifest by itself, or the step at this index of a pipeline.
    Lone(Step, usize),
}

pub(crate) struct PlannedTask {
    pub manifest: Manifest,
    pub folder: Option<Arc<Path>>,
    /// It has no params and no `${{ }}`, so that an attempt can use it as it is.
    pub is_literal: bool,
    first_step: u32,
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
        (0..self.len() as u32).map(|index| PlannedStep { plan: self, index })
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
        let mut previous = (0, 0);
        let mut task_of_step = Vec::with_capacity(graph.len());
        for (index, step) in (0..).zip(steps.as_slice()) {
            let (manifest, folder) = match step.task() {
                Task::Inline(manifest) => (manifest, &sources.root.folder),
                Task::Reference(reference) => {
                    let missing = || Invalid::because(format!("the plan lacks `{reference}`"));
                    let source = sources.tasks.get(reference).ok_or_else(missing)?;
                    (&source.definition, &source.folder)
                }
            };
            if previous.0 != manifest.identity() {
                let task = *known.entry(manifest.identity()).or_insert_with(|| {
                    tasks.push(PlannedTask {
                        manifest: manifest.clone(),
                        folder: folder.clone(),
                        is_literal: manifest.params().is_empty() && manifest.templates().is_empty(),
                        first_step: index,
                    });
                    tasks.len() as u32 - 1
                });
                previous = (manifest.identity(), task);
            }
            task_of_step.push(previous.1);
        }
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
            task_of_step,
            warnings,
        })))
    }

    pub(crate) fn sources(&self) -> &Sources {
        &self.0.sources
    }

    pub(crate) fn len(&self) -> usize {
        self.0.task_of_step.len()
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.0.graph
    }

    pub(crate) fn pipeline(&self) -> Option<&Pipeline> {
        match self.definition() {
            Definition::Pipeline(pipeline) => Some(pipeline),
            Definition::Manifest(_) => None,
        }
    }

    pub(crate) fn step(&self, step: u32) -> &Step {
        &self.0.steps.as_slice()[step as usize]
    }

    pub(crate) fn tasks(&self) -> &[PlannedTask] {
        &self.0.tasks
    }

    pub(crate) fn task_index(&self, step: u32) -> usize {
        self.0.task_of_step[step as usize] as usize
    }

    pub(crate) fn task(&self, step: u32) -> &PlannedTask {
        &self.0.tasks[self.task_index(step)]
    }

    pub(crate) fn run_if(&self, step: u32) -> RunIf {
        match self.0.steps {
            Steps::All(_) => self.step(step).get_run_if(),
            Steps::Lone(..) => RunIf::Success,
        }
    }

    pub(crate) fn when(&self, step: u32) -> Option<&When> {
        self.step(step)
            .get_when()
            .filter(|_| matches!(self.0.steps, Steps::All(_)))
    }

    pub(crate) fn pool(&self, step: u32) -> Option<&str> {
        self.step(step)
            .get_pool()
            .or(self.task(step).manifest.pool())
    }

    /// The step's limits, over its manifest's.
    pub(crate) fn limits(&self, step: u32) -> Limits {
        let (own, task) = (
            self.step(step).get_limits(),
            self.task(step).manifest.limits(),
        );
        Limits {
            timeout: own.timeout.or(task.timeout),
            start_timeout: own.start_timeout.or(task.start_timeout),
            retry_delay: own.retry_delay.or(task.retry_delay),
            retry_max_delay: own.retry_max_delay.or(task.retry_max_delay),
            retries: own.retries.or(task.retries),
            interruption_retries: own.interruption_retries.or(task.interruption_retries),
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
fn one_line(name: &str) -> String {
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
    index: u32,
}

impl<'a> PlannedStep<'a> {
    /// Its name.
    pub fn name(self) -> &'a str {
        self.plan.step(self.index).name()
    }

    /// The names of the steps that it waits for.
    pub fn dependencies(self) -> impl ExactSizeIterator<Item = &'a str> {
        let parents = self.plan.graph().parents(self.index).iter();
        parents.map(move |&parent| self.plan.step(parent).name())
    }

    /// When it runs, once those have ended.
    pub fn run_if(self) -> RunIf {
        self.plan.run_if(self.index)
    }

    /// Whether it has an instance for each item of a list.
    pub fn is_for_each(self) -> bool {
        self.plan.step(self.index).get_for_each().is_some()
    }

    /// The task that it runs, without the step's overrides.
    pub fn manifest(self) -> &'a Manifest {
        &self.plan.task(self.index).manifest
    }

    /// The reference of that task, unless it is written inline.
    pub fn reference(self) -> Option<&'a Reference> {
        match self.plan.step(self.index).task() {
            Task::Reference(reference) => Some(reference),
            Task::Inline(_) => self
                .plan
                .reference()
                .filter(|_| self.plan.pipeline().is_none()),
        }
    }

    /// The folder of the file that the task is written in.
    pub fn folder(self) -> Option<&'a Path> {
        self.plan.task(self.index).folder.as_deref()
    }
}
