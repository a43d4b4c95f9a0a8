//! The `${{ }}` values that one node of a run sees.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{AttemptNumber, Model, NodeId, items};
use crate::attempt::{Attempt, BadInput, Inputs, RunFacts, expand_variable, to_argument};
use crate::definition::items::{item_key, read_items};
use crate::definition::template::{self, Found, Place, Variable};
use crate::definition::{ForEach, MAX_ITEMS, MAX_STEPS, TOO_DEEP, is_too_deep};
use crate::id::AttemptId;
use crate::plan::StepId;

/// Well under what a variable can carry, so that many failures do not fail the alert too.
const MAX_FAILED_STEPS_BYTES: usize = 32 << 10;

const LIST: Place = Place {
    max_bytes: items::MAX_STEP_BYTES,
    too_large: items::TOO_LARGE,
    fallback: "[]",
};

const ITEM: Place = Place {
    fallback: Place::VALUE.fallback,
    ..LIST
};

#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub model: &'a Model,
    pub facts: &'a RunFacts,
    /// The run's params.
    pub params: &'a BTreeMap<String, String>,
    pub node: NodeId,
    /// What only a real run can know stays as it is written.
    pub is_preview: bool,
}

impl<'a> Values<'a> {
    pub fn attempt(self, number: AttemptNumber) -> Result<Attempt, BadInput> {
        let plan = &self.model.plan;
        let step = self.model.step_of(self.node);
        let task = plan.task(step);
        let mut inputs = None;
        if !task.is_literal || plan.env(step).next().is_some() {
            inputs = Some(Box::new(self.inputs(step)?));
        }
        let name = self.model.name(self.node).clone();
        // Release 0.1.0 stored no salt.
        let salt = self.model.salt.as_ref().unwrap_or(&self.facts.id);
        Ok(Attempt::new(
            AttemptId::new(self.facts.id.clone(), name, number.get()),
            task.manifest.clone(),
            task.folder.clone(),
            self.facts,
            Some(salt.clone()),
            plan.datasets(step).patterns().map(str::to_owned).collect(),
            inputs,
        ))
    }

    pub fn inputs(self, step: StepId) -> Result<Inputs, BadInput> {
        let plan = &self.model.plan;
        let mut params = BTreeMap::new();
        if plan.pipeline().is_none() {
            for (name, value) in self.params {
                params.insert(name.clone(), Cow::from(value));
            }
        }
        for (name, text) in plan.step(step).get_params() {
            let value = self
                .expand(&Place::VALUE, text)
                .map_err(|message| BadInput::new(format!("params.{name}"), message))?;
            params.insert(name.clone(), value);
        }
        let mut env = Vec::new();
        for variable in plan.env(step) {
            let mut variable = expand_variable(variable, |text, name| {
                to_argument(self.expand(&Place::ARGUMENT, text)?, name)
            })?;
            variable
                .fill_secret_name(&self.facts.vars)
                .map_err(|message| BadInput::new("env", message))?;
            variable.alias_secret(&self.facts.secret_aliases);
            env.push(variable);
        }
        Inputs::resolve(&plan.task(step).manifest, params, env, &|variable| {
            self.value(variable)
        })
    }

    /// Expands text of the pipeline's, which sees the run's params.
    pub fn expand(self, place: &Place, text: &'a str) -> Result<Cow<'a, str>, String> {
        place.expand(text, |variable| match variable {
            Variable::Param(name) => Ok(self.params.get(name).map(Cow::from)),
            other => self.value(other),
        })
    }

    fn value(self, variable: &Variable) -> Found<'a> {
        let needs_a_run = matches!(variable, Variable::RunId | Variable::Url);
        if self.is_preview && (needs_a_run || !variable.is_known_at_the_start()) {
            return Ok(Some(format!("${{{{ {variable} }}}}").into()));
        }
        let model = self.model;
        let ended = |name: &str| {
            let step = model.plan.find_step(name)?;
            model.state_of(step).is_final().then_some(step)
        };
        let item = || model.instance(self.node).map(|instance| &instance.item);
        Ok(match variable {
            Variable::Output { step, key } => match ended(step) {
                Some(step) => self.output(step, key)?,
                None => None,
            },
            Variable::State { step } => {
                ended(step).map(|step| model.state_of(step).as_str().into())
            }
            Variable::Item => item().map(items::text),
            Variable::ItemKey(key) => item().and_then(|item| item_key(item, key).map(Cow::Owned)),
            Variable::RunState => Some(model.result().as_str().into()),
            Variable::FailedSteps => Some(self.failed_steps().into()),
            fixed => return self.facts.value(fixed),
        })
    }

    fn output(self, step: StepId, key: &str) -> Found<'a> {
        let model = self.model;
        let (value, secret) = match (model.group(step), model.produced(step.into())) {
            (Some(group), _) => (group.list(model, key), group.masked_secret(model, key)),
            (None, Some(produced)) => (
                produced.outputs.get(key),
                produced.masked.get(key).map(String::as_str),
            ),
            (None, None) => (None, None),
        };
        match secret {
            Some(secret) => Err(masked_output(model.plan.step(step).name(), key, secret)),
            None => Ok(value.map(Cow::from)),
        }
    }

    fn failed_steps(self) -> String {
        let mut names = String::new();
        for &(_, node) in &self.model.failed {
            if !names.is_empty() {
                names.push(',');
            }
            if names.len() > MAX_FAILED_STEPS_BYTES {
                return names + "…";
            }
            names.push_str(self.model.name(node));
        }
        names
    }

    pub fn items(self, for_each: &'a ForEach) -> Result<Vec<Value>, String> {
        let room = items::MAX_RUN_BYTES.saturating_sub(self.model.item_bytes);
        let room = room.min(items::MAX_STEP_BYTES);
        let items = match for_each {
            ForEach::List(items) => self.written_items(items, room)?,
            ForEach::Value(expression) => {
                let text = self.expand(&LIST, expression)?;
                if text.len() > room {
                    return Err(items::TOO_LARGE.to_owned());
                }
                read_items(&text).map_err(|error| {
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
        } else if self.model.size() + items.len() > MAX_STEPS {
            Err(
                "the run would be over the limit of 1,000,000 steps; process items in batches"
                    .to_owned(),
            )
        } else if items.iter().any(is_too_deep) {
            Err(format!("an item is {TOO_DEEP}"))
        } else {
            Ok(items)
        }
    }

    /// Stops at the first value that would take the items past `room` bytes.
    fn written_items(self, written: &[Value], room: usize) -> Result<Vec<Value>, String> {
        let spend = |room: usize, bytes| room.checked_sub(bytes).ok_or(items::TOO_LARGE);
        let mut room = spend(room, written.iter().map(items::size).sum())?;
        let mut items = written.to_vec();
        let mut rest: Vec<&mut Value> = items.iter_mut().collect();
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) if template::is_template(text) => {
                    let expanded = self.expand(&ITEM, text)?;
                    room = spend(room + text.len(), expanded.len())?;
                    *text = expanded.into_owned();
                }
                Value::Array(list) => rest.extend(list),
                Value::Object(fields) => rest.extend(fields.values_mut()),
                _ => {}
            }
        }
        Ok(items)
    }
}

/// Why an output that masking has changed cannot be used.
pub(super) fn masked_output(step: &str, key: &str, secret: &str) -> String {
    format!(
        "the output `{key}` of the step `{step}` holds the value of {secret}, so it was masked and cannot be used; if that value is no secret, set `\"mask\": false` on its `env` entry"
    )
}
