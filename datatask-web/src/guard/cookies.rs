//! The cookies that keep a browser signed in. No server remembers them, so replicas accept each other's.
//!
//! The server's own token is traded for a pass: a time of expiry that the token has signed. A user's
//! cookie holds the user's token. The server has only its hash, and whoever could read that hash
//! could forge a pass.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use chrono::{DateTime, Utc};

use super::Token;

const PASS_PREFIX: &str = "datatask-";

/// So that one request cannot carry thousands of guesses.
const MAX_PASSES: usize = 8;

/// Cookies ignore ports, so the name tells two dashboards on one machine apart.
pub(super) fn user_name(headers: &HeaderMap) -> String {
    let host = headers
        .get(header::HOST)
        .map(|host| Authority::try_from(host.as_bytes()));
    match host.and_then(|host| host.ok()?.port_u16()) {
        Some(port) => format!("datatask_user_{port}"),
        None => "datatask_user".to_owned(),
    }
}

pub(super) fn for_user(token: &str) -> String {
    BASE64.encode(token.trim())
}

pub(super) fn users_token(headers: &HeaderMap) -> Option<String> {
    let own = user_name(headers);
    let (_, value) = all(headers).find(|(name, _)| *name == own)?;
    String::from_utf8(BASE64.decode(value).ok()?).ok()
}

/// Cookies ignore ports, so two dashboards on one machine need two names.
pub(super) fn pass_name(token: &Token) -> String {
    format!("{PASS_PREFIX}{:.8}", BASE64.encode(token.sign("cookie")))
}

pub(super) fn pass(token: &Token, expiry: i64) -> String {
    let signature = token.sign(&format!("session {expiry}"));
    format!("{expiry}.{}", BASE64.encode(signature))
}

/// The names and values of the latest passes, which browsers send last.
pub(super) fn passes(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    let passes = all(headers).filter(|(name, _)| name.starts_with(PASS_PREFIX));
    passes.rev().take(MAX_PASSES)
}

pub(super) fn has_pass(token: &Token, headers: &HeaderMap, now: DateTime<Utc>) -> bool {
    let is_valid = |pass: &str| {
        let (expiry, signature) = pass.split_once('.')?;
        let signature = BASE64.decode(signature).ok()?;
        let is_signed = token.has_signed(&format!("session {expiry}"), &signature);
        Some(is_signed && expiry.parse::<i64>().ok()? > now.timestamp())
    };
    let own = pass_name(token);
    passes(headers).any(|(name, pass)| name == own && is_valid(pass) == Some(true))
}

fn all(headers: &HeaderMap) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
        .filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(token: &Token, pass: &str, now: i64) -> bool {
        let cookies = format!("theme=dark; {}={pass}", pass_name(token));
        let headers = HeaderMap::from_iter([(header::COOKIE, cookies.parse().unwrap())]);
        has_pass(token, &headers, DateTime::from_timestamp(now, 0).unwrap())
    }

    #[test]
    fn a_cookie_holds_until_it_expires_and_cannot_be_extended() {
        let token = Token::new("one");
        let pass = pass(&token, 1000);
        assert!(admits(&token, &pass, 999));
        assert!(!admits(&token, &pass, 1000));
        assert!(!admits(&token, &pass.replacen("1000", "2000", 1), 999));
    }

    #[test]
    fn a_users_cookie_signs_in_only_on_its_own_port() {
        let on = |host: &str| HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
        let cookie = format!("{}={}", user_name(&on("localhost:1")), for_user("ada"));
        for (host, token) in [("localhost:1", Some("ada")), ("localhost:2", None)] {
            let mut headers = on(host);
            headers.insert(header::COOKIE, cookie.parse().unwrap());
            assert_eq!(users_token(&headers).as_deref(), token);
        }
    }

    #[test]
    fn changing_the_token_signs_everyone_out() {
        assert!(!admits(
            &Token::new("two"),
            &pass(&Token::new("one"), 1000),
            0
        ));
        assert!(!admits(&Token::new(""), &pass(&Token::new(""), 1000), 0));
    }
}
