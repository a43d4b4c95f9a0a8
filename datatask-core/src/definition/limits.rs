//! The timeouts and retries of an attempt.

use std::time::Duration;

use super::duration::{Span, check_delay, check_timeout};
use super::exit_codes::{ExitCodes, NOT_A_FAILURE};
use super::json::{Object, WriteKeys};
use super::problem::{At, Problems};

/// As written, with no defaults applied, so that a step's can override its manifest's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AttemptLimits {
    pub(crate) timeout: Option<Duration>,
    pub(crate) start_timeout: Option<Duration>,
    pub(crate) retry_delay: Option<Duration>,
    pub(crate) retry_max_delay: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) interruption_retries: Option<u32>,
    /// An empty set is a value too: with it a step lifts its task's.
    pub(crate) no_retry_exit_codes: Option<ExitCodes>,
}

impl AttemptLimits {
    /// These limits, with `other`'s for each that is not set.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            timeout: self.timeout.or(other.timeout),
            start_timeout: self.start_timeout.or(other.start_timeout),
            retry_delay: self.retry_delay.or(other.retry_delay),
            retry_max_delay: self.retry_max_delay.or(other.retry_max_delay),
            retries: self.retries.or(other.retries),
            interruption_retries: self.interruption_retries.or(other.interruption_retries),
            no_retry_exit_codes: self.no_retry_exit_codes.or(other.no_retry_exit_codes),
        }
    }

    pub(super) fn read(object: &mut Object<'_, '_>) -> Self {
        let mut duration = |key| object.get(key).map(|Span(duration)| duration);
        Self {
            timeout: duration("timeout"),
            start_timeout: duration("start-timeout"),
            retry_delay: duration("retry-delay"),
            retry_max_delay: duration("retry-max-delay"),
            retries: object.get("retries"),
            interruption_retries: object.get("interruption-retries"),
            no_retry_exit_codes: object.get_new("no-retry-exit-codes"),
        }
    }

    pub(super) fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        map.optional("timeout", self.timeout.map(Span))?;
        map.optional("start-timeout", self.start_timeout.map(Span))?;
        map.optional("retries", self.retries)?;
        map.optional("retry-delay", self.retry_delay.map(Span))?;
        map.optional("retry-max-delay", self.retry_max_delay.map(Span))?;
        map.optional("interruption-retries", self.interruption_retries)?;
        map.optional("no-retry-exit-codes", self.no_retry_exit_codes)
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        check_timeout(self.timeout, &at.key("timeout"), problems);
        check_timeout(self.start_timeout, &at.key("start-timeout"), problems);
        check_delay(self.retry_delay, &at.key("retry-delay"), problems);
        check_delay(self.retry_max_delay, &at.key("retry-max-delay"), problems);
        if self
            .no_retry_exit_codes
            .is_some_and(|codes| codes.contains(0))
        {
            problems.add(
                &at.key("no-retry-exit-codes"),
                format_args!("`0` {NOT_A_FAILURE}"),
            );
        }
    }
}
