//! Durations as files write them: `90s`, `1h30m`, or a number of seconds.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::Invalid;
use super::problem::{At, Problems, quoted};

/// Short enough to be added to any clock's reading.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Clone, Copy)]
pub(super) struct Span(pub Duration);

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let duration = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // To humantime `5M` is five months, which nobody means by a timeout.
            Err(_) if text.contains('M') => None,
            Err(_) => humantime::parse_duration(text).ok(),
        };
        duration.map(Self).ok_or_else(|| {
            Invalid::because(format!(
                "{} is not a duration; write `90s`, `5m`, `1h30m` or a number of seconds",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_zero() {
            return f.write_str("0s");
        }
        let (seconds, nanos) = (self.0.as_secs(), u64::from(self.0.subsec_nanos()));
        let parts = [
            (seconds / 3600, "h"),
            (seconds / 60 % 60, "m"),
            (seconds % 60, "s"),
            (nanos / 1_000_000, "ms"),
            (nanos % 1_000_000, "ns"),
        ];
        parts
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

written_as_text!(Span);

pub(super) fn check_delay(delay: Option<Duration>, at: &At<'_>, problems: &mut Problems) {
    if delay > Some(LONGEST) {
        problems.add(at, "over the limit of 100 years; write a shorter time");
    }
}

pub(super) fn check_timeout(timeout: Option<Duration>, at: &At<'_>, problems: &mut Problems) {
    if timeout == Some(Duration::ZERO) {
        problems.add(
            at,
            "nothing can happen in no time; write a longer one, or leave the key out",
        );
    }
    check_delay(timeout, at, problems);
}
