//! The file's `users` and `proxy`: who may use `serve`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::http::HeaderName;
use datatask_web::{Proxy, Role, TokenHash, User};
use serde::Deserialize;

use super::typed;
use super::yaml::{Member, Mistake};
use crate::args::{token, values};
use crate::failure::{Failure, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "keys with values, as `datatask token new` prints them")]
struct UserEntry {
    role: Role,
    #[serde(default)]
    groups: Vec<String>,
    token_hash: TokenHash,
}

/// `earlier` are those before it in the file.
pub fn user(member: &Member, earlier: &[(User, TokenHash)]) -> Result<(User, TokenHash), Mistake> {
    let name = values::user_name(&member.key).map_err(|why| Mistake::new(member.place, why))?;
    let entry: UserEntry = typed::read(&member.node)?;
    if let Some((other, _)) = earlier.iter().find(|(_, hash)| *hash == entry.token_hash) {
        let other = other.name();
        let why = format!("`{other}` has the same token; make another with `datatask token new`");
        return Err(Mistake::new(member.place, why));
    }
    let user = User::new(name, entry.role).with_groups(entry.groups);
    Ok((user, entry.token_hash))
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "keys with values, such as `secret: {env: PROXY_SECRET}`")]
pub struct ProxySettings {
    secret: SecretSource,
    #[serde(default)]
    roles: BTreeMap<String, Role>,
    default_role: Option<Role>,
    secret_header: Option<Header>,
    user_header: Option<Header>,
    groups_header: Option<Header>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "`{env: NAME}` or `{file: PATH}`, which keep the secret out of this file")]
struct SecretSource {
    env: Option<String>,
    file: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Header(HeaderName);

impl TryFrom<String> for Header {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let name = name.parse().map(Self);
        name.or(Err(
            "write the name of a header, such as `X-Forwarded-User`",
        ))
    }
}

impl ProxySettings {
    pub fn read(member: &Member) -> Result<Option<Self>, Mistake> {
        let Some(settings): Option<Self> = typed::read(&member.node)? else {
            return Ok(None);
        };
        let why = if settings.secret.env.is_some() == settings.secret.file.is_some() {
            "give `secret` either `env` or `file`"
        } else if settings.roles.is_empty() && settings.default_role.is_none() {
            "it would let nobody in; add `roles` or `default-role`"
        } else {
            return Ok(Some(settings));
        };
        Err(Mistake::new(member.place, why))
    }

    /// Reads the secret, which only `serve` needs. A file's path leads from `folder`.
    pub fn proxy(self, folder: &Path) -> Result<Proxy> {
        let mut proxy = Proxy::new(self.secret.read(folder)?);
        for (group, role) in self.roles {
            proxy = proxy.role(group, role);
        }
        if let Some(role) = self.default_role {
            proxy = proxy.default_role(role);
        }
        if let Some(Header(name)) = self.secret_header {
            proxy = proxy.secret_header(name);
        }
        if let Some(Header(name)) = self.user_header {
            proxy = proxy.user_header(name);
        }
        if let Some(Header(name)) = self.groups_header {
            proxy = proxy.groups_header(name);
        }
        Ok(proxy)
    }
}

impl SecretSource {
    fn read(self, folder: &Path) -> Result<String> {
        let text = match (self.file, self.env) {
            (Some(file), _) => std::fs::read_to_string(folder.join(file))
                .map_err(|error| format!("cannot read its file: {error}")),
            (None, name) => std::env::var(name.unwrap_or_default())
                .or(Err("its variable is not set".to_owned())),
        };
        let text = text.map_err(|why| Failure::invalid(format!("proxy.secret: {why}")))?;
        token::one_word(&text, "proxy.secret")
    }
}
