//! Lets a browser trade the token for a cookie.
//!
//! The cookie is a time of expiry that the token has signed. So no server has to remember it,
//! replicas accept each other's, and changing the token signs everyone out.

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;

use super::Token;
use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::Body;

const LIFETIME: TimeDelta = TimeDelta::days(7);

/// A cookie with no `Path` holds for the folder of the URL that set it: here, the host's prefix.
pub(crate) fn router() -> Router<App> {
    Router::new().route("/session", post(sign_in).delete(sign_out))
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

async fn sign_in(
    State(app): State<App>,
    headers: HeaderMap,
    Body(given): Body<SignIn>,
) -> Result<Response> {
    match &app.policy.token {
        None => Ok(StatusCode::NO_CONTENT.into_response()),
        Some(token) if token.matches(&given.token) => {
            let pass = pass(token, (Utc::now() + LIFETIME).timestamp());
            Ok(set_cookie(token, &pass, LIFETIME, &headers))
        }
        Some(_) => Err(Cause::Unauthorized.because("that is not this server's token")),
    }
}

async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Response {
    match &app.policy.token {
        None => StatusCode::NO_CONTENT.into_response(),
        Some(token) => set_cookie(token, "", TimeDelta::zero(), &headers),
    }
}

fn set_cookie(token: &Token, value: &str, age: TimeDelta, request: &HeaderMap) -> Response {
    let origin = request.get(header::ORIGIN);
    let is_https = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!(
        "{}={value}; Max-Age={}; HttpOnly; SameSite=Strict{}",
        cookie_name(token),
        age.num_seconds(),
        if is_https { "; Secure" } else { "" }
    );
    (StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]).into_response()
}

/// Cookies ignore ports, so two dashboards on one machine need two names.
fn cookie_name(token: &Token) -> String {
    format!("datatask-{:.8}", BASE64.encode(token.sign("cookie")))
}

fn pass(token: &Token, expiry: i64) -> String {
    format!(
        "{expiry}.{}",
        BASE64.encode(token.sign(&format!("session {expiry}")))
    )
}

pub(super) fn is_signed_in(token: &Token, headers: &HeaderMap, now: DateTime<Utc>) -> bool {
    let name = cookie_name(token);
    let is_valid = |cookie: &[u8]| {
        let pass = str::from_utf8(cookie)
            .ok()?
            .trim()
            .strip_prefix(&name)?
            .strip_prefix('=')?;
        let (expiry, signature) = pass.split_once('.')?;
        let is_signed = token.has_signed(
            &format!("session {expiry}"),
            &BASE64.decode(signature).ok()?,
        );
        Some(is_signed && expiry.parse::<i64>().ok()? > now.timestamp())
    };
    headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|cookies| cookies.as_bytes().split(|byte| *byte == b';'))
        .any(|cookie| is_valid(cookie) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(token: &Token, pass: &str, now: i64) -> bool {
        let cookies = format!("theme=dark; {}={pass}", cookie_name(token));
        let headers = HeaderMap::from_iter([(header::COOKIE, cookies.parse().unwrap())]);
        is_signed_in(token, &headers, DateTime::from_timestamp(now, 0).unwrap())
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
    fn changing_the_token_signs_everyone_out() {
        assert!(!admits(
            &Token::new("two"),
            &pass(&Token::new("one"), 1000),
            0
        ));
        assert!(!admits(&Token::new(""), &pass(&Token::new(""), 1000), 0));
    }
}
