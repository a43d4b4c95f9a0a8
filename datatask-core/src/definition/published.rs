//! How a service is exposed.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::json::{Node, Object, Read, Reader, WriteKeys};
use super::notes::Notes;
use super::problem::{At, Problems, quoted};
use super::rules::check_printable;

/// A service's `published` key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Published {
    prefix: Option<String>,
    rewrite: Option<String>,
    access: Option<String>,
    bypass_auth: bool,
    timeout_ms: Option<u64>,
    sticky_sessions: bool,
    notes: Notes,
}

impl Published {
    /// Publishes under `prefix`, behind authentication.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self {
            prefix: super::rules::present(prefix),
            ..Self::default()
        }
    }

    /// Sets `rewrite`.
    pub fn with_rewrite(mut self, rewrite: impl Into<String>) -> Self {
        self.rewrite = super::rules::present(rewrite);
        self
    }

    /// Sets `access`.
    pub fn with_access(mut self, group: impl Into<String>) -> Self {
        self.access = super::rules::present(group);
        self
    }

    /// Sets `bypass_auth`.
    pub fn with_bypass_auth(mut self, bypass: bool) -> Self {
        self.bypass_auth = bypass;
        self
    }

    /// Sets `timeout_ms`.
    pub fn with_timeout_ms(mut self, milliseconds: u64) -> Self {
        self.timeout_ms = Some(milliseconds);
        self
    }

    /// Sets `sticky_sessions`.
    pub fn with_sticky_sessions(mut self, sticky: bool) -> Self {
        self.sticky_sessions = sticky;
        self
    }

    /// The path under which requests reach the service. It starts with `/`.
    pub fn prefix(&self) -> Option<&str> {
        self.prefix.as_deref()
    }

    /// What replaces the prefix in the requests that the service sees.
    pub fn rewrite(&self) -> Option<&str> {
        self.rewrite.as_deref()
    }

    /// The group whose members may call the service.
    pub fn access(&self) -> Option<&str> {
        self.access.as_deref()
    }

    /// Whether anyone may call it, with no authentication.
    pub fn bypass_auth(&self) -> bool {
        self.bypass_auth
    }

    /// How long a request may take, in milliseconds.
    pub fn timeout_ms(&self) -> Option<u64> {
        self.timeout_ms
    }

    /// Whether a client keeps reaching the same replica.
    pub fn sticky_sessions(&self) -> bool {
        self.sticky_sessions
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        for (key, path) in [("prefix", self.prefix()), ("rewrite", self.rewrite())] {
            let is_odd = |path: &&str| {
                !path.starts_with('/')
                    || path.contains(|c: char| c.is_whitespace() || c.is_control())
            };
            if let Some(path) = path.filter(is_odd) {
                problems.add(
                    &at.key(key),
                    format_args!(
                        "{} is not a URL's path; start it with `/`, and leave out spaces",
                        quoted(path)
                    ),
                );
            }
        }
        check_printable(
            self.access().unwrap_or_default(),
            &at.key("access"),
            problems,
        );
    }
}

impl Read for Published {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        Some(Self {
            prefix: object.get("prefix"),
            rewrite: object.get("rewrite"),
            access: object.get("access"),
            bypass_auth: object.get("bypass_auth").unwrap_or_default(),
            timeout_ms: object.get("timeout_ms"),
            sticky_sessions: object.get("sticky_sessions").unwrap_or_default(),
            notes: object.finish(),
        })
    }
}

impl Serialize for Published {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.optional("prefix", self.prefix())?;
        map.optional("rewrite", self.rewrite())?;
        map.optional("access", self.access())?;
        map.flag("bypass_auth", self.bypass_auth)?;
        map.optional("timeout_ms", self.timeout_ms)?;
        map.flag("sticky_sessions", self.sticky_sessions)?;
        self.notes.write(&mut map)?;
        map.end()
    }
}
