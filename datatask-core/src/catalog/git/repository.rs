//! Which repository to serve, checked so that it is only ever data to `git`.

use std::fmt;
use std::str::FromStr;

use super::remote::Remote;
use crate::definition::{Invalid, quoted};

/// The name of a repository that is the workspace's root.
pub(super) const ROOT: &str = ".";

/// A Git repository, under the name that its references start with. One named `.` is the
/// workspace's root: its references have no prefix.
///
/// It parses from `NAME=URL[#REVISION]`. Credentials in the URL are left out of `Display`, `Debug`
/// and errors.
///
/// ```
/// use datatask_core::catalog::Repository;
///
/// let repository: Repository = "etl=https://ci:hunter2@example.com/etl.git#main".parse()?;
/// assert_eq!(repository.to_string(), "etl=https://***@example.com/etl.git#main");
/// # Ok::<(), datatask_core::Invalid>(())
/// ```
#[derive(Clone)]
pub struct Repository {
    name: String,
    pub(super) remote: Remote,
    revision: Option<String>,
}

impl Repository {
    /// The default branch of the repository at `url`: anything that `git fetch` takes, or a path.
    pub fn new(name: &str, url: &str) -> Result<Self, Invalid> {
        let is_legal = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if name.is_empty()
            || name.len() > 100
            || (name.starts_with('.') && name != ROOT)
            || !name.chars().all(is_legal)
        {
            // Not shown: it may be the start of a URL, with its credentials.
            return Err(Invalid::because(
                "a repository needs a name of up to 100 letters, digits, `-`, `_` and `.`, as in `etl=https://example.com/etl.git`, or `.` for the workspace's root",
            ));
        }
        let remote = Remote::new(url)
            .map_err(|why| Invalid::because(format!("the URL of the repository `{name}` {why}")))?;
        Ok(Self {
            name: name.to_owned(),
            remote,
            revision: None,
        })
    }

    /// Follows a branch or a tag, or stays at a commit given by its full id.
    pub fn with_revision(mut self, revision: &str) -> Result<Self, Invalid> {
        // These would make an option, a refspec or an expression of it.
        let is_special = |c: char| c.is_whitespace() || c.is_control() || ":*?[\\^~".contains(c);
        if revision.is_empty()
            || revision.starts_with(['-', '+'])
            || revision.contains(is_special)
            || revision.contains("..")
            || revision.contains("@{")
        {
            let shown = if revision.contains('@') {
                "this".to_owned()
            } else {
                quoted(revision)
            };
            return Err(Invalid::because(format!(
                "{shown} is not a revision of the repository `{}`; write a branch, a tag or a full commit id",
                self.name
            )));
        }
        self.revision = Some(revision.to_owned());
        Ok(self)
    }

    /// The first part of its references, or `.` for the workspace's root.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("HEAD")
    }
}

impl FromStr for Repository {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (name, rest) = text.trim().split_once('=').unwrap_or_default();
        let Some((url, revision)) = rest.rsplit_once('#') else {
            return Self::new(name, rest);
        };
        // A tag may hold `@`, but follows a whole URL. Otherwise the `#` was part of a password.
        let has_path = |(_, rest): (&str, &str)| rest.contains('/');
        if revision.contains('@') && !url.split_once("://").is_none_or(has_path) {
            return Err(Invalid::because(
                "a repository's URL has a `#` before its `@`; write `%23` for it",
            ));
        }
        Self::new(name, url)?.with_revision(revision)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.remote.shown())?;
        self.revision
            .iter()
            .try_for_each(|revision| write!(f, "#{revision}"))
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({self})")
    }
}
