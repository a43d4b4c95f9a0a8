//! The addresses of the dashboard's pages.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{AttemptId, RunId};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'/');

/// Each is `None` unless the host has said where the dashboard is.
#[derive(Clone)]
pub(super) struct Links(pub Option<String>);

impl Links {
    pub fn run(&self, run: &RunId) -> Option<String> {
        self.page(format!("runs/{run}"))
    }

    pub fn step(&self, run: &RunId, step: &str) -> Option<String> {
        self.page(format!("runs/{run}?step={}", escape(step)))
    }

    /// The dashboard counts lines from 1, and the store from 0.
    pub fn line(&self, attempt: &AttemptId, line: u64) -> Option<String> {
        let step = self.step(attempt.run(), attempt.step())?;
        Some(format!(
            "{step}&attempt={}&line={}",
            attempt.number(),
            line + 1
        ))
    }

    pub fn schedule(&self, id: &str) -> Option<String> {
        self.page(format!("schedules?search={}", escape(id)))
    }

    pub fn dataset(&self, name: &str) -> Option<String> {
        self.page(format!("datasets/{}", escape(name)))
    }

    pub fn alerts(&self) -> Option<String> {
        self.page("alerts".to_owned())
    }

    fn page(&self, path: String) -> Option<String> {
        Some(format!("{}/{path}", self.0.as_ref()?))
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}
