//! Posts alerts to a URL.

mod chat;
mod signature;

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use datatask_core::alert::{Alert, Filter};
use datatask_core::{Engine, Error};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use self::signature::SigningKey;
use crate::endpoint::{Endpoint, parse_url};
use crate::{SendError, SetupError};

/// Slack takes one message a second.
const CHAT_PAUSE: Duration = Duration::from_secs(1);

/// What a [`Webhook`] posts. It is read from its name in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// The [`Alert`] as it serialises.
    #[default]
    Json,
    /// A message for an incoming webhook of Slack.
    Slack,
    /// An Adaptive Card for a workflow of Microsoft Teams.
    Teams,
}

/// A receiver of alerts. Each request has the headers `webhook-id`, which is the alert's id, and
/// `webhook-timestamp`, as Standard Webhooks defines them.
///
/// Any answer but 2xx is a failure. A `Retry-After` is obeyed, for up to an hour, and after a 410
/// this webhook and its clones send nothing more.
#[derive(Clone, Debug)]
#[must_use]
pub struct Webhook {
    endpoint: Endpoint,
    format: Format,
    key: Option<SigningKey>,
    next_chat_message: Arc<Mutex<Instant>>,
}

impl Webhook {
    /// One that posts JSON, unsigned.
    pub fn new(url: &str) -> Result<Self, SetupError> {
        Ok(Self {
            endpoint: Endpoint::new(parse_url(url)?)?,
            format: Format::default(),
            key: None,
            next_chat_message: Arc::new(Mutex::new(Instant::now())),
        })
    }

    /// Sets what it posts.
    pub fn format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }

    /// Adds `webhook-signature` to each request. The secret is `whsec_` and the base64 of the key.
    pub fn secret(mut self, secret: &str) -> Result<Self, SetupError> {
        self.key = Some(SigningKey::parse(secret)?);
        Ok(self)
    }

    /// Sends it each alert that `filter` admits, at least once, as
    /// [`Alerts::subscribe`](datatask_core::alert::Alerts::subscribe) says. `name` is stored and shown.
    pub async fn subscribe(self, engine: &Engine, name: &str, filter: Filter) -> Result<(), Error> {
        let handler = move |alert| {
            let webhook = self.clone();
            async move { Ok(webhook.send(&alert).await?) }
        };
        engine.alerts().subscribe(name, filter, handler).await
    }

    /// Tries once to send `alert`.
    pub async fn send(&self, alert: &Alert) -> Result<(), SendError> {
        let body = match self.format {
            Format::Json => json!(alert),
            Format::Slack => chat::slack(alert),
            Format::Teams => chat::teams(alert),
        };
        if self.format != Format::Json {
            let mut next = self.next_chat_message.lock().await;
            sleep_until(*next).await;
            *next = Instant::now() + CHAT_PAUSE;
        }
        let finish = |request| self.with_body(request, alert.id(), body.to_string());
        self.endpoint.send(Method::POST, finish).await
    }

    fn with_body(&self, mut request: RequestBuilder, id: &str, body: String) -> RequestBuilder {
        let time = Utc::now().timestamp();
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", key.sign(id, time, &body));
        }
        request
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header(CONTENT_TYPE, "application/json")
            .body(body)
    }
}
