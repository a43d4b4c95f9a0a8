//! One URL, with the HTTP client for it and what its receiver has asked of us.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::{SendError, SetupError};

const TIMEOUT: Duration = Duration::from_secs(15);

/// A `Retry-After` that is further off fails the call at once, so that it does not look like a hang.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub(crate) struct Endpoint {
    url: Url,
    client: Client,
    gate: Arc<Mutex<Gate>>,
}

/// When the receiver may be sent to.
enum Gate {
    Open,
    /// It answered with this status and a `Retry-After`.
    Closed(Instant, u16),
    Gone,
}

pub(crate) fn parse_url(text: &str) -> Result<Url, SetupError> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(SetupError::Url)
}

impl Endpoint {
    pub fn new(url: Url) -> Result<Self, SetupError> {
        let tls = tls(&url).map_err(|error| SetupError::Tls(error.to_string()))?;
        let client = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("datatask/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .build();
        Ok(Self {
            url,
            client: client.map_err(|error| SetupError::Tls(root_cause(&error)))?,
            gate: Arc::new(Mutex::new(Gate::Open)),
        })
    }

    /// Tries once. `finish` is called after any wait, so that a signature's time is the present.
    pub async fn send(
        &self,
        method: Method,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<(), SendError> {
        let mut gate = self.gate.lock().await;
        match *gate {
            Gate::Open => {}
            Gate::Closed(until, _) if until <= Instant::now() + LONGEST_WAIT => {
                sleep_until(until).await
            }
            Gate::Closed(_, status) => return Err(SendError::Status(status)),
            Gate::Gone => return Err(SendError::Status(StatusCode::GONE.as_u16())),
        }
        let request = finish(self.client.request(method, self.url.clone()));
        let response = request.send().await.map_err(|it| self.explain(it))?;
        let status = response.status();
        if status.is_success() {
            *gate = Gate::Open;
            return Ok(());
        }
        *gate = match retry_after(&response) {
            _ if status == StatusCode::GONE => Gate::Gone,
            Some(wait) => Gate::Closed(Instant::now() + wait, status.as_u16()),
            None => Gate::Open,
        };
        Err(SendError::Status(status.as_u16()))
    }

    /// An error of TLS may name the host, which is all that is secret in some URLs.
    fn explain(&self, error: reqwest::Error) -> SendError {
        if error.is_timeout() {
            return SendError::Timeout;
        }
        let mut cause = root_cause(&error.without_url());
        if let Some(host) = self.url.host_str() {
            cause = cause.replace(host, "…");
        }
        SendError::Unreachable(cause)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

/// With a provider of its own, so that the process's default is the host's to choose.
fn tls(url: &Url) -> Result<ClientConfig, rustls::Error> {
    #[allow(
        deprecated,
        reason = "the other crates use ring, and hosts should link one provider"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if url.scheme() == "https" {
        builder.with_platform_verifier()?
    } else {
        // A small image has no certificates, and needs none for this.
        builder.with_root_certificates(RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// It is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let time = DateTime::parse_from_rfc2822(text).ok()?;
            (time.to_utc() - Utc::now()).to_std().ok()?
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
