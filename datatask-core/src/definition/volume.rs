//! The volumes of a task.

use std::collections::HashSet;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::json::{Node, Object, Read, Reader, WriteKeys};
use super::names;
use super::notes::Notes;
use super::problem::{At, Problems, quoted};

/// One entry of `volumes`: a Docker volume or a PersistentVolumeClaim, and where it is mounted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    name: String,
    path: String,
    read_only: bool,
    notes: Notes,
}

impl Volume {
    /// Mounts the volume `name` at the absolute `path`, for reading and writing.
    pub fn new(name: impl Into<String>, path: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            path: path.into(),
            read_only: false,
            notes: Notes::default(),
        }
    }

    /// Sets `read-only`.
    pub fn with_read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// The volume's name. In a valid manifest it is never a path of the host.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn name_mut(&mut self) -> &mut String {
        &mut self.name
    }

    /// Where the container sees it.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether the container may only read it.
    pub fn read_only(&self) -> bool {
        self.read_only
    }
}

pub(super) fn check(volumes: &[Volume], at: &At<'_>, problems: &mut Problems) {
    let mut mounted = HashSet::new();
    for (
        index,
        Volume {
            name, path, notes, ..
        },
    ) in volumes.iter().enumerate()
    {
        let at = at.index(index);
        if name.starts_with(['/', '.', '~']) {
            problems.add(
                &at.key("name"),
                "a folder of the host cannot be mounted; name a volume or a claim",
            );
        } else {
            names::check(name, &at.key("name"), problems);
        }
        let parts: Vec<&str> = path
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        let is_odd = parts.is_empty()
            || parts.contains(&"..")
            || path.contains(|c: char| c == ':' || c.is_control());
        if !path.starts_with('/') || is_odd {
            problems.add(&at.key("path"), format_args!("nothing can be mounted at {}; write an absolute path with no `..` or `:`, such as `/data`", quoted(path)));
        } else if !mounted.insert(parts) {
            problems.add(
                &at.key("path"),
                format_args!(
                    "another volume is mounted at {}; choose another path",
                    quoted(path)
                ),
            );
        }
        notes.check(&at, problems);
    }
}

impl Read for Vec<Volume> {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        reader.list(node, at, || Volume::new("", ""))
    }
}

impl Read for Volume {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        Some(Self {
            name: object.get("name").unwrap_or_default(),
            path: object.get("path").unwrap_or_default(),
            read_only: object.get("read-only").unwrap_or_default(),
            notes: object.finish(),
        })
    }
}

impl Serialize for Volume {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("path", &self.path)?;
        map.flag("read-only", self.read_only)?;
        self.notes.write(&mut map)?;
        map.end()
    }
}
