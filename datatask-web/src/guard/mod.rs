//! Decides who may ask what.

mod host;
mod origin;
pub(crate) mod session;
mod token;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use chrono::Utc;

use self::host::Hosts;
use crate::dashboard::App;
use crate::error::{Cause, Result};
pub(crate) use token::Token;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'self'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const RESPONSE_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub read_only: bool,
    pub token: Option<Token>,
    pub hosts: Hosts,
}

impl Policy {
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else {
            return true;
        };
        let bearer = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        bearer.is_some_and(|(_, given)| token.matches(given))
            || session::is_signed_in(token, headers, Utc::now())
    }

    fn check_sender(&self, request: &Request) -> Result<()> {
        let host = host::of(request);
        if let Some(host) = &host {
            self.hosts.check(host, self.token.is_some())?;
        }
        origin::check(request, host.as_deref())
    }
}

/// Keeps other sites out, and tells the browser to trust nothing but the dashboard's own files.
pub(crate) async fn every_request(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match app.policy.check_sender(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in RESPONSE_HEADERS {
        let entry = response.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Goes by the method, so that no route can forget it.
pub(crate) async fn api_request(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if !app.policy.admits(request.headers()) {
        return Err(Cause::Unauthorized
            .because("the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"));
    }
    if app.policy.read_only && !request.method().is_safe() {
        return Err(Cause::ReadOnly.because("this server is read-only"));
    }
    Ok(next.run(request).await)
}
