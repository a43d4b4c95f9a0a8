//! A failed call, in words, and whether trying again may help.

use std::error::Error;
use std::{fmt, iter};

use datatask_core::ExecutorError;
use kube::core::Status;

pub(crate) const WEBHOOK_UNAVAILABLE: &str = "failed calling webhook";

#[derive(Debug)]
pub(crate) struct Failure {
    text: String,
    /// The API server's answer, if it gave one.
    status: Option<Box<Status>>,
    transient: bool,
}

impl Failure {
    /// No `error` means no answer in time.
    pub(super) fn new(what: &str, error: Option<kube::Error>) -> Self {
        let (cause, status) = match error {
            Some(kube::Error::Api(status)) => (status.message.clone(), Some(status)),
            Some(error) => (root_cause(&error), None),
            None => ("the API server did not answer in time".to_owned(), None),
        };
        // 401 passes when the credentials are renewed, and 409 may be a race to update a quota.
        let passes = |status: &Status| matches!(status.code, 401 | 408..=410 | 429 | 500..);
        Self {
            text: format!("{what}: {cause}"),
            transient: status.as_deref().is_none_or(passes),
            status,
        }
    }

    pub(super) fn into_transient(mut self) -> Self {
        self.transient = true;
        self
    }

    pub(super) fn with_advice(mut self, advice: &str) -> Self {
        self.text = format!("{}. {advice}", self.text);
        self
    }

    pub fn is_transient(&self) -> bool {
        self.transient
    }

    pub fn is_unauthenticated(&self) -> bool {
        self.has(|status| status.code == 401)
    }

    pub fn is_forbidden(&self) -> bool {
        self.has(Status::is_forbidden) && !self.is_over_quota() && !self.is_denied()
    }

    pub fn is_over_quota(&self) -> bool {
        self.has(|status| status.is_forbidden() && status.message.contains("exceeded quota"))
    }

    pub fn is_not_found(&self) -> bool {
        self.has(Status::is_not_found)
    }

    pub fn is_already_exists(&self) -> bool {
        self.has(Status::is_already_exists)
    }

    pub fn is_conflict(&self) -> bool {
        self.has(Status::is_conflict)
    }

    /// Whether the object itself was refused, by validation, a webhook or a policy.
    pub fn is_rejected(&self) -> bool {
        self.has(Status::is_invalid) || self.is_denied()
    }

    pub fn is_webhook_unavailable(&self) -> bool {
        self.has(|status| status.message.contains(WEBHOOK_UNAVAILABLE))
    }

    pub fn is_denied(&self) -> bool {
        !self.transient && self.has(|status| is_denial(&status.message))
    }

    fn has(&self, property: impl FnOnce(&Status) -> bool) -> bool {
        self.status.as_deref().is_some_and(property)
    }
}

/// Whether these are the words of an admission webhook or policy, which may choose any status.
pub(crate) fn is_denial(message: &str) -> bool {
    message.contains("denied the request") || message.contains("denied request")
}

/// The outer layers say only "client error (Connect)".
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    chain.last().unwrap_or(error).to_string()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<Failure> for ExecutorError {
    fn from(failure: Failure) -> Self {
        if failure.transient {
            Self::transient(failure.text)
        } else {
            Self::permanent(failure.text)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(code: u16, reason: &str, message: &str) -> Failure {
        let status = Status::failure(message, reason).with_code(code);
        Failure::new("cannot", Some(kube::Error::Api(status.boxed())))
    }

    #[test]
    fn a_quota_race_is_retried_and_not_taken_for_an_existing_job() {
        let race = failure(409, "Conflict", "cannot be fulfilled on resourcequotas");
        assert!(race.is_transient() && !race.is_already_exists());
        assert!(failure(409, "AlreadyExists", "").is_already_exists());
    }

    #[test]
    fn refusals_are_permanent_and_outages_are_not() {
        for code in [400, 403, 404, 422] {
            assert!(!failure(code, "", "").is_transient(), "{code}");
        }
        for code in [401, 429, 500, 503, 504] {
            assert!(failure(code, "", "").is_transient(), "{code}");
        }
        assert!(Failure::new("cannot", None).is_transient());
    }
}
