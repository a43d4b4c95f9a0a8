//! How an executor says that it cannot do or find out something.

use std::error::Error;
use std::fmt;

/// A failure to launch an attempt or to find out what became of it.
///
/// Its text is stored and shown to users, so it should name the cause, and hold no secret.
#[derive(Debug)]
pub struct ExecutorError {
    transient: bool,
    cause: Box<dyn Error + Send + Sync>,
}

impl ExecutorError {
    /// One that may pass, such as an unreachable backend. It never fails a running job: the engine
    /// backs off and calls [`attach`](super::Executor::attach).
    pub fn transient(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            transient: true,
            cause: cause.into(),
        }
    }

    /// One that trying again will not mend, such as a missing permission. It fails the attempt.
    pub fn permanent(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            transient: false,
            cause: cause.into(),
        }
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        self.transient
    }
}

impl From<crate::Invalid> for ExecutorError {
    fn from(invalid: crate::Invalid) -> Self {
        Self::permanent(invalid)
    }
}

impl fmt::Display for ExecutorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Error for ExecutorError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}

/// A manifest key that an executor cannot honour.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {message}")]
pub struct Unsupported {
    key: String,
    message: String,
}

impl Unsupported {
    /// `key` is the manifest's key; `message` says what is wrong and how to mend it.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            message: message.into(),
        }
    }

    /// The manifest's key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong, and how to mend it.
    pub fn message(&self) -> &str {
        &self.message
    }
}
