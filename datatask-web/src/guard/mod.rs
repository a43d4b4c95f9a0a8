//! Decides who may ask what.

mod authentication;
mod caller;
mod cookies;
mod guesses;
mod host;
mod origin;
pub(crate) mod session;
mod token;

use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use self::authentication::Authentication;
use self::host::Hosts;
use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::people::Role;
pub(crate) use authentication::Hook;
pub(crate) use caller::Caller;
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
    pub authentication: Authentication,
    pub hosts: Hosts,
}

impl Policy {
    fn check_sender(&self, request: &Request) -> Result<()> {
        let host = host::of(request);
        if let Some(host) = &host {
            self.hosts.check(host, self.authentication.is_required())?;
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

/// Names the caller, and refuses changes to a read-only server by their method.
pub(crate) async fn api_request(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let caller = app.policy.authentication.identify(&parts).await?;
    if app.policy.read_only && !parts.method.is_safe() {
        return Err(Cause::ReadOnly.because("this server is read-only"));
    }
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, body)).await)
}

/// Holds a route to the role that its row of the table names.
pub(crate) async fn require_role(
    State(role): State<Role>,
    request: Request,
    next: Next,
) -> Result<Response> {
    Caller::of_request(request.extensions())?.require(role)?;
    Ok(next.run(request).await)
}
