//! The executors and pools that a host declared, and whether they suit a plan.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::definition::Problem;
use crate::run::Needs;
use crate::{Executor, Invalid, Manifest, Plan};

const MAX_PROBLEMS: usize = 100;

#[derive(Default)]
pub(super) struct Resources {
    executors: Vec<(String, Arc<dyn Executor>)>,
    pub pools: Vec<(String, usize)>,
}

impl Resources {
    pub fn add_executor(&mut self, name: String, executor: Arc<dyn Executor>) {
        self.executors.push((name, executor));
    }

    pub fn add_pool(&mut self, name: String, slots: usize) {
        self.pools.push((name, slots));
    }

    pub fn executor_names(&self) -> impl Iterator<Item = &str> {
        self.executors.iter().map(|(name, _)| name.as_str())
    }

    /// What is wrong with the declarations themselves.
    pub fn problems(&self) -> Vec<Problem> {
        let executors = self.executor_names().map(|name| ("executor", name));
        let names = executors.chain(self.pools.iter().map(|(name, _)| ("pool", name.as_str())));
        let mut seen = HashSet::new();
        let repeated = names.filter(|name| !seen.insert(*name));
        let repeated = repeated
            .map(|(key, name)| Problem::new(key, format!("`{name}` is declared twice; keep one")));
        let empty = self.pools.iter().filter(|(_, slots)| *slots == 0);
        let empty = empty.map(|(name, _)| {
            Problem::new("pool", format!("`{name}` has no slot; give it 1 or more"))
        });
        repeated.chain(empty).collect()
    }

    fn executor(&self, name: &str) -> Option<&Arc<dyn Executor>> {
        self.executors
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, executor)| executor)
    }

    /// The executor of a task in a run whose `needs` this engine [meets](Self::meets).
    pub fn executor_for(&self, manifest: &Manifest, needs: &Needs) -> &Arc<dyn Executor> {
        let name = manifest.executor().unwrap_or(&needs.default_executor);
        self.executor(name).unwrap_or(&self.executors[0].1)
    }

    pub fn pool_index(&self, name: &str) -> Option<usize> {
        self.pools.iter().position(|(known, _)| known == name)
    }

    /// What a run of `plan` needs, and what its executors will ignore.
    pub fn accept(&self, plan: &Plan) -> Result<(Needs, BTreeSet<String>), Invalid> {
        let Some((default, _)) = self.executors.first() else {
            return Err(Invalid::because(
                "this engine has no executor, so it cannot start a run",
            ));
        };
        let mut needs = Needs {
            default_executor: default.clone(),
            ..Needs::default()
        };
        let (mut problems, mut warnings) = (Vec::new(), BTreeSet::new());
        for task in plan.tasks() {
            let name = task.manifest.executor().unwrap_or(default);
            let Some(executor) = self.executor(name) else {
                let known = self.executor_names().collect::<Vec<_>>().join(", ");
                let message =
                    format!("the host has no executor `{name}`; add it, or name one of: {known}");
                problems.push(plan.task_problem(task, "executor", message));
                continue;
            };
            if let Err(unsupported) = executor.check(&task.manifest) {
                problems.push(plan.task_problem(task, unsupported.key(), unsupported.message()));
            }
            warnings.extend(executor.warnings(&task.manifest));
            if !needs.executors.contains_key(name) {
                needs.executors.insert(name.to_owned(), executor.scope());
            }
        }
        for step in 0..plan.len() as u32 {
            let Some(pool) = plan.pool(step).filter(|pool| !needs.pools.contains(*pool)) else {
                continue;
            };
            needs.pools.insert(pool.to_owned());
            if self.pool_index(pool).is_none() {
                let message = format!(
                    "the host declares no pool `{pool}`; declare it with its size, or remove this key"
                );
                problems.push(match plan.step(step).get_pool() {
                    Some(_) => plan.step_problem(step, "pool", message),
                    None => plan.task_problem(plan.task(step), "pool", message),
                });
            }
        }
        problems.truncate(MAX_PROBLEMS);
        match problems.is_empty() {
            true => Ok((needs, warnings)),
            false => Err(Invalid::new(problems)),
        }
    }

    /// Whether this engine can take over a run that has these needs.
    pub fn meets(&self, needs: &Needs) -> bool {
        let reaches = |(name, scope): (&String, _)| {
            self.executor(name)
                .is_some_and(|executor| &executor.scope() == scope)
        };
        !self.executors.is_empty()
            && needs.executors.iter().all(reaches)
            && needs
                .pools
                .iter()
                .all(|pool| self.pool_index(pool).is_some())
    }
}
