//! The plain data that passes between an engine and its store.
//!
//! Fields are public for stores to read and fill. A field that a later release adds will have a
//! default, so make each record with its constructor.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};

use crate::id::{AttemptId, RunId};
use crate::state::RunState;

/// What is fixed when a run is created.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunRecord {
    /// Its id.
    pub id: RunId,
    /// The reference that was run, or the name of a definition built in code.
    pub target: String,
    /// When it was created.
    pub created_at: DateTime<Utc>,
    /// Its tick, or else when it was created.
    pub scheduled_time: DateTime<Utc>,
    /// Labels to query by.
    pub labels: BTreeMap<String, String>,
    /// The rest of what a list of runs shows. Small, versioned and opaque.
    pub header: Vec<u8>,
}

impl RunRecord {
    /// A record that is scheduled when it is created, with no labels and an empty header.
    pub fn new(id: RunId, target: impl Into<String>, created_at: DateTime<Utc>) -> Self {
        Self {
            id,
            target: target.into(),
            created_at,
            scheduled_time: created_at,
            labels: BTreeMap::new(),
            header: Vec::new(),
        }
    }
}

/// What changes as a run goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunProgress {
    /// Its state.
    pub state: RunState,
    /// When it left the queue.
    pub started_at: Option<DateTime<Utc>>,
    /// When it reached a final state.
    pub finished_at: Option<DateTime<Utc>>,
    /// Whether an engine still has work to do on it, if only to clean up.
    pub open: bool,
}

impl RunProgress {
    /// An open run in `state`, with no times.
    pub fn new(state: RunState) -> Self {
        Self {
            state,
            started_at: None,
            finished_at: None,
            open: true,
        }
    }
}

/// A run to create.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewRun {
    /// What is fixed about it.
    pub record: RunRecord,
    /// Where it starts.
    pub progress: RunProgress,
    /// An idempotency key, unique among stored runs. At most 1,024 bytes.
    pub key: Option<String>,
    /// The run whose child it is, which keeps it from being pruned. A child has no key.
    pub parent: Option<RunId>,
    /// The definitions that it runs. May be large.
    pub plan: Vec<u8>,
    /// Its journal's first entry.
    pub entry: Vec<u8>,
}

impl NewRun {
    /// A run with no key, and an empty plan and entry.
    pub fn new(record: RunRecord, progress: RunProgress) -> Self {
        Self {
            record,
            progress,
            key: None,
            parent: None,
            plan: Vec::new(),
            entry: Vec::new(),
        }
    }
}

/// A run as a store returns it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRun {
    /// What is fixed about it.
    pub record: RunRecord,
    /// Where it stands.
    pub progress: RunProgress,
    /// Its place in the order in which runs were created: above 0, and never used twice.
    pub position: u64,
    /// Whether it is open and its lease has time left.
    pub leased: bool,
}

impl StoredRun {
    /// A run from its parts.
    pub fn new(record: RunRecord, progress: RunProgress, position: u64, leased: bool) -> Self {
        Self {
            record,
            progress,
            position,
            leased,
        }
    }
}

/// The right to write to a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The run.
    pub run: RunId,
    /// 1 for its creator, and one more for each claim.
    pub epoch: u64,
}

impl Lease {
    /// The lease on `run` at `epoch`.
    pub fn new(run: RunId, epoch: u64) -> Self {
        Self { run, epoch }
    }
}

/// One run's part of a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunWrite {
    /// The writer's lease.
    pub lease: Lease,
    /// How many entries the writer takes the journal to hold.
    pub sequence: u64,
    /// An entry to append.
    pub entry: Option<Vec<u8>>,
    /// The run's new progress. Comes only with an entry.
    pub progress: Option<RunProgress>,
    /// Log chunks to add.
    pub logs: Vec<LogChunk>,
    /// Log chunks to delete, after adding those.
    pub cuts: Vec<LogCut>,
}

impl RunWrite {
    /// A write that changes nothing yet.
    pub fn new(lease: Lease, sequence: u64) -> Self {
        Self {
            lease,
            sequence,
            entry: None,
            progress: None,
            logs: Vec::new(),
            cuts: Vec::new(),
        }
    }
}

/// Consecutive lines of one attempt's log, identified by the attempt and `lines.start`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogChunk {
    /// Whose log it is.
    pub attempt: AttemptId,
    /// The numbers of its lines. Never empty.
    pub lines: Range<u64>,
    /// How many bytes of data the attempt's earlier chunks held. It grows with `lines.start`.
    pub offset: u64,
    /// The lines.
    pub data: Vec<u8>,
    /// Where the executor resumes after them.
    pub cursor: Option<String>,
}

impl LogChunk {
    /// A chunk with no cursor.
    pub fn new(attempt: AttemptId, lines: Range<u64>, offset: u64, data: Vec<u8>) -> Self {
        Self {
            attempt,
            lines,
            offset,
            data,
            cursor: None,
        }
    }
}

/// The middle of a log that has outgrown its cap.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogCut {
    /// Whose log it is.
    pub attempt: AttemptId,
    /// Chunks whose `offset` lies here are deleted.
    pub offsets: Range<u64>,
}

impl LogCut {
    /// A cut of the chunks of `attempt` that start within `offsets`.
    pub fn new(attempt: AttemptId, offsets: Range<u64>) -> Self {
        Self { attempt, offsets }
    }
}

/// A request to cancel a run. Stronger ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CancelRequest {
    /// Only if it is still queued: a newer tick has taken its place.
    Supersede,
    /// Stop its steps, then run its clean-up steps.
    Cancel,
    /// Kill every step at once.
    Force,
}

impl CancelRequest {
    /// A number to store, which orders requests as they compare.
    pub fn strength(self) -> u8 {
        match self {
            Self::Supersede => 10,
            Self::Cancel => 20,
            Self::Force => 30,
        }
    }

    /// The request of this [`strength`](Self::strength), if this release knows it.
    pub fn from_strength(strength: u8) -> Option<Self> {
        [Self::Supersede, Self::Cancel, Self::Force]
            .into_iter()
            .find(|request| request.strength() == strength)
    }
}

/// A journal entry in the store-wide feed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeedEntry {
    /// Its place in the feed.
    pub position: u64,
    /// The run whose journal it is in.
    pub run: RunId,
    /// The entry.
    pub entry: Vec<u8>,
}

impl FeedEntry {
    /// An entry from its parts.
    pub fn new(position: u64, run: RunId, entry: Vec<u8>) -> Self {
        Self {
            position,
            run,
            entry,
        }
    }
}

/// A stretch of the feed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeedPage {
    /// The entries, by ascending position.
    pub entries: Vec<FeedEntry>,
    /// The highest position ever written, or 0. Every later entry will have a higher one.
    pub head: u64,
    /// The highest position ever deleted, or 0, read no earlier than `entries`.
    pub pruned_through: u64,
}

/// A schedule as a store keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleRecord {
    /// Its id, of at most 512 bytes.
    pub id: String,
    /// The target of its runs.
    pub target: String,
    /// Changes with every write; 0 for one that is not stored yet.
    pub version: u64,
    /// Its crontab, params and whether it is paused. Versioned and opaque.
    pub spec: Vec<u8>,
    /// How far it has fired. Opaque.
    pub progress: Vec<u8>,
}

impl ScheduleRecord {
    /// An empty schedule at version 0.
    pub fn new(id: impl Into<String>, target: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            target: target.into(),
            version: 0,
            spec: Vec::new(),
            progress: Vec::new(),
        }
    }
}

/// A schedule's ticks, with what was decided about them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tick {
    /// The schedule's id.
    pub schedule: String,
    /// The version that the decision was based on.
    pub version: u64,
    /// The schedule's new progress.
    pub progress: Vec<u8>,
    /// The target's queued and running runs that the decision was based on, in any order, if it
    /// depended on them.
    pub active: Option<Vec<RunId>>,
    /// Cancel requests to leave.
    pub cancels: Vec<(RunId, CancelRequest)>,
    /// Runs to create.
    pub runs: Vec<NewRun>,
}

impl Tick {
    /// A tick that only stores `progress`.
    pub fn new(schedule: impl Into<String>, version: u64, progress: Vec<u8>) -> Self {
        Self {
            schedule: schedule.into(),
            version,
            progress,
            active: None,
            cancels: Vec::new(),
            runs: Vec::new(),
        }
    }
}

/// A small piece of state that engines share, such as a pool's permits or a subscription's cursor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredValue {
    /// Its key: at most 2,048 bytes, with no NUL.
    pub key: String,
    /// Changes with every write. Above 0, and one that its key has never had.
    pub version: u64,
    /// The value. Opaque.
    pub data: Vec<u8>,
}

impl StoredValue {
    /// A value from its parts.
    pub fn new(key: impl Into<String>, version: u64, data: Vec<u8>) -> Self {
        Self {
            key: key.into(),
            version,
            data,
        }
    }
}

/// A change to a [`StoredValue`], on condition that nobody else has changed it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueWrite {
    /// The value's key.
    pub key: String,
    /// The version that the writer read, or 0 if it found no value.
    pub version: u64,
    /// The new value, or `None` to delete it.
    pub data: Option<Vec<u8>>,
}

impl ValueWrite {
    /// A write from its parts.
    pub fn new(key: impl Into<String>, version: u64, data: Option<Vec<u8>>) -> Self {
        Self {
            key: key.into(),
            version,
            data,
        }
    }
}
