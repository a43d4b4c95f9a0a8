//! From the key paths of problems to lines and columns, in one walk of the document.

use std::collections::HashMap;

use super::Node;
use crate::definition::Problem;
use crate::definition::problem::{At, ancestors};

/// Places each problem at its key, or at the nearest one above it that is written, and sorts them.
pub(super) fn place(text: &str, root: Node<'_>, problems: &mut Vec<Problem>) {
    if problems.is_empty() {
        return;
    }
    let wanted = problems
        .iter()
        .flat_map(|problem| ancestors(problem.path()));
    let mut offsets = wanted.map(|path| (path.to_owned(), None)).collect();
    find(text, root, &At::Root, &mut offsets);

    let offset_of = |problem: &Problem| {
        let found = ancestors(problem.path()).find_map(|path| *offsets.get(path)?);
        found.unwrap_or(root.offset_in(text))
    };
    problems.sort_by_cached_key(offset_of);
    let mut cursor = Cursor::new(text.as_bytes());
    for problem in problems {
        problem.set_place(cursor.advance_to(offset_of(problem)));
    }
}

/// Descends only along wanted paths, which are as shallow as the formats.
fn find(text: &str, node: Node<'_>, at: &At<'_>, offsets: &mut HashMap<String, Option<usize>>) {
    let mut visit = |at: At<'_>, start: Node<'_>, value: Node<'_>| {
        if let Some(offset) = offsets.get_mut(&at.to_string()) {
            *offset = Some(start.offset_in(text));
            find(text, value, &at, offsets);
        }
    };
    for member in node.members().unwrap_or_default() {
        // An empty key at the top has the path of the whole document.
        if !member.key.is_empty() {
            visit(at.key(&member.key), member.written_key, member.value);
        }
    }
    let _not_a_list = node.items(|index, item| {
        visit(at.index(index), item, item);
        true
    });
}

/// Counts lines and characters through UTF-8 text, forwards only.
pub(super) struct Cursor<'a> {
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
