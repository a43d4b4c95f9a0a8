//! A target's triggers as a store keeps them: in a schedule's record, so that one transaction both
//! creates a run and moves the cursor. Its spec and its progress are JSON: a stored format.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};

use crate::engine::schedules::encode;
use crate::format::{self, Unreadable};
use crate::run::Time;
use crate::store::ScheduleRecord;
use crate::{Definition, DroppedTicks, EventCursor, On, Overlap};

/// No schedule's id has a control character.
const PREFIX: &str = "triggers\t";
const MAX_DROPPED: usize = 50;
const KEPT_WHILE_MISSING: Duration = Duration::from_hours(1);

pub(in crate::engine) fn record_id(target: &str) -> String {
    format!("{PREFIX}{target}")
}

/// Whether the record is a trigger's, and no schedule's.
pub(in crate::engine) fn is_trigger(record: &ScheduleRecord) -> bool {
    record.id.starts_with(PREFIX)
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Spec {
    #[serde(rename = "format")]
    format: u32,
    #[serde(rename = "triggers")]
    pub triggers: Vec<On>,
    #[serde(rename = "overlap")]
    pub overlap: Overlap,
    #[serde(rename = "paused")]
    pub paused: bool,
    #[serde(rename = "paused-by")]
    pub paused_by: Option<String>,
    /// What is wrong with its file.
    #[serde(rename = "problem")]
    pub problem: Option<String>,
    /// Its file has dropped it, and it is kept only for its pause, in case the file comes back.
    #[serde(rename = "withdrawn")]
    pub withdrawn: bool,
    /// When its file was found gone. It keeps its place for a while, in case the file comes back.
    #[serde(rename = "missing-since")]
    pub missing_since: Option<Time>,
}

impl Spec {
    pub fn of(definition: &Definition) -> Self {
        Self {
            format: 2,
            triggers: Vec::from_iter(definition.triggers().iter().map(On::without_notes)),
            overlap: definition.overlap(),
            paused: false,
            paused_by: None,
            problem: None,
            withdrawn: false,
            missing_since: None,
        }
    }

    pub fn is_active(&self) -> bool {
        !self.paused && self.problem.is_none() && self.missing_since.is_none()
    }

    /// Whether its file has been gone for longer than a checkout or a deploy takes.
    pub fn has_lapsed(&self, now: Time) -> bool {
        self.missing_since
            .is_some_and(|since| now.since(since) > KEPT_WHILE_MISSING)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Each event before it has had its run.
    #[serde(rename = "cursor")]
    pub cursor: EventCursor,
    #[serde(rename = "moved-at")]
    pub moved_at: Time,
    /// Where the feed ended when each source was added. Earlier events of its start nothing.
    #[serde(rename = "since")]
    pub since: BTreeMap<String, EventCursor>,
    #[serde(rename = "last-fired")]
    pub last_fired: Option<DateTime<FixedOffset>>,
    #[serde(rename = "dropped")]
    pub dropped: VecDeque<DroppedTicks>,
    /// When it last found that events were pruned or damaged before it read them.
    #[serde(rename = "gap")]
    pub gap: Option<Time>,
}

impl Progress {
    pub fn new(head: EventCursor, now: Time) -> Self {
        Self {
            cursor: head,
            moved_at: now,
            since: BTreeMap::new(),
            last_fired: None,
            dropped: VecDeque::new(),
            gap: None,
        }
    }

    /// Sources that are new start from `head`, and the others keep their places.
    pub fn follow(&mut self, triggers: &[On], head: EventCursor) {
        let place = |source| {
            let since = self.since.get(&source).copied();
            (source, since.unwrap_or(head))
        };
        self.since = triggers.iter().map(On::source).map(place).collect();
    }

    pub fn drop_event(&mut self, time: DateTime<FixedOffset>, reason: &str) {
        self.dropped
            .push_back(DroppedTicks::new(time.to_utc(), time.to_utc(), reason));
        if self.dropped.len() > MAX_DROPPED {
            self.dropped.pop_front();
        }
    }
}

pub(super) struct Stored {
    pub target: String,
    pub version: u64,
    pub spec: Spec,
    pub progress: Progress,
}

impl Stored {
    pub fn decode(record: &ScheduleRecord) -> Result<Self, Unreadable> {
        let name = || format!("the triggers of {}", record.target);
        Ok(Self {
            target: record.target.clone(),
            version: record.version,
            spec: format::decode(&record.spec, name)?,
            progress: serde_json::from_slice(&record.progress)
                .map_err(|error| Unreadable::damaged(name(), error))?,
        })
    }

    pub fn encode(&self) -> ScheduleRecord {
        ScheduleRecord {
            id: record_id(&self.target),
            target: self.target.clone(),
            version: self.version,
            spec: encode(&self.spec),
            progress: encode(&self.progress),
        }
    }
}

#[cfg(test)]
crate::golden::pin!("trigger": Spec, "trigger-progress": Progress);
