//! The states of runs and steps, and why attempts fail.

/// Declares an enum that is shown, parsed and serialised by the same words.
macro_rules! worded_enum {
    ($(#[$doc:meta])* $name:ident, $what:literal {
        $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            #[allow(dead_code, reason = "only some of these enums are ever listed")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word used in JSON and on the command line.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::id::ParseError;

            fn from_str(text: &str) -> Result<Self, $crate::id::ParseError> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err($crate::id::ParseError::new(text, concat!($what, "; use one of:", $(" ", $word),*))),
                }
            }
        }
    };
}
pub(crate) use worded_enum;

worded_enum! {
    /// Where a run stands.
    RunState, "a run state" {
        /// A scheduled or triggered run that waits for the earlier runs of its target.
        Queued = "queued",
        /// Some step has yet to end.
        Running = "running",
        /// No step failed, other than those that were allowed to.
        Succeeded = "succeeded",
        /// A step failed, or the run timed out.
        Failed = "failed",
        /// It was cancelled.
        Cancelled = "cancelled",
    }
}

impl RunState {
    /// Whether the run has ended. A final state never changes.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

worded_enum! {
    /// Where a step stands.
    StepState, "a step state" {
        /// It waits for its dependencies, or for a slot.
        Pending = "pending",
        /// An attempt is under way, or the step waits to retry.
        Running = "running",
        /// Its last attempt succeeded.
        Succeeded = "succeeded",
        /// Its last attempt failed.
        Failed = "failed",
        /// It never ran, because something upstream failed.
        Blocked = "blocked",
        /// It never ran, because its condition did not hold.
        Skipped = "skipped",
        /// It was stopped, or never started, because the run was cut short.
        Cancelled = "cancelled",
    }
}

impl StepState {
    /// Whether the step has ended. A final state never changes.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

worded_enum! {
    /// Why an attempt failed.
    Reason, "a reason" {
        /// The program exited with a code other than 0, or the function returned an error.
        ExitCode = "exit-code",
        /// It was killed for exceeding its memory limit.
        OutOfMemory = "out-of-memory",
        /// It outlasted its own `timeout` or the run's.
        Timeout = "timeout",
        /// Its image could not be pulled.
        ImagePull = "image-pull",
        /// It never started: no such program, a missing secret, no room before `start-timeout`.
        CannotStart = "cannot-start",
        /// It was evicted or deleted, or its node or host was lost.
        Interrupted = "interrupted",
        /// A value that it needs is missing or unusable, so it was not launched.
        BadInput = "bad-input",
        /// Its outputs are too large or malformed.
        BadOutput = "bad-output",
        /// Someone rejected an approval or a wait.
        Rejected = "rejected",
        /// The step's child run did not succeed.
        ChildRun = "child-run",
        /// It was stopped on request.
        Cancelled = "cancelled",
    }
}

worded_enum! {
    /// What started a run.
    Trigger, "a trigger" {
        /// A host's or a user's request.
        Manual = "manual",
        /// A tick of a schedule.
        Schedule = "schedule",
        /// A backfill of past ticks.
        Backfill = "backfill",
        /// A retry of an earlier run.
        Retry = "retry",
        /// A step of another run.
        Parent = "parent",
        /// An event that one of its `triggers` follows.
        Event = "event",
    }
}

worded_enum! {
    /// Which of a program's outputs a log line came from.
    LogStream, "a log stream" {
        /// Standard output, or both streams where the backend merges them.
        Stdout = "stdout",
        /// Standard error.
        Stderr = "stderr",
        /// A remark by DataTask itself, such as the mark where a log was cut.
        System = "system",
    }
}
