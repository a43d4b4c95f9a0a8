//! Subscriptions to the store's events.

use datatask_core::SubscriptionStatus;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Session;
use crate::failure::Result;
use crate::remote::NO_QUERY;

pub struct Subscriptions<'a>(pub &'a Session);

impl Subscriptions<'_> {
    pub async fn list(&self) -> Result<Vec<SubscriptionStatus>> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.subscriptions().list().await?),
            Session::Remote(server) => server.get("subscriptions", NO_QUERY).await,
        }
    }

    pub async fn skip(&self, name: &str) -> Result<()> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.subscriptions().skip(name).await?),
            Session::Remote(server) => {
                let body = json!({ "name": name });
                let answer = server.post_once("subscriptions/skip", &body).await;
                answer.map(|IgnoredAny| ())
            }
        }
    }

    /// Whether there was one.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.subscriptions().remove(name).await?),
            Session::Remote(server) => server.remove("subscriptions/remove", name).await,
        }
    }
}
