//! Which runs to list.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::RunState;

/// Which runs to list, newest first. Every condition that is set must hold.
///
/// Hosts use the methods; stores read the fields.
///
/// ```
/// use datatask_core::{RunQuery, RunState};
///
/// let query = RunQuery::new().target("analytics/sessions").state(RunState::Failed).limit(10);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct RunQuery {
    /// The run's target.
    pub target: Option<String>,
    /// The run is in one of these states; any, if empty.
    pub states: Vec<RunState>,
    /// If set, the run is open: it has yet to end, or to be cleaned up.
    pub open: bool,
    /// The run has all these labels.
    pub labels: BTreeMap<String, String>,
    /// The run's id starts with this text.
    pub id_prefix: Option<String>,
    /// The run was created at or after this time.
    pub created_from: Option<DateTime<Utc>>,
    /// The run was created before this time.
    pub created_before: Option<DateTime<Utc>>,
    /// The run's scheduled time is this or later.
    pub scheduled_from: Option<DateTime<Utc>>,
    /// The run's scheduled time is before this.
    pub scheduled_before: Option<DateTime<Utc>>,
    /// The run's position is below this.
    pub before_position: Option<u64>,
    /// The most runs to return.
    pub limit: usize,
}

impl Default for RunQuery {
    fn default() -> Self {
        Self::new()
    }
}

impl RunQuery {
    /// The newest 100 runs.
    pub fn new() -> Self {
        Self {
            target: None,
            states: Vec::new(),
            open: false,
            labels: BTreeMap::new(),
            id_prefix: None,
            created_from: None,
            created_before: None,
            scheduled_from: None,
            scheduled_before: None,
            before_position: None,
            limit: 100,
        }
    }

    /// Only runs of this target.
    pub fn target(mut self, target: impl Into<String>) -> Self {
        self.target = Some(target.into());
        self
    }

    /// Only runs in this state. Call it again to admit another.
    pub fn state(mut self, state: RunState) -> Self {
        self.states.push(state);
        self
    }

    /// Only runs that an engine still has work to do on, if only to clean up.
    pub fn open(mut self) -> Self {
        self.open = true;
        self
    }

    /// Only runs with this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Only runs whose id starts with `prefix`.
    pub fn id_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.id_prefix = Some(prefix.into());
        self
    }

    /// Only runs created at or after `time`.
    pub fn created_from(mut self, time: DateTime<Utc>) -> Self {
        self.created_from = Some(time);
        self
    }

    /// Only runs created before `time`.
    pub fn created_before(mut self, time: DateTime<Utc>) -> Self {
        self.created_before = Some(time);
        self
    }

    /// Only runs scheduled at or after `time`.
    pub fn scheduled_from(mut self, time: DateTime<Utc>) -> Self {
        self.scheduled_from = Some(time);
        self
    }

    /// Only runs scheduled before `time`.
    pub fn scheduled_before(mut self, time: DateTime<Utc>) -> Self {
        self.scheduled_before = Some(time);
        self
    }

    /// The next page: pass the `position` of the last run of this one.
    pub fn before_position(mut self, position: u64) -> Self {
        self.before_position = Some(position);
        self
    }

    /// At most this many runs.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}
