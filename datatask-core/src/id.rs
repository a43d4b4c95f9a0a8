//! Identities of runs and attempts.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Crockford's alphabet: no letters that read like digits.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// The identity of a run, unique across stores: up to 32 lower-case letters and digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(Arc<str>);

impl RunId {
    /// A new id of 80 random bits. Any short prefix is as good as unique.
    ///
    /// # Panics
    /// The operating system has no randomness to give.
    pub fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system has no randomness");
        let bits = u128::from_le_bytes(bytes);
        let id: String = (0..16)
            .map(|place| char::from(ALPHABET[(bits >> (5 * place)) as usize & 31]))
            .collect();
        Self(id.into())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl AsRef<str> for RunId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for RunId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        if (1..=32).contains(&text.len()) && text.bytes().all(legal) {
            Ok(Self(text.into()))
        } else {
            Err(ParseError::new(
                text,
                "a run id: up to 32 lower-case letters and digits",
            ))
        }
    }
}

impl TryFrom<String> for RunId {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

/// Text that is not the id, state or cursor that it was read as.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self {
            text: text.to_owned(),
            expected,
        }
    }
}

/// One try at one step of one run. It is the same after a restart.
///
/// It is serialised as an object with `run`, `step` and `number`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct AttemptId {
    run: RunId,
    step: Arc<str>,
    number: u32,
}

impl AttemptId {
    /// Attempt `number`, counted from 1, of `step` in `run`.
    pub fn new(run: RunId, step: impl Into<Arc<str>>, number: u32) -> Self {
        Self {
            run,
            step: step.into(),
            number,
        }
    }

    /// The run that it belongs to.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// The step's name, such as `build` or `load[3]`.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// Which try this is, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// A name for the attempt's container, Job or folder: a DNS label of at most 52 characters,
    /// which leaves room for a suffix. It is distinct for distinct attempts, and never changes
    /// between releases, since a newer engine finds an older one's workloads by it.
    pub fn workload_name(&self) -> String {
        dns_label(&self.step, &self.to_string())
    }
}

/// As much of `readable` as is legal and fits, then a hash of `unique`.
pub(crate) fn dns_label(readable: &str, unique: &str) -> String {
    let words = readable.split(|c: char| !c.is_ascii_alphanumeric());
    let mut name = String::from("dt");
    for word in words.filter(|word| !word.is_empty()) {
        name.push('-');
        name.push_str(word);
    }
    name.make_ascii_lowercase();
    name.truncate(31);
    if !name.ends_with('-') {
        name.push('-');
    }
    name + &hex(&Sha256::digest(unique)[..10])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len() * 2);
    for byte in bytes {
        let _ = write!(text, "{byte:02x}");
    }
    text
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.run, self.step, self.number)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn name(step: &str, number: u32) -> String {
        AttemptId::new("run1".parse().unwrap(), step, number).workload_name()
    }

    #[test]
    fn workload_names_are_legal_and_distinct() {
        let long = "x".repeat(300);
        let steps = ["a_b", "a-b", "A-B", "é", "ü", "load[1]", &long, &long[1..]];
        let names: HashSet<_> = steps
            .iter()
            .flat_map(|step| [name(step, 1), name(step, 2)])
            .collect();
        assert_eq!(names.len(), 16);
        for name in names {
            let legal = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
            assert!(name.len() <= 52 && name.bytes().all(legal), "{name}");
        }
    }

    #[test]
    fn workload_names_stay_the_same_between_releases() {
        assert_eq!(name("Load_All[3]", 2), "dt-load-all-3-cbcbbead25e44282749e");
    }

    #[test]
    fn random_ids_differ_and_parse_back() {
        let ids: HashSet<_> = (0..1000).map(|_| RunId::random()).collect();
        assert_eq!(ids.len(), 1000);
        assert!(ids.iter().all(|id| id.as_str().parse() == Ok(id.clone())));
        assert!("../x".parse::<RunId>().is_err());
    }
}
