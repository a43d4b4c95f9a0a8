//! All that the engine reports through the `metrics` facade. The names are part of its API.

use std::time::Duration;

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};

use crate::{Reason, RunState};

/// Counters start at zero, or a rate would miss the first failure after each restart.
pub(super) fn register() {
    describe_counter!(
        "datatask_runs_total",
        "Runs that ended in this process, by state"
    );
    describe_counter!(
        "datatask_attempts_total",
        "Attempts that ended in this process, by outcome"
    );
    describe_counter!(
        "datatask_commit_failures_total",
        "Commits that the store did not take"
    );
    describe_gauge!("datatask_active_attempts", "Attempts that hold a slot");
    describe_gauge!("datatask_queued_steps", "Steps that wait for a slot");
    describe_histogram!(
        "datatask_run_duration_seconds",
        "From a run's start to its end"
    );
    describe_histogram!(
        "datatask_attempt_duration_seconds",
        "From an attempt's start to its end"
    );
    describe_histogram!(
        "datatask_tick_delay_seconds",
        "From a tick to the storing of its run"
    );
    for state in RunState::ALL.iter().filter(|state| state.is_final()) {
        counter!("datatask_runs_total", "state" => state.as_str()).increment(0);
    }
    let failures = Reason::ALL.iter().map(|reason| reason.as_str());
    for outcome in failures.chain(["succeeded"]) {
        counter!("datatask_attempts_total", "outcome" => outcome).increment(0);
    }
    counter!("datatask_commit_failures_total").increment(0);
}

pub(super) fn commit_failed() {
    counter!("datatask_commit_failures_total").increment(1);
}

pub(super) fn run_finished(state: RunState, duration: Duration) {
    counter!("datatask_runs_total", "state" => state.as_str()).increment(1);
    histogram!("datatask_run_duration_seconds").record(duration);
}

pub(super) fn attempt_finished(reason: Option<Reason>, duration: Duration) {
    match reason {
        // With constant labels nothing is allocated.
        None => counter!("datatask_attempts_total", "outcome" => "succeeded").increment(1),
        Some(reason) => {
            counter!("datatask_attempts_total", "outcome" => reason.as_str()).increment(1)
        }
    }
    histogram!("datatask_attempt_duration_seconds").record(duration);
}

pub(super) fn load(active: usize, waiting: usize) {
    gauge!("datatask_active_attempts").set(active as f64);
    gauge!("datatask_queued_steps").set(waiting as f64);
}

pub(super) fn tick_fired(delay: Duration) {
    histogram!("datatask_tick_delay_seconds").record(delay);
}
