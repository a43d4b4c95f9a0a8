//! Single sign-on by a proxy's headers.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, HeaderName};

use super::{Role, User};
use crate::error::{Cause, Result};
use crate::guard::Token;

/// A proxy that signs people in, and names them in headers.
///
/// Its headers are trusted only beside its secret. It must replace any that a client has sent.
///
/// ```
/// use datatask_web::{Proxy, Role};
///
/// # let secret = "0f6c1b0e9d7a4c35b8e2";
/// let proxy = Proxy::new(secret).role("data-team", Role::Operator).default_role(Role::Viewer);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Proxy {
    secret: Token,
    roles: BTreeMap<String, Role>,
    default_role: Option<Role>,
    secret_header: HeaderName,
    user_header: HeaderName,
    groups_header: HeaderName,
}

impl Proxy {
    /// One that sends `secret` with each request. An empty secret lets nobody in.
    pub fn new(secret: impl AsRef<str>) -> Self {
        Self {
            secret: Token::new(secret.as_ref()),
            roles: BTreeMap::new(),
            default_role: None,
            secret_header: HeaderName::from_static("x-datatask-secret"),
            user_header: HeaderName::from_static("x-forwarded-user"),
            groups_header: HeaderName::from_static("x-forwarded-groups"),
        }
    }

    /// Gives the members of `group` this role. A person has the highest role that applies.
    pub fn role(mut self, group: impl Into<String>, role: Role) -> Self {
        self.roles.insert(group.into(), role);
        self
    }

    /// Gives this role to everyone whom the proxy names. Without it, those with no role are refused.
    pub fn default_role(mut self, role: Role) -> Self {
        self.default_role = Some(role);
        self
    }

    /// The header with the secret, in place of `X-DataTask-Secret`.
    pub fn secret_header(mut self, name: HeaderName) -> Self {
        self.secret_header = name;
        self
    }

    /// The header with the person's name, in place of `X-Forwarded-User`.
    pub fn user_header(mut self, name: HeaderName) -> Self {
        self.user_header = name;
        self
    }

    /// The header with their groups, separated by commas, in place of `X-Forwarded-Groups`.
    pub fn groups_header(mut self, name: HeaderName) -> Self {
        self.groups_header = name;
        self
    }

    pub(crate) fn given_secret<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        str::from_utf8(headers.get(&self.secret_header)?.as_bytes()).ok()
    }

    pub(crate) fn has_secret(&self, given: &str) -> bool {
        self.secret.matches(given)
    }

    /// Whom a request with the right secret names. A proxy names nobody when it lets a token through.
    pub(crate) fn user(&self, headers: &HeaderMap) -> Result<Option<User>> {
        let name = only_value(headers, &self.user_header)?;
        if name.is_empty() {
            return Ok(None);
        }
        let groups = only_value(headers, &self.groups_header)?.split(',');
        let groups: Vec<_> = groups.map(str::trim).filter(|it| !it.is_empty()).collect();
        let roles = groups.iter().filter_map(|group| self.roles.get(*group));
        let role = roles.chain(&self.default_role).max().ok_or_else(|| {
            Cause::Forbidden.because(format!("{name} is in no group that has a role here"))
        })?;
        Ok(Some(User::new(name, *role).with_groups(groups)))
    }
}

/// A second value means that the proxy has added its own to the client's. A missing one is empty.
fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<&'a str> {
    let mut values = headers.get_all(name).iter();
    let first = values
        .next()
        .map_or(Ok(""), |it| str::from_utf8(it.as_bytes()));
    match (first, values.next()) {
        (Ok(text), None) => Ok(text.trim()),
        _ => Err(Cause::Forbidden.because(format!(
            "the proxy must send the header {name} once, as UTF-8 text, in place of any from the client"
        ))),
    }
}
