//! A schedule as a store keeps it. Its spec and its progress are JSON: a stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::definition::template::{self, Expression};
use crate::engine::submission::Submission;
use crate::format::{self, Unreadable};
use crate::store::ScheduleRecord;
use crate::ticks::Progress;
use crate::{Definition, Plan, Schedule, Target, Trigger};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// The version of the spec and the progress together.
    #[serde(rename = "format")]
    format: u32,
    #[serde(rename = "target")]
    pub target: String,
    /// What runs, if the target is not a reference.
    #[serde(
        rename = "definition",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub definition: Option<Definition>,
    #[serde(rename = "schedule")]
    pub schedule: Schedule,
    #[serde(rename = "params")]
    pub params: BTreeMap<String, String>,
    #[serde(rename = "labels")]
    pub labels: BTreeMap<String, String>,
    #[serde(
        rename = "secret-aliases",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub secret_aliases: BTreeMap<String, String>,
    #[serde(
        rename = "overlap-key",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub overlap_key: Option<String>,
    #[serde(rename = "pool", default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    #[serde(rename = "priority", default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i8>,
    #[serde(rename = "deadline", default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Duration>,
    #[serde(rename = "paused")]
    pub paused: bool,
    #[serde(rename = "paused-by", default, skip_serializing_if = "Option::is_none")]
    pub paused_by: Option<String>,
    /// It follows a file in the catalog, rather than the host's calls.
    #[serde(rename = "from-catalog")]
    pub from_catalog: bool,
    /// What is wrong with that file.
    #[serde(rename = "problem", default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Its file has dropped it, and it is kept only for its pause, in case the file comes back.
    #[serde(
        rename = "withdrawn",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub withdrawn: bool,
}

impl Spec {
    pub fn new(target: String, schedule: Schedule) -> Self {
        Self {
            format: 1,
            target,
            definition: None,
            schedule,
            params: BTreeMap::new(),
            labels: BTreeMap::new(),
            secret_aliases: BTreeMap::new(),
            overlap_key: None,
            pool: None,
            priority: None,
            deadline: None,
            paused: false,
            paused_by: None,
            from_catalog: false,
            problem: None,
            withdrawn: false,
        }
    }

    pub fn in_lowest_format(mut self) -> Self {
        let of_definition = self.definition.as_ref().map_or(1, stored_format);
        let has_new_keys = self.overlap_key.is_some()
            || !self.secret_aliases.is_empty()
            || self.pool.is_some()
            || self.deadline.is_some()
            || self.priority.is_some();
        let of_keys = if has_new_keys { 2 } else { 1 };
        self.format = self.schedule.format().max(of_definition).max(of_keys);
        self
    }

    pub fn keep_pause_of(&mut self, old: Option<&Self>) {
        self.paused = old.is_some_and(|old| old.paused);
        self.paused_by = old.and_then(|old| old.paused_by.clone());
    }

    pub fn has_times_of(&self, other: &Self) -> bool {
        self.schedule.expression() == other.schedule.expression()
            && self.schedule.timezone() == other.schedule.timezone()
            && self.paused == other.paused
    }

    /// The run for one of its ticks.
    pub(in crate::engine) fn submission(
        &self,
        plan: Plan,
        trigger: Trigger,
        tick: DateTime<Utc>,
    ) -> Submission {
        let mut submission = Submission::new(plan, trigger, tick, Some(&self.schedule));
        submission.header.params = self.params.clone();
        submission.header.overlap_key = self.overlap_key.clone();
        submission.header.secret_aliases = self.secret_aliases.clone();
        submission.header.pool = self.pool.clone();
        submission.header.priority = self.priority;
        submission.labels = self.labels.clone();
        submission
    }

    pub fn run_target(&self) -> Target {
        self.definition
            .clone()
            .map_or_else(|| Target::from(&self.target), Target::from)
    }
}

pub(in crate::engine) struct Stored {
    pub id: String,
    pub version: u64,
    pub spec: Spec,
    pub progress: Progress,
}

impl Stored {
    pub fn decode(record: ScheduleRecord) -> Result<Self, Unreadable> {
        let name = || format!("the schedule {}", record.id);
        let spec = format::decode(&record.spec, name)?;
        let progress = serde_json::from_slice(&record.progress)
            .map_err(|error| Unreadable::damaged(name(), error))?;
        Ok(Self {
            id: record.id,
            version: record.version,
            spec,
            progress,
        })
    }
}

pub(in crate::engine) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a schedule holds only text, numbers and JSON")
}

/// An older release would refuse a definition with a value that it does not know, or misread it.
fn stored_format(definition: &Definition) -> u32 {
    let json = definition.to_json();
    let is_old = |expression: Result<Expression, _>| {
        expression.is_ok_and(|it| it.variable.is_known_to_first_release())
    };
    if template::expressions(&json).all(is_old) {
        definition.format()
    } else {
        2
    }
}
