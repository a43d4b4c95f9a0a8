//! A job's reports become its parts, and let the next attempt resume.

use super::case::{Case, assert_exited, assert_lines};
use super::logs::LINGER;
use super::{Check, FixedSecret, Record, Suite, checks};
use crate::LogStream;
use crate::report::{DatasetReport, Part, PartReport};

/// Defines `report PART KEYS`, which prints one.
const REPORT: &str =
    r#"report() { printf '%s{"part":"%s",%s}\n' "$DATATASK_REPORT_PREFIX" "$1" "$2"; }"#;

pub fn checks(suite: &Suite) -> Vec<Check> {
    checks![
        reports_on_either_stream_leave_the_log,
        a_report_may_fill_16_kib,
        the_next_attempt_is_told_what_is_done,
        what_is_done_may_fill_100_kib,
        a_dataset_counts_only_if_it_is_admitted,
        attaching_loses_and_repeats_no_report if suite.reattaches,
        secrets_are_masked_in_reports if suite.has_secret && suite.masks_secrets,
    ]
}

/// Such as `a=failed`.
fn states(record: &Record) -> Vec<String> {
    let state = |part: &Part| format!("{}={}", part.id(), part.state());
    record.parts().iter().map(state).collect()
}

async fn reports_on_either_stream_leave_the_log(case: &Case) {
    let script = format!(
        r#"{REPORT}
        report out '"state":"running"'; echo between
        report out '"state":"succeeded","message":"été\n日本"'
        report err '"state":"failed"' >&2
        echo '::report-00000000000000000000::{{"part":"forged"}}'"#
    );
    let record = case.run(case.script(&script)).await;
    assert_exited(&record, 0);
    let mut states = states(&record);
    states.sort();
    assert_lines(&states, ["err=failed", "out=succeeded"]);
    let has_message = |part: &Part| part.message() == Some("été\n日本");
    assert!(record.parts().iter().any(has_message), "{record:#?}");
    let forged = r#"::report-00000000000000000000::{"part":"forged"}"#;
    assert_lines(&record.stdout(), ["between", forged]);
    assert_lines(&record.text(LogStream::Stderr), [""; 0]);
}

/// Container runtimes cut their logs into frames of just this size.
async fn a_report_may_fill_16_kib(case: &Case) {
    let script = format!(
        r#"{REPORT}
        empty=$(report 16384 '"message":""')
        for size in 16383 16384 16385; do
            text=$(head -c $((size - ${{#empty}})) /dev/zero | tr '\0' x)
            report $size "\"message\":\"$text\""
        done; echo after; {LINGER}"#
    );
    let record = case.run(case.script(&script)).await;
    assert_exited(&record, 0);
    assert_lines(&states(&record), ["16383=pending", "16384=pending"]);
    let sizes: Vec<_> = record.stdout().iter().map(String::len).collect();
    assert_eq!(sizes, [16385, "after".len()]);
    assert_eq!(record.refusals.len(), 1, "{record:#?}");
}

async fn the_next_attempt_is_told_what_is_done(case: &Case) {
    let script = format!(
        r#"{REPORT}
        for table in a b c; do
            case " $DATATASK_DONE " in
                *" v1-$table "*) report $table "\"kept\":true,\"fingerprint\":\"v1-$table\""; continue;;
            esac
            echo building $table
            report $table "\"state\":\"running\",\"fingerprint\":\"v1-$table\""
            [ $table = c ] && [ -z "$DATATASK_DONE" ] && exit 1
            report $table '"state":"succeeded"'
        done"#
    );
    let job = || case.script(&script).resume(true);
    let first = case.run(job()).await;
    assert_exited(&first, 1);
    assert_eq!(first.parts.done(), "v1-a v1-b");

    let mut attempt = case.attempt(job());
    attempt.set_done(first.parts.done());
    let second = case.trial(&attempt).run().finish().await;
    assert_exited(&second, 0);
    assert_lines(&second.stdout(), ["building c"]);
    assert_eq!(second.parts.done(), "v1-a v1-b v1-c");
}

async fn what_is_done_may_fill_100_kib(case: &Case) {
    let job = case.script(r#"set -- $DATATASK_DONE; echo "$# ${#DATATASK_DONE} $1""#);
    let mut attempt = case.attempt(job.resume(true));
    attempt.set_done(["$$(a)0123456789"; 6400].join(" "));
    let record = case.trial(&attempt).run().finish().await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), ["6400 102399 $$(a)0123456789"]);
}

async fn a_dataset_counts_only_if_it_is_admitted(case: &Case) {
    let script = r#"echo "$DATATASK_PRODUCES"
        for name in main.a other.b; do
            printf '%s{"dataset":"%s","from":["raw.a"]}\n' "$DATATASK_REPORT_PREFIX" $name
        done"#;
    let job = case.script(script).produces(["main.*", "raw.*"]);
    let record = case.run(job).await;
    assert_exited(&record, 0);
    let admitted = DatasetReport::dataset("main.a").made_from(["raw.a"]);
    assert_eq!(record.datasets, [admitted]);
    assert_eq!(record.refusals.len(), 1, "{record:#?}");
    let log = record.stdout();
    assert!(
        matches!(&log[..], [a, b, c] if a == "main.*" && b == "raw.*" && c.contains("other.b")),
        "{log:?}"
    );
}

/// The job prints nothing else, so only reports move its cursor.
async fn attaching_loses_and_repeats_no_report(case: &Case) {
    let script = format!(
        r#"{REPORT}
        for i in $(seq 300); do
            report $i '"state":"running"'; report $i '"state":"succeeded"'
            case $i in *00) sleep 2;; esac
        done"#
    );
    let attempt = case.attempt(case.script(&script));
    let mut trial = case.trial(&attempt).run();
    for count in [100, 200] {
        let has_enough = |record: &Record| record.parts.counts().total() >= count;
        trial.wait_for("more parts", has_enough).await;
        let earlier = trial.detach().await;
        trial = case.trial(&attempt).attach(&earlier);
    }
    let record = trial.finish().await;
    assert_exited(&record, 0);
    assert_lines(
        &states(&record),
        (1..=300).map(|i| format!("{i}=succeeded")),
    );
    assert_lines(&record.stdout(), [""; 0]);
    let once: usize = (1..=300)
        .map(|i| PartReport::new(i.to_string()).size())
        .sum();
    assert_eq!(record.parts.bytes(), 2 * once, "some were repeated");
}

async fn secrets_are_masked_in_reports(case: &Case) {
    let script = format!(
        r#"{REPORT}; report a "\"message\":\"<$TOKEN>\""; report "$TOKEN" '"kind":"leak"'"#
    );
    let job = case.script(&script);
    let job = job.env_secret("TOKEN", FixedSecret::NAME, "token");
    let record = case.run(job).await;
    let parts = record.parts();
    let messages: Vec<_> = parts.iter().map(Part::message).collect();
    assert_eq!(messages, [Some("<***>")]);
    let refused = record.stdout().concat();
    assert!(
        refused.ends_with(r#"{"part":"***","kind":"leak"}"#),
        "{refused}"
    );
}
