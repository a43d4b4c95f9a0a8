//! The labels of a task or a pipeline.

use std::collections::BTreeMap;

use super::json::{Node, Read, Reader, Shape, WriteKeys};
use super::problem::{At, Problems, quoted};
use super::rules::{check_printable, present};

/// The `labels` of a manifest, which backends set on the container, Job and pod, or of a pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// Each key with its value, in the order of the keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn set(&mut self, key: String, value: String) {
        self.0.insert(key, value);
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        for (key, value) in self.iter() {
            if key.trim().is_empty() {
                problems.add(at, "a label has no key; write `key:value`");
            }
            check_printable(key, &at.key(key), problems);
            check_printable(value, &at.key(key), problems);
        }
    }

    pub(super) fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        // The platform reads only the short form, so it is used whenever it can say the same.
        let is_plain = |text: &str| text.trim() == text && !text.contains([',', ':']);
        if self
            .iter()
            .all(|(key, value)| is_plain(key) && is_plain(value))
        {
            let pairs: Vec<String> = self
                .iter()
                .map(|(key, value)| format!("{key}:{value}"))
                .collect();
            map.optional("labels", present(pairs.join(",")))
        } else {
            map.serialize_entry("labels", &self.0)
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut labels = BTreeMap::new();
        for pair in text
            .split(',')
            .map(str::trim)
            .filter(|pair| !pair.is_empty())
        {
            let (key, value) = pair
                .split_once(':')
                .ok_or_else(|| format!("{} is not a label; write `key:value`", quoted(pair)))?;
            if labels
                .insert(key.trim().to_owned(), value.trim().to_owned())
                .is_some()
            {
                return Err(format!("the label {} is repeated; keep one", quoted(key)));
            }
        }
        Ok(Self(labels))
    }
}

impl Read for Labels {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        match node.shape() {
            Shape::Object => {
                let labels = reader.members(node, at)?.into_iter().filter_map(|member| {
                    let value = String::read(member.value, &at.key(&member.key), reader)?;
                    Some((member.key.into_owned(), value))
                });
                Some(Self(labels.collect()))
            }
            Shape::List => {
                reader.accept(at, Err(node.instead_of("`\"app:x,tier:y\"` or an object")))
            }
            _ => reader.accept(at, node.text().and_then(|text| Self::parse(&text))),
        }
    }
}
