//! `produces` and `consumes`, and the names of datasets.

use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::duration::{Span, check_timeout};
use super::json::{Node, Object, Read, Reader, Shape, WriteKeys};
use super::notes::Notes;
use super::problem::{At, Problems, quoted};
use super::template::is_template;

const MAX_NAME_BYTES: usize = 512;

/// An entry of `produces`: a dataset that a step updates when it succeeds. A name that ends in `*`
/// updates nothing itself, and admits the datasets that the job reports.
///
/// ```
/// use datatask_core::Manifest;
/// use datatask_core::definition::Produces;
/// use std::time::Duration;
///
/// let load = Manifest::builder("load")
///     .produces(["raw.customers"])
///     .produces([Produces::new("raw.orders").with_max_age(Duration::from_hours(26))])
///     .build()?;
/// # Ok::<(), datatask_core::Invalid>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Produces {
    name: String,
    max_age: Option<Duration>,
    notes: Notes,
}

impl Produces {
    /// A dataset that is never stale.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            max_age: None,
            notes: Notes::default(),
        }
    }

    /// Sets `max-age`: how long after its latest scheduled time the dataset is stale.
    pub fn with_max_age(mut self, max_age: Duration) -> Self {
        self.max_age = Some(max_age);
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn max_age(&self) -> Option<Duration> {
        self.max_age
    }

    pub(crate) fn is_pattern(&self) -> bool {
        self.name.ends_with('*')
    }
}

impl<T: Into<String>> From<T> for Produces {
    fn from(name: T) -> Self {
        Self::new(name)
    }
}

/// The datasets that a task or a step writes and reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DatasetKeys {
    pub produces: Vec<Produces>,
    pub consumes: Vec<String>,
}

impl DatasetKeys {
    pub fn is_empty(&self) -> bool {
        self.produces.is_empty() && self.consumes.is_empty()
    }

    pub(super) fn read(object: &mut Object<'_, '_>) -> Self {
        Self {
            produces: object.get_new("produces").unwrap_or_default(),
            consumes: object.get_new("consumes").unwrap_or_default(),
        }
    }

    pub(super) fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        map.list("produces", &self.produces)?;
        map.list("consumes", &self.consumes)
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        let list = at.key("produces");
        for (index, entry) in self.produces.iter().enumerate() {
            let at = list.index(index);
            check_pattern(&entry.name, &at, problems);
            check_timeout(entry.max_age, &at.key("max-age"), problems);
            entry.notes.check(&at, problems);
        }
        for (index, name) in self.consumes.iter().enumerate() {
            check_name(name, &at.key("consumes").index(index), problems);
        }
    }
}

/// Whether `pattern` is `name`, or ends in a `*` that stands for the rest of it.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => pattern == name,
    }
}

/// The error says why `name` cannot be a dataset's.
pub(crate) fn validate_name(name: &str) -> Result<(), String> {
    let fix = if is_template(name) {
        "`${{ }}` is not filled in here, so write the name itself, or produce `raw.*` and have the job report it"
    } else if name.contains('*') {
        "only `produces` and a trigger take a `*`, and only at the end"
    } else if name.is_empty() || name.len() > MAX_NAME_BYTES || name.trim() != name {
        "write 1 to 512 bytes, with no space at either end"
    } else if name.contains(char::is_control) {
        "remove its control character"
    } else {
        return Ok(());
    };
    Err(format!("{} cannot name a dataset; {fix}", quoted(name)))
}

pub(super) fn check_name(name: &str, at: &At<'_>, problems: &mut Problems) {
    if let Err(message) = validate_name(name) {
        problems.add(at, message);
    }
}

pub(super) fn check_pattern(pattern: &str, at: &At<'_>, problems: &mut Problems) {
    if pattern != "*" {
        check_name(pattern.strip_suffix('*').unwrap_or(pattern), at, problems);
    }
}

impl Read for Produces {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        if node.shape() != Shape::Object {
            return String::read(node, at, reader).map(Self::new);
        }
        let mut object = Object::open(node, at, reader)?;
        Some(Self {
            name: object.get("name").unwrap_or_default(),
            max_age: object.get("max-age").map(|Span(it)| it),
            notes: object.finish(),
        })
    }
}

impl Read for Vec<Produces> {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        reader.list(node, at, || Produces::new("*"))
    }
}

impl Serialize for Produces {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == Self::new(&self.name) {
            return serializer.serialize_str(&self.name);
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        map.optional("max-age", self.max_age.map(Span))?;
        self.notes.write(&mut map)?;
        map.end()
    }
}
