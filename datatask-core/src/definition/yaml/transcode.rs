//! Writes a YAML parser's events as JSON text, with aliases and `<<` expanded.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, Tag};

use super::explain::explain;
use super::place_of;
use crate::definition::Problem;
use crate::definition::json::{Node, Place, Shape, SourceMap};
use crate::definition::problem::quoted;

/// Twice what the formats allow, which leaves them to say where their own limit is passed.
const MAX_DEPTH: usize = 80;

/// Aliases may add this many times the file's size, within the two bounds.
const EXPANSION_FACTOR: usize = 50;
const LEAST_EXPANSION: usize = 4 << 20;
const MOST_EXPANSION: usize = 64 << 20;

pub(super) struct Transcoder<'a> {
    yaml: &'a str,
    json: String,
    map: SourceMap,
    /// The lists and objects that have not ended, outermost first.
    open: Vec<Collection>,
    /// The JSON of each value that has an anchor and has ended.
    anchors: HashMap<usize, String>,
    /// How many more bytes anchors and aliases may copy.
    allowance: usize,
}

struct Collection {
    /// Its offset in the JSON.
    start: usize,
    /// 0 for none.
    anchor: usize,
    next: Next,
    /// The JSON of its `<<` key's value.
    merged: Option<(String, Place)>,
}

/// What the next value in a collection is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Item,
    Key,
    Value,
    /// The value of the `<<` at this place.
    Merged(Place),
}

impl<'a> Transcoder<'a> {
    pub fn new(yaml: &'a str) -> Self {
        Self {
            yaml,
            json: String::with_capacity(yaml.len() + yaml.len() / 4),
            map: SourceMap::default(),
            open: Vec::new(),
            anchors: HashMap::new(),
            allowance: yaml
                .len()
                .saturating_mul(EXPANSION_FACTOR)
                .clamp(LEAST_EXPANSION, MOST_EXPANSION),
        }
    }

    pub fn run(mut self) -> Result<(String, SourceMap), Problem> {
        let mut document = (1, 1);
        for event in Parser::new_from_str(self.yaml) {
            let (event, span) = event.map_err(|error| explain(self.yaml, &error))?;
            let place = place_of(&span.start);
            match event {
                Event::DocumentStart(_) => document = place,
                Event::Nothing | Event::StreamStart | Event::StreamEnd | Event::DocumentEnd => {}
                // A `---` with nothing after it.
                Event::Scalar(text, ScalarStyle::Plain, 0, None)
                    if self.open.is_empty() && text.is_empty() => {}
                _ if self.open.is_empty() && !self.json.is_empty() => {
                    let why = "a second document starts here; give each definition its own file";
                    return Err(Problem::at(document, why));
                }
                Event::Scalar(text, style, anchor, tag) => {
                    check_tag(tag.as_deref(), "str", place)?;
                    self.scalar(
                        &text,
                        style == ScalarStyle::Plain && tag.is_none(),
                        anchor,
                        place,
                    )?;
                }
                Event::Alias(anchor) => self.alias(anchor, place)?,
                Event::SequenceStart(anchor, tag) => {
                    check_tag(tag.as_deref(), "seq", place)?;
                    self.open_collection(Next::Item, anchor, place)?;
                }
                Event::MappingStart(anchor, tag) => {
                    check_tag(tag.as_deref(), "map", place)?;
                    self.open_collection(Next::Key, anchor, place)?;
                }
                Event::SequenceEnd | Event::MappingEnd => self.close_collection(place)?,
            }
        }
        if self.json.is_empty() {
            return Err(Problem::at(
                (1, 1),
                "the file is empty; write a task or a pipeline",
            ));
        }
        Ok((self.json, self.map))
    }

    fn next(&self) -> Option<Next> {
        self.open.last().map(|collection| collection.next)
    }

    fn scalar(
        &mut self,
        text: &str,
        is_plain: bool,
        anchor: usize,
        place: Place,
    ) -> Result<(), Problem> {
        let is_key = self.next() == Some(Next::Key);
        if let Some(object) = self
            .open
            .last_mut()
            .filter(|_| is_key && is_plain && text == "<<")
        {
            if object.merged.is_some() {
                return Err(Problem::at(
                    place,
                    "`<<` is repeated; write one, with a list: `<<: [*a, *b]`",
                ));
            }
            object.next = Next::Merged(place);
            return Ok(());
        }
        let start = self.begin_value(place);
        let is_typed = is_plain && !is_key;
        if is_typed && matches!(text, "" | "~" | "null") {
            self.json.push_str("null");
        } else if is_typed && is_json_literal(text) {
            self.json.push_str(text);
        } else if text
            .bytes()
            .any(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
        {
            self.json
                .push_str(&serde_json::Value::from(text).to_string());
        } else {
            self.json.extend(["\"", text, "\""]);
        }
        self.end_value(start, anchor, place)
    }

    fn alias(&mut self, anchor: usize, place: Place) -> Result<(), Problem> {
        if self.next() == Some(Next::Key) {
            return Err(Problem::at(
                place,
                "an alias cannot be a key; to take its keys, write `<<: *name`",
            ));
        }
        let Some(length) = self.anchors.get(&anchor).map(String::len) else {
            return Err(Problem::at(
                place,
                "this alias is inside the value that it names; move it out",
            ));
        };
        self.spend(length, place)?;
        let start = self.begin_value(place);
        self.json.push_str(&self.anchors[&anchor]);
        self.end_value(start, 0, place)
    }

    fn open_collection(&mut self, next: Next, anchor: usize, place: Place) -> Result<(), Problem> {
        if self.next() == Some(Next::Key) {
            return Err(Problem::at(
                place,
                "a list or an object cannot be a key; if this is text, such as `{{ x }}`, put it in quotes",
            ));
        }
        if self.open.len() == MAX_DEPTH {
            return Err(Problem::at(place, crate::definition::TOO_DEEP));
        }
        let start = self.begin_value(place);
        self.json.push(if next == Next::Item { '[' } else { '{' });
        self.open.push(Collection {
            start,
            anchor,
            next,
            merged: None,
        });
        Ok(())
    }

    fn close_collection(&mut self, place: Place) -> Result<(), Problem> {
        let Some(Collection {
            start,
            anchor,
            next,
            merged,
        }) = self.open.pop()
        else {
            return Ok(());
        };
        self.json.push(if next == Next::Item { ']' } else { '}' });
        if let Some((merged, place)) = merged {
            self.merge(start, &merged, place)?;
        }
        self.end_value(start, anchor, place)
    }

    /// Adds to the object that has just ended the keys of `merged` that it lacks.
    fn merge(&mut self, start: usize, merged: &str, place: Place) -> Result<(), Problem> {
        let members = |object| {
            Node::members(object).map_err(|_| {
                Problem::at(
                    place,
                    "`<<` takes an object or a list of them, such as `<<: *name`",
                )
            })
        };
        let merged = Node::of_well_formed(merged);
        let mut sources = Vec::new();
        let is_list = merged.items(|_, source| {
            sources.push(source);
            true
        });
        if is_list.is_err() {
            sources.push(merged);
        }
        let own = members(Node::of_well_formed(&self.json[start..]))?;
        let mut taken: HashSet<_> = own.into_iter().map(|member| member.key).collect();
        let mut added = Vec::new();
        for source in sources {
            let mut members = members(source)?;
            // A key that one source repeats is kept twice, and is then refused as any other is.
            members.retain(|member| !taken.contains(&member.key));
            added.extend(members.iter().map(|member| {
                format!("{}:{}", member.written_key.source(), member.value.source())
            }));
            taken.extend(members.into_iter().map(|member| member.key));
        }
        if !added.is_empty() {
            self.json.pop();
            if !self.json.ends_with('{') {
                self.json.push(',');
            }
            self.map.mark(self.json.len(), place);
            self.json.extend([added.join(",").as_str(), "}"]);
        }
        Ok(())
    }

    /// Writes what comes before a key or a value, and returns its offset.
    fn begin_value(&mut self, place: Place) -> usize {
        match self.next() {
            Some(Next::Item | Next::Key) if !self.json.ends_with(['[', '{']) => self.json.push(','),
            Some(Next::Value) => self.json.push(':'),
            _ => {}
        }
        self.map.mark(self.json.len(), place);
        self.json.len()
    }

    fn end_value(&mut self, start: usize, anchor: usize, place: Place) -> Result<(), Problem> {
        if anchor != 0 {
            self.spend(self.json.len() - start, place)?;
            self.anchors.insert(anchor, self.json[start..].to_owned());
        }
        let Some(parent) = self.open.last_mut() else {
            return Ok(());
        };
        parent.next = match parent.next {
            Next::Item => Next::Item,
            Next::Key => Next::Value,
            Next::Value => Next::Key,
            Next::Merged(place) => {
                parent.merged = Some((self.json.split_off(start), place));
                self.map.truncate(start);
                Next::Key
            }
        };
        Ok(())
    }

    fn spend(&mut self, bytes: usize, place: Place) -> Result<(), Problem> {
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(|| {
            Problem::at(place, "aliases expand past the limit of 50 times the file's size (at least 4 MiB, at most 64 MiB); nest fewer, or share keys through `defaults` or a task")
        })?;
        Ok(())
    }
}

/// Whether JSON would spell a boolean or a number just so.
fn is_json_literal(text: &str) -> bool {
    matches!(text, "true" | "false")
        || (text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && text.ends_with(|c: char| c.is_ascii_digit())
            && Node::parse(text).is_ok_and(|node| node.shape() == Shape::Number))
}

/// Only the tag that says what a value is anyway, such as `!!str`, has a meaning here.
fn check_tag(tag: Option<&Tag>, allowed: &str, place: Place) -> Result<(), Problem> {
    match tag {
        Some(tag) if !(tag.is_yaml_core_schema() && tag.suffix == allowed) => {
            let why = format!(
                "the tag {} has no meaning here; remove it, or if it is text that starts with `!`, put it in quotes",
                quoted(&tag.suffix)
            );
            Err(Problem::at(place, why))
        }
        _ => Ok(()),
    }
}
