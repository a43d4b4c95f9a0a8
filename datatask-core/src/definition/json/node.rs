//! A JSON value as a slice of its document, taken apart only when asked.
//!
//! The slice's address gives the value's place, numbers keep their text, and no tree is built.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

/// Well-formed JSON, with no space around it.
#[derive(Clone, Copy)]
pub(in crate::definition) struct Node<'a>(&'a str);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::definition) enum Shape {
    Null,
    Boolean,
    Number,
    Text,
    List,
    Object,
}

pub(in crate::definition) struct Member<'a> {
    pub key: Cow<'a, str>,
    pub written_key: Node<'a>,
    pub value: Node<'a>,
}

impl<'a> Node<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text).map(Self::new)
    }

    /// For text that has been parsed, or was written as JSON.
    pub fn of_well_formed(text: &'a str) -> Self {
        Self(text)
    }

    fn new(raw: &'a RawValue) -> Self {
        Self(raw.get())
    }

    pub fn source(self) -> &'a str {
        self.0
    }

    pub fn offset_in(self, document: &str) -> usize {
        self.0.as_ptr().addr() - document.as_ptr().addr()
    }

    pub fn shape(self) -> Shape {
        match self.0.as_bytes().first() {
            Some(b'{') => Shape::Object,
            Some(b'[') => Shape::List,
            Some(b'"') => Shape::Text,
            Some(b't' | b'f') => Shape::Boolean,
            Some(b'n') => Shape::Null,
            _ => Shape::Number,
        }
    }

    /// Whether it stands for an absent key.
    pub fn is_blank(self) -> bool {
        matches!(self.0, "null" | r#""""#)
    }

    /// A string's content, or a number or boolean as it was written.
    pub fn text(self) -> Result<Cow<'a, str>, String> {
        match self.shape() {
            Shape::Number | Shape::Boolean => Ok(Cow::Borrowed(self.0)),
            Shape::Text if !self.0.contains('\\') => {
                Ok(Cow::Borrowed(&self.0[1..self.0.len() - 1]))
            }
            Shape::Text => serde_json::from_str(self.0).map(Cow::Owned).map_err(|_| {
                "a `\\u` escape is half of a surrogate pair; write the character itself".to_owned()
            }),
            _ => Err(self.instead_of("text")),
        }
    }

    pub fn members(self) -> Result<Vec<Member<'a>>, String> {
        let mut pairs = Vec::new();
        if self.shape() != Shape::Object
            || Deserializer::from_str(self.0)
                .deserialize_map(Pairs(&mut pairs))
                .is_err()
        {
            return Err(self.instead_of("an object in `{ }`"));
        }
        let member = |(written_key, value): (Node<'a>, _)| {
            Ok(Member {
                key: written_key.text()?,
                written_key,
                value,
            })
        };
        pairs.into_iter().map(member).collect()
    }

    /// Visits the items of a list with their positions, for as long as `visit` returns true.
    pub fn items(self, visit: impl FnMut(usize, Node<'a>) -> bool) -> Result<(), String> {
        if self.shape() != Shape::List {
            return Err(self.instead_of("a list in `[ ]`"));
        }
        // The text is well formed, so the only error is that of stopping early.
        let _ = Deserializer::from_str(self.0).deserialize_seq(Items(visit));
        Ok(())
    }

    /// False only for a list of more than `limit` items.
    pub fn has_at_most(self, limit: usize) -> bool {
        let mut fits = true;
        if self.0.len() > 2 * limit {
            let _not_a_list = self.items(|index, _| {
                fits = index < limit;
                fits
            });
        }
        fits
    }

    pub fn instead_of(self, expected: &str) -> String {
        let found = match self.shape() {
            Shape::Null => "null",
            Shape::Boolean => self.0,
            Shape::Number => "a number",
            Shape::Text => "text",
            Shape::List => "a list",
            Shape::Object => "an object",
        };
        format!("this is {found}; write {expected}")
    }
}

struct Pairs<'v, 'a>(&'v mut Vec<(Node<'a>, Node<'a>)>);

impl<'a> Visitor<'a> for Pairs<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.0.push((Node::new(key), Node::new(value)));
        }
        Ok(())
    }
}

struct Items<F>(F);

impl<'a, F: FnMut(usize, Node<'a>) -> bool> Visitor<'a> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<(), S::Error> {
        let mut index = 0;
        while let Some(item) = items.next_element()?
            && self.0(index, Node::new(item))
        {
            index += 1;
        }
        Ok(())
    }
}
