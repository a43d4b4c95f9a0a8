//! The `${{ }}` values that a plan uses, and where each is written.

use std::collections::HashSet;

use super::{Plan, PlannedTask, StepId};
use crate::definition::names::is_pool_template;
use crate::definition::template::{self, Expression, Variable};
use crate::definition::{Problem, Step};

#[derive(Clone, Copy)]
pub(crate) enum Site<'a> {
    /// The pipeline's own keys.
    Root,
    Step(StepId),
    Task(&'a PlannedTask),
}

pub(crate) struct Use<'a> {
    pub site: Site<'a>,
    pub key: String,
    pub expression: Expression,
}

impl Site<'_> {
    pub fn problem(self, plan: &Plan, key: &str, message: impl Into<String>) -> Problem {
        match self {
            Self::Root => plan.problem(key, message),
            Self::Step(step) => plan.step_problem(step, key, message),
            Self::Task(task) => plan.task_problem(task, key, message),
        }
    }
}

/// Every expression, each once however many steps share it.
pub(crate) fn all(plan: &Plan) -> impl Iterator<Item = Use<'_>> {
    let mut of_root = Vec::new();
    if let Some(pipeline) = plan.pipeline() {
        of_root = pipeline.defaults().templates();
        let defaults = pipeline.params().iter();
        of_root.extend(defaults.filter_map(|(name, text)| Some((format!("params.{name}"), text?))));
        let outputs = pipeline.outputs();
        of_root.extend(outputs.map(|(key, text)| (format!("outputs.{key}"), text)));
    }
    let of_steps = plan
        .step_ids()
        .filter(|step| !plan.step(*step).is_plain())
        .flat_map(|step| at(Site::Step(step), step_texts(plan.step(step))));
    let of_tasks = plan.tasks().iter().flat_map(|task| {
        let mut texts = task.manifest.templates();
        texts.extend(task.manifest.name_templates());
        texts.extend(pool_text(task.manifest.pool()));
        at(Site::Task(task), texts)
    });
    at(Site::Root, of_root).chain(of_steps).chain(of_tasks)
}

/// The step and key of each output that the plan names.
pub(crate) fn outputs(plan: &Plan) -> HashSet<(String, String)> {
    let output = |used: Use<'_>| match used.expression.variable {
        Variable::Output { step, key } => Some((step, key)),
        _ => None,
    };
    all(plan).filter_map(output).collect()
}

/// The steps whose work depends on any of these params of the run.
pub(crate) fn steps_using(plan: &Plan, params: &HashSet<String>) -> HashSet<StepId> {
    let uses_one = |&step: &StepId| {
        if plan.pipeline().is_none() {
            return true;
        }
        let own = plan.step(step);
        let mut texts = own.templates();
        texts.extend(
            plan.defaults(step)
                .templates_for(own, &plan.task(step).manifest),
        );
        at(Site::Root, texts).any(
            |used| matches!(&used.expression.variable, Variable::Param(name) if params.contains(name)),
        )
    };
    if params.is_empty() {
        return HashSet::new();
    }
    plan.step_ids().filter(uses_one).collect()
}

fn step_texts(step: &Step) -> Vec<(String, &str)> {
    let mut texts = step.templates();
    texts.extend(step.name_templates());
    texts.extend(pool_text(step.get_pool()));
    texts
}

fn pool_text(pool: Option<&str>) -> Option<(String, &str)> {
    let pool = pool.filter(|pool| is_pool_template(pool))?;
    Some(("pool".to_owned(), pool))
}

fn at<'a>(site: Site<'a>, texts: Vec<(String, &'a str)>) -> impl Iterator<Item = Use<'a>> {
    texts.into_iter().flat_map(move |(key, text)| {
        template::expressions(text)
            .flatten()
            .map(move |expression| Use {
                site,
                key: key.clone(),
                expression,
            })
    })
}
