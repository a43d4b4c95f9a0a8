//! How an attempt ended, and the values that it hands on.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::logs::Masks;
use crate::state::Reason;

/// The values that a step set for later steps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outputs(pub(crate) BTreeMap<String, String>);

impl Outputs {
    /// An attempt's `KEY=VALUE` lines must take fewer bytes than this, on every backend. An executor
    /// need read no more of the output file.
    pub const LIMIT: usize = 4096;

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Keys and values, ordered by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Whether no value was set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome {
    pub(crate) reason: Option<Reason>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) message: Option<String>,
    pub(crate) outputs: Outputs,
    /// By key, the secret that was masked in an output.
    pub(crate) masked: BTreeMap<String, String>,
    pub(crate) finished_at: Option<DateTime<Utc>>,
    /// A failure that is not retried.
    pub(crate) is_permanent: bool,
}

impl Outcome {
    /// A success that has no exit code.
    pub fn success() -> Self {
        Self {
            reason: None,
            exit_code: None,
            message: None,
            outputs: Outputs::default(),
            masked: BTreeMap::new(),
            finished_at: None,
            is_permanent: false,
        }
    }

    /// A program that ended by itself: a success if `code` is 0.
    pub fn exited(code: i32) -> Self {
        match code {
            0 => Self::success(),
            _ => Self::failed(Reason::ExitCode, format!("exited with code {code}")),
        }
        .with_exit_code(code)
    }

    /// A failure, with the backend's own words for it.
    ///
    /// The step's `retries` apply, but [`Reason::BadInput`] is never retried.
    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason: Some(reason),
            message: Some(message.into()),
            ..Self::success()
        }
    }

    /// An attempt that ended, or never started, because a stop was requested, whatever its exit
    /// code. The engine knows whether that was a timeout or a cancel.
    pub fn stopped() -> Self {
        Self::failed(Reason::Cancelled, "stopped on request")
    }

    /// Adds the program's exit code, changing nothing else.
    pub fn with_exit_code(mut self, code: i32) -> Self {
        self.exit_code = Some(code);
        self
    }

    /// Says when it ended, by the backend's clock. The default is when the engine hears of it.
    pub fn with_finished_at(mut self, time: DateTime<Utc>) -> Self {
        self.finished_at = Some(time);
        self
    }

    /// Sets an output. An illegal key, or passing [`Outputs::LIMIT`], turns a success into
    /// [`Reason::BadOutput`].
    pub fn with_output(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let key = key.into();
        if !is_output_key(&key) {
            return self.with_bad_output(format!("{key:?} cannot name an output: {KEY_RULE}"));
        }
        self.outputs.0.insert(key, value.into());
        let line_size = |(key, value): (&str, &str)| key.len() + value.len() + "=\n".len();
        if self.outputs.iter().map(line_size).sum::<usize>() >= Outputs::LIMIT {
            self.outputs.0.clear();
            return self.with_bad_output(too_large());
        }
        self
    }

    /// Sets outputs from the contents of `$DATATASK_OUTPUT`: `KEY=VALUE` lines, of which the last
    /// for a key counts. A value of several lines lies between `KEY<<END` and `END`.
    /// A file that is malformed, or reaches [`Outputs::LIMIT`], turns a success
    /// into [`Reason::BadOutput`].
    pub fn with_output_file(mut self, contents: &[u8]) -> Self {
        if contents.len() >= Outputs::LIMIT {
            return self.with_bad_output(too_large());
        }
        let Ok(text) = str::from_utf8(contents) else {
            return self.with_bad_output("$DATATASK_OUTPUT is not UTF-8 text".to_owned());
        };
        let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        while let Some((number, line)) = lines.next() {
            match read_output(line, lines.by_ref().map(|(_, line)| line)) {
                Ok(output) => self.outputs.0.extend(output),
                Err(fault) => {
                    self =
                        self.with_bad_output(format!("line {number} of $DATATASK_OUTPUT {fault}"));
                }
            }
        }
        self
    }

    /// Whether the attempt succeeded.
    pub fn is_success(&self) -> bool {
        self.reason.is_none()
    }

    /// Why it failed, if it did.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// The program's exit code, if it has one.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    /// What went wrong, in words.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// The outputs that it set, whether or not it succeeded.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// When it ended, if the backend said.
    pub fn finished_at(&self) -> Option<DateTime<Utc>> {
        self.finished_at
    }

    pub(crate) fn hide(&mut self, masks: &Masks) {
        if let Some(message) = &mut self.message {
            masks.hide_in_text(message);
        }
        for (key, value) in &mut self.outputs.0 {
            if let Some(secret) = masks.secret_in(value) {
                self.masked.insert(key.clone(), secret.to_owned());
                masks.hide_in_text(value);
            }
        }
    }

    /// An earlier failure is the more useful one to report.
    fn with_bad_output(mut self, message: String) -> Self {
        if self.is_success() {
            self.reason = Some(Reason::BadOutput);
            self.message = Some(message);
        }
        self
    }
}

const KEY_RULE: &str = "a key is made of letters, digits, `_` and `-`";

/// The output that begins on `line`, unless that is blank.
fn read_output<'a>(
    line: &str,
    rest: impl Iterator<Item = &'a str>,
) -> Result<Option<(String, String)>, String> {
    let split = |separator| {
        line.split_once(separator)
            .filter(|(key, _)| is_output_key(key))
    };
    if let Some((key, value)) = split("=") {
        return Ok(Some((key.to_owned(), value.to_owned())));
    }
    if let Some((key, end)) = split("<<").filter(|(_, end)| !end.is_empty()) {
        let mut lines = Vec::new();
        for line in rest {
            if line == end {
                return Ok(Some((key.to_owned(), lines.join("\n"))));
            }
            lines.push(line);
        }
        return Err("begins a value that never ends: after it, write the word that follows `<<` on a line of its own".to_owned());
    }
    if line.trim().is_empty() {
        return Ok(None);
    }
    Err(format!(
        "is not KEY=VALUE: {KEY_RULE}, and a value of several lines lies between KEY<<END and END"
    ))
}

fn is_output_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

fn too_large() -> String {
    format!(
        "outputs must total under {} bytes: store large results elsewhere and output their address",
        Outputs::LIMIT
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_file_reads_the_same_with_crlf_a_bom_and_blank_lines() {
        let outcome = Outcome::exited(0).with_output_file(b"\xEF\xBB\xBFa=1\r\n\r\nb= x=y\r\na=2");
        assert!(outcome.is_success());
        let outputs: Vec<_> = outcome.outputs().iter().collect();
        assert_eq!(outputs, [("a", "2"), ("b", " x=y")]);
    }

    #[test]
    fn a_value_of_several_lines_is_read_whole_or_not_at_all() {
        let file = b"sql<<END\r\nx=1\r\n\r\n END\r\nEND\r\nempty<<.\n.\nshift=a<<b\n";
        let outcome = Outcome::exited(0).with_output_file(file);
        let outputs: Vec<_> = outcome.outputs().iter().collect();
        assert_eq!(
            outputs,
            [("empty", ""), ("shift", "a<<b"), ("sql", "x=1\n\n END")]
        );
        let unended = Outcome::exited(0).with_output_file(b"sql<<END\nx=1\n");
        assert_eq!(unended.reason(), Some(Reason::BadOutput));
        assert!(unended.outputs().is_empty());
    }

    #[test]
    fn the_limit_is_the_same_for_files_and_values() {
        for (length, fits) in [(4092, true), (4093, false)] {
            let value = "x".repeat(length);
            let file = format!("k={value}\n");
            let from_file = Outcome::success().with_output_file(file.as_bytes());
            assert_eq!(from_file.is_success(), fits);
            assert_eq!(Outcome::success().with_output("k", value), from_file);
        }
    }

    #[test]
    fn a_malformed_line_fails_a_success_but_does_not_hide_a_failure() {
        let malformed = Outcome::exited(0).with_output_file(b"a=1\noops\n");
        assert_eq!(malformed.reason(), Some(Reason::BadOutput));
        assert!(malformed.message().unwrap().starts_with("line 2 "));
        let failed = Outcome::exited(3).with_output_file(b"a=1\noops\n");
        assert_eq!(failed.reason(), Some(Reason::ExitCode));
        assert_eq!(failed.outputs().get("a"), Some("1"));
    }
}
