//! Tells a job's failure from a failure to reach the daemon.

use std::error::Error as _;
use std::iter::successors;

use bollard::errors::Error;
use datatask_core::service::ServiceError;
use datatask_core::{ExecutorError, Reason};

pub(crate) const NOT_FOUND: u16 = 404;
pub(crate) const CONFLICT: u16 = 409;

/// Why a container could not be made or started.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The workload cannot run as it is written.
    Workload(Reason, String),
    /// We could not find out.
    Daemon(ExecutorError),
}

impl Fault {
    pub fn cannot_start(message: impl Into<String>) -> Self {
        Self::Workload(Reason::CannotStart, message.into())
    }

    /// Blames the workload for what the daemon refuses, and the daemon for the rest.
    pub fn of(action: &str, error: Error) -> Self {
        match refusal(&error) {
            Some(message) => Self::cannot_start(format!("cannot {action}: {message}")),
            None => Self::Daemon(failed_to(action, &error)),
        }
    }
}

impl From<ExecutorError> for Fault {
    fn from(error: ExecutorError) -> Self {
        Self::Daemon(error)
    }
}

impl From<Fault> for ServiceError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Workload(_, message) => Self::NotReady(message),
            Fault::Daemon(error) => Self::Backend(error),
        }
    }
}

pub(crate) fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// The daemon's words, if it heard the request and said no. 502 to 504 come from a proxy.
pub(crate) fn refusal(error: &Error) -> Option<&str> {
    match error {
        Error::DockerResponseServerError { message, .. }
            if !matches!(status(error), Some(502..=504)) =>
        {
            Some(message)
        }
        Error::DockerStreamError { error } => Some(error),
        _ => None,
    }
}

/// Whether the request is known not to have reached the daemon.
pub(crate) fn was_never_sent(error: &Error) -> bool {
    matches!(error, Error::HyperLegacyError { err } if err.is_connect())
}

pub(crate) fn failed_to(action: &str, error: &Error) -> ExecutorError {
    // The HTTP client's own text is only "client error": the cause is at the end of the chain.
    let cause = successors(error.source(), |&cause| cause.source()).last();
    let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
    let message = format!("cannot {action}: {cause}");
    let is_permanent = matches!(status(error), Some(400..=403))
        || matches!(
            error,
            Error::JsonDataError { .. } | Error::UnsupportedURISchemeError { .. }
        );
    if is_permanent {
        ExecutorError::permanent(message)
    } else {
        ExecutorError::transient(message)
    }
}
