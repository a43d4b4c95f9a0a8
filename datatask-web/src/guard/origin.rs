//! Refuses what a page of another origin makes a browser send.

use axum::extract::Request;

use crate::error::{Cause, Result};

/// Browsers send `Sec-Fetch-Site` to HTTPS and loopback servers, and `Origin` with every request
/// that can change something. Pages can forge neither. With neither, it is a program or a plain read.
pub(super) fn check(request: &Request, host: Option<&str>) -> Result<()> {
    let header = |name| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or("?"))
    };
    let is_link = request.method().is_safe() && header("sec-fetch-mode") == Some("navigate");
    let is_allowed = match (header("sec-fetch-site"), header("origin")) {
        // This holds even where a proxy has rewritten `Host`.
        (Some("same-origin" | "none"), _) | (None, None) => true,
        (Some(_), _) => is_link,
        (None, Some(origin)) => origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host)),
    };
    if is_allowed {
        return Ok(());
    }
    Err(Cause::ForeignOrigin.because(
        "a page from another origin may not use this server; \
         if this is the dashboard behind a proxy, have the proxy pass the `Host` header on",
    ))
}
