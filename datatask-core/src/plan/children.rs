//! The plans of the pipelines that a plan's steps run, made from the definitions that it pins.

use std::collections::BTreeMap;

use super::{Plan, Source, Sources};
use crate::definition::{Definition, Invalid, Reference, Task};

const MAX_LEVELS: usize = 16;

pub(super) type Children = BTreeMap<Reference, Plan>;

pub(super) struct Family<'a> {
    sources: &'a Sources,
    /// Each pipeline once, however many ways lead to it, with how many levels it has.
    planned: BTreeMap<Reference, (Plan, usize)>,
    path: Vec<Reference>,
}

impl<'a> Family<'a> {
    pub fn children_of(sources: &'a Sources) -> Result<Children, Invalid> {
        if sources.pipelines.is_empty() {
            return Ok(Children::new());
        }
        let mut family = Self {
            sources,
            planned: BTreeMap::new(),
            path: Vec::from_iter(sources.reference.clone()),
        };
        let children = family.children(&sources.root, sources.only.as_deref(), 1);
        Ok(children.map_err(|invalid| sources.locate(invalid))?.0)
    }

    /// With how many levels `parent`, which is at `level`, has in all.
    fn children(
        &mut self,
        parent: &Source<Definition>,
        only: Option<&str>,
        level: usize,
    ) -> Result<(Children, usize), Invalid> {
        let (mut children, mut levels) = (Children::new(), 1);
        let Definition::Pipeline(pipeline) = &parent.definition else {
            return Ok((children, levels));
        };
        for (index, step) in pipeline.steps().iter().enumerate() {
            let Task::Pipeline(reference) = step.task() else {
                continue;
            };
            if only.is_some_and(|only| only != step.name()) {
                continue;
            }
            let here = |message: String| {
                Invalid::new(vec![
                    parent.problem(format!("tasks[{index}].pipeline"), message),
                ])
            };
            if let Some(start) = self.path.iter().position(|it| it == reference) {
                let cycle = self.path[start..].iter().chain([reference]);
                let cycle = Vec::from_iter(cycle.map(Reference::as_str)).join(" → ");
                return Err(here(format!(
                    "a pipeline cannot run itself: {cycle}; remove one of these steps"
                )));
            }
            let below = self.planned.get(reference).map_or(1, |(_, levels)| *levels);
            if level + below > MAX_LEVELS {
                return Err(here(
                    "over the limit of 16 levels of pipelines; flatten some".to_owned(),
                ));
            }
            let (plan, below) = self.plan(reference, level + 1)?;
            levels = levels.max(below + 1);
            children.insert(reference.clone(), plan);
        }
        Ok((children, levels))
    }

    fn plan(&mut self, reference: &Reference, level: usize) -> Result<(Plan, usize), Invalid> {
        if let Some(planned) = self.planned.get(reference) {
            return Ok(planned.clone());
        }
        let all = self.sources;
        let missing = || Invalid::because(format!("the plan lacks `{reference}`"));
        let source = all.pipelines.get(reference).ok_or_else(missing)?;
        let mut sources = Sources::of(source.to_root());
        self.path.push(reference.clone());
        let (children, levels) = self.children(&sources.root, None, level)?;
        self.path.pop();

        sources.reference = Some(reference.clone());
        sources.revisions.clone_from(&all.revisions);
        sources.producers.clone_from(&all.producers);
        for step in source.definition.steps() {
            match step.task() {
                Task::Reference(it) => copy(it, &all.tasks, &mut sources.tasks),
                Task::Pipeline(it) => copy(it, &all.pipelines, &mut sources.pipelines),
                _ => {}
            }
        }
        for child in children.values().map(Plan::sources) {
            sources.tasks.extend(child.tasks.clone());
            sources.pipelines.extend(child.pipelines.clone());
        }
        let planned = (Plan::with_children(sources, Vec::new(), children)?, levels);
        self.planned.insert(reference.clone(), planned.clone());
        Ok(planned)
    }
}

fn copy<T: Clone>(key: &Reference, from: &BTreeMap<Reference, T>, to: &mut BTreeMap<Reference, T>) {
    if !to.contains_key(key)
        && let Some(source) = from.get(key)
    {
        to.insert(key.clone(), source.clone());
    }
}
