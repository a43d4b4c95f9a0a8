//! What each release stored, a value a line. A released file never changes.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::engine::ScheduleSpec;
use crate::plan::Sources;
use crate::run::{Header, Record};
use crate::ticks::Progress;

const NEWER_RECORDS: &str = include_str!("records-2.jsonl");
const RECORDS: &str = include_str!("records-1.jsonl");

/// A key that is no longer read is missing from what is written, and a renamed one differs.
fn assert_read_and_written_alike<T: Serialize + DeserializeOwned>(golden: &str) {
    assert!(!golden.is_empty());
    for line in golden.lines() {
        let value: T = serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!(serde_json::to_string(&value).unwrap(), line);
    }
}

/// Holds a module's private types to their lines in `values-2.jsonl`.
macro_rules! pin {
    ($($kind:literal: $type:ty),+) => {
        #[test]
        fn what_is_stored_is_read_and_written_as_released() {
            $($crate::golden::assert_value_is_as_released::<$type>($kind);)+
        }
    };
}
pub(crate) use pin;

pub(crate) fn assert_value_is_as_released<T: Serialize + DeserializeOwned>(kind: &str) {
    let start = format!("{{\"{kind}\":");
    let lines = include_str!("values-2.jsonl").lines();
    let values = lines.filter_map(|line| line.strip_prefix(&start)?.strip_suffix('}'));
    assert_read_and_written_alike::<T>(&Vec::from_iter(values).join("\n"));
}

#[test]
fn records_of_format_1_are_read_and_written_as_released() {
    assert_read_and_written_alike::<Record>(RECORDS);
}

#[test]
fn records_of_format_2_are_read_and_written_as_released() {
    assert_read_and_written_alike::<Record>(NEWER_RECORDS);
}

#[test]
fn every_kind_of_record_has_a_golden_line() {
    let kind = |line| {
        let record: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        record.keys().next().unwrap().clone()
    };
    let golden: BTreeSet<_> = RECORDS
        .lines()
        .chain(NEWER_RECORDS.lines())
        .map(kind)
        .collect();
    // serde's refusal lists the kinds that it knows.
    let refusal = serde_json::from_str::<Record>(r#"{"?":0}"#).unwrap_err();
    let refusal = refusal.to_string();
    let known = refusal.split('`').skip(3).step_by(2).map(str::to_owned);
    assert_eq!(known.collect::<BTreeSet<_>>(), golden);
}

#[test]
fn headers_are_read_and_written_as_released() {
    assert_read_and_written_alike::<Header>(include_str!("headers-1.jsonl"));
    assert_read_and_written_alike::<Header>(include_str!("headers-2.jsonl"));
}

#[test]
fn plans_are_read_and_written_as_released() {
    assert_read_and_written_alike::<Sources>(include_str!("plans-1.jsonl"));
    assert_read_and_written_alike::<Sources>(include_str!("plans-2.jsonl"));
}

#[test]
fn schedules_are_read_and_written_as_released() {
    assert_read_and_written_alike::<ScheduleSpec>(include_str!("specs-1.jsonl"));
    assert_read_and_written_alike::<ScheduleSpec>(include_str!("specs-2.jsonl"));
    assert_read_and_written_alike::<Progress>(include_str!("progress-1.jsonl"));
    assert_read_and_written_alike::<Progress>(include_str!("progress-2.jsonl"));
}
