//! The rules that span a pipeline and its tasks.

use super::upstream::not_upstream;
use super::{Pairing, Plan, StepId, Steps};
use crate::definition::template::{self, Expression, Variable};
use crate::definition::{Invalid, Kind, MAX_STEPS, Pipeline, Problem, Task, closest};

/// More than anyone reads, and few enough that a huge broken pipeline is refused quickly.
pub(crate) const MAX_PROBLEMS: usize = 1000;

/// Finding the name that was meant reads every name, so only the first few mistakes get advice.
const MAX_SUGGESTIONS: usize = 10;

/// Where an expression is written.
#[derive(Clone, Copy)]
enum WrittenIn {
    Step,
    Task,
    Defaults,
}

/// An expression that names another step.
struct Mention {
    step: StepId,
    named: StepId,
    written: WrittenIn,
    key: String,
}

pub(super) fn steps(plan: &Plan) -> Result<(), Invalid> {
    let mut checker = Checker {
        plan,
        problems: Vec::new(),
        mentions: Vec::new(),
    };
    let mut task_expressions = Vec::with_capacity(plan.tasks().len());
    for task in plan.tasks() {
        if task.manifest.kind() != Kind::Job {
            let message = format!(
                "a {} never ends, so it cannot be run or be a step; deploy it instead",
                task.manifest.kind()
            );
            checker
                .problems
                .push(plan.task_problem(task, "type", message));
        }
        task_expressions.push(expressions(task.manifest.templates()));
    }
    for step in plan.step_ids() {
        if checker.problems.len() >= MAX_PROBLEMS {
            break;
        }
        checker.params(step);
        let of_task = plan
            .task_id(step)
            .map(|task| &task_expressions[task.index()]);
        if plan.step(step).is_plain()
            && plan.defaults(step).is_empty()
            && of_task.is_none_or(Vec::is_empty)
        {
            continue;
        }
        let endless = Pairing::of(plan, step).and_then(|it| it.problem(plan, step));
        checker.problems.extend(endless);
        for (key, expression) in expressions(plan.step(step).templates()) {
            checker.expression(step, WrittenIn::Step, &key, &expression);
        }
        let defaults = plan
            .defaults(step)
            .templates_for(plan.step(step), &plan.task(step).manifest);
        for (key, expression) in expressions(defaults) {
            checker.expression(step, WrittenIn::Defaults, &key, &expression);
        }
        for (key, expression) in of_task.into_iter().flatten() {
            if !checker.is_overridden(step, key) {
                checker.expression(step, WrittenIn::Task, key, expression);
            }
        }
    }
    if plan.size() > MAX_STEPS {
        let message =
            "with its `for-each` items, over the limit of 1,000,000 steps; split the pipeline";
        checker.problems.push(plan.problem("tasks", message));
    }
    checker.finish()
}

/// Refuses to run the step at `index` alone if that would get round an approval.
pub(super) fn needs_no_approval(pipeline: &Pipeline, index: usize) -> Result<(), Invalid> {
    let (graph, steps) = (pipeline.graph(), pipeline.steps());
    let mut is_seen = vec![false; steps.len()];
    let mut rest = graph.parents(index as u32).to_vec();
    while let Some(upstream) = rest.pop() {
        let step = &steps[upstream as usize];
        if let Task::Approval(_) = step.task() {
            return Err(Invalid::because(format!(
                "`{}` comes after the approval `{}`, so it cannot run alone; run the whole pipeline",
                steps[index].name(),
                step.name()
            )));
        }
        if !std::mem::replace(&mut is_seen[upstream as usize], true) {
            rest.extend(graph.parents(upstream));
        }
    }
    Ok(())
}

fn expressions(templates: Vec<(String, &str)>) -> Vec<(String, Expression)> {
    let mut found = Vec::new();
    for (key, text) in templates {
        found.extend(
            template::expressions(text)
                .flatten()
                .map(|expression| (key.clone(), expression)),
        );
    }
    found
}

struct Checker<'a> {
    plan: &'a Plan,
    problems: Vec<Problem>,
    mentions: Vec<Mention>,
}

impl Checker<'_> {
    fn params(&mut self, step: StepId) {
        let plan = self.plan;
        let given = plan.step(step).get_params();
        let (title, declared) = plan.declared_params(step);
        let kind = if plan.child(step).is_some() {
            "pipeline"
        } else {
            "task"
        };
        if plan.pipeline().is_none() || (given.is_empty() && declared.is_empty()) {
            return;
        }
        for (name, _) in given.iter().filter(|(name, _)| !declared.contains(name)) {
            let fix = match closest(name, declared.iter().map(|(name, _)| name)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("declare it in the {kind}'s `params`, or remove it"),
            };
            let message = format!("the {kind} `{title}` has no such param; {fix}");
            self.problems
                .push(plan.step_problem(step, &format!("params.{name}"), message));
        }
        for (name, default) in declared.iter() {
            if default.is_none() && given.iter().all(|(given, _)| given != name) {
                let message = format!(
                    "the {kind} `{title}` requires the param `{name}`; give it a value here, such as `${{{{ params.{name} }}}}`"
                );
                self.problems
                    .push(plan.step_problem(step, "params", message));
            }
        }
    }

    /// Whether the step replaces the task's value at `key`, which is then never expanded.
    fn is_overridden(&self, step: StepId, key: &str) -> bool {
        let (own, manifest) = (self.plan.step(step), &self.plan.task(step).manifest);
        if let Some(name) = key.strip_prefix("params.") {
            return own.get_params().iter().any(|(given, _)| given == name);
        }
        let index = key
            .strip_prefix("env[")
            .and_then(|rest| rest.split_once(']')?.0.parse::<usize>().ok());
        let variable = index.and_then(|index| manifest.env().get(index));
        variable.is_some_and(|variable| {
            own.get_env()
                .iter()
                .any(|given| given.name() == variable.name())
        })
    }

    fn expression(&mut self, step: StepId, written: WrittenIn, key: &str, expression: &Expression) {
        let plan = self.plan;
        let Expression { variable, fallback } = expression;
        let message = match variable {
            Variable::Item | Variable::ItemKey(_) => {
                if key.starts_with("for-each") {
                    format!("`{variable}` has no value until the list is known; remove it")
                } else if plan.step(step).get_for_each().is_none() && fallback.is_none() {
                    format!("`{variable}` needs a step with `for-each`; add one, or a fallback")
                } else {
                    return;
                }
            }
            Variable::Output { step: name, .. } | Variable::State { step: name } => {
                if let Steps::Lone(..) = plan.0.steps {
                    if fallback.is_some() || key.starts_with("when") {
                        return;
                    }
                    format!(
                        "`{variable}` has no value when this runs alone; run the whole pipeline, or add a fallback"
                    )
                } else if let Some(named) = plan.find_step(name) {
                    return self.mentions.push(Mention {
                        step,
                        named,
                        written,
                        key: key.to_owned(),
                    });
                } else if self.problems.len() < MAX_SUGGESTIONS {
                    plan.no_such_step(name)
                } else {
                    format!("there is no step named {name:?}")
                }
            }
            _ => return,
        };
        self.report(step, written, key, message);
    }

    fn report(&mut self, step: StepId, written: WrittenIn, key: &str, message: String) {
        let plan = self.plan;
        let in_step = |message| format!("in the step `{}`, {message}", plan.step(step).name());
        self.problems.push(match written {
            WrittenIn::Step => plan.step_problem(step, key, message),
            WrittenIn::Task => plan.task_problem(plan.task(step), key, in_step(message)),
            WrittenIn::Defaults => plan.problem(key, in_step(message)),
        });
    }

    fn finish(mut self) -> Result<(), Invalid> {
        let mentions = std::mem::take(&mut self.mentions);
        let pairs: Vec<_> = mentions
            .iter()
            .map(|mention| (mention.named, mention.step))
            .collect();
        for index in not_upstream(self.plan, &pairs)
            .into_iter()
            .take(MAX_PROBLEMS)
        {
            let Mention {
                step,
                named,
                written,
                key,
            } = &mentions[index];
            let message = format!(
                "`{}` is not upstream, so it may not have ended; add it to the step's `dependance`",
                self.plan.step(*named).name()
            );
            self.report(*step, *written, key, message);
        }
        Invalid::unless_empty(self.problems)
    }
}
