//! Lets a browser trade a token for a cookie.

use axum::Router;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use chrono::{TimeDelta, Utc};
use serde::Deserialize;

use super::cookies;
use crate::dashboard::App;
use crate::error::Result;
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
    let authentication = &app.policy.authentication;
    if !authentication.is_required() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let caller = authentication.sign_in(&given.token).await?;
    let (name, value) = match (&caller.user, &authentication.token) {
        (None, Some(token)) => {
            let expiry = (Utc::now() + LIFETIME).timestamp();
            (cookies::pass_name(token), cookies::pass(token, expiry))
        }
        _ => (
            cookies::user_name(&headers),
            cookies::for_user(&given.token),
        ),
    };
    let cookie = set_cookie(&name, &value, LIFETIME, &headers);
    Ok((StatusCode::NO_CONTENT, [cookie]).into_response())
}

async fn sign_out(State(app): State<App>, request: Parts) -> Response {
    // A stranger must not learn a pass's name, against which guesses could be tried offline.
    let authentication = &app.policy.authentication;
    let is_known = authentication.identify(&request).await.is_ok();
    let token = authentication.token.as_ref().filter(|_| is_known);
    let pass = token.map(cookies::pass_name);
    let names = pass
        .into_iter()
        .chain([cookies::user_name(&request.headers)]);
    let expired = names.map(|name| set_cookie(&name, "", TimeDelta::zero(), &request.headers));
    (StatusCode::NO_CONTENT, AppendHeaders(expired)).into_response()
}

fn set_cookie(
    name: &str,
    value: &str,
    age: TimeDelta,
    request: &HeaderMap,
) -> (HeaderName, String) {
    let origin = request.get(header::ORIGIN);
    let is_https = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!(
        "{name}={value}; Max-Age={}; HttpOnly; SameSite=Strict{}",
        age.num_seconds(),
        if is_https { "; Secure" } else { "" }
    );
    (header::SET_COOKIE, cookie)
}
