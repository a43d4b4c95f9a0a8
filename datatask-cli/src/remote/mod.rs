//! A client of the HTTP API, for `--server`.

mod error;
mod events;
mod listing;
mod logs;
mod run;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use datatask_core::{RunId, RunQuery, RunSummary};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use crate::args::{Global, token};
use crate::failure::{Failure, Result};
use crate::session::Shape;
use crate::signals::Signals;
use crate::ui;
use error::RequestError;
pub use run::RemoteRun;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An idle event stream sends a comment every 15 seconds.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a request is tried again, for a server that has answered before.
const LONGEST_OUTAGE: Duration = Duration::from_secs(5 * 60);
/// For one that has not: its address may be wrong.
const FIRST_TRIES: usize = 3;

/// The most items that the API lists at once.
pub const PAGE_SIZE: usize = 1000;
/// For a request with no query.
pub const NO_QUERY: &[(&str, &str)] = &[];

/// A `datatask serve`, or another host of the dashboard. Its requests outlast a restart of it.
#[derive(Clone)]
pub struct Server {
    client: Client,
    url: Url,
    has_answered: Arc<AtomicBool>,
    is_lost: Arc<AtomicBool>,
}

/// The answer to a request that creates something.
pub struct Created<T> {
    pub document: T,
    /// The caller's key had been used before, so nothing was created.
    pub is_replayed: bool,
    /// Listened for since before the request, so that none leaves what it created unattended.
    pub signals: Signals,
}

impl Server {
    /// The one that the options name, if any. Nothing is sent yet.
    pub fn locate(global: &Global) -> Result<Option<Self>> {
        let Some(text) = global.server() else {
            return Ok(None);
        };
        let url = parse_url(text)?;
        let token = token::read(global.token_file.as_deref())?;
        Ok(Some(Self {
            client: client(&url, token)?,
            url,
            has_answered: Arc::default(),
            is_lost: Arc::default(),
        }))
    }

    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// `path` is what follows `/api/`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &(impl Serialize + ?Sized),
    ) -> Result<T> {
        let request = || self.client.get(self.route(path)).query(query);
        self.retry(async || self.document(request()).await).await
    }

    /// For a change that does no harm if it is made twice.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let request = || self.client.post(self.route(path)).json(body);
        self.retry(async || self.document(request()).await).await
    }

    /// For a change that must not be sent again if its answer is lost.
    pub async fn post_once<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let request = || self.client.post(self.route(path)).json(body);
        let attempt = async || self.document(request()).await;
        self.retry(async || attempt().await.map_err(RequestError::final_if_sent))
            .await
    }

    /// Sends `key`, or else a new one, so that a repeated request creates nothing more.
    pub async fn create<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        key: Option<&str>,
    ) -> Result<Created<T>> {
        let own = format!("cli-{}", RunId::random());
        let header = HeaderValue::try_from(key.unwrap_or(&own))
            .ok()
            .filter(|header| header.as_bytes().trim_ascii() == header.as_bytes())
            .ok_or_else(|| {
                Failure::invalid(
                    "with a server, --key can have no control character, and no space at either end",
                )
            })?;
        let send = async || {
            let request = self.client.post(self.route(path)).json(body);
            let response = self
                .send(request.header("idempotency-key", &header))
                .await?;
            let is_replayed = response.headers().contains_key("idempotent-replayed");
            Ok((self.read(response).await?, is_replayed))
        };
        // After a lost answer, a replay is most likely of this very request.
        let may_be_ours = AtomicBool::new(key.is_none());
        let note =
            |error: &RequestError| _ = may_be_ours.fetch_or(error.was_sent(), Ordering::Relaxed);
        let mut signals = Signals::listen()?;
        let attempts = self.retry(async || send().await.inspect_err(note));
        let (document, is_replayed) = signals.hold_during(attempts).await?;
        Ok(Created {
            document,
            is_replayed: is_replayed && !may_be_ours.into_inner(),
            signals,
        })
    }

    /// Whether there was anything of that name to remove.
    pub async fn remove(&self, path: &str, name: &str) -> Result<bool> {
        match self.post_once(path, &json!({ "name": name })).await {
            Ok(IgnoredAny) => Ok(true),
            Err(failure) if failure.is_not_found() => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    pub async fn shape(&self, target: &str) -> Result<Shape> {
        self.get("plan", &[("target", target)]).await
    }

    pub fn run(&self, id: RunId) -> RemoteRun {
        let server = self.clone();
        RemoteRun { server, id }
    }

    pub async fn runs(&self, query: RunQuery) -> Result<Vec<RunSummary>> {
        listing::runs(self, query).await
    }

    fn route(&self, path: &str) -> String {
        format!("{}/api/{path}", self.url())
    }

    async fn document<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, RequestError> {
        self.read(self.send(request).await?).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, RequestError> {
        let response = request.send().await;
        let response = response.map_err(|error| RequestError::unreachable(self.url(), error))?;
        if !response.status().is_success() {
            return Err(RequestError::refused(self.url(), response).await);
        }
        self.has_answered.store(true, Ordering::Relaxed);
        if self.is_lost.swap(false, Ordering::Relaxed) {
            ui::note("the server answers again");
        }
        Ok(response)
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, RequestError> {
        let body = response.bytes().await;
        let body = body.map_err(|error| RequestError::unreachable(self.url(), error))?;
        serde_json::from_slice(&body).map_err(|error| RequestError::foreign(self.url(), error))
    }

    async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, RequestError>>,
    {
        let has_answered = self.has_answered.load(Ordering::Relaxed);
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(3))
            .with_max_times(if has_answered {
                usize::MAX
            } else {
                FIRST_TRIES - 1
            });
        let explain = |error: &RequestError, _| {
            if has_answered && !self.is_lost.swap(true, Ordering::Relaxed) {
                ui::note(format_args!("{}; trying again", error.message()));
            }
        };
        let began = Instant::now();
        let goes_on =
            |error: &RequestError| error.is_transient() && began.elapsed() < LONGEST_OUTAGE;
        let result = attempt.retry(pauses).when(goes_on);
        result.notify(explain).await.map_err(Failure::from)
    }
}

/// The error leaves the text out, since it may hold a password.
fn parse_url(text: &str) -> Result<Url> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
    let url = Url::parse(text).ok().filter(is_web).ok_or_else(|| {
        Failure::invalid("--server is not an address such as `https://jobs.example.com`")
    })?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login || url.query().is_some() || url.fragment().is_some() {
        let message = "--server can have no user, password, query or fragment";
        return Err(Failure::invalid(message).hint(token::HOW_TO_GIVE));
    }
    Ok(url)
}

fn client(url: &Url, token: Option<String>) -> Result<Client> {
    let mut headers = HeaderMap::new();
    if let Some(token) = token {
        let mut bearer =
            HeaderValue::try_from(format!("Bearer {token}")).map_err(Failure::invalid)?;
        bearer.set_sensitive(true);
        headers.insert(AUTHORIZATION, bearer);
    }
    // An error means that one is installed already.
    #[allow(deprecated, reason = "it is the provider that kube and sqlx bring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("datatask/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    if url.scheme() == "http" {
        // The system's certificates are slow to load, and a small image has none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        Failure::unavailable(format!("cannot set up TLS: {}", error::root_cause(&error)))
    })
}
