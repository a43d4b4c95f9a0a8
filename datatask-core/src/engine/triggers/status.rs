//! A target's triggers as hosts see them.

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};

use super::stored::Stored;
use crate::{DroppedTicks, On, Overlap};

/// The stored triggers of one target. It serialises with a kebab-case key for each method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TriggerStatus {
    id: String,
    target: String,
    triggers: Vec<On>,
    overlap: Overlap,
    paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_by: Option<String>,
    last_tick: Option<DateTime<FixedOffset>>,
    dropped: Vec<DroppedTicks>,
    problem: Option<String>,
}

impl TriggerStatus {
    pub(super) fn new(
        Stored {
            target,
            spec,
            progress,
            ..
        }: Stored,
    ) -> Self {
        Self {
            id: target.clone(),
            target,
            triggers: spec.triggers,
            overlap: spec.overlap,
            paused: spec.paused,
            paused_by: spec.paused_by,
            last_tick: progress.last_fired,
            dropped: progress.dropped.into(),
            problem: spec.problem,
        }
    }

    /// Its file's reference, as for a schedule.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The target of its runs.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The events that it follows.
    pub fn triggers(&self) -> &[On] {
        &self.triggers
    }

    /// What an event does while a run of the target is active.
    pub fn overlap(&self) -> Overlap {
        self.overlap
    }

    /// Whether it is paused.
    pub fn paused(&self) -> bool {
        self.paused
    }

    /// Who [paused](crate::Engine::acting_as) it.
    pub fn paused_by(&self) -> Option<&str> {
        self.paused_by.as_deref()
    }

    /// The scheduled time of the last run that it started.
    pub fn last_tick(&self) -> Option<DateTime<FixedOffset>> {
        self.last_tick
    }

    /// The scheduled times of the last 50 events that got no run, oldest first.
    pub fn dropped(&self) -> &[DroppedTicks] {
        &self.dropped
    }

    /// What is wrong with its file. It keeps its place until that is mended.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
