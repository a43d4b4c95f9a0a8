//! All that the engine reports through the `metrics` facade. The names are part of its API.

use std::time::Duration;

use metrics::{counter, gauge, histogram};

use crate::{Reason, RunState};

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
