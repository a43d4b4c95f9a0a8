//! What is wrong with an engine, its store, its runs and its schedules. See [`Engine::health`].
//!
//! [`Engine::health`]: crate::Engine::health

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::state::worded_enum;

/// The faults that were found at one moment. It serialises as `ok` and `faults`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    ok: bool,
    faults: Vec<Fault>,
}

impl Health {
    pub(crate) fn new(mut faults: Vec<Fault>) -> Self {
        faults.sort_by(|one, other| (one.kind, &one.subject).cmp(&(other.kind, &other.subject)));
        faults.dedup_by(|one, other| one.kind == other.kind && one.subject == other.subject);
        Self {
            ok: faults.is_empty(),
            faults,
        }
    }

    /// Whether nothing is wrong.
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// What is wrong, ordered by kind and then by subject.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }
}

/// One thing that is wrong, and how to mend it. It serialises with a key for each method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    kind: FaultKind,
    subject: String,
    message: String,
    fix: String,
}

impl Fault {
    pub(crate) fn new(
        kind: FaultKind,
        subject: impl fmt::Display,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            subject: subject.to_string(),
            message: message.into(),
            fix: fix.into(),
        }
    }

    /// What sort of thing is wrong.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// Which one: a run's, a schedule's or a backfill's id, or the name of an executor, a task, a pool or a subscription.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// What is wrong with it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.fix
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}: {}; {}",
            self.kind, self.subject, self.message, self.fix
        )
    }
}

worded_enum! {
    /// The sorts of [`Fault`], gravest first.
    FaultKind, "a kind of fault" {
        /// The store cannot be written to or read.
        Store = "store",
        /// One of the engine's own tasks has panicked or stopped, or keeps failing.
        Task = "task",
        /// An executor's backend does not answer.
        Backend = "backend",
        /// The catalog cannot be read, so schedules do not follow its files.
        Catalog = "catalog",
        /// The store does not accept one run's writes.
        FailingRun = "failing-run",
        /// A run has no engine, and this one will not take it.
        StrandedRun = "stranded-run",
        /// A schedule or a trigger cannot start its runs, or a file that may have one cannot be read.
        BrokenSchedule = "broken-schedule",
        /// A schedule or a trigger waits behind a stranded run, or no engine fires it.
        BlockedSchedule = "blocked-schedule",
        /// Steps wait for a shared pool that has no slots, or whose record is damaged.
        Pool = "pool",
        /// A subscription's handler fails or hangs, no engine runs it, or it has missed events.
        Subscription = "subscription",
        /// A stored backfill cannot start its next run.
        Backfill = "backfill",
    }
}
