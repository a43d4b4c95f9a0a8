//! The datasets that the store's runs have updated.

use datatask_core::{DatasetStatus, DatasetUpdate};

use super::Session;
use crate::failure::Result;
use crate::remote::NO_QUERY;

pub struct Datasets<'a>(pub &'a Session);

impl Datasets<'_> {
    /// All of them, or the one of this name.
    pub async fn list(&self, name: Option<&str>) -> Result<Vec<DatasetStatus>> {
        match (self.0, name) {
            (Session::Local(host), None) => Ok(host.engine.datasets().list().await?),
            (Session::Local(host), Some(name)) => Ok(vec![host.engine.datasets().get(name).await?]),
            (Session::Remote(server), None) => server.get("datasets", NO_QUERY).await,
            (Session::Remote(server), Some(name)) => {
                server.get("datasets", &[("name", name)]).await
            }
        }
    }

    pub async fn history(&self, name: &str, limit: usize) -> Result<Vec<DatasetUpdate>> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.datasets().history(name, limit).await?),
            Session::Remote(server) => {
                let query = [("name", name), ("limit", &limit.to_string())];
                server.get("datasets/history", &query).await
            }
        }
    }

    /// Whether there was one.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.datasets().remove(name).await?),
            Session::Remote(server) => server.remove("datasets/remove", name).await,
        }
    }
}
