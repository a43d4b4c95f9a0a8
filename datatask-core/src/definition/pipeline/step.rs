//! One entry of a pipeline's `tasks`.

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::Task;
use crate::definition::notes::Notes;
use crate::definition::rules::present;
use crate::definition::{EnvVar, Invalid, Limits, Manifest};

keyword_enum! {
    /// When a step runs, once all its dependencies have ended.
    #[derive(Default)]
    RunIf {
        /// If no step upstream, however far, failed.
        #[default]
        Success = "success",
        /// If one did.
        Failure = "failure",
        /// Either way.
        Always = "always",
    }
}

/// The step runs only if `input` is among `values`, or, when `negated`, is not.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct When {
    pub(crate) input: String,
    pub(crate) values: Vec<String>,
    pub(crate) negated: bool,
    pub(super) notes: Notes,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ForEach {
    List(Vec<Value>),
    /// One `${{ … }}` that yields a JSON list.
    Value(String),
}

/// One step of a pipeline, with a method for each of its keys. It is checked with its pipeline.
///
/// ```
/// use datatask_core::definition::{Pipeline, RunIf, Step};
///
/// let pipeline = Pipeline::builder("countries")
///     .step(
///         Step::new("load", "etl/load")
///             .for_each(["fr", "de", "es"])
///             .max_parallel(2)
///             .env("COUNTRY", "${{ item }}"),
///     )
///     .step(Step::new("alert", "ops/alert").after(["load"]).run_if(RunIf::Failure))
///     .build()?;
/// assert!(pipeline.steps()[1].dependencies().eq(["load"]));
/// # Ok::<(), datatask_core::definition::Invalid>(())
/// ```
#[derive(Clone)]
#[must_use = "a step does nothing until it is added to a pipeline"]
pub struct Step {
    pub(super) name: Arc<str>,
    pub(super) task: Task,
    /// Each name followed by a NUL: one allocation, however many there are.
    dependencies: String,
    /// Boxed, because a large pipeline's steps mostly have none.
    pub(super) options: Option<Box<Options>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Options {
    pub run_if: RunIf,
    pub allow_failure: bool,
    pub rerun: bool,
    pub when: Option<When>,
    pub for_each: Option<ForEach>,
    pub max_parallel: Option<u32>,
    pub env: Vec<EnvVar>,
    pub params: Vec<(String, String)>,
    pub pool: Option<String>,
    pub limits: Limits,
    pub notes: Notes,
    pub refused_task: Option<Invalid>,
}

static NO_OPTIONS: LazyLock<Options> = LazyLock::new(Options::default);

impl Step {
    /// A step that runs `task`: a reference such as `"analytics/dbt-run"`, or a [`Manifest`].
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

    /// Adds to `dependance`: the steps that must end first.
    pub fn after(mut self, steps: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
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

    /// Gives a value to one of the params that the task declares.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, params) = (name.into(), &mut self.options_mut().params);
        params.retain(|(earlier, _)| *earlier != name);
        params.push((name, value.into()));
        self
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

    fn options_mut(&mut self) -> &mut Options {
        self.options.get_or_insert_default()
    }

    fn limits_mut(&mut self) -> &mut Limits {
        &mut self.options_mut().limits
    }

    fn env_mut(&mut self) -> &mut Vec<EnvVar> {
        &mut self.options_mut().env
    }
}

impl Step {
    /// The step's name, unique in its pipeline.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it runs.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The names of the steps that must end first.
    pub fn dependencies(&self) -> impl Iterator<Item = &str> + Clone {
        let mut rest = self.dependencies.as_str();
        std::iter::from_fn(move || {
            // Names are short, and a plain scan beats `split` on them.
            let end = rest.bytes().position(|byte| byte == 0)?;
            let name = &rest[..end];
            rest = &rest[end + 1..];
            Some(name)
        })
    }

    pub(super) fn options(&self) -> &Options {
        self.options.as_deref().unwrap_or_else(|| &NO_OPTIONS)
    }

    pub(crate) fn shared_name(&self) -> &Arc<str> {
        &self.name
    }

    pub(crate) fn get_run_if(&self) -> RunIf {
        self.options().run_if
    }

    pub(crate) fn allows_failure(&self) -> bool {
        self.options().allow_failure
    }

    pub(crate) fn reruns(&self) -> bool {
        self.options().rerun
    }

    pub(crate) fn get_when(&self) -> Option<&When> {
        self.options().when.as_ref()
    }

    pub(crate) fn get_for_each(&self) -> Option<&ForEach> {
        self.options().for_each.as_ref()
    }

    pub(crate) fn get_max_parallel(&self) -> Option<u32> {
        self.options().max_parallel
    }

    pub(crate) fn get_env(&self) -> &[EnvVar] {
        &self.options().env
    }

    pub(crate) fn get_params(&self) -> &[(String, String)] {
        &self.options().params
    }

    pub(crate) fn get_pool(&self) -> Option<&str> {
        self.options().pool.as_deref()
    }

    pub(crate) fn get_limits(&self) -> Limits {
        self.options().limits
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.task, &self.dependencies, self.options())
            == (
                &other.name,
                &other.task,
                &other.dependencies,
                other.options(),
            )
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Step({})", crate::definition::json::to_line(self))
    }
}
