//! What a checkpoint holds: the container's id, and what Docker itself would not remember.
//!
//! It is written as the id, then a word for any phase but the first. This is a stored format.

use std::fmt;

use datatask_core::ExecutorError;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Handle {
    pub container: String,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// The container's own state tells all.
    Created,
    /// A request to start it got no answer. A daemon that dies then forgets a program that ran.
    StartUnconfirmed,
    /// It was signalled, so its exit is not the job's own.
    Stopping,
}

impl Handle {
    pub fn parse(text: &str) -> Result<Self, ExecutorError> {
        let (container, word) = text.split_once(' ').unwrap_or((text, ""));
        let phases = [Phase::Created, Phase::StartUnconfirmed, Phase::Stopping];
        match phases.into_iter().find(|phase| phase.word() == word) {
            Some(phase) => Ok(Self {
                container: container.to_owned(),
                phase,
            }),
            None => Err(ExecutorError::permanent(format!(
                "{text:?} is not a checkpoint of this version's Docker executor"
            ))),
        }
    }

    pub fn in_phase(&self, phase: Phase) -> String {
        let container = self.container.clone();
        Self { container, phase }.to_string()
    }
}

impl Phase {
    fn word(self) -> &'static str {
        match self {
            Self::Created => "",
            Self::StartUnconfirmed => "start-unconfirmed",
            Self::Stopping => "stopping",
        }
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.phase {
            Phase::Created => f.write_str(&self.container),
            phase => write!(f, "{} {}", self.container, phase.word()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_handles_keep_their_meaning() {
        for (text, phase) in [
            ("0f3a", Phase::Created),
            ("0f3a start-unconfirmed", Phase::StartUnconfirmed),
            ("0f3a stopping", Phase::Stopping),
        ] {
            let handle = Handle::parse(text).unwrap();
            assert_eq!((&*handle.container, handle.phase), ("0f3a", phase));
            assert_eq!(handle.to_string(), text);
        }
        assert!(Handle::parse("0f3a other").is_err());
    }
}
