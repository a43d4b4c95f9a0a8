//! What a pipeline sets for all its steps.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Step;
use crate::definition::json::{Node, Object, Read, Reader, WriteKeys};
use crate::definition::names::is_pool_template;
use crate::definition::notes::Notes;
use crate::definition::problem::{At, Problems};
use crate::definition::rules::{Templates, check_printable, check_template, present};
use crate::definition::{AttemptLimits, EnvVar, Manifest, Params, env};

/// A pipeline's `defaults`: what each step gets unless it or its task sets the same key.
/// Variables are judged one by one, by name. It is checked with its pipeline.
///
/// ```
/// use datatask_core::definition::{Defaults, Pipeline, Step};
///
/// let pipeline = Pipeline::builder("nightly")
///     .defaults(Defaults::new().retries(2).env("DAY", "${{ run.scheduled-date }}"))
///     .step(Step::new("load", "etl/load"))
///     .step(Step::new("send", "etl/send").after(["load"]).retries(0))
///     .build()?;
/// # Ok::<(), datatask_core::Invalid>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "defaults do nothing until they are given to a pipeline"]
pub struct Defaults {
    env: Vec<EnvVar>,
    pool: Option<String>,
    limits: AttemptLimits,
    notes: Notes,
}

impl Defaults {
    /// Defaults that set nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `pool`.
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.pool = present(name);
        self
    }

    attempt_setters!();

    fn limits_mut(&mut self) -> &mut AttemptLimits {
        &mut self.limits
    }

    fn env_mut(&mut self) -> &mut Vec<EnvVar> {
        &mut self.env
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn check(&self, declared: &Params, at: &At<'_>, problems: &mut Problems) {
        env::check(&self.env, &at.key("env"), problems);
        check_printable(
            self.pool.as_deref().unwrap_or_default(),
            &at.key("pool"),
            problems,
        );
        self.limits.check(at, problems);
        self.notes.check(at, problems);
        let mut templates = Templates::default();
        templates.add_env(&self.env);
        for (path, text) in templates.0 {
            check_template(text, declared, &at.key(&path), problems);
        }
    }
}

/// What `step` has in effect when it runs `task`: its own keys, then the task's, then these.
impl Defaults {
    pub(crate) fn pool_for<'a>(&'a self, step: &'a Step, task: &'a Manifest) -> Option<&'a str> {
        step.get_pool().or(task.pool()).or(self.pool.as_deref())
    }

    pub(crate) fn limits_for(&self, step: &Step, task: &Manifest) -> AttemptLimits {
        step.get_limits().or(*task.limits()).or(self.limits)
    }

    /// The variables to lay over the task's: the defaults that apply, then the step's own. All are
    /// written in the pipeline, so their `${{ }}` values see its params.
    pub(crate) fn env_for<'a>(
        &'a self,
        step: &'a Step,
        task: &'a Manifest,
    ) -> impl Iterator<Item = &'a EnvVar> {
        let defaults = self.applied_env(step, task).map(|(_, variable)| variable);
        defaults.chain(step.get_env())
    }

    /// Each of its texts that holds `${{`, with its key path in the pipeline.
    pub(crate) fn templates(&self) -> Vec<(String, &str)> {
        let mut templates = Templates::default();
        templates.add_env(&self.env);
        templates.add_secret_names(&At::Root, &self.env);
        let pool = self.pool.as_deref().filter(|pool| is_pool_template(pool));
        templates.add(&At::Root.key("pool"), pool);
        let in_defaults = |(key, text)| (format!("defaults.{key}"), text);
        templates.0.into_iter().map(in_defaults).collect()
    }

    /// Each default that applies and holds `${{`, with its key path in the pipeline.
    pub(crate) fn templates_for<'a>(
        &'a self,
        step: &'a Step,
        task: &'a Manifest,
    ) -> Vec<(String, &'a str)> {
        let mut templates = Templates::default();
        for (index, variable) in self.applied_env(step, task) {
            templates.add(
                &At::Root
                    .key("defaults")
                    .key("env")
                    .index(index)
                    .key("value"),
                variable.text(),
            );
        }
        templates.0
    }

    fn applied_env<'a>(
        &'a self,
        step: &'a Step,
        task: &'a Manifest,
    ) -> impl Iterator<Item = (usize, &'a EnvVar)> {
        self.env.iter().enumerate().filter(|(_, default)| {
            let mut set = step.get_env().iter().chain(task.env());
            set.all(|variable| variable.name() != default.name())
        })
    }
}

impl Read for Defaults {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        Some(Self {
            env: object.get("env").unwrap_or_default(),
            pool: object.get("pool"),
            limits: AttemptLimits::read(&mut object),
            notes: object.finish(),
        })
    }
}

impl Serialize for Defaults {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.notes.write(&mut map)?;
        map.list("env", &self.env)?;
        map.optional("pool", self.pool.as_ref())?;
        self.limits.write(&mut map)?;
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_step_wins_over_its_task_and_the_task_over_the_defaults() {
        let defaults = Defaults::new()
            .env("A", "${{ run.id }}")
            .env("B", "${{ item }}")
            .env("C", "${{ run.scheduled-date }}")
            .pool("default")
            .retries(3)
            .interruption_retries(3)
            .timeout(Duration::from_secs(3))
            .no_retry_exit_codes([3]);
        let task = Manifest::builder("t")
            .env("A", "task")
            .retries(2)
            .interruption_retries(2)
            .no_retry_exit_codes([2]);
        let task = task.build().expect("valid");
        let step = Step::new("s", &task)
            .env("B", "step")
            .retries(0)
            .no_retry_exit_codes([]);

        let limits = defaults.limits_for(&step, &task);
        assert_eq!(
            (limits.retries, limits.interruption_retries),
            (Some(0), Some(2))
        );
        assert_eq!(limits.timeout, Some(Duration::from_secs(3)));
        assert_eq!(limits.no_retry_exit_codes, Some(Default::default()));
        let env: Vec<_> = defaults.env_for(&step, &task).cloned().collect();
        assert_eq!(
            env,
            [
                EnvVar::new("C", "${{ run.scheduled-date }}"),
                EnvVar::new("B", "step")
            ]
        );
        assert_eq!(
            defaults.templates_for(&step, &task),
            [(
                "defaults.env[2].value".to_owned(),
                "${{ run.scheduled-date }}"
            )]
        );

        assert_eq!(defaults.pool_for(&step, &task), Some("default"));
        let task = task.to_builder().pool("task").build().expect("valid");
        assert_eq!(defaults.pool_for(&step, &task), Some("task"));
        assert_eq!(defaults.pool_for(&step.pool("step"), &task), Some("step"));
    }
}
