//! YAML as a tree whose scalars are the text that was typed, each with its place.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Tag};

const MAX_DEPTH: usize = 16;

/// About how many bytes anchors and aliases may copy.
const MAX_EXPANSION: usize = 4 << 20;

/// A line and a column, from 1.
pub type Place = (usize, usize);

#[derive(Debug)]
pub struct Mistake {
    pub place: Place,
    pub message: String,
}

impl Mistake {
    pub fn new(place: Place, message: impl Into<String>) -> Self {
        Self {
            place,
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Member>),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub key: String,
    pub place: Place,
    pub node: Node,
}

impl Node {
    fn size(&self) -> usize {
        size_of::<Self>()
            + match &self.value {
                Value::Null => 0,
                Value::Text(text) => text.len(),
                Value::List(items) => items.iter().map(Self::size).sum(),
                Value::Map(members) => members.iter().map(|it| it.key.len() + it.node.size()).sum(),
            }
    }
}

/// The file's one document, which is null if there is none.
pub fn parse(text: &str) -> Result<Node, Mistake> {
    check_characters(text)?;
    let mut events = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| explain(text, &error))?;
        if !matches!(
            event,
            Event::Nothing
                | Event::StreamStart
                | Event::StreamEnd
                | Event::DocumentStart(_)
                | Event::DocumentEnd
        ) {
            events.push((event, place_of(&span.start)));
        }
    }
    let mut reader = Reader {
        events: events.into_iter(),
        anchors: HashMap::new(),
        allowance: MAX_EXPANSION,
    };
    let mut root = Node {
        place: (1, 1),
        value: Value::Null,
    };
    while let Some(node) = reader.node(0)? {
        match (&root.value, &node.value) {
            (_, Value::Null) => {}
            (Value::Null, _) => root = node,
            _ => {
                return Err(Mistake::new(
                    node.place,
                    "a second document starts here; keep one, and put what differs under `environments`",
                ));
            }
        }
    }
    Ok(root)
}

struct Reader<'a> {
    events: std::vec::IntoIter<(Event<'a>, Place)>,
    anchors: HashMap<usize, Node>,
    allowance: usize,
}

impl Reader<'_> {
    /// The next value, or `None` at the end of a collection or of the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Mistake> {
        let Some((event, place)) = self.events.next() else {
            return Ok(None);
        };
        if depth > MAX_DEPTH {
            return Err(Mistake::new(
                place,
                "this is nested deeper than any option; move it up",
            ));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                check_tag(tag.as_deref(), "str", place)?;
                let is_null = style == ScalarStyle::Plain
                    && tag.is_none()
                    && matches!(&*text, "" | "~" | "null");
                (
                    if is_null {
                        Value::Null
                    } else {
                        Value::Text(text.to_string())
                    },
                    anchor,
                )
            }
            Event::SequenceStart(anchor, tag) => {
                check_tag(tag.as_deref(), "seq", place)?;
                let mut items = Vec::new();
                while let Some(item) = self.node(depth + 1)? {
                    items.push(item);
                }
                (Value::List(items), anchor)
            }
            Event::MappingStart(anchor, tag) => {
                check_tag(tag.as_deref(), "map", place)?;
                (Value::Map(self.members(depth + 1)?), anchor)
            }
            Event::Alias(anchor) => {
                let Some(node) = self.anchors.get(&anchor).cloned() else {
                    return Err(Mistake::new(
                        place,
                        "this alias is inside the value that it names; move it out",
                    ));
                };
                self.spend(&node, place)?;
                (node.value, 0)
            }
            _ => return Ok(None),
        };
        let node = Node { place, value };
        if anchor != 0 {
            self.spend(&node, place)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    /// With those of `<<`, where the object lacks them.
    fn members(&mut self, depth: usize) -> Result<Vec<Member>, Mistake> {
        let mut members = Vec::new();
        let mut keys = HashSet::new();
        let mut merged = Vec::new();
        while let Some(Node { place, value }) = self.node(depth)?
            && let Some(node) = self.node(depth)?
        {
            let Value::Text(key) = value else {
                return Err(Mistake::new(place, "a key must be text; put it in quotes"));
            };
            if !keys.insert(key.clone()) {
                return Err(Mistake::new(
                    place,
                    format!("the key `{key}` is repeated; keep one"),
                ));
            }
            match node.value {
                Value::List(sources) if key == "<<" => merged = sources,
                _ if key == "<<" => merged = vec![node],
                _ => members.push(Member { key, place, node }),
            }
        }
        for source in merged {
            let Value::Map(more) = source.value else {
                return Err(Mistake::new(
                    source.place,
                    "`<<` takes an object or a list of them, such as `<<: *name`",
                ));
            };
            members.extend(more.into_iter().filter(|it| keys.insert(it.key.clone())));
        }
        Ok(members)
    }

    fn spend(&mut self, node: &Node, place: Place) -> Result<(), Mistake> {
        let left = self.allowance.checked_sub(node.size());
        self.allowance = left.ok_or_else(|| {
            Mistake::new(place, "aliases expand past the limit of 4 MiB; nest fewer")
        })?;
        Ok(())
    }
}

fn place_of(marker: &Marker) -> Place {
    (marker.line(), marker.col() + 1)
}

fn check_tag(tag: Option<&Tag>, allowed: &str, place: Place) -> Result<(), Mistake> {
    if tag.is_some_and(|tag| !tag.is_yaml_core_schema() || tag.suffix != allowed) {
        return Err(Mistake::new(
            place,
            "a tag has no meaning here; remove it, or put text that starts with `!` in quotes",
        ));
    }
    Ok(())
}

/// The parser would take a NUL for the end of the file, and a special space for a part of a key.
fn check_characters(text: &str) -> Result<(), Mistake> {
    for (number, line) in (1..).zip(text.lines()) {
        let content = line.trim_start_matches(' ');
        if content.starts_with('\u{a0}') {
            let place = (number, line.len() - content.len() + 1);
            return Err(Mistake::new(
                place,
                "this is a special space; indent with plain ones",
            ));
        }
        if let Some(index) = line.chars().position(|character| character == '\0') {
            return Err(Mistake::new(
                (number, index + 1),
                "the file holds a NUL; save it as UTF-8 text",
            ));
        }
    }
    Ok(())
}

fn explain(text: &str, error: &ScanError) -> Mistake {
    let place = place_of(error.marker());
    let line = text
        .lines()
        .nth(place.0.saturating_sub(1))
        .unwrap_or_default();
    let message = if error.info().contains("tab") || line.trim_start_matches(' ').starts_with('\t')
    {
        "not valid YAML: a tab cannot indent; use spaces".to_owned()
    } else {
        format!(
            "not valid YAML: {}; line the keys up, close each bracket and quote, and put text that holds `: ` or starts with `*` in quotes",
            error.info()
        )
    };
    Mistake::new(place, message)
}
