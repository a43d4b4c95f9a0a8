//! Values of the plain types, with the coercions that files allow.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::{Number, Value};

use super::leniency::IgnoredKeys;
use super::node::{Member, Node, Shape};
use crate::definition::problem::{At, Problems, quoted};
use crate::definition::rules::{MAX_DEPTH, TOO_DEEP};

pub(in crate::definition) struct Reader {
    pub problems: Problems,
    pub warnings: Problems,
    pub allow_unknown_keys: bool,
    pub ignored_keys: IgnoredKeys,
    /// One for each key that `ignored_keys` made it pass over.
    pub ignored: Problems,
    pub default_name: Option<String>,
}

/// A type that a JSON value can be read as.
pub(in crate::definition) trait Read: Sized {
    /// `None` comes with a problem.
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self>;
}

impl Reader {
    pub fn new(allow_unknown_keys: bool, ignored_keys: IgnoredKeys) -> Self {
        Self {
            problems: Problems::default(),
            warnings: Problems::default(),
            allow_unknown_keys,
            ignored_keys,
            ignored: Problems::default(),
            default_name: None,
        }
    }

    pub fn accept<T>(&mut self, at: &At<'_>, result: Result<T, impl Display>) -> Option<T> {
        result
            .map_err(|message| self.problems.add(at, message))
            .ok()
    }

    pub fn text<'a>(&mut self, node: Node<'a>, at: &At<'_>) -> Option<Cow<'a, str>> {
        self.accept(at, node.text())
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self, node: Node<'_>, at: &At<'_>) -> Option<T> {
        let text = self.text(node, at)?;
        self.accept(at, text.parse())
    }

    /// The members of an object, less those that repeat a key.
    pub fn members<'a>(&mut self, node: Node<'a>, at: &At<'_>) -> Option<Vec<Member<'a>>> {
        const QUICKER_TO_SCAN: usize = 16;
        let mut members = self.accept(at, node.members())?;
        let repeats = |index: usize| {
            members[..index]
                .iter()
                .any(|earlier| earlier.key == members[index].key)
        };
        if members.len() > QUICKER_TO_SCAN || (1..members.len()).any(repeats) {
            let mut seen = HashSet::new();
            members.retain(|member| {
                let is_new = seen.insert(member.key.clone());
                if !is_new {
                    self.problems
                        .add(&at.key(&member.key), "this key is repeated; keep one");
                }
                is_new
            });
        }
        Some(members)
    }

    /// Visits the items of a list, giving up once there are too many problems to report.
    pub fn items<'a>(
        &mut self,
        node: Node<'a>,
        at: &At<'_>,
        mut visit: impl FnMut(Node<'a>, &At<'_>, &mut Self),
    ) -> Option<()> {
        let visited = node.items(|index, item| {
            visit(item, &at.index(index), self);
            self.problems.left_out == 0
        });
        self.accept(at, visited)
    }

    /// A list in which `blank` holds the place of each bad item, so that later paths stay right.
    pub fn list<T: Read>(
        &mut self,
        node: Node<'_>,
        at: &At<'_>,
        blank: impl Fn() -> T,
    ) -> Option<Vec<T>> {
        let mut list = Vec::new();
        self.items(node, at, |item, at, reader| {
            list.push(T::read(item, at, reader).unwrap_or_else(&blank))
        })?;
        Some(list)
    }

    /// Any JSON. Repeated keys are errors here too.
    fn value(&mut self, node: Node<'_>, at: &At<'_>, depth: usize) -> Option<Value> {
        Some(match node.shape() {
            Shape::Null => Value::Null,
            Shape::Boolean => Value::Bool(node.source() == "true"),
            Shape::Number => Value::Number(self.accept(at, number(node.source()))?),
            Shape::Text => Value::String(self.text(node, at)?.into_owned()),
            Shape::List | Shape::Object if depth == MAX_DEPTH => {
                return self.accept(at, Err(TOO_DEEP));
            }
            Shape::List => {
                let mut list = Vec::new();
                self.items(node, at, |item, at, reader| {
                    list.extend(reader.value(item, at, depth + 1))
                })?;
                Value::Array(list)
            }
            Shape::Object => {
                let entries = self.members(node, at)?.into_iter().filter_map(|member| {
                    let value = self.value(member.value, &at.key(&member.key), depth + 1)?;
                    Some((member.key.into_owned(), value))
                });
                Value::Object(entries.collect())
            }
        })
    }
}

/// Through the standard library, whose floats read back exactly as they were written.
fn number(text: &str) -> Result<Number, &'static str> {
    let whole = text
        .parse::<u64>()
        .map(Number::from)
        .or_else(|_| text.parse::<i64>().map(Number::from));
    let number = whole.ok().or_else(|| Number::from_f64(text.parse().ok()?));
    number.ok_or("this number is too large; put it in quotes")
}

impl Read for Value {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        reader.value(node, at, 0)
    }
}

impl Read for String {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        reader.text(node, at).map(Cow::into_owned)
    }
}

impl Read for Vec<String> {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        if node.shape() == Shape::Text {
            return reader.accept(
                at,
                Err(node.instead_of(
                    "a list with an item for each word or name, such as `[\"a\", \"b\"]`",
                )),
            );
        }
        reader.list(node, at, String::new)
    }
}

impl Read for bool {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let text = reader.accept(
            at,
            node.text().map_err(|_| node.instead_of("true or false")),
        )?;
        let parsed = text.trim().to_ascii_lowercase().parse();
        reader.accept(
            at,
            parsed.map_err(|_| format!("{} is neither true nor false", quoted(&text))),
        )
    }
}

macro_rules! read_whole_numbers {
    ($($type:ty),+) => {$(
        impl Read for $type {
            fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
                let text = reader.accept(at, node.text().map_err(|_| node.instead_of("a whole number")))?;
                // Programs that write JSON often turn 3 into 3.0.
                let parsed = text.trim().strip_suffix(".0").unwrap_or(text.trim()).parse();
                let refusal = |_| format!("{} is not a whole number from 0 to {}", quoted(&text), Self::MAX);
                reader.accept(at, parsed.map_err(refusal))
            }
        }
    )+};
}

read_whole_numbers!(u16, u32, u64);
