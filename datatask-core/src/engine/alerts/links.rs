//! The paths of the dashboard's pages. Alerts are stored with these, since the engine that delivers
//! one may have another address than the one that raised it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{AttemptId, RunId};

pub(super) const ALERTS: &str = "/alerts";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'/');

pub(super) fn run(run: &RunId) -> String {
    format!("/runs/{run}")
}

pub(super) fn step(run: &RunId, step: &str) -> String {
    format!("/runs/{run}?step={}", escape(step))
}

/// The dashboard counts lines from 1, and the store from 0.
pub(super) fn line(attempt: &AttemptId, line: u64) -> String {
    let step = step(attempt.run(), attempt.step());
    format!("{step}&attempt={}&line={}", attempt.number(), line + 1)
}

pub(super) fn schedule(id: &str) -> String {
    format!("/schedules?search={}", escape(id))
}

pub(super) fn dataset(name: &str) -> String {
    format!("/datasets/{}", escape(name))
}

fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}
