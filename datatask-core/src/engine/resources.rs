//! The environment, executors and pools that a host declared, and whether they suit a plan.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::missing::MissingExecutor;
use crate::definition::Problem;
use crate::executor::Scope;
use crate::plan::{MAX_PROBLEMS, PlannedTask};
use crate::run::Needs;
use crate::{Executor, Invalid, Plan};

#[derive(Clone, Default)]
pub(super) struct Resources {
    /// The first is the default. One that is only assumed, for a dry run, is `None`.
    executors: Vec<(String, Option<Arc<dyn Executor>>)>,
    pub pools: Vec<(String, usize)>,
    /// Whether the store does, as shared pools and parked steps need.
    pub keeps_values: bool,
    pub environment: Option<String>,
}

impl Resources {
    pub fn add_executor(&mut self, name: String, executor: Option<Arc<dyn Executor>>) {
        self.executors.push((name, executor));
    }

    pub fn add_pool(&mut self, name: String, slots: usize) {
        self.pools.push((name, slots));
    }

    pub fn executor_names(&self) -> impl Iterator<Item = &str> {
        self.executors.iter().map(|(name, _)| name.as_str())
    }

    pub fn default_executor(&self) -> Option<&str> {
        self.executor_names().next()
    }

    pub fn executors(&self) -> impl Iterator<Item = (&str, &Arc<dyn Executor>)> {
        let all = self.executors.iter();
        all.filter_map(|(name, executor)| Some((name.as_str(), executor.as_ref()?)))
    }

    pub fn assumed_executor(&self) -> Option<&str> {
        let assumed = self.executors.iter().find(|(_, it)| it.is_none());
        assumed.map(|(name, _)| name.as_str())
    }

    fn executor(&self, name: &str) -> Option<&Arc<dyn Executor>> {
        let found = self.executors().find(|(known, _)| *known == name);
        found.map(|(_, executor)| executor)
    }

    fn executor_in(&self, name: &str, scope: &Scope) -> Option<&Arc<dyn Executor>> {
        self.executor(name).filter(|it| it.scope() == *scope)
    }

    /// A run that was started in no environment belongs to every one.
    pub fn is_environment_of(&self, needs: &Needs) -> bool {
        needs.environment.is_none() || needs.environment == self.environment
    }

    pub fn pool_index(&self, name: &str) -> Option<usize> {
        self.pools.iter().position(|(known, _)| known == name)
    }

    /// What is wrong with the declarations themselves.
    pub fn problems(&self) -> Vec<Problem> {
        let executors = self.executor_names().map(|name| ("executor", name));
        let pools = self.pools.iter().map(|(name, _)| ("pool", name.as_str()));
        let mut seen = HashSet::new();
        let mut problems = Vec::new();
        for (key, name) in executors.chain(pools) {
            if !seen.insert((key, name)) {
                let message = format!("`{name}` is declared twice; keep one");
                problems.push(Problem::new(key, message));
            }
        }
        for (name, _) in self.pools.iter().filter(|(_, slots)| *slots == 0) {
            let message = format!("`{name}` has no slot; give it 1 or more");
            problems.push(Problem::new("pool", message));
        }
        problems
    }

    /// The executor of each of a run's tasks, with a stand-in for one that this engine lacks.
    pub fn executors_for(&self, plan: &Plan, needs: &Needs) -> Vec<Arc<dyn Executor>> {
        let find = |name: &str| -> Arc<dyn Executor> {
            let scope = needs.executors.get(name);
            let own = scope.and_then(|scope| self.executor_in(name, scope));
            match own.filter(|_| self.is_environment_of(needs)) {
                Some(executor) => executor.clone(),
                None => Arc::new(MissingExecutor::new(name, scope)),
            }
        };
        let mut found: Vec<(&str, Arc<dyn Executor>)> = Vec::new();
        let mut executors = Vec::with_capacity(plan.tasks().len());
        for task in plan.tasks() {
            let name = needs.executor_of(&task.manifest);
            let position = found.iter().position(|(known, _)| *known == name);
            let position = position.unwrap_or_else(|| {
                found.push((name, find(name)));
                found.len() - 1
            });
            executors.push(found[position].1.clone());
        }
        executors
    }

    /// What a run of `plan` needs, and what its executors will ignore. A pool that is not declared
    /// here is taken to be shared.
    pub fn accept(&self, plan: &Plan, default: &str) -> Result<(Needs, BTreeSet<String>), Invalid> {
        let mut needs = Needs {
            default_executor: default.to_owned(),
            environment: self.environment.clone(),
            ..Needs::default()
        };
        let mut problems = Vec::new();
        let mut warnings = BTreeSet::new();
        for task in plan.tasks() {
            let name = task.manifest.executor().unwrap_or(default);
            if let Some(executor) = self.executor(name) {
                problems.extend(refusals(plan, task, &**executor));
                warnings.extend(executor.warnings(&task.manifest));
                if !needs.executors.contains_key(name) {
                    needs.executors.insert(name.to_owned(), executor.scope());
                }
            } else if self.executor_names().all(|known| known != name) {
                problems.push(self.no_executor(plan, task, name));
            }
        }
        for pool in plan.step_ids().filter_map(|step| plan.pool(step)) {
            let pools = match self.pool_index(pool) {
                Some(_) => &mut needs.pools,
                None => &mut needs.shared_pools,
            };
            if !pools.contains(pool) {
                pools.insert(pool.to_owned());
            }
        }
        problems.truncate(MAX_PROBLEMS);
        Invalid::unless_empty(problems)?;
        Ok((needs, warnings))
    }

    fn no_executor(&self, plan: &Plan, task: &PlannedTask, name: &str) -> Problem {
        let known = self.executor_names().collect::<Vec<_>>().join(", ");
        let message = if task.manifest.executor().is_some() {
            format!("the host has no executor `{name}`; add it, or name one of: {known}")
        } else {
            format!(
                "the retry is to use the executor `{name}`, which the host lacks; add it, or move the retry to one of: {known}"
            )
        };
        plan.task_problem(task, "executor", message)
    }

    /// The part of `needs` that this engine does not meet.
    pub fn lacking(&self, needs: &Needs) -> Needs {
        let mut lacking = needs.clone();
        let executors = &mut lacking.executors;
        executors.retain(|name, scope| self.executor_in(name, scope).is_none());
        lacking.pools.retain(|pool| self.pool_index(pool).is_none());
        if self.keeps_values {
            lacking.shared_pools.clear();
            lacking.parks = false;
        }
        if self.is_environment_of(needs) {
            lacking.environment = None;
        }
        lacking
    }
}

fn refusals(plan: &Plan, task: &PlannedTask, executor: &dyn Executor) -> Vec<Problem> {
    let mut problems = Vec::new();
    for feature in task
        .manifest
        .features()
        .filter(|it| !executor.supports(*it))
    {
        let message = format!(
            "the executor `{}` does not know this key; remove it, or choose another executor",
            executor.name()
        );
        problems.push(plan.task_problem(task, feature.key(), message));
    }
    if let Err(unsupported) = executor.check(&task.manifest) {
        problems.push(plan.task_problem(task, unsupported.key(), unsupported.message()));
    }
    problems
}
