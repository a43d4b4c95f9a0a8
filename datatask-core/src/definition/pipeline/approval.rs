//! A step's `approval`.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::definition::json::{Node, Object, Read, Reader, WriteKeys};
use crate::definition::notes::Notes;
use crate::definition::problem::{At, Problems};
use crate::definition::rules::{check_printable, present};

/// A step that waits for a person to [decide](crate::RunHandle::decide). It holds no slot meanwhile,
/// and fails after a day unless the step has a `timeout`.
///
/// Who decided, and their comment, are its outputs `by` and `comment`.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Approval(Box<Fields>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Fields {
    message: Option<String>,
    groups: Vec<String>,
    notes: Notes,
}

impl Approval {
    /// One that asks this, which may take `${{ }}`.
    pub fn new(message: impl Into<String>) -> Self {
        let mut approval = Self::default();
        approval.0.message = present(message);
        approval
    }

    /// Adds to `groups`: whose members may decide. The engine knows no users, so that is for whoever
    /// takes their decisions to check.
    pub fn with_groups(mut self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.groups.extend(groups.into_iter().map(Into::into));
        self
    }

    /// `message`, as it is written.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// `groups`.
    pub fn groups(&self) -> &[String] {
        &self.0.groups
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        self.0.notes.check(at, problems);
        let at = at.key("groups");
        for (index, group) in self.groups().iter().enumerate() {
            if group.trim().is_empty() {
                problems.add(&at.index(index), "a group needs a name; write one");
            }
            check_printable(group, &at.index(index), problems);
        }
    }
}

impl Read for Approval {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        Some(Self(Box::new(Fields {
            message: object.get("message"),
            groups: object.get("groups").unwrap_or_default(),
            notes: object.finish(),
        })))
    }
}

impl Serialize for Approval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.optional("message", self.message())?;
        map.list("groups", self.groups())?;
        self.0.notes.write(&mut map)?;
        map.end()
    }
}
