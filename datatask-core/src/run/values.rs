//! The `${{ }}` values of a run.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{Machine, Model};
use crate::definition::template::{self, Variable};
use crate::definition::{EnvValue, EnvVar, ForEach, MAX_ITEMS, MAX_STEPS, TOO_DEEP, is_too_deep};
use crate::executor::Inputs;
use crate::{Attempt, AttemptId, StepState};

/// Well under what a variable can carry, so that many failures do not fail the alert too.
const MAX_FAILED_STEPS_BYTES: usize = 32 << 10;

impl Machine {
    pub(super) fn resolve(&self, node: u32, number: u32) -> Result<Attempt, String> {
        let plan = &self.model.plan;
        let step = self.model.step_of(node);
        let (own, task) = (plan.step(step), plan.task(step));
        let inputs = match task.is_literal && own.get_env().is_empty() {
            true => None,
            false => Some(Box::new(
                self.inputs(node)
                    .map_err(|(key, message)| format!("{key}: {message}"))?,
            )),
        };
        let id = AttemptId::new(self.facts.id.clone(), self.model.name(node).clone(), number);
        Ok(Attempt::new(
            id,
            task.manifest.clone(),
            task.folder.clone(),
            self.facts.scheduled_time,
            inputs,
        ))
    }

    fn inputs(&self, node: u32) -> Result<Inputs, (String, String)> {
        let plan = &self.model.plan;
        let step = self.model.step_of(node);
        let expand = |kind, name: &str, text| {
            self.expand(node, text)
                .map_err(|message| (format!("{kind}.{name}"), message))
        };
        let mut params = match plan.pipeline() {
            Some(_) => BTreeMap::new(),
            None => self.header.params.clone(),
        };
        for (name, text) in plan.step(step).get_params() {
            params.insert(name.clone(), expand("params", name, text)?);
        }
        let env = plan
            .step(step)
            .get_env()
            .iter()
            .map(|variable| match variable.value() {
                EnvValue::Text(text) => Ok(EnvVar::new(
                    variable.name(),
                    expand("env", variable.name(), text)?,
                )),
                EnvValue::Secret(_) => Ok(variable.clone()),
            });
        let env = env.collect::<Result<_, (String, String)>>()?;
        Inputs::resolve(&plan.task(step).manifest, params, env, &|variable| {
            self.value(node, variable)
        })
    }

    /// Expands text of the pipeline's, which sees the run's params.
    pub(super) fn expand(&self, node: u32, text: &str) -> Result<String, String> {
        let expanded = template::expand(text, |variable| match variable {
            Variable::Param(name) => self.header.params.get(name).cloned(),
            other => self.value(node, other),
        });
        expanded.map(Cow::into_owned)
    }

    fn value(&self, node: u32, variable: &Variable) -> Option<String> {
        let model = &self.model;
        let index = |step: &str| {
            model
                .plan
                .graph()
                .index_of(step)
                .filter(|&step| model.state_of(step).is_final())
        };
        match variable {
            Variable::Output { step, key } => model.output(index(step)?, key),
            Variable::State { step } => Some(model.state_of(index(step)?).to_string()),
            Variable::Item => Some(text_of(&model.instance(node)?.item)),
            Variable::ItemKey(key) => model
                .instance(node)?
                .item
                .get(key)
                .filter(|value| !value.is_null())
                .map(text_of),
            Variable::FailedSteps => Some(model.failed_steps()),
            fixed => self.facts.value(fixed),
        }
    }

    /// The items of a `for-each` step; `None` for any other node.
    pub(super) fn items(&self, node: u32) -> Result<Option<Vec<Value>>, String> {
        let for_each = self
            .model
            .plan
            .step(self.model.step_of(node))
            .get_for_each();
        let items = match for_each.filter(|_| self.model.instance(node).is_none()) {
            None => return Ok(None),
            Some(ForEach::List(items)) => {
                let mut items = items.clone();
                self.expand_within(node, &mut items)?;
                items
            }
            Some(ForEach::Value(expression)) => {
                let text = self.expand(node, expression)?;
                serde_json::from_str(&text).map_err(|error| {
                    let start: String = text.chars().take(80).collect();
                    format!("{start:?} is not a JSON list such as [\"a\", \"b\"]: {error}")
                })?
            }
        };
        if items.len() > MAX_ITEMS {
            Err(format!(
                "{} items are over the limit of 10,000; process them in batches",
                items.len()
            ))
        } else if self.model.nodes.len() + items.len() > MAX_STEPS {
            Err(
                "the run would be over the limit of 1,000,000 steps; process items in batches"
                    .to_owned(),
            )
        } else if items.iter().any(is_too_deep) {
            Err(format!("an item is {TOO_DEEP}"))
        } else {
            Ok(Some(items))
        }
    }

    fn expand_within(&self, node: u32, items: &mut [Value]) -> Result<(), String> {
        let mut rest: Vec<&mut Value> = items.iter_mut().collect();
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) if template::is_template(text) => {
                    *text = self.expand(node, text)?
                }
                Value::Array(list) => rest.extend(list),
                Value::Object(fields) => rest.extend(fields.values_mut()),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Model {
    /// A step's output. That of a `for-each` is a JSON list, with `null` for an instance without it.
    pub(super) fn output(&self, step: u32, key: &str) -> Option<String> {
        let of = |node| self.outputs.get(&node).and_then(|outputs| outputs.get(key));
        let Some(group) = self.groups.get(&step) else {
            return of(step).map(str::to_owned);
        };
        let values: Vec<_> = group.nodes.clone().map(of).collect();
        let none_ran = group
            .nodes
            .clone()
            .all(|node| self.state_of(node) == StepState::Skipped);
        (none_ran || values.iter().any(Option::is_some)).then(|| Value::from(values).to_string())
    }

    fn failed_steps(&self) -> String {
        let mut failed = self.failed.clone();
        failed.sort_unstable_by_key(|&node| (self.step_of(node), node));
        let mut names = String::new();
        for node in failed {
            if !names.is_empty() {
                names.push(',');
            }
            if names.len() > MAX_FAILED_STEPS_BYTES {
                return names + "…";
            }
            names.push_str(self.name(node));
        }
        names
    }
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
