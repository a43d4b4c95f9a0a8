//! One entry of a pipeline's `tasks`.

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::{Poll, Task};
use crate::definition::notes::Notes;
use crate::definition::{AttemptLimits, DatasetKeys, EnvVar, Invalid};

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
    pub(super) dependencies: String,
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
    pub poll: Option<Box<Poll>>,
    pub limits: AttemptLimits,
    pub datasets: DatasetKeys,
    pub notes: Notes,
    pub refused_task: Option<Invalid>,
}

static NO_OPTIONS: LazyLock<Options> = LazyLock::new(Options::default);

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

    /// Whether it only names a job and its dependencies, as most steps of a large graph do.
    pub(crate) fn is_plain(&self) -> bool {
        self.options.is_none() && self.task.is_job()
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

    pub(crate) fn get_poll(&self) -> Option<&Poll> {
        self.options().poll.as_deref()
    }

    pub(crate) fn get_datasets(&self) -> &DatasetKeys {
        &self.options().datasets
    }

    pub(crate) fn get_limits(&self) -> AttemptLimits {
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
