//! No attempt starts twice, whenever its host dies, and nothing is left behind.

use super::case::{Case, IDLE, assert_exited, assert_failed, assert_lines};
use super::{Check, Record, Suite, checks};
use crate::{LogStream, Reason, Stop};

/// Sets `$launch` to a number that tells one launch from another.
const NAME_THE_LAUNCH: &str = "launch=$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')";

pub fn checks(suite: &Suite) -> Vec<Check> {
    checks![
        a_refused_checkpoint_starts_nothing if suite.reattaches,
        attaching_loses_and_repeats_no_line if suite.reattaches,
        attaching_before_any_launch_launches if suite.reattaches,
        attaching_starts_a_workload_that_was_left_inert if suite.reattaches,
        an_attached_workload_can_be_stopped if suite.reattaches,
        a_finished_workload_keeps_its_outcome_despite_a_stop if suite.reattaches,
        attaching_reports_an_interruption if !suite.reattaches,
        a_handle_without_a_workload_is_interrupted,
        release_can_be_repeated,
        release_kills_a_running_workload,
    ]
}

/// The job prints when it starts, which must be later than a second job's reading of that clock.
async fn a_refused_checkpoint_starts_nothing(case: &Case) {
    let attempt = case.attempt(case.script("date +%s"));
    let refused = case.trial(&attempt).refuse_checkpoints().run();
    let refused = refused.finish().await;
    assert!(refused.error().is_some(), "{refused:#?}");
    assert_eq!((refused.started_at(), refused.stdout()), (None, Vec::new()));

    let later = case.run(case.script("sleep 3; date +%s")).await;
    let attached = case.trial(&attempt).attach(&refused).finish().await;
    assert_exited(&attached, 0);
    assert_eq!(attached.stdout().len(), 1, "{attached:#?}");
    assert!(attached.stdout() >= later.stdout(), "it had started");
}

async fn attaching_loses_and_repeats_no_line(case: &Case) {
    let script = format!(
        r#"{NAME_THE_LAUNCH}
        for i in $(seq 600); do
            echo out $launch $i; echo out again; echo out again; echo err $i >&2
            case $i in *00) echo out mark $i; sleep 1;; esac
        done
        echo launch=$launch >>"$DATATASK_OUTPUT"; exit 7"#
    );
    let attempt = case.attempt(case.script(&script));
    let mut trial = case.trial(&attempt).run();
    for mark in ["out mark 100", "out mark 300"] {
        trial.wait_for_line(mark).await;
        let earlier = trial.detach().await;
        trial = case.trial(&attempt).attach(&earlier);
    }
    let record = trial.finish().await;
    assert_exited(&record, 7);

    let launch = record.outcome().outputs().get("launch").unwrap_or("lost");
    let expected = (1..=600).flat_map(|i| {
        let lines = [&format!("{launch} {i}"), "again", "again"].map(|l| format!("out {l}"));
        let mark = (i % 100 == 0).then(|| format!("out mark {i}"));
        lines.into_iter().chain(mark)
    });
    let lines = [record.stdout(), record.text(LogStream::Stderr)].concat();
    let (out, err): (Vec<_>, _) = lines.into_iter().partition(|line| line.starts_with("out"));
    assert_lines(&out, expected);
    assert_lines(&err, (1..=600).map(|i| format!("err {i}")));
}

async fn attaching_before_any_launch_launches(case: &Case) {
    let attempt = case.attempt(case.script("echo ran; exit 3"));
    let trial = case.trial(&attempt).attach(&Record::default());
    let record = trial.finish().await;
    assert_exited(&record, 3);
    assert_eq!(record.stdout(), ["ran"]);
    assert!(record.handle().is_some(), "it took no checkpoint");
}

async fn attaching_starts_a_workload_that_was_left_inert(case: &Case) {
    let attempt = case.attempt(case.script("echo ran; exit 3"));
    let trial = case.trial(&attempt).leave_checkpoints_unanswered().run();
    let has_handle = |record: &Record| record.handle().is_some();
    trial.wait_for("a checkpoint", has_handle).await;
    let earlier = trial.detach().await;
    let record = case.trial(&attempt).attach(&earlier).finish().await;
    assert_exited(&record, 3);
    assert_eq!(record.stdout(), ["ran"]);
}

async fn an_attached_workload_can_be_stopped(case: &Case) {
    let attempt = case.attempt(case.script(IDLE));
    let earlier = case.start_idle(&attempt).await.detach().await;
    let trial = case.trial(&attempt).stop(Stop::Graceful).attach(&earlier);
    let record = trial.finish().await;
    assert_failed(&record, Reason::Cancelled);
    assert_eq!(record.stdout(), ["ready"]);
}

async fn a_finished_workload_keeps_its_outcome_despite_a_stop(case: &Case) {
    let script = format!(
        r#"{NAME_THE_LAUNCH}; echo ready; sleep 1; echo $launch
        echo launch=$launch >>"$DATATASK_OUTPUT"; exit 3"#
    );
    let attempt = case.attempt(case.script(&script));
    let midway = case.start_idle(&attempt).await.detach().await;
    let ended = case.trial(&attempt).attach(&midway).finish().await;
    assert_exited(&ended, 3);
    // The host died with part of the log stored, or with all of it but not the outcome.
    for (stored, stop) in [(&midway, Stop::Graceful), (&ended, Stop::Kill)] {
        let trial = case.trial(&attempt).stop(stop).attach(stored);
        let record = trial.finish().await;
        assert_exited(&record, 3);
        assert_eq!(record.outcome().outputs(), ended.outcome().outputs());
        assert_eq!(record.stdout(), ended.stdout());
    }
}

async fn attaching_reports_an_interruption(case: &Case) {
    let attempt = case.attempt(case.script(IDLE));
    let earlier = case.start_idle(&attempt).await.detach().await;
    // With no checkpoint, it cannot know that the job never started.
    for stored in [earlier, Record::default()] {
        let record = case.trial(&attempt).attach(&stored).finish().await;
        assert_failed(&record, Reason::Interrupted);
        assert_eq!(record.stdout(), stored.stdout());
    }
}

async fn a_handle_without_a_workload_is_interrupted(case: &Case) {
    let attempt = case.attempt(case.script(IDLE));
    let earlier = case.start_idle(&attempt).await.detach().await;
    case.release(attempt.id()).await;
    let record = case.trial(&attempt).attach(&earlier).finish().await;
    assert_failed(&record, Reason::Interrupted);
    assert_eq!(record.stdout(), ["ready"]);
}

async fn release_can_be_repeated(case: &Case) {
    let never_launched = case.attempt(case.script("true"));
    let ended = case.attempt(case.script("true"));
    assert_exited(&case.trial(&ended).run().finish().await, 0);
    for attempt in [&never_launched, &ended, &ended] {
        case.release(attempt.id()).await;
    }
}

async fn release_kills_a_running_workload(case: &Case) {
    let (released, other) = (case.script(IDLE), case.script(IDLE));
    let (released, other) = (case.attempt(released), case.attempt(other));
    let (trial, bystander) = tokio::join!(case.start_idle(&released), case.start_idle(&other));
    case.release(released.id()).await;
    let record = trial.finish().await;
    assert!(!record.outcome().is_success(), "{record:#?}");

    bystander.stop(Stop::Kill);
    assert_failed(&bystander.finish().await, Reason::Cancelled);
}
