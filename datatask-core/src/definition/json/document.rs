//! A file of either syntax as well-formed JSON.

use std::borrow::Cow;

use super::locate::{self, Cursor};
use super::{Node, syntax};
use crate::definition::Problem;

/// A line and a column, both from 1.
pub(in crate::definition) type Place = (usize, usize);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Syntax {
    #[default]
    Json,
    #[cfg(feature = "yaml")]
    Yaml,
}

pub(super) struct Document<'a> {
    json: Cow<'a, str>,
    /// Only for JSON that is not the file's own text.
    map: Option<SourceMap>,
}

/// Where in a file each key and value of the JSON that was made from it starts.
#[derive(Default)]
pub(crate) struct SourceMap(Vec<(usize, Place)>);

#[cfg(feature = "yaml")]
impl SourceMap {
    /// The JSON from `offset` on comes from `place`. Offsets never decrease.
    pub fn mark(&mut self, offset: usize, place: Place) {
        self.0.push((offset, place));
    }

    /// Forgets the JSON from `offset` on.
    pub fn truncate(&mut self, offset: usize) {
        self.0
            .truncate(self.0.partition_point(|(start, _)| *start < offset));
    }
}

impl SourceMap {
    fn place_of(&self, offset: usize) -> Place {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        before.last().map_or((1, 1), |(_, place)| *place)
    }
}

impl<'a> Document<'a> {
    pub fn read(bytes: &'a [u8], syntax: Syntax) -> Result<Self, Problem> {
        let text = syntax::decode(bytes)?;
        let (json, map) = match syntax {
            Syntax::Json => {
                syntax::check(text)?;
                (text.into(), None)
            }
            #[cfg(feature = "yaml")]
            Syntax::Yaml => {
                let (json, map) = crate::definition::yaml::to_json(text)?;
                (json.into(), Some(map))
            }
        };
        Ok(Self { json, map })
    }

    pub fn root(&self) -> Node<'_> {
        Node::of_well_formed(self.json.trim_ascii())
    }

    /// Gives each problem its line and column, and its path as the file spells it.
    pub fn place<'p>(&self, problems: impl IntoIterator<Item = &'p mut Problem>) {
        let mut found = locate::find(&self.json, self.root(), problems.into_iter().collect());
        found.sort_by_key(|(offset, _)| *offset);
        let mut cursor = Cursor::new(self.json.as_bytes());
        for (offset, problem) in found {
            problem.set_place(match &self.map {
                Some(map) => map.place_of(offset),
                None => cursor.advance_to(offset),
            });
        }
    }
}
