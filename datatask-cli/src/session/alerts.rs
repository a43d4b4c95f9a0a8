//! The store's alerts.

use datatask_core::alert::{Alert, AlertStatus};
use serde_json::json;

use super::Session;
use crate::failure::Result;

pub struct Alerts<'a>(pub &'a Session);

impl Alerts<'_> {
    pub async fn list(&self, before: Option<u64>, limit: usize) -> Result<Vec<AlertStatus>> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.alerts().list(before, limit).await?),
            Session::Remote(server) => {
                let query = [("before", before), ("limit", Some(limit as u64))];
                server.get("alerts", &query).await
            }
        }
    }

    pub async fn raise_test(&self) -> Result<Alert> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.alerts().raise_test().await?),
            Session::Remote(server) => server.post_once("alerts/test", &json!({})).await,
        }
    }
}
