//! Stops, gentle and forced.

use std::time::{Duration, Instant};

use super::case::{Case, IDLE, assert_failed};
use super::{Check, Record, Suite, checks};
use crate::{Attempt, Reason, Stop};

/// Longer than a trial's patience, so an executor that sits it out fails.
const ENDLESS_GRACE: Duration = Duration::from_secs(500);

pub fn checks(suite: &Suite) -> Vec<Check> {
    checks![
        a_graceful_stop_lets_the_job_tidy_up,
        a_job_that_ignores_the_signal_is_killed_after_its_grace,
        a_forced_stop_skips_the_grace,
        a_forced_stop_cuts_a_grace_short if suite.cuts_grace_short,
        the_stop_signal_is_the_manifests if suite.honours_stop_signal,
        a_stop_before_the_launch_starts_nothing,
        a_stop_during_the_launch_ends_the_attempt,
    ]
}

fn stubborn(case: &Case, grace: Duration) -> Attempt {
    let script = format!("trap 'echo ignoring' TERM; {IDLE}");
    case.attempt(case.script(&script).stop_grace(grace))
}

async fn a_graceful_stop_lets_the_job_tidy_up(case: &Case) {
    let tidy = r#"sleep 1; echo tidied; echo state=tidy >>"$DATATASK_OUTPUT"; exit 0"#;
    let job = case.script(&format!("trap '{tidy}' TERM; {IDLE}"));
    let attempt = case.attempt(job.stop_grace(ENDLESS_GRACE));
    let trial = case.start_idle(&attempt).await;
    trial.stop(Stop::Graceful);
    let record = trial.finish().await;
    assert_failed(&record, Reason::Cancelled);
    assert_eq!(record.outcome().exit_code(), Some(0));
    assert_eq!(record.outcome().outputs().get("state"), Some("tidy"));
    assert_eq!(record.stdout(), ["ready", "tidied"]);
}

async fn a_job_that_ignores_the_signal_is_killed_after_its_grace(case: &Case) {
    let grace = Duration::from_secs(4);
    let trial = case.start_idle(&stubborn(case, grace)).await;
    let asked = Instant::now();
    trial.stop(Stop::Graceful);
    let record = trial.finish().await;
    assert_failed(&record, Reason::Cancelled);
    assert_eq!(record.outcome().exit_code(), Some(137));
    assert!(record.stdout().contains(&"ignoring".into()), "{record:#?}");
    // Backends count whole seconds.
    let waited = asked.elapsed() + Duration::from_secs(1);
    assert!(waited >= grace, "it was killed before its grace was over");
}

async fn a_forced_stop_skips_the_grace(case: &Case) {
    let trial = case.start_idle(&stubborn(case, ENDLESS_GRACE)).await;
    trial.stop(Stop::Kill);
    assert_failed(&trial.finish().await, Reason::Cancelled);
}

async fn a_forced_stop_cuts_a_grace_short(case: &Case) {
    let trial = case.start_idle(&stubborn(case, ENDLESS_GRACE)).await;
    trial.stop(Stop::Graceful);
    trial.wait_for_line("ignoring").await;
    trial.stop(Stop::Kill);
    assert_failed(&trial.finish().await, Reason::Cancelled);
}

async fn the_stop_signal_is_the_manifests(case: &Case) {
    let script = format!("trap 'exit 15' TERM; trap 'exit 10' USR1; {IDLE}");
    let job = case.script(&script).stop_signal("SIGUSR1");
    let attempt = case.attempt(job.stop_grace(ENDLESS_GRACE));
    let trial = case.start_idle(&attempt).await;
    trial.stop(Stop::Graceful);
    let record = trial.finish().await;
    assert_failed(&record, Reason::Cancelled);
    assert_eq!(record.outcome().exit_code(), Some(10));
}

async fn a_stop_before_the_launch_starts_nothing(case: &Case) {
    for stop in [Stop::Graceful, Stop::Kill] {
        let attempt = case.attempt(case.script("echo ran"));
        let record = case.trial(&attempt).stop(stop).run().finish().await;
        assert_failed(&record, Reason::Cancelled);
        assert_eq!((record.started_at(), record.stdout()), (None, Vec::new()));
    }
}

async fn a_stop_during_the_launch_ends_the_attempt(case: &Case) {
    let trial = case.trial(&case.attempt(case.script(IDLE))).run();
    let is_launching = |r: &Record| r.handle().is_some() || r.started_at().is_some();
    trial.wait_for("the launch", is_launching).await;
    trial.stop(Stop::Graceful);
    assert_failed(&trial.finish().await, Reason::Cancelled);
}
