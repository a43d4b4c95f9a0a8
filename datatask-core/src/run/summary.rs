//! A run as a list shows it.

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};

use super::{Cause, Header};
use crate::id::RunId;
use crate::records::StoredRun;
use crate::state::{RunState, Trigger};

/// A run without its steps. It serialises with a kebab-case key for each method.
///
/// It is read back from the JSON of this release or an earlier one. Of a later one, unknown keys are
/// ignored, but an unknown word, such as a new trigger, is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct RunSummary {
    id: RunId,
    target: String,
    pub(super) state: RunState,
    trigger: Trigger,
    scheduled_time: DateTime<FixedOffset>,
    created_at: DateTime<Utc>,
    pub(super) started_at: Option<DateTime<Utc>>,
    pub(super) finished_at: Option<DateTime<Utc>>,
    params: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    vars: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_of: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    triggered_by: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_by: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    backfill: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    revisions: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    executors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waiting: Option<String>,
    position: u64,
}

impl RunSummary {
    /// A run that this release cannot read is still listed, and says why it is not.
    pub(crate) fn new(run: StoredRun) -> Self {
        let StoredRun {
            record,
            progress,
            position,
            leased,
        } = run;
        let (header, waiting) = match Header::decode(&record) {
            Err(error) => (
                Header::new(Trigger::Manual, record.scheduled_time.fixed_offset()),
                Some(error.to_string()),
            ),
            Ok(header) if progress.open && !leased => {
                let work = if progress.state.is_final() {
                    "clean up after it"
                } else {
                    "resume it"
                };
                let waiting = format!(
                    "its engine is gone; it waits for one with {} to {work}",
                    header.needs
                );
                (header, Some(waiting))
            }
            Ok(header) => {
                let queued = progress.state == RunState::Queued;
                (
                    header,
                    queued.then(|| format!("it waits for the earlier runs of {}", record.target)),
                )
            }
        };
        Self {
            id: record.id,
            target: record.target,
            state: progress.state,
            trigger: header.trigger,
            backfill: header.stems_from_backfill(),
            triggered_by: header.cause,
            started_by: header.started_by,
            scheduled_time: header.scheduled_time,
            created_at: record.created_at,
            started_at: progress.started_at,
            finished_at: progress.finished_at,
            params: header.params,
            vars: header.vars,
            labels: record.labels,
            schedule: header.schedule,
            retry_of: header.retry_of,
            parent: header.parent.as_ref().map(|parent| parent.run.clone()),
            parent_step: header.parent.map(|parent| parent.step),
            only: header.only,
            revisions: header.revisions,
            executors: header.needs.executor_names(),
            environment: header.needs.environment.clone(),
            waiting,
            position,
        }
    }

    /// Its id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The reference that was run, or the name of a definition built in code.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Where it stands.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// What started it.
    pub fn trigger(&self) -> Trigger {
        self.trigger
    }

    /// Its tick, or else when it was created, in its schedule's zone.
    pub fn scheduled_time(&self) -> DateTime<FixedOffset> {
        self.scheduled_time
    }

    /// When it was created.
    pub fn created_at(&self) -> DateTime<Utc> {
        self.created_at
    }

    /// When it left the queue.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.started_at
    }

    /// When it ended.
    pub fn finished_at(&self) -> Option<DateTime<Utc>> {
        self.finished_at
    }

    /// Its params, defaults included.
    pub fn params(&self) -> &BTreeMap<String, String> {
        &self.params
    }

    /// The host's vars that it uses, as they were when it was created.
    pub fn vars(&self) -> &BTreeMap<String, String> {
        &self.vars
    }

    /// The labels of its request, over those of its pipeline.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// The id of the schedule that fired it.
    pub fn schedule(&self) -> Option<&str> {
        self.schedule.as_deref()
    }

    /// The run that it retries.
    pub fn retry_of(&self) -> Option<&RunId> {
        self.retry_of.as_ref()
    }

    /// The run whose child it is.
    pub fn parent(&self) -> Option<&RunId> {
        self.parent.as_ref()
    }

    /// The step of that run which started it.
    pub fn parent_step(&self) -> Option<&str> {
        self.parent_step.as_deref()
    }

    /// The event that a trigger started it for, or started the run that it retries for.
    pub fn triggered_by(&self) -> Option<&Cause> {
        self.triggered_by.as_ref()
    }

    /// Who [asked for it](crate::Engine::acting_as).
    pub fn started_by(&self) -> Option<&str> {
        self.started_by.as_deref()
    }

    /// Whether it is a backfill's run, or a retry, a child or an effect of one. Its key is `backfill`.
    pub fn is_backfill(&self) -> bool {
        self.backfill
    }

    /// The one step that it runs, if it was asked to leave out the rest.
    pub fn only(&self) -> Option<&str> {
        self.only.as_deref()
    }

    /// The commit at which each Git repository was read.
    pub fn revisions(&self) -> &BTreeMap<String, String> {
        &self.revisions
    }

    /// The names of the executors that its steps use. That of the steps which name none is first.
    pub fn executors(&self) -> &[String] {
        &self.executors
    }

    /// The [environment](crate::EngineBuilder::environment) in which it was started.
    pub fn environment(&self) -> Option<&str> {
        self.environment.as_deref()
    }

    /// Why nothing is happening to it: it is queued, or no engine holds it.
    pub fn waiting(&self) -> Option<&str> {
        self.waiting.as_deref()
    }

    /// Its place among the store's runs, for [`RunQuery::before_position`](crate::RunQuery::before_position).
    pub fn position(&self) -> u64 {
        self.position
    }
}
