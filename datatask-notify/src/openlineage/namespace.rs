//! The names and ids under which OpenLineage knows runs and steps. They follow from DataTask's own, so
//! the engine that runs a job and the one that sends its events agree.

use std::fmt;
use std::sync::Arc;

use datatask_core::{Attempt, Executor, RunId, Trigger};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::SetupError;

const MAX_BYTES: usize = 200;

/// What every run's id is derived from. It never changes.
const ID_SPACE: Uuid = Uuid::from_u128(0x6f1d_52c8_0b7e_4a39_9d41_c3a7_85e2_f60b);

/// The OpenLineage namespace of an engine's jobs.
///
/// The job of the target `sales/ingest` is `sales.ingest`, that of its step `load` is
/// `sales.ingest.load`, and that of each instance of the step is `sales.ingest.load[*]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace(Arc<str>);

/// One run of one job, in OpenLineage's sense: a run, a step or an instance.
#[derive(Clone)]
pub(super) struct JobRun {
    namespace: Namespace,
    job: String,
    id: Uuid,
}

impl Namespace {
    /// It has no `/`, since dbt splits a parent's id there.
    pub fn new(name: &str) -> Result<Self, SetupError> {
        let is_refused = |character: char| character == '/' || character.is_control();
        if name.is_empty() || name.len() > MAX_BYTES || name.contains(is_refused) {
            return Err(SetupError::Namespace);
        }
        Ok(Self(name.into()))
    }

    /// Wraps `executor`, so that a job's own emitter can name its step as its parent. Each job gets
    /// `OPENLINEAGE_CONTEXT`, `OPENLINEAGE_PARENT_ID` and, unless its run is a child,
    /// `OPENLINEAGE_ROOT_PARENT_ID`. One whose `env` has any of them gets none.
    pub fn pass_to_jobs<E: Executor>(&self, executor: E) -> impl Executor + use<E> {
        let namespace = self.clone();
        executor.around(move |attempt, _, next| next.run(namespace.with_context(attempt)))
    }

    fn with_context(&self, attempt: Attempt) -> Attempt {
        const NAMES: [&str; 3] = [
            "OPENLINEAGE_CONTEXT",
            "OPENLINEAGE_PARENT_ID",
            "OPENLINEAGE_ROOT_PARENT_ID",
        ];
        if attempt.env().iter().any(|it| NAMES.contains(&it.name())) {
            return attempt;
        }
        let (id, target) = (attempt.id(), attempt.target());
        let step = self.step(id.run(), target, id.step());
        // An attempt does not know the runs above its own.
        let root = (attempt.trigger() != Trigger::Parent).then(|| self.run(id.run(), target));
        let context = json!({"parent": step.as_parent(root.as_ref())});
        let mut values = vec![context.to_string(), step.to_string()];
        values.extend(root.map(|root| root.to_string()));
        let mut variables = NAMES.into_iter().zip(values);
        let changed = variables.try_fold(attempt.clone(), |it, (name, value)| {
            it.with_env(name, value)
        });
        // Lineage never fails a job, not even one whose name is too long for a variable.
        changed.unwrap_or(attempt)
    }

    pub(super) fn run(&self, run: &RunId, target: &str) -> JobRun {
        self.job_run(target, run.as_str())
    }

    pub(super) fn step(&self, run: &RunId, target: &str, step: &str) -> JobRun {
        let job = match step.split_once('[') {
            Some((for_each, _)) => format!("{target}.{for_each}[*]"),
            None => format!("{target}.{step}"),
        };
        self.job_run(&job, &format!("{run}/{step}"))
    }

    fn job_run(&self, job: &str, id: &str) -> JobRun {
        JobRun {
            namespace: self.clone(),
            job: job.replace('/', "."),
            id: Uuid::new_v5(&ID_SPACE, id.as_bytes()),
        }
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl JobRun {
    pub fn to_json(&self) -> Value {
        json!({
            "run": {"runId": self.id.to_string()},
            "job": {"namespace": &*self.namespace.0, "name": self.job},
        })
    }

    /// The fields of a parent facet.
    pub fn as_parent(&self, root: Option<&Self>) -> Value {
        let mut parent = self.to_json();
        if let Some(root) = root {
            parent["root"] = root.to_json();
        }
        parent
    }
}

/// As `OPENLINEAGE_PARENT_ID` has it.
impl fmt::Display for JobRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.job, self.id)
    }
}
