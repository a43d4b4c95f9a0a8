//! A run with its steps and attempts, as hosts see it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::RunSummary;
use crate::attempt::Outputs;
use crate::id::RunId;
use crate::report::PartCounts;
use crate::state::{Reason, RunState, StepState};

/// A run at one moment. It serialises as its [summary](RunSummary), with `message`, `warnings`,
/// `retries`, `cancelled-by` and `steps`, and is read back as that is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStatus {
    #[serde(flatten)]
    pub(super) summary: RunSummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    pub(crate) warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) retries: Vec<RunId>,
    #[serde(rename = "cancelled-by", skip_serializing_if = "Option::is_none")]
    pub(crate) cancelled_by: Option<String>,
    /// Shared by all who read a large run at once.
    pub(super) steps: Arc<Vec<StepStatus>>,
}

impl RunStatus {
    /// Its id.
    pub fn id(&self) -> &RunId {
        self.summary.id()
    }

    /// Where it stands.
    pub fn state(&self) -> RunState {
        self.summary.state()
    }

    /// Whether it has ended, and succeeded.
    pub fn is_success(&self) -> bool {
        self.state() == RunState::Succeeded
    }

    /// Its target, times, params and labels.
    pub fn summary(&self) -> &RunSummary {
        &self.summary
    }

    /// Why it was cut short, if it was.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// What its catalog and executors remarked on, each once.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The runs that retry it, oldest first.
    pub fn retries(&self) -> &[RunId] {
        &self.retries
    }

    /// Who first [asked](crate::Engine::acting_as) to cancel or abandon it.
    pub fn cancelled_by(&self) -> Option<&str> {
        self.cancelled_by.as_deref()
    }

    /// Its steps in the order of their declaration, each `for-each` followed by its instances.
    pub fn steps(&self) -> &[StepStatus] {
        &self.steps
    }

    /// The step or instance of this name.
    pub fn step(&self, name: &str) -> Option<&StepStatus> {
        self.steps.iter().find(|step| step.name() == name)
    }
}

/// A step, or an instance of a `for-each` step. It serialises with a kebab-case key for each method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StepStatus {
    pub(super) name: Arc<str>,
    pub(super) state: StepState,
    pub(super) outputs: Outputs,
    pub(super) attempts: Vec<AttemptStatus>,
    #[serde(flatten, deserialize_with = "read_extras")]
    pub(super) extras: Option<Box<StepExtras>>,
}

/// Apart, because most steps of a large run have none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StepExtras {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_of: Option<Arc<str>>,
    #[serde(
        default,
        deserialize_with = "read_item",
        skip_serializing_if = "Option::is_none"
    )]
    pub item: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<RunId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited_pools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<PartCounts>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decidable: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failure_allowed: bool,
}

/// Empty extras are `None`, as in the status that was written.
fn read_extras<'de, D: Deserializer<'de>>(keys: D) -> Result<Option<Box<StepExtras>>, D::Error> {
    let extras = StepExtras::deserialize(keys)?;
    Ok((extras != StepExtras::default()).then(|| Box::new(extras)))
}

/// `null` is an item like any other.
fn read_item<'de, D: Deserializer<'de>>(item: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(item).map(Some)
}

impl StepStatus {
    /// Its name, such as `build` or `load[3]`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it stands.
    pub fn state(&self) -> StepState {
        self.state
    }

    /// The outputs of its last attempt. Those of a `for-each` step are JSON lists, for at most 100 keys.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// Its attempts, oldest first.
    pub fn attempts(&self) -> &[AttemptStatus] {
        &self.attempts
    }

    /// Why it ended as it did, where no attempt says so: why it was skipped, for instance.
    pub fn message(&self) -> Option<&str> {
        self.extras.as_ref()?.message.as_deref()
    }

    /// What it waits for, other than its dependencies: a slot, a retry, an image, room in the cluster,
    /// a time, an approval or its child run.
    pub fn waiting(&self) -> Option<&str> {
        self.extras.as_ref()?.waiting.as_deref()
    }

    /// Why it waits, failed or did not run, in words for a person: `not run, because extract failed`.
    pub fn explanation(&self) -> Option<&str> {
        self.extras.as_ref()?.explanation.as_deref()
    }

    /// The `for-each` step that it is an instance of.
    pub fn instance_of(&self) -> Option<&str> {
        self.extras.as_ref()?.instance_of.as_deref()
    }

    /// The item that it is an instance for.
    pub fn item(&self) -> Option<&Value> {
        self.extras.as_ref()?.item.as_ref()
    }

    /// The pools in which it waits for a slot. It needs one in each, and any of them may be the full one.
    pub fn awaited_pools(&self) -> &[String] {
        self.extras.as_ref().map_or(&[], |it| &it.awaited_pools)
    }

    /// The run that a `pipeline` step has started.
    pub fn child(&self) -> Option<&RunId> {
        self.extras.as_ref()?.child.as_ref()
    }

    /// How the [parts](crate::RunHandle::parts) of its latest attempt stand, if that has reported any.
    pub fn parts(&self) -> Option<&PartCounts> {
        self.extras.as_ref()?.parts.as_ref()
    }

    /// Whether it is an approval or a wait that someone can [decide](crate::RunHandle::decide) now.
    pub fn decidable(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.decidable)
    }

    /// Whether its success comes from the run that this one retries. It then has no attempts.
    pub fn kept(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.kept)
    }

    /// Whether it has failed under `allow-failure`, and so fails neither its dependants nor the run.
    pub fn failure_allowed(&self) -> bool {
        self.extras
            .as_ref()
            .is_some_and(|extras| extras.failure_allowed)
    }
}

/// One try at a step. It serialises with a kebab-case key for each method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct AttemptStatus {
    pub(super) number: u32,
    pub(super) reason: Option<Reason>,
    pub(super) exit_code: Option<i32>,
    pub(super) message: Option<String>,
    pub(super) launched_at: Option<DateTime<Utc>>,
    pub(super) started_at: Option<DateTime<Utc>>,
    pub(super) finished_at: Option<DateTime<Utc>>,
}

impl AttemptStatus {
    /// Which try it is, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Why it failed, if it has.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// The program's exit code, if it has one.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    /// What went wrong, in words.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// When it was handed to its executor. One that lacked a value never was.
    pub fn launched_at(&self) -> Option<DateTime<Utc>> {
        self.launched_at
    }

    /// When its program started.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.started_at
    }

    /// When it ended.
    pub fn finished_at(&self) -> Option<DateTime<Utc>> {
        self.finished_at
    }
}
