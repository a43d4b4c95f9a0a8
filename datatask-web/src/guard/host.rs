//! Refuses names that are not ours, which is what stops DNS rebinding.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header;
use axum::http::uri::Authority;

use crate::error::{Cause, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Hosts(Vec<String>);

impl Hosts {
    pub fn allow(&mut self, host: &str) {
        let host = host.trim();
        self.0
            .push(name(host).unwrap_or_else(|| host.to_ascii_lowercase()));
    }

    pub fn check(&self, host: &str, any_address: bool) -> Result<()> {
        let is_allowed = |name: &str| {
            let is_own = match name.parse::<IpAddr>() {
                Ok(address) => any_address || address.is_loopback(),
                Err(_) => name == "localhost",
            };
            is_own
                || self
                    .0
                    .iter()
                    .any(|allowed| allowed == "*" || allowed == name)
        };
        if name(host).is_some_and(|name| is_allowed(&name)) {
            return Ok(());
        }
        Err(Cause::ForeignHost.because(format!(
            "this server does not answer to the host {host:?}; if that name is its own, \
             allow it with `Dashboard::allow_host` or `datatask serve --allow-host`"
        )))
    }
}

/// The host and port that a request is for. Browsers always say.
pub(super) fn of(request: &Request) -> Option<String> {
    match request.headers().get(header::HOST) {
        Some(host) => Some(String::from_utf8_lossy(host.as_bytes()).into_owned()),
        None => request.uri().authority().map(Authority::to_string),
    }
}

/// Without its port, brackets, final dot or case.
fn name(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok().filter(|_| !host.contains('@'))?;
    Some(
        authority
            .host()
            .trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_ascii_lowercase(),
    )
}
