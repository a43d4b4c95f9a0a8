//! Who a container's program runs as.

use std::fmt;
use std::str::FromStr;

use super::Invalid;
use super::problem::quoted;

/// Docker and Kubernetes both refuse a larger id.
const MAX_ID: u32 = i32::MAX as u32;

/// A manifest's `user`: a numeric user id, and maybe a group id. Written `1000` or `1000:1000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct User {
    uid: u32,
    gid: Option<u32>,
}

impl User {
    /// The user id.
    pub fn uid(self) -> u32 {
        self.uid
    }

    /// The group id, if one was given.
    pub fn gid(self) -> Option<u32> {
        self.gid
    }
}

impl FromStr for User {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let id = |part: &str| {
            let id = part.parse().ok().filter(|id| *id <= MAX_ID);
            id.ok_or_else(|| {
                let why = if part.starts_with(|c: char| c.is_alphabetic() || c == '_') {
                    "holds a name, but Kubernetes takes only numbers; write the ids that `id NAME` prints in the image"
                } else {
                    "is not a user; write ids from 0 to 2147483647"
                };
                Invalid::because(format!(
                    "{} {why}, such as `1000` or `1000:1000`",
                    quoted(text)
                ))
            })
        };
        let (uid, gid) = match text.trim().split_once(':') {
            Some((uid, gid)) => (id(uid)?, Some(id(gid)?)),
            None => (id(text.trim())?, None),
        };
        Ok(Self { uid, gid })
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gid {
            Some(gid) => write!(f, "{}:{gid}", self.uid),
            None => write!(f, "{}", self.uid),
        }
    }
}

written_as_text!(User);
