//! Fills in the names of a plan's secrets, volumes and pools, for one run.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{MAX_PROBLEMS, Plan, StepId};
use crate::attempt::RunFacts;
use crate::definition::names::{check_aliases, is_pool_template};
use crate::definition::template::{Found, Place, Variable};
use crate::definition::{Invalid, Problem};

pub(crate) struct Binding<'a> {
    pub facts: &'a RunFacts,
    /// `None` when a plan is only validated. A pool that takes a param is then left out.
    pub params: Option<&'a BTreeMap<String, String>>,
}

impl<'a> Binding<'a> {
    pub fn apply(&self, plan: &'a Plan) -> Result<Plan, Invalid> {
        let aliases = &self.facts.secret_aliases;
        check_aliases(aliases)?;
        if !plan.0.has_names_to_fill && !plan.0.is_aliased && aliases.is_empty() {
            return Ok(plan.clone());
        }
        let mut bound = plan.unbound()?;
        let written = bound.clone();
        let inner = Arc::make_mut(&mut bound.0);
        inner.is_bound = true;
        inner.is_aliased = !aliases.is_empty();
        let mut problems = Vec::new();
        for task in &mut inner.tasks {
            match task.manifest.with_names(&self.facts.vars) {
                Ok(manifest) => task.manifest = manifest,
                Err((key, message)) => problems.push(written.task_problem(task, &key, message)),
            }
            task.manifest.alias_secrets(aliases);
        }
        for step in written.step_ids() {
            if problems.len() >= MAX_PROBLEMS {
                break;
            }
            problems.extend(self.check_secrets(&written, step));
            if let Some(pool) = written.pool(step).filter(|pool| is_pool_template(pool)) {
                match self.pool(&written, step, pool) {
                    Ok(name) => drop(inner.pools.insert(step, Some(name))),
                    Err(_) if self.params.is_none() => drop(inner.pools.insert(step, None)),
                    Err(message) => problems.push(written.pool_problem(step, message)),
                }
            }
        }
        Invalid::unless_empty(problems)?;
        Ok(bound)
    }

    /// A warning for each alias that changes nothing in `bound`, since its name may be misspelt.
    pub fn unused_aliases(&self, bound: &Plan) -> Vec<String> {
        let aliases = &self.facts.secret_aliases;
        if aliases.is_empty() {
            return Vec::new();
        }
        let manifests = bound.tasks().iter().map(|task| &task.manifest);
        let of_tasks = manifests.flat_map(|manifest| manifest.secret_names());
        let mut read: HashSet<_> = of_tasks.map(str::to_owned).collect();
        for variable in bound.step_ids().flat_map(|step| bound.env(step)) {
            let mut variable = variable.clone();
            if variable.fill_secret_name(&self.facts.vars).is_ok() {
                variable.alias_secret(aliases);
                read.extend(variable.secret_name().map(str::to_owned));
            }
        }
        let unused = aliases.iter().filter(|(_, actual)| !read.contains(*actual));
        let warn = |(name, actual)| {
            format!("no step names the secret `{name}`, so its alias `{actual}` is not used")
        };
        unused.map(warn).collect()
    }

    /// Those of a step's own variables are filled in at each launch.
    fn check_secrets(&self, plan: &Plan, step: StepId) -> Option<Problem> {
        let fill = |variable: &crate::definition::EnvVar| {
            variable.clone().fill_secret_name(&self.facts.vars).err()
        };
        let message = plan.env(step).find_map(fill)?;
        Some(plan.step_problem(step, "env", message))
    }

    /// A task's pool sees the task's params, and any other the run's.
    fn pool(&self, plan: &Plan, step: StepId, text: &str) -> Result<String, String> {
        let (own, task) = (plan.step(step), &plan.task(step).manifest);
        let is_tasks =
            plan.pipeline().is_some() && own.get_pool().is_none() && task.pool().is_some();
        let name = Place::ARGUMENT.expand(text, |variable| match variable {
            Variable::Param(name) if is_tasks => {
                let given = own.get_params().iter().find(|(given, _)| given == name);
                let default = || task.params().iter().find(|(it, _)| it == name)?.1;
                let text = given.map(|(_, text)| text.as_str()).or_else(default);
                text.map(|text| Place::ARGUMENT.expand(text, |inner| self.value(inner)))
                    .transpose()
            }
            other => self.value(other),
        });
        name.map(Cow::into_owned)
    }

    fn value(&self, variable: &Variable) -> Found<'a> {
        match (variable, self.params) {
            (Variable::Param(name), Some(params)) => Ok(params.get(name).map(Cow::from)),
            (fixed, _) if fixed.is_known_at_the_start() => self.facts.value(fixed),
            (other, _) => Err(format!(
                "a pool is chosen when the run is created, when `{other}` has no value yet; use params or vars"
            )),
        }
    }
}
