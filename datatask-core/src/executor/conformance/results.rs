//! How a job's end is reported: exit codes and outputs.

use super::case::{Case, assert_cannot_start, assert_exited, assert_failed};
use super::{Check, Suite, checks};
use crate::{AttemptId, Outputs, Reason, RunId};

pub fn checks(_: &Suite) -> Vec<Check> {
    checks![
        a_success_is_reported_with_its_start,
        exit_codes_are_the_programs_own,
        a_missing_program_cannot_start,
        a_background_child_does_not_hold_the_attempt_open,
        outputs_are_read_from_the_output_file,
        an_output_is_kept_as_text,
        the_output_file_starts_empty,
        a_failed_job_keeps_its_outputs,
        outputs_must_stay_under_the_limit,
        malformed_outputs_fail_the_attempt,
    ]
}

async fn a_success_is_reported_with_its_start(case: &Case) {
    let record = case.run(case.script("true")).await;
    assert_exited(&record, 0);
    assert!(record.started_at().is_some(), "{record:#?}");
    assert!(record.outcome().outputs().is_empty(), "{record:#?}");
    assert!(record.stdout().is_empty(), "{record:#?}");
}

/// Runtimes use the higher ones for a missing program and for running out of memory.
async fn exit_codes_are_the_programs_own(case: &Case) {
    for code in [1, 127, 128, 137, 255] {
        assert_exited(&case.run(case.script(&format!("exit {code}"))).await, code);
    }
}

async fn a_missing_program_cannot_start(case: &Case) {
    let record = case.run(case.script("").cmd(["no-such-program"])).await;
    assert_cannot_start(&record, "no-such-program");
}

async fn a_background_child_does_not_hold_the_attempt_open(case: &Case) {
    let record = case.run(case.script("sleep 600 & echo done")).await;
    assert_exited(&record, 0);
    assert_eq!(record.stdout(), ["done"]);
}

async fn outputs_are_read_from_the_output_file(case: &Case) {
    let script = r#"echo rows=1 >>"$DATATASK_OUTPUT"
        printf 'text= é="x" \nempty=\nrows=2' >>"$DATATASK_OUTPUT""#;
    let record = case.run(case.script(script)).await;
    assert_exited(&record, 0);
    let outputs: Vec<_> = record.outcome().outputs().iter().collect();
    assert_eq!(
        outputs,
        [("empty", ""), ("rows", "2"), ("text", " é=\"x\" ")]
    );
}

async fn an_output_is_kept_as_text(case: &Case) {
    let value = r#"["it's", "a\nb"] $(HOME) $$ `id` ${{ run.id }}"#;
    let job = case.script(r#"printf 'text=%s\n' "$VALUE" >>"$DATATASK_OUTPUT""#);
    let record = case
        .run(job.env("VALUE", value.replace("${{", "$${{")))
        .await;
    assert_exited(&record, 0);
    assert_eq!(record.outcome().outputs().get("text"), Some(value));
}

async fn the_output_file_starts_empty(case: &Case) {
    let script = r#"wc -c <"$DATATASK_OUTPUT" | tr -d ' '; echo a=1 >>"$DATATASK_OUTPUT""#;
    let run = RunId::random();
    for number in [1, 2] {
        let id = AttemptId::new(run.clone(), "job", number);
        let attempt = case.attempt_as(id, case.script(script), |a| a);
        let record = case.trial(&attempt).run().finish().await;
        assert_exited(&record, 0);
        assert_eq!(record.stdout(), ["0"]);
    }
}

async fn a_failed_job_keeps_its_outputs(case: &Case) {
    let script = r#"echo id=42 >>"$DATATASK_OUTPUT"; echo failing; exit 3"#;
    let record = case.run(case.script(script)).await;
    assert_exited(&record, 3);
    assert_eq!(record.outcome().outputs().get("id"), Some("42"));
}

async fn outputs_must_stay_under_the_limit(case: &Case) {
    let script = r#"echo "k=$VALUE" >>"$DATATASK_OUTPUT""#;
    for size in [Outputs::LIMIT - 1, Outputs::LIMIT, 10 * Outputs::LIMIT] {
        let value = "x".repeat(size - "k=\n".len());
        let record = case.run(case.script(script).env("VALUE", &value)).await;
        if size < Outputs::LIMIT {
            assert_exited(&record, 0);
            assert_eq!(record.outcome().outputs().get("k"), Some(&*value));
        } else {
            assert_failed(&record, Reason::BadOutput);
        }
    }
}

async fn malformed_outputs_fail_the_attempt(case: &Case) {
    let script = r#"echo no equals sign >>"$DATATASK_OUTPUT""#;
    assert_failed(&case.run(case.script(script)).await, Reason::BadOutput);
}
