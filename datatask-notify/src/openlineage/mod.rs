//! Sends OpenLineage's events for runs and steps.

mod event;
mod namespace;
mod translator;

use std::sync::Arc;

use datatask_core::store::StoreErrorKind;
use datatask_core::{Engine, Error, Event};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};

use self::translator::Translator;
use crate::SetupError;
use crate::endpoint::{Endpoint, parse_url};
pub use namespace::Namespace;

type HandlerError = Box<dyn std::error::Error + Send + Sync>;

/// A lineage service. It gets a `START` for each run and step that starts, and a `COMPLETE`, `FAIL` or
/// `ABORT` as it ends, with its parent, nominal time and error, and the datasets read and written.
///
/// ```no_run
/// use datatask_core::{Engine, from_fn};
/// use datatask_notify::{Namespace, OpenLineage};
///
/// # async fn start() -> Result<(), Box<dyn std::error::Error>> {
/// let namespace = Namespace::new("data")?;
/// let engine = Engine::builder(namespace.pass_to_jobs(from_fn(|_, _| async {}))).start().await?;
/// OpenLineage::new("https://lineage.example.com", namespace)?.subscribe(&engine, "openlineage").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "it sends nothing until `subscribe` is called"]
pub struct OpenLineage {
    endpoint: Endpoint,
    headers: HeaderMap,
    jobs: Namespace,
    datasets: Option<String>,
}

impl OpenLineage {
    /// Events go to `url`, or if that has no path, to its `/api/v1/lineage`.
    pub fn new(url: &str, namespace: Namespace) -> Result<Self, SetupError> {
        let mut url = parse_url(url)?;
        if url.path() == "/" {
            url.set_path("/api/v1/lineage");
        }
        Ok(Self {
            endpoint: Endpoint::new(url)?,
            headers: HeaderMap::new(),
            jobs: namespace,
            datasets: None,
        })
    }

    /// Sends `key` as a bearer token.
    pub fn api_key(mut self, key: &str) -> Result<Self, SetupError> {
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(SetupError::ApiKey);
        }
        let mut value =
            HeaderValue::try_from(format!("Bearer {key}")).or(Err(SetupError::ApiKey))?;
        value.set_sensitive(true);
        self.headers.insert(AUTHORIZATION, value);
        Ok(self)
    }

    /// The namespace of datasets, such as `postgres://warehouse:5432`. The default is that of the jobs.
    /// A dataset whose name is a URL, such as `s3://bucket/key`, has its own.
    pub fn dataset_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.datasets = Some(namespace.into());
        self
    }

    /// Sends the events of every run in the engine's store, at least once and in order, as the
    /// [subscription](datatask_core::Subscriptions) `name`. Runs of another environment are left out.
    /// It keeps the engine alive until its shutdown.
    pub async fn subscribe(self, engine: &Engine, name: &str) -> Result<(), Error> {
        let datasets = self
            .datasets
            .clone()
            .unwrap_or_else(|| self.jobs.to_string());
        let translator = Translator::new(engine.clone(), self.jobs.clone(), datasets);
        let shared = Arc::new((self, translator));
        let handler = move |event| {
            let shared = shared.clone();
            async move { shared.0.send(&event, &shared.1).await }
        };
        engine.subscriptions().on_event(name, handler).await
    }

    async fn send(&self, event: &Event, translator: &Translator) -> Result<(), HandlerError> {
        let events = match translator.translate(event).await {
            Ok(events) => events,
            // The run was pruned, which the subscription shows as a gap.
            Err(Error::NotFound(_)) => return Ok(()),
            Err(Error::Store(error)) if error.kind() == StoreErrorKind::Corrupt => {
                tracing::warn!(run = %event.run(), %error, "no lineage is sent for an event");
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        for event in events {
            let finish = |request: reqwest::RequestBuilder| {
                request.headers(self.headers.clone()).json(&event)
            };
            self.endpoint.send(Method::POST, finish).await?;
        }
        Ok(())
    }
}
