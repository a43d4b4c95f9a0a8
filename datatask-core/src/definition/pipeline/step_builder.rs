//! A step written in code.

use serde_json::Value;

use super::step::Options;
use super::{FUNCTIONS, ForEach, Poll, RunIf, Step, Task, When};
use crate::definition::notes::Notes;
use crate::definition::rules::present;
use crate::definition::{AttemptLimits, DatasetKeys, EnvVar, Invalid, Manifest};

impl Step {
    /// A step that runs `task`: a reference such as `"analytics/dbt-run"`, a [`Manifest`], a
    /// [`Wait`](super::Wait) or an [`Approval`](super::Approval).
    pub fn new(name: impl AsRef<str>, task: impl TryInto<Task, Error: Into<Invalid>>) -> Self {
        let (task, options) = match task.try_into() {
            Ok(task) => (task, None),
            Err(error) => {
                let options = Options {
                    refused_task: Some(error.into()),
                    ..Options::default()
                };
                (
                    Task::Inline(Manifest::placeholder()),
                    Some(Box::new(options)),
                )
            }
        };
        Self {
            name: name.as_ref().into(),
            task,
            dependencies: String::new(),
            options,
        }
    }

    /// A step that calls the function `name` of the host's [`Functions`](crate::Functions), and is
    /// named after it. Its task is an inline manifest of that name, for the executor `functions`.
    pub fn function(name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        match Manifest::builder(name).executor(FUNCTIONS).build() {
            Ok(manifest) => Self::new(name, manifest),
            Err(refusal) => {
                let mut step = Self::new(name, Manifest::placeholder());
                step.options_mut().refused_task = Some(refusal);
                step
            }
        }
    }

    /// A step that runs the catalog's pipeline `reference` as a child run, with the parent's scheduled
    /// time. It ends as the child does, and outputs what the child's `outputs` say.
    pub fn pipeline(name: impl AsRef<str>, reference: impl AsRef<str>) -> Self {
        let mut step = Self::new(name, reference.as_ref());
        if let Task::Reference(reference) = step.task {
            step.task = Task::Pipeline(reference);
        }
        step
    }

    /// Renames the step, so that a pipeline can call one function twice.
    pub fn with_name(mut self, name: impl AsRef<str>) -> Self {
        self.name = name.as_ref().into();
        self
    }

    /// Adds to `dependance`: the steps that must end first.
    ///
    /// ```
    /// # use datatask_core::Step;
    /// Step::new("load", "lib/load").after(["extract"]);
    /// ```
    ///
    /// One name is a list too:
    ///
    /// ```compile_fail,E0277
    /// # use datatask_core::Step;
    /// Step::new("load", "lib/load").after("extract");
    /// ```
    // The compiler's error for a lone name quotes the line of `steps`, comment and all.
    pub fn after(
        mut self,
        steps: impl IntoIterator<Item = impl AsRef<str>>, // Write a list, even of one: `["a"]`.
    ) -> Self {
        let steps = steps.into_iter();
        let expected = steps.size_hint().0;
        for step in steps {
            let name = step.as_ref();
            if self.dependencies.is_empty() {
                self.dependencies
                    .reserve(expected.min(64) * (name.len().min(64) + 1));
            }
            if name.contains('\0') {
                // No step has a control character in its name, so this stays an unknown one.
                self.dependencies.push_str(&name.replace('\0', "\x01"));
            } else {
                self.dependencies.push_str(name);
            }
            self.dependencies.push('\0');
        }
        self
    }

    /// Sets `poll`: the task is repeated, with this pause, for as long as it exits with this code.
    /// That spends no retries. The step's `timeout`, or else a day, bounds the whole.
    pub fn poll(mut self, every: std::time::Duration, exit_code: u8) -> Self {
        self.options_mut().poll = Some(Box::new(Poll::new(every, exit_code.into())));
        self
    }

    /// Sets `run-if`.
    pub fn run_if(mut self, run_if: RunIf) -> Self {
        self.options_mut().run_if = run_if;
        self
    }

    /// Sets `allow-failure`: the step's failure fails neither its dependants nor the run.
    pub fn allow_failure(mut self, allow: bool) -> Self {
        self.options_mut().allow_failure = allow;
        self
    }

    /// Sets `rerun`: a retry of the run repeats this step even if it succeeded.
    pub fn rerun(mut self, rerun: bool) -> Self {
        self.options_mut().rerun = rerun;
        self
    }

    /// Sets `when`: the step is skipped unless `input`, once expanded, is among `values`.
    pub fn when_in(
        self,
        input: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.when(
            input.into(),
            values.into_iter().map(Into::into).collect(),
            false,
        )
    }

    /// Sets `when`: the step is skipped if `input`, once expanded, is among `values`.
    pub fn when_not_in(
        self,
        input: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.when(
            input.into(),
            values.into_iter().map(Into::into).collect(),
            true,
        )
    }

    fn when(mut self, input: String, values: Vec<String>, negated: bool) -> Self {
        self.options_mut().when = Some(When {
            input,
            values,
            negated,
            notes: Notes::default(),
        });
        self
    }

    /// Sets `for-each` to a list: the step runs once for each item.
    pub fn for_each(mut self, items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.options_mut().for_each =
            Some(ForEach::List(items.into_iter().map(Into::into).collect()));
        self
    }

    /// Sets `for-each` to one `${{ … }}` that yields a JSON list during the run.
    pub fn for_each_value(mut self, expression: impl Into<String>) -> Self {
        self.options_mut().for_each = Some(ForEach::Value(expression.into()));
        self
    }

    /// Sets `max-parallel`: how many instances of a `for-each` may be active at once.
    pub fn max_parallel(mut self, instances: u32) -> Self {
        self.options_mut().max_parallel = Some(instances);
        self
    }

    /// Gives a value to one of the params that the task declares. The task of a
    /// [`function`](Self::function) declares whatever it is given.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        // An illegal name stays undeclared, and is reported when the step is checked.
        if let Task::Inline(task) = &mut self.task
            && task.executor() == Some(FUNCTIONS)
            && !task.params().contains(&name)
            && let Ok(declaring) = task.to_builder().required_param(&name).build()
        {
            *task = declaring;
        }
        let params = &mut self.options_mut().params;
        params.retain(|(earlier, _)| *earlier != name);
        params.push((name, value.into()));
        self
    }

    /// Gives the task these params of the pipeline, under the same names.
    pub fn pass_params(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for name in names {
            let name = name.as_ref();
            self = self.param(name, format!("${{{{ params.{name} }}}}"));
        }
        self
    }

    /// Waits for `step`, and gives the task that step's output `key` as the param of the same name.
    pub fn param_from(mut self, step: impl AsRef<str>, key: impl AsRef<str>) -> Self {
        let (step, key) = (step.as_ref(), key.as_ref());
        if self.dependencies().all(|known| known != step) {
            self = self.after([step]);
        }
        self.param(key, format!("${{{{ steps.{step}.outputs.{key} }}}}"))
    }

    /// Sets `pool`, in place of the task's.
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.options_mut().pool = present(name);
        self
    }

    /// Sets `description`.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.options_mut().notes.describe(description.into());
        self
    }

    /// Sets a key of the host's own, which must start with `x-`.
    pub fn extension(mut self, key: impl Into<String>, value: Value) -> Self {
        self.options_mut().notes.extend(key.into(), value);
        self
    }

    attempt_setters!();
    dataset_setters!();

    fn datasets_mut(&mut self) -> &mut DatasetKeys {
        &mut self.options_mut().datasets
    }

    fn options_mut(&mut self) -> &mut Options {
        self.options.get_or_insert_default()
    }

    fn limits_mut(&mut self) -> &mut AttemptLimits {
        &mut self.options_mut().limits
    }

    fn env_mut(&mut self) -> &mut Vec<EnvVar> {
        &mut self.options_mut().env
    }
}
