//! Logs arrive whole and in order.

use super::case::{Case, assert_exited, assert_lines};
use super::{Check, Suite, checks};
use crate::LogStream;

/// Some container runtimes drop the end of a burst that is written just before an exit.
pub const LINGER: &str = "sleep 3";

pub fn checks(_: &Suite) -> Vec<Check> {
    checks![
        each_stream_keeps_its_order,
        lines_are_kept_as_written,
        invalid_utf8_does_not_end_the_log,
        long_lines_are_whole_up_to_a_mebibyte,
        a_burst_of_lines_is_complete,
    ]
}

async fn each_stream_keeps_its_order(case: &Case) {
    let script = format!("for i in $(seq 200); do echo out $i; echo err $i >&2; done; {LINGER}");
    let record = case.run(case.script(&script)).await;
    assert_exited(&record, 0);
    let (out, err) = if case.suite.separates_streams {
        (record.stdout(), record.text(LogStream::Stderr))
    } else {
        let merged = record.stdout().into_iter();
        merged.partition(|line| line.starts_with("out"))
    };
    assert_lines(&out, (1..=200).map(|i| format!("out {i}")));
    assert_lines(&err, (1..=200).map(|i| format!("err {i}")));
}

async fn lines_are_kept_as_written(case: &Case) {
    let lines = [
        "",
        "same",
        "same",
        "  spaces\tand a tab  ",
        "",
        "2026-01-01T00:00:00.000000000Z looks like a timestamp",
        "10%\r100% \u{1b}[32mété 日本\u{1b}[0m",
        "no final newline",
    ];
    let job = case.script(r#"printf %s "$TEXT""#);
    let record = case.run(job.env("TEXT", lines.join("\n"))).await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), lines);
}

async fn invalid_utf8_does_not_end_the_log(case: &Case) {
    let record = case.run(case.script(r"printf 'a\377b\nafter\n'")).await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), ["a\u{fffd}b", "after"]);
}

async fn long_lines_are_whole_up_to_a_mebibyte(case: &Case) {
    let script =
        format!(r"for n in 20000 250000; do seq $n | tr -d '\n'; echo; done; echo after; {LINGER}");
    let record = case.run(case.script(&script)).await;
    assert_exited(&record, 0);
    let digits = |n: u32| (1..=n).map(|i| i.to_string()).collect::<String>();
    let too_long = digits(250_000);
    let (head, tail) = too_long.split_at(1 << 20);
    assert_lines(&record.stdout(), [&digits(20_000), head, tail, "after"]);
}

async fn a_burst_of_lines_is_complete(case: &Case) {
    let record = case.run(case.script(&format!("seq 30000; {LINGER}"))).await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), 1..=30_000);
}
