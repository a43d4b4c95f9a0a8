//! From the key paths of problems to offsets, in one walk of the document.
//!
//! Checks name keys by their first spellings, and variables by their index in `env`. A file may use
//! the plain spellings, and an object for `env`, so paths are respelt here as they were written.

use std::collections::{HashMap, HashSet};

use super::Node;
use super::object::SPELLINGS;
use crate::definition::Problem;
use crate::definition::problem::{At, ancestors};

/// Each problem with the offset of its key, or of the nearest one above it that is written.
pub(super) fn find<'p>(
    text: &str,
    root: Node<'_>,
    problems: Vec<&'p mut Problem>,
) -> Vec<(usize, &'p mut Problem)> {
    if problems.is_empty() {
        return Vec::new();
    }
    let wanted = problems
        .iter()
        .flat_map(|problem| ancestors(problem.path()));
    let mut finder = Finder {
        text,
        keys: wanted.map(|path| (path.to_owned(), None)).collect(),
    };
    finder.walk(root, &At::Root, &At::Root);

    let locate = |problem: &'p mut Problem| {
        let path = problem.path();
        let nearest = ancestors(path)
            .find_map(|above| Some((above.len(), finder.keys.get(above)?.as_ref()?)));
        let Some((length, key)) = nearest else {
            return (root.offset_in(text), problem);
        };
        problem.set_path(format!("{}{}", key.path, &path[length..]));
        (key.offset, problem)
    };
    problems.into_iter().map(locate).collect()
}

struct Finder<'a> {
    text: &'a str,
    /// The paths that are wanted, and those that have been found.
    keys: HashMap<String, Option<WrittenKey>>,
}

struct WrittenKey {
    offset: usize,
    path: String,
}

impl Finder<'_> {
    /// Descends only along wanted paths, which are as shallow as the formats.
    fn walk(&mut self, node: Node<'_>, at: &At<'_>, written: &At<'_>) {
        let members = node.members().unwrap_or_default();
        let is_given = |key: &str| {
            members
                .iter()
                .any(|member| member.key == key && !member.value.is_blank())
        };
        let respelt: Vec<_> = SPELLINGS
            .into_iter()
            .filter(|(first, plain)| !is_given(first) && is_given(plain))
            .collect();
        let mut variables = HashSet::new();
        for member in &members {
            let (key, start, written) =
                (&*member.key, member.written_key, written.key(&member.key));
            let first_spelling = respelt
                .iter()
                .find(|(_, plain)| *plain == key)
                .map(|(first, _)| *first);
            // An empty key at the top has the path of the whole document.
            for key in first_spelling
                .into_iter()
                .chain([key])
                .filter(|key| !key.is_empty())
            {
                self.visit(&at.key(key), &written, start, member.value);
            }
            if matches!(at, At::Key(_, "env")) && variables.insert(key) {
                let at = at.index(variables.len() - 1);
                self.note(&at.key("name"), &written, start);
                self.note(&at.key("value"), &written, start);
                self.visit(&at, &written, start, member.value);
            }
        }
        let _not_a_list = node.items(|index, item| {
            self.visit(&at.index(index), &written.index(index), item, item);
            true
        });
    }

    fn visit(&mut self, at: &At<'_>, written: &At<'_>, start: Node<'_>, value: Node<'_>) {
        if self.note(at, written, start) {
            self.walk(value, at, written);
        }
    }

    /// Whether `at` is wanted.
    fn note(&mut self, at: &At<'_>, written: &At<'_>, start: Node<'_>) -> bool {
        let Some(key) = self.keys.get_mut(&at.to_string()) else {
            return false;
        };
        *key = Some(WrittenKey {
            offset: start.offset_in(self.text),
            path: written.to_string(),
        });
        true
    }
}

/// Counts lines and characters through UTF-8 text, forwards only.
pub(in crate::definition) struct Cursor<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
    column: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
            column: 1,
        }
    }

    pub fn advance_to(&mut self, offset: usize) -> (usize, usize) {
        for byte in &self.text[self.offset..offset] {
            match byte {
                b'\n' => (self.line, self.column) = (self.line + 1, 1),
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
        }
        self.offset = offset;
        (self.line, self.column)
    }
}
