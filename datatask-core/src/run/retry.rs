//! Whether a failed attempt earns another, and when.

use std::time::Duration;

use super::model::AttemptFacts;
use crate::attempt::Outcome;
use crate::definition::AttemptLimits;
use crate::state::Reason;

const DELAY: Duration = Duration::from_secs(10);
const MAX_DELAY: Duration = Duration::from_secs(600);

/// How long to wait after `attempt`, which is ending in `outcome`. `None` if it is the last.
/// Its `polls` spend nothing.
pub(super) fn delay(
    limits: &AttemptLimits,
    attempt: &AttemptFacts,
    polls: u32,
    outcome: &Outcome,
    random: &mut fastrand::Rng,
) -> Option<Duration> {
    let reason = outcome.reason?;
    let interruptions = attempt.interruptions + u32::from(reason == Reason::Interrupted);
    let forgiven = interruptions.min(limits.interruption_retries.unwrap_or(0));
    let failures = attempt.number.get() - polls;
    let spent = failures - forgiven;
    let is_final_code = limits.no_retry_exit_codes.zip(outcome.exit_code);
    let is_final_code = is_final_code.is_some_and(|(codes, code)| codes.contains(code));
    if reason == Reason::BadInput
        || outcome.is_permanent
        || (reason == Reason::ExitCode && is_final_code)
        || spent > limits.retries.unwrap_or(0)
    {
        return None;
    }
    let first = limits.retry_delay.unwrap_or(DELAY);
    let delay = first.saturating_mul(2u32.saturating_pow(failures - 1));
    let jitter = (delay / 4).mul_f64(random.f64());
    // A first delay above the default maximum is meant as written.
    let longest = limits.retry_max_delay.unwrap_or(MAX_DELAY.max(first));
    Some(delay.saturating_add(jitter).min(longest))
}
