//! Finds out who has sent a request.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use chrono::Utc;
use futures_util::future::BoxFuture;

use super::guesses::Guesses;
use super::{Caller, Token, cookies};
use crate::error::{Cause, Result};
use crate::people::{Proxy, TokenHash, User};

/// The host's own authentication.
#[derive(Clone)]
pub(crate) struct Hook(pub Arc<dyn Fn(Parts) -> BoxFuture<'static, Option<User>> + Send + Sync>);

/// The ways in. With none, the server is open to all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Authentication {
    pub hook: Option<Hook>,
    pub proxy: Option<Proxy>,
    pub token: Option<Token>,
    pub users: HashMap<TokenHash, User>,
    guesses: Arc<Guesses>,
}

impl Authentication {
    pub fn is_required(&self) -> bool {
        self.hook.is_some() || self.proxy.is_some() || self.takes_tokens()
    }

    pub fn takes_tokens(&self) -> bool {
        self.token.is_some() || !self.users.is_empty()
    }

    /// The first way in that knows the caller decides. So the `Authorization` header that a host or
    /// a proxy has accepted never counts as a wrong token.
    pub async fn identify(&self, request: &Parts) -> Result<Caller> {
        if !self.is_required() {
            return Ok(Caller::NAMELESS);
        }
        if let Some(Hook(hook)) = &self.hook
            && let Some(user) = hook(request.clone()).await
        {
            return Caller::of(user);
        }
        self.guesses.wait().await;
        let headers = &request.headers;
        if let Some(user) = self.named_by_proxy(headers)? {
            return Caller::of(user);
        }
        if let Some(token) = bearer(headers)
            && let Some(caller) = self.holder_of(token)?
        {
            return Ok(caller);
        }
        let caller = self.signed_in(headers)?.ok_or_else(|| {
            Cause::Unauthorized.because(if self.takes_tokens() {
                "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"
            } else {
                "you are not signed in, and this server takes no tokens; use the address of its sign-on"
            })
        })?;
        Ok(Caller {
            has_session: true,
            ..caller
        })
    }

    /// Checks a token that was typed into the form.
    pub async fn sign_in(&self, token: &str) -> Result<Caller> {
        self.guesses.wait().await;
        let caller = self.holder_of(token)?;
        caller.ok_or_else(|| Cause::Unauthorized.because("that is not this server's token"))
    }

    fn named_by_proxy(&self, headers: &HeaderMap) -> Result<Option<User>> {
        let Some(proxy) = &self.proxy else {
            return Ok(None);
        };
        match proxy.given_secret(headers) {
            Some(secret) if proxy.has_secret(secret) => return proxy.user(headers),
            Some(wrong) => self.guesses.note_wrong(wrong),
            None => {}
        }
        Ok(None)
    }

    fn holder_of(&self, token: &str) -> Result<Option<Caller>> {
        if !self.takes_tokens() || token.trim().is_empty() {
            return Ok(None);
        }
        // A token that is both a user's and the server's own gets the user's role.
        if let Some(user) = self.users.get(&TokenHash::of(token)) {
            return Caller::of(user.clone()).map(Some);
        }
        if self.token.as_ref().is_some_and(|own| own.matches(token)) {
            return Ok(Some(Caller::NAMELESS));
        }
        self.guesses.note_wrong(token);
        Ok(None)
    }

    fn signed_in(&self, headers: &HeaderMap) -> Result<Option<Caller>> {
        if let Some(token) = cookies::users_token(headers)
            && let Some(caller) = self.holder_of(&token)?
        {
            return Ok(Some(caller));
        }
        let Some(token) = &self.token else {
            return Ok(None);
        };
        if cookies::has_pass(token, headers, Utc::now()) {
            return Ok(Some(Caller::NAMELESS));
        }
        // A guess at the token can be tried as a pass that it has signed.
        for (_, pass) in cookies::passes(headers) {
            self.guesses.note_wrong(pass);
        }
        Ok(None)
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").finish_non_exhaustive()
    }
}
