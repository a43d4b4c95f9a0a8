//! Who may use the dashboard and the API.

use std::net::SocketAddr;

use datatask_web::{Dashboard, Proxy, TokenHash, User};

use crate::args::{self, Global, token};
use crate::failure::{Failure, Result};

pub struct Access {
    token: Option<String>,
    users: Vec<(User, TokenHash)>,
    proxy: Option<Proxy>,
}

impl Access {
    /// Refuses to be open to all on any address but loopback.
    pub fn read(global: &Global, listen: SocketAddr) -> Result<Self> {
        let settings = args::settings();
        let (has_users_key, proxy) = (settings.users.is_some(), settings.proxy.flatten());
        let access = Self {
            token: token::read(global.token_file.as_deref())?,
            users: settings.users.unwrap_or_default(),
            proxy: proxy.map(|it| it.proxy(&settings.folder)).transpose()?,
        };
        let is_open = access.token.is_none() && access.users.is_empty() && access.proxy.is_none();
        if is_open && !listen.ip().to_canonical().is_loopback() {
            let message = format!(
                "refusing to listen on {listen} without a token: whoever reaches it can run code"
            );
            let hint = format!(
                "{}, or add `users` to the configuration",
                token::HOW_TO_GIVE
            );
            return Err(Failure::invalid(message).hint(hint));
        }
        // Revoking the last token must not make everyone an admin.
        if is_open && has_users_key {
            let hint = "add one with `datatask token new`, or remove the key to let everyone in";
            return Err(Failure::invalid("`users` in the configuration names nobody").hint(hint));
        }
        // A shell that is set up as a client must not make its user's token an admin's.
        if let Some(token) = &access.token
            && let Some((user, _)) = access
                .users
                .iter()
                .find(|(_, hash)| *hash == TokenHash::of(token))
        {
            let name = user.name();
            let message = format!(
                "the token that `serve` was given is an admin's, but it is also that of the user `{name}`"
            );
            return Err(
                Failure::invalid(message).hint("unset DATATASK_TOKEN, or leave out --token-file")
            );
        }
        Ok(access)
    }

    pub fn apply_to(self, mut dashboard: Dashboard) -> Dashboard {
        if let Some(token) = self.token {
            dashboard = dashboard.token(token);
        }
        for (user, hash) in self.users {
            dashboard = dashboard.user(user, hash);
        }
        if let Some(proxy) = self.proxy {
            dashboard = dashboard.proxy(proxy);
        }
        dashboard
    }
}
