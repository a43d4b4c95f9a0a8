//! Shared pools.

use datatask_core::PoolStatus;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Session;
use crate::failure::Result;
use crate::remote::NO_QUERY;

pub struct Pools<'a>(pub &'a Session);

impl Pools<'_> {
    pub async fn list(&self) -> Result<Vec<PoolStatus>> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.pools().list().await?),
            Session::Remote(server) => server.get("pools", NO_QUERY).await,
        }
    }

    pub async fn set(&self, name: &str, slots: usize) -> Result<()> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.pools().set(name, slots).await?),
            Session::Remote(server) => {
                let body = json!({ "name": name, "slots": slots });
                server.post("pools/set", &body).await.map(|IgnoredAny| ())
            }
        }
    }

    /// Whether there was one.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.pools().remove(name).await?),
            Session::Remote(server) => server.remove("pools/remove", name).await,
        }
    }
}
