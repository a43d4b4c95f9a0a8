//! Definitions from JSON text, and back.

mod document;
mod leniency;
mod locate;
mod node;
mod object;
mod read;
mod syntax;
mod write;

use serde::Deserializer;
use serde::de::Error as _;

use super::file_name::default_name;
use super::problem::{At, Problems};
use super::{Definition, Invalid, Manifest, Pipeline, Problem};
use document::{Document, Syntax};
use leniency::IgnoredKeys;
pub(super) use node::{Node, Shape};
pub(super) use object::Object;
pub(super) use read::{Read, Reader};
pub(super) use write::{Entries, WriteKeys, to_line, to_text};
#[cfg(feature = "yaml")]
pub(super) use {
    document::{Place, SourceMap},
    locate::Cursor,
};

/// How to read a definition's text, for when [`Manifest::from_json`] and its like are too plain.
///
/// ```
/// use datatask_core::definition::ParseOptions;
///
/// let options = ParseOptions::new().file("manifest.json").allow_unknown_keys(true);
/// let parsed = options.manifest(r#"{"name": "load", "retrys": 3}"#)?;
/// assert_eq!(
///     parsed.warnings()[0].to_string(),
///     "manifest.json:1:18: retrys: unknown key; did you mean `retries`?",
/// );
/// # Ok::<(), datatask_core::Invalid>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ParseOptions {
    file: Option<String>,
    allow_unknown_keys: bool,
    syntax: Syntax,
}

/// A definition that was accepted, with what was ignored in it.
#[derive(Clone, Debug)]
pub struct Parsed<T> {
    value: T,
    warnings: Vec<Problem>,
}

impl<T> Parsed<T> {
    /// The definition.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The unknown keys that were allowed.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The definition, without its warnings.
    pub fn into_value(self) -> T {
        self.value
    }

    pub(crate) fn into_parts(self) -> (T, Vec<Problem>) {
        (self.value, self.warnings)
    }
}

/// A definition that has been read, and is yet to be checked.
pub(super) trait Draft: Read {
    type Checked;

    /// `None` comes with a problem.
    fn into_checked(self, problems: &mut Problems) -> Option<Self::Checked>;
}

impl ParseOptions {
    /// Strict JSON, naming no file.
    pub fn new() -> Self {
        Self::default()
    }

    /// The file that problems name.
    pub fn file(mut self, name: impl Into<String>) -> Self {
        self.file = Some(name.into());
        self
    }

    /// Reads YAML instead of JSON. A definition with no `name` then takes that of its
    /// [`file`](Self::file): `load` for `etl/load.task.yaml`.
    #[cfg(feature = "yaml")]
    pub fn yaml(mut self) -> Self {
        self.syntax = Syntax::Yaml;
        self
    }

    /// Makes unknown keys warnings instead of errors. They are dropped, and not written back.
    /// In JSON, so is a key that release 0.1.0 did not know, if its value does not fit it.
    pub fn allow_unknown_keys(mut self, allow: bool) -> Self {
        self.allow_unknown_keys = allow;
        self
    }

    /// Reads the text of a task's file.
    pub fn manifest(&self, text: impl AsRef<[u8]>) -> Result<Parsed<Manifest>, Invalid> {
        self.check::<Manifest>(&self.document(text.as_ref())?)
    }

    /// Reads the text of a pipeline's file.
    pub fn pipeline(&self, text: impl AsRef<[u8]>) -> Result<Parsed<Pipeline>, Invalid> {
        self.check::<super::pipeline::Fields>(&self.document(text.as_ref())?)
    }

    /// Reads either kind of file: one with a `tasks` key is a pipeline.
    pub fn definition(&self, text: impl AsRef<[u8]>) -> Result<Parsed<Definition>, Invalid> {
        fn widen(Parsed { value, warnings }: Parsed<impl Into<Definition>>) -> Parsed<Definition> {
            Parsed {
                value: value.into(),
                warnings,
            }
        }
        let document = self.document(text.as_ref())?;
        let members = document.root().members().unwrap_or_default();
        if members.iter().any(|member| member.key == "tasks") {
            self.check::<super::pipeline::Fields>(&document).map(widen)
        } else {
            self.check::<Manifest>(&document).map(widen)
        }
    }

    /// Gives lines and columns to `problems` with the definition that was read from `text`.
    pub(crate) fn place(&self, text: &[u8], problems: Vec<&mut Problem>) {
        if let Ok(document) = self.document(text) {
            document.place(problems);
        }
    }

    fn document<'a>(&self, bytes: &'a [u8]) -> Result<Document<'a>, Invalid> {
        Document::read(bytes, self.syntax)
            .map_err(|problem| Invalid::new(self.name_file(vec![problem])))
    }

    fn check<D: Draft>(&self, document: &Document<'_>) -> Result<Parsed<D::Checked>, Invalid> {
        let root = document.root();
        let placed = |mut problems: Problems| {
            document.place(&mut problems.list);
            problems
                .list
                .sort_by_key(|problem| (problem.line(), problem.column()));
            self.name_file(problems.into_list())
        };
        let problems = match self.read::<D>(root, IgnoredKeys::None) {
            Ok((value, reader)) => {
                let warnings = placed(reader.warnings);
                return Ok(Parsed { value, warnings });
            }
            Err(problems) => problems,
        };
        if self.allow_unknown_keys && self.syntax == Syntax::Json {
            for ignored_keys in IgnoredKeys::fallbacks(&problems.list) {
                if let Ok((value, reader)) = self.read::<D>(root, ignored_keys) {
                    let warnings = placed(leniency::warnings(problems, reader));
                    return Ok(Parsed { value, warnings });
                }
            }
        }
        Err(Invalid::new(placed(problems)))
    }

    fn read<D: Draft>(
        &self,
        root: Node<'_>,
        ignored_keys: IgnoredKeys,
    ) -> Result<(D::Checked, Reader), Problems> {
        let mut reader = Reader::new(self.allow_unknown_keys, ignored_keys);
        if self.syntax != Syntax::Json {
            reader.default_name = self.file.as_deref().and_then(default_name).map(Into::into);
        }
        let draft = D::read(root, &At::Root, &mut reader);
        let mut broken_rules = Problems::default();
        let value = draft.and_then(|draft| draft.into_checked(&mut broken_rules));
        reader.problems.append_rules(0, broken_rules);
        match value {
            Some(value) if reader.problems.list.is_empty() => Ok((value, reader)),
            _ => Err(reader.problems),
        }
    }

    fn name_file(&self, problems: Vec<Problem>) -> Vec<Problem> {
        match &self.file {
            Some(file) => problems
                .into_iter()
                .map(|problem| problem.in_file(file))
                .collect(),
            None => problems,
        }
    }
}

/// Reads a definition from any self-describing format, by the same rules as a file.
pub(super) fn deserialize<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    from_json: fn(Vec<u8>) -> Result<T, Invalid>,
) -> Result<T, D::Error> {
    let mut json = Vec::new();
    serde_transcode::transcode(deserializer, &mut serde_json::Serializer::new(&mut json))
        .map_err(D::Error::custom)?;
    // Lines of this text would mean nothing to the caller.
    from_json(json).map_err(|invalid| D::Error::custom(invalid.without_lines()))
}
