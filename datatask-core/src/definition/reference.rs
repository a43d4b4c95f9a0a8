//! The address of a task or pipeline.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Invalid;
use super::problem::quoted;

const MAX_BYTES: usize = 1024;

/// Names a task or pipeline by the path of its folder in the workspace, such as `analytics/dbt-run`.
///
/// It is normalised, and can never lead out of the workspace. `.` is the workspace's own folder.
///
/// ```
/// use datatask_core::definition::Reference;
///
/// let reference: Reference = "./analytics//dbt-run/".parse()?;
/// assert_eq!(reference.as_str(), "analytics/dbt-run");
/// assert!("../elsewhere".parse::<Reference>().is_err());
/// # Ok::<(), datatask_core::definition::Invalid>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference(Arc<str>);

impl Reference {
    /// The normalised path, with `/` between its parts.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Reference {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if is_plain(text) {
            return Ok(Self(text.into()));
        }
        let refuse = |why: &str| {
            Err(Invalid::because(format!(
                "the reference {} {why}; write the folder's path from the workspace, such as `analytics/dbt-run`",
                quoted(text)
            )))
        };
        let path = text.trim();
        let parts = || {
            path.split(['/', '\\'])
                .filter(|part| !matches!(*part, "" | "."))
        };
        let is_drive = |part: &str| matches!(part.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
        if path.is_empty() {
            return refuse("is empty");
        }
        if path.len() > MAX_BYTES {
            return refuse("is over the limit of 1,024 bytes");
        }
        if path.contains(char::is_control) {
            return refuse("holds a control character");
        }
        if path.starts_with(['/', '\\'])
            || parts().any(|part| part.trim() == ".." || is_drive(part))
        {
            return refuse("could leave the workspace");
        }
        if parts().any(|part| part.trim() != part) {
            return refuse("has a space beside a `/`");
        }
        let normal = parts().collect::<Vec<_>>().join("/");
        Ok(Self(if normal.is_empty() {
            ".".into()
        } else {
            normal.into()
        }))
    }
}

/// Whether `text` is surely valid and normal. Most are, and a large pipeline has one a step.
fn is_plain(text: &str) -> bool {
    let is_plain_byte = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let is_plain_part = |part: &[u8]| !part.is_empty() && part.iter().all(is_plain_byte);
    text.len() <= MAX_BYTES
        && text
            .as_bytes()
            .split(|byte| *byte == b'/')
            .all(is_plain_part)
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl AsRef<str> for Reference {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl From<&Reference> for Reference {
    fn from(reference: &Reference) -> Self {
        reference.clone()
    }
}

written_as_text!(Reference);
