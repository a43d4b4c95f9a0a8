//! A person or a program with a name.

use serde::Serialize;

use super::Role;

/// Someone who uses a dashboard. It serialises with a key for each method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use]
pub struct User {
    name: String,
    role: Role,
    groups: Vec<String>,
}

impl User {
    /// Runs, cancels, pauses and decisions record `name`. It must be 1 to 256 bytes with no control
    /// character, and not start with `local:`, or the user's requests are refused.
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            groups: Vec::new(),
        }
    }

    /// Adds groups, which an approval's `groups` may ask for.
    pub fn with_groups(mut self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.groups.extend(groups.into_iter().map(Into::into));
        self
    }

    /// The name that history shows.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the user may do.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The groups that the user is in.
    pub fn groups(&self) -> &[String] {
        &self.groups
    }

    /// `local:` marks commands that work on the store itself.
    pub(crate) fn has_valid_name(&self) -> bool {
        let name = &self.name;
        !name.trim().is_empty()
            && name.len() <= 256
            && !name.contains(char::is_control)
            && !name.starts_with("local:")
    }
}
